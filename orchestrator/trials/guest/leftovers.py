"""Threads and processes that a function trial left running, which could speak for the next."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from pathlib import Path

# These libraries keep helpers that do nothing between calls, and are slow to start again.
IDLE_THREADS = ("tqdm.", "joblib.")
IDLE_PROCESSES = ("resource_tracker", "joblib.externals.loky", "multiprocessing.forkserver")
PR_SET_CHILD_SUBREAPER = 36


class Leftovers:
    """What is running when this is made belongs to the module, and not to any trial."""

    def __init__(self) -> None:
        if sys.platform == "linux":  # so that what a shell puts in the background stays our child
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._threads, self._processes = _threads(), _children()

    def exist(self) -> bool:
        new = _threads() - self._threads or _children() - self._processes
        return bool(new) or _joblib_is_busy()


def _joblib_is_busy() -> bool:
    executor = getattr(
        sys.modules.get("joblib.externals.loky.reusable_executor"), "_executor", None
    )
    return bool(executor and getattr(executor, "_pending_work_items", True))


def _threads() -> set[threading.Thread]:
    return {
        thread
        for thread in threading.enumerate()
        if not type(thread).__module__.startswith(IDLE_THREADS)
        and thread.name != "QueueFeederThread"
        and not isinstance(thread, threading._DummyThread)  # a C library's, which runs no trial
    }


def _children() -> set[object]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # far quicker than a list
    except ChildProcessError:
        return set()
    if sys.platform != "linux":  # they cannot be told apart, so they count as new
        return {object()}
    found: set[object] = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent, *rest = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid() and state != b"Z":
                command = (process / "cmdline").read_bytes().decode(errors="replace")
                if not any(name in command for name in IDLE_PROCESSES):
                    found.add((process.name, rest[17]))  # its id, and when it started
    return found
