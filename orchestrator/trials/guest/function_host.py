"""The process that calls a sweep's ``function:``, once for each config on its input.

It lasts from trial to trial, so imports are paid for once. Being a process of its own, it can
crash, be timed out and have its output logged exactly as a program can.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from . import tune_calls, wandb_relay
from .leftovers import Leftovers
from .on_import import on_import
from .reporting import report

END = b"\0[grovetune-trial-end]"  # followed by a byte of the flags below
RAISED, STOPPED, NOT_REUSABLE = 1, 2, 4


class Stopped(BaseException):
    """Raised inside a trial that has been cut short."""


class _Trial:
    flags = 0  # of the one that is running
    unwinding = False


def load(target: str) -> Callable[..., Any]:
    module, _, name = target.rpartition(":")
    if module.endswith(".py"):
        sys.path.insert(0, os.path.dirname(os.path.abspath(module)))
        module = os.path.basename(module)[: -len(".py")]
    return getattr(importlib.import_module(module), name)


def run_trial(function: Callable[..., Any], config: dict[str, Any], metrics: list[str]) -> None:
    returned = function(config) if _takes_config(function) else function()
    for result in returned if inspect.isgenerator(returned) else [returned]:
        values = result.tolist() if hasattr(result, "tolist") else result
        if isinstance(result, Mapping):
            report(result)
        elif isinstance(values, (list, tuple)) and 1 < len(values) <= len(metrics):
            report({metrics[index]: value for index, value in enumerate(values)})
        elif result is not None:
            report({metrics[0]: result})


def stop_if_asked() -> None:
    in_main = threading.current_thread() is threading.main_thread()
    if _Trial.flags & STOPPED and in_main and not _handles_sigterm():
        _Trial.unwinding = True
        signal.signal(signal.SIGTERM, _outlast)  # its ``finally`` gets the time to save
        raise Stopped


def _stop(*_: Any) -> None:
    """The first signal asks. The second interrupts, which may leave any state half changed."""
    asked_before = _Trial.flags & STOPPED
    _Trial.flags |= STOPPED  # it stays cut short even if the trial catches the exception
    if asked_before and not _Trial.unwinding:
        _Trial.flags |= NOT_REUSABLE
        stop_if_asked()


def _outlast(*_: Any) -> None:
    _Trial.flags |= NOT_REUSABLE


def _handles_sigterm() -> bool:
    """Such a function is stopped as a program is."""
    handler = signal.getsignal(signal.SIGTERM)
    return callable(handler) and handler is not _outlast


def _takes_config(function: Callable[..., Any]) -> bool:
    """One that was written for ``wandb.agent`` takes nothing, and reads ``wandb.config``."""
    return not inspect.isfunction(function) or bool(inspect.signature(function).parameters)


def _restorer() -> Callable[[], None]:
    """A function that undoes a trial's changes to the folder and the output, for the next one."""
    folder, streams, descriptors = os.getcwd(), (sys.stdout, sys.stderr), (os.dup(1), os.dup(2))

    def restore() -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(ValueError, OSError, AttributeError):
                stream.flush()
        sys.stdout, sys.stderr = streams
        for number, descriptor in enumerate(descriptors, 1):
            os.dup2(descriptor, number)
        os.chdir(folder)

    return restore


def run_once(target: str, config: dict[str, Any], metrics: list[str]) -> None:
    """Outside any sweep."""
    run_trial(_prepare(target), config, metrics)


def _prepare(target: str) -> Callable[..., Any]:
    sys.path[:] = [os.getcwd(), *filter(None, sys.path)]
    sys.argv[:] = [target]
    for name in ("ray.tune", "ray.train"):
        on_import(name, tune_calls.adapt)
    return load(target)


def main(target: str, *metrics: str) -> None:
    orders, output = os.fdopen(os.dup(0), "rb"), os.dup(1)  # a trial may redirect its own
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    function = _prepare(target)
    leftovers, restore = Leftovers(), _restorer()
    # A run that the module started as it loaded belongs to the first trial alone.
    serves_once = wandb_relay.has_run()
    while orders.peek(1):
        variables, config = pickle.load(orders)
        os.environ.update(variables)
        _Trial.flags, _Trial.unwinding, tune_calls.Calls.reports = 0, False, 0
        try:
            signal.signal(signal.SIGUSR1, _stop)
            run_trial(function, config, list(metrics))
            if not (_takes_config(function) or wandb_relay.has_run()):
                raise TypeError(f"{target} takes no config and reads no wandb.config; give it one")
        except Stopped:
            pass
        except Exception:
            restore()  # so that the error reaches the log
            traceback.print_exc()
            _Trial.flags |= RAISED | NOT_REUSABLE  # it may have broken, say, the CUDA context
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        if wandb_relay.has_run():
            with contextlib.suppress(Stopped):  # by a last report
                wandb_relay.finish(sys.modules["wandb"])
        restore()
        if not _handles_sigterm():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        spoilt = serves_once or leftovers.exist() or getattr(sys.stdout, "closed", False)
        os.write(output, END + bytes([_Trial.flags | NOT_REUSABLE * spoilt]))
        if _Trial.flags & NOT_REUSABLE:
            os._exit(0)
