"""Records which of a trial's processes were signalled from outside the trial.

An exit code cannot show that: a script may save and exit with 0, a launcher exits with 1, and a
shell hides the status of a pipeline's first command. Each record is a file named for a process id.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]  # `signal` is slow to import
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Lines: the records' directory, the worker's process id, and the words that identify the program.
VARIABLE = "GROVETUNE_SIGNAL_RECORDS"
RECEIVED = ".received"  # a Python handler ran
DEFAULT_ACTION = ".default"  # open while SIGTERM has no handler; not empty once it has arrived
SENT = ".sent"  # by another process of the trial
PROCESS_GROUP = "group"
SIGNALS = (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP)

_set_handler, _get_handler = _signal.signal, _signal.getsignal


class _State:
    directory = ""
    watched_pid = 0
    is_root = False
    default_action_file: int | None = None


def was_signalled_externally(directory: str) -> bool:
    """For the worker, once the trial's first process has exited."""
    names = set(os.listdir(directory))
    for name in names if PROCESS_GROUP + SENT not in names else ():
        pid, suffix = os.path.splitext(name)
        is_received = suffix == RECEIVED or (
            suffix == DEFAULT_ACTION and os.path.getsize(os.path.join(directory, name)) > 0
        )
        if is_received and pid + SENT not in names:
            return True
    return False


def install() -> None:
    """Watch the first process, ranks, and any process that runs the program. Not its helpers."""
    if VARIABLE not in os.environ:
        return
    _State.directory, worker_pid, *words = os.environ[VARIABLE].split("\n")
    _State.is_root = os.getppid() == int(worker_pid)
    os.kill, os.killpg = _record_sends(os.kill, False), _record_sends(os.killpg, True)
    argv = getattr(sys, "argv", [""])
    is_rank = "LOCAL_RANK" in os.environ and argv[0] != "-c"
    if _State.is_root or is_rank or not set(words).isdisjoint(argv):
        watch_process()


def watch_process() -> None:
    if not _State.directory or _State.watched_pid == os.getpid():
        return
    _State.watched_pid = os.getpid()
    _signal.signal, _signal.getsignal = _set_recording_handler, _get_original_handler
    os.register_at_fork(after_in_child=_unwatch_default_action)
    try:
        for number in SIGNALS:
            if (handler := _get_original_handler(number)) is not None:
                _set_recording_handler(number, handler)
    except ValueError:  # this is not the main thread
        pass


class _RecordingHandler:
    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: Any) -> Any:
        if os.getpid() == _State.watched_pid:
            _create_record(f"{os.getpid()}{RECEIVED}")
        return self.handler(number, frame)


def _set_recording_handler(number: int, handler: Any) -> Any:
    previous = _get_original_handler(number)
    is_recorded = number in SIGNALS and callable(handler)
    installed = _RecordingHandler(handler) if is_recorded else handler
    _set_handler(number, installed)  # raises outside the main thread, with nothing changed
    if number == _signal.SIGTERM:
        if _unwatch_default_action():
            _set_handler(number, installed)
        if handler == _signal.SIG_DFL and not _State.is_root and os.getpid() == _State.watched_pid:
            _watch_default_action()
    return previous


def _get_original_handler(number: int) -> Any:
    handler = _get_handler(number)
    return handler.handler if isinstance(handler, _RecordingHandler) else handler


def _watch_default_action() -> None:
    """A Python handler would delay the exit. faulthandler's runs in C, then kills the process."""
    import faulthandler

    descriptor = _create_record(f"{os.getpid()}{DEFAULT_ACTION}", keep_open=True)
    if descriptor is not None:
        _State.default_action_file = descriptor
        faulthandler.register(_signal.SIGTERM, descriptor, all_threads=False, chain=True)


def _unwatch_default_action() -> bool:
    descriptor, _State.default_action_file = _State.default_action_file, None
    if descriptor is not None:
        sys.modules["faulthandler"].unregister(_signal.SIGTERM)
        os.close(descriptor)
    return descriptor is not None


def _record_sends(send: Any, is_group: bool) -> Any:
    def send_signal(target: int, number: int) -> None:
        if number in SIGNALS and (is_group or target != os.getpid()):
            is_own_group = target in (0, os.getpgrp() if is_group else -os.getpgrp())
            name = PROCESS_GROUP if is_own_group else str(abs(target))
            # A launcher also signals ranks that an external signal has already reached.
            signalled = os.getpid() if is_own_group else abs(target)
            if not os.path.exists(os.path.join(_State.directory, f"{signalled}{RECEIVED}")):
                _create_record(name + SENT)
        send(target, number)

    # With the original's name, pickle finds it as an attribute of `os`.
    send_signal.__name__ = send_signal.__qualname__ = send.__name__
    send_signal.__module__ = "os"
    return send_signal


def _create_record(name: str, keep_open: bool = False) -> int | None:
    try:
        descriptor = os.open(os.path.join(_State.directory, name), os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError:  # the process has outlived its worker
        return None
    if not keep_open:
        os.close(descriptor)
    return descriptor
