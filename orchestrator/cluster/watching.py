"""Keeping a remote sweep's journal and logs up to date here, for ``grovetune watch``."""

import threading
import time
from pathlib import Path

from grovetune.cluster.link import Link
from grovetune.cluster.steering import is_remote
from grovetune.errors import GrovetuneError
from grovetune.page.server import Elsewhere

LOOK_SECONDS, RETRY_SECONDS = 0.4, 3.0


class Watcher:
    """It only reads from the head, and goes on through restarts of the sweep or of the cluster."""

    def __init__(self, out: Path) -> None:
        self._out, self._known = out, Elsewhere()
        self._caught_up_with: str | None = None  # a job that has ended
        threading.Thread(target=self._watch, daemon=True).start()

    def __call__(self) -> Elsewhere:
        return self._known

    def _watch(self) -> None:
        while True:
            link = Link.read(self._out)
            try:
                if link and link.job != self._caught_up_with and is_remote(self._out):
                    self._follow(link)
                self._known = Elsewhere()
            except GrovetuneError as error:
                self._known = Elsewhere(trouble=f"This is the last copy, since {error}")
            time.sleep(RETRY_SECONDS)

    def _follow(self, link: Link) -> None:
        from grovetune.cluster.connecting import connected

        with connected(self._out) as remote:
            while remote.mirror():
                self._known = Elsewhere(running=True)
                time.sleep(LOOK_SECONDS)
            if not remote.job:
                raise GrovetuneError("the cluster does not know this sweep's job")
        self._caught_up_with = link.job
