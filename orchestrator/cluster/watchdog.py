"""Seeing that a run ends soon after any signal, or the death of any part of its Ray.

Either can leave the main thread inside a call to Ray that never returns, where Python runs no
signal handler. So a thread watches, and finishes the run itself if it has to.
"""

import contextlib
import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn, Self

import psutil

ALWAYS_CAUGHT = (signal.SIGINT, signal.SIGTERM)
# Any other is caught if it would end the process as things stand, so not SIGHUP under nohup.
# These would not end it, or cannot be caught, or mean that it has crashed.
NEVER_CAUGHT = (
    "CHLD", "CONT", "INFO", "URG", "WINCH", "TSTP", "TTIN", "TTOU", "STOP", "KILL",
    "SEGV", "BUS", "FPE", "ILL", "TRAP", "SYS",
)  # fmt: skip
LOOK_SECONDS = 0.2
ORDERLY_SECONDS = 8.0  # for the main thread to end the run. Ending processes takes up to 4 more.
SECOND_SIGNAL_SECONDS = 0.5  # any sooner, and it is the same one, passed on by a wrapper


class Watchdog:
    def __init__(self, on_trouble: Callable[[], None], give_up: Callable[[], NoReturn]) -> None:
        self.signal_name: str | None = None
        self.dead_process: str | None = None
        self.orderly_seconds = ORDERLY_SECONDS
        self.signalled_twice = False
        self._on_trouble, self._give_up = on_trouble, give_up
        self._processes: dict[psutil.Process, str] = {}
        self._awaited: tuple[str, ...] = ()
        self._signalled = self._deadline = math.inf
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._signals, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        fatal = (each for each in signal.Signals if each.name[3:] not in NEVER_CAUGHT)
        wanted = [each for each in fatal if signal.getsignal(each) == signal.SIG_DFL]
        self._handlers = {each: signal.getsignal(each) for each in (*ALWAYS_CAUGHT, *wanted)}
        self._earlier_wakeup = signal.set_wakeup_fd(self._wakeup)
        self.catch_signals()
        self._thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        signal.set_wakeup_fd(self._earlier_wakeup)
        for each, handler in self._handlers.items():
            signal.signal(each, handler)
        os.close(self._wakeup)
        self._thread.join()
        os.close(self._signals)

    def catch_signals(self) -> None:
        """Call this again after ``ray.init``, which sets handlers of its own."""
        for each in self._handlers:
            signal.signal(each, lambda *_: None)

    def watch(self, processes: dict[psutil.Process, str]) -> None:
        """These must stay alive from now on, in place of any others. Each has its name."""
        self._processes, self._awaited = processes, ()

    def watch_for(self, *names: str) -> None:
        """Until the next ``watch``, watch each child that appears with one of these names."""
        self._awaited = names

    def settle(self) -> None:
        """Give the thread time to see whatever has caused an error in the main one."""
        time.sleep(3 * LOOK_SECONDS)

    def _watch(self) -> None:
        while time.monotonic() < self._deadline:
            if select.select([self._signals], [], [], LOOK_SECONDS)[0]:
                if not (received := os.read(self._signals, 1)):
                    return
                if received[0] in self._handlers:
                    self._note_signal(signal.Signals(received[0]).name)
            elif self.dead_process is None:
                self._look_for_dead()
        self._give_up()

    def _note_signal(self, name: str) -> None:
        now = time.monotonic()
        self.signal_name, self._signalled = self.signal_name or name, min(self._signalled, now)
        self.signalled_twice = again = now - self._signalled > SECOND_SIGNAL_SECONDS
        self._deadline = min(self._deadline, now if again else now + self.orderly_seconds)
        self._on_trouble()

    def _look_for_dead(self) -> None:
        processes = self._processes
        for child in psutil.Process().children() if self._awaited else ():
            with contextlib.suppress(psutil.Error):
                if child.name() in self._awaited:
                    processes[child] = child.name()
        dead = [name for process, name in processes.items() if not _alive(process)]
        # A signal to the whole group kills Ray too, and is then the reason.
        if (
            dead
            and processes is self._processes
            and not select.select([self._signals], [], [], 0)[0]
        ):
            self.dead_process, self._deadline = dead[0], time.monotonic()
            self._on_trouble()


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
