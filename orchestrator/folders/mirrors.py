"""Keeping copies up to date, from threads of their own."""

import threading
import time
from abc import ABC, abstractmethod

MIN_INTERVAL_SECONDS = 1.0  # between updates; never less than the last one took
TIMEOUT_ERROR = "requests time out"


class Mirror(ABC):
    def __init__(self) -> None:
        self.error: str | None = None  # of the latest update
        self._failing_since: float | None = None
        self._finishing = threading.Event()
        self._lock = threading.Lock()
        self._start_thread()

    @property
    def failing_seconds(self) -> float:
        """How long updates have been failing, or the current one has been blocked."""
        since = self._failing_since
        return 0.0 if since is None else time.monotonic() - since

    def update(self, timeout: float | None = None) -> str | None:
        """Bring the copy up to date now. Returns why that failed, if it did.

        With a ``timeout``, an outage that has already lasted that long is not waited for again.
        """
        if timeout is None:
            with self._lock:
                return self._try_update()
        if self.failing_seconds >= timeout:
            return self.error or TIMEOUT_ERROR
        errors: list[str | None] = []
        thread = threading.Thread(target=lambda: errors.append(self.update()), daemon=True)
        thread.start()
        thread.join(timeout)
        return errors[0] if errors else TIMEOUT_ERROR

    def finish(self) -> str | None:
        """Stop the thread, and update for the last time. May be called again after a failure."""
        self._finishing.set()
        return self.update()

    @abstractmethod
    def _update(self) -> None: ...

    def _start_thread(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        interval = MIN_INTERVAL_SECONDS
        while not self._finishing.wait(interval):
            start_time = time.monotonic()
            with self._lock:
                if not self._finishing.is_set():
                    self._try_update()
            interval = max(MIN_INTERVAL_SECONDS, time.monotonic() - start_time)

    def _try_update(self) -> str | None:
        if self._failing_since is None:
            self._failing_since = time.monotonic()
        try:
            self._update()
        except Exception as error:  # the thread must survive to retry, whatever the cause
            self.error = str(error) or type(error).__name__
        else:
            self.error = self._failing_since = None
        return self.error
