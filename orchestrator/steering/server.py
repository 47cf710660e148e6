"""Carrying out requests in a running sweep. Each is stored first, so none takes effect twice."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from grovetune.errors import GrovetuneError, JournalError
from grovetune.execution.lifecycle import Lifecycle
from grovetune.steering.checks import acknowledgement, event_for
from grovetune.steering.desk import Desk, Request

log = logging.getLogger("grovetune")

SERVE_SECONDS = 0.1
OF_ONE_RUN = ("stop", "drain", "reload")  # which a later run has no need to heed

Reload = Callable[[Path | None, str], str]  # given any other file and the key, says what changed


class Server:
    def __init__(self, desk: Desk, lifecycle: Lifecycle, reload: Reload) -> None:
        self._desk, self._lifecycle, self._reload = desk, lifecycle, reload
        self._study = lifecycle.optimizer.results
        self._served = 0.0

    def serve(self) -> None:
        """Call this often."""
        if time.monotonic() - self._served < SERVE_SECONDS or self._lifecycle.reason:
            return
        self._served = time.monotonic()
        for request in self._desk.waiting():
            try:
                self._desk.answer(request, self._carry_out(request))
            except GrovetuneError as error:
                self._desk.answer(request, str(error), refused=True)
                if isinstance(error, JournalError):
                    self._lifecycle.end("error", error)

    @contextlib.contextmanager
    def serving_meanwhile(self) -> Iterator[None]:
        """For a while in which nothing else touches the lifecycle, as when Ray starts."""
        over = threading.Event()

        def keep_serving() -> None:
            while not over.wait(SERVE_SECONDS):
                self.serve()

        (thread := threading.Thread(target=keep_serving, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _carry_out(self, request: Request) -> str:
        lifecycle, details = self._lifecycle, request.details
        if stored := self._study.requests.by_key.get(request.key):
            return acknowledgement(stored)
        if request.key in self._desk.left_over and request.action in OF_ONE_RUN:
            return "The run that this was meant for has ended."
        if request.action == "reload":
            words = self._reload(details["file"] and Path(details["file"]), request.key)
        else:
            event = event_for(self._study, request)
            lifecycle.accept(event)
            words = acknowledgement(event)
            if lifecycle.draining and request.action in ("add", "retry", "confirm"):
                words += "\nThe sweep is draining, so this waits for its next run."
        log.warning(words)
        return words
