"""Printing a job's output as it comes, with no part downloaded again and again."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from grovetune.cluster.dashboard import Dashboard

QUICK_LOOK, LOOK = 0.05, 1.0  # seconds between looks at a job, at first and at length
BRIEF_JOB = 3.0  # seconds, within which Ray's stream of a log is slower than asking for all of it


class JobOutput:
    def __init__(self, dashboard: Dashboard, job: str, reword: Callable[[str], str] = str) -> None:
        self.text = ""  # the end of what has been printed
        self._dashboard, self._job, self._reword = dashboard, job, reword
        self._lines_seen, self._over = 0, False
        self._printing = threading.Lock()

    def follow(self, meanwhile: Callable[[Any], None] = lambda _: None) -> Any:
        """Until the job ends. Returns Ray's record of it, which ``meanwhile`` is given too."""
        began, stream = time.monotonic(), None
        try:
            while not (info := self._dashboard.get_job_info(self._job)).status.is_terminal():
                meanwhile(info)
                if (waited := time.monotonic() - began) < BRIEF_JOB:
                    self._print(self._dashboard.get_job_logs(self._job), 0)
                elif not (stream and stream.is_alive()):
                    (stream := threading.Thread(target=self._stream, daemon=True)).start()
                time.sleep(min(QUICK_LOOK + waited / 20, LOOK))
            self._print(self._dashboard.get_job_logs(self._job).removesuffix("\n") + "\n", 0)
            return info
        finally:
            with self._printing:
                self._over = True

    def _stream(self) -> None:
        async def read() -> None:
            start, rest = 0, ""
            async for text in self._dashboard.tail_job_logs(self._job):
                self._print(rest + text, start)
                start, rest = start + text.count("\n"), (rest + text).rpartition("\n")[2]

        with contextlib.suppress(Exception):  # the looks at the job find any lasting trouble
            asyncio.run(read())

    def _print(self, text: str, start: int) -> None:
        """``text`` begins at line number ``start``."""
        lines = text.split("\n")[:-1]
        with self._printing:
            fresh = [] if self._over else lines[max(self._lines_seen - start, 0) :]
            self._lines_seen += len(fresh)
            shown = "".join(f"{self._reword(line)}\n" for line in fresh if not _is_rays(line))
            self.text = (self.text + shown)[-100_000:]
            print(shown, end="", flush=True)


def _is_rays(line: str) -> bool:
    return "\tINFO job_manager" in line or line.startswith("Running entrypoint")
