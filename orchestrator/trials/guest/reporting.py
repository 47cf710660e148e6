"""``grovetune.report``, for a trial to call. It imports next to nothing."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from typing import Any

from . import NAME

# Keys in a report that are not metrics.
POSITION = "grovetune_position"  # how far the trial has got, by its own count
LIBRARY_STEP = "grovetune_library_step"  # W&B's `step=`, which serves if there is no other count
EXTREMES = "grovetune_extremes"  # the names that hold this process's running minimum or maximum
PROVISIONAL = "grovetune_provisional"  # it will be sent again, once its step counter is known
CLAIMED = "grovetune_claimed"  # the name of a metric that this source is going to report
RESTATED = "grovetune_restated"  # it replaces the last report, whose step is still open


def report(metrics: Mapping[str, Any] | None = None, /, **more: Any) -> None:
    """Report metrics, once or as often as they change: ``report(loss=0.3, epoch=2)``.

    Inside a Ray Tune trial they go to Tune. Anywhere else they are printed, as one line.
    """
    values = {**(metrics or {}), **more}
    if _in_tune_trial():
        sys.modules["ray.tune"].report(values)
    else:
        send("tune", values)


def send(source: str, values: Mapping[str, Any]) -> None:
    write(source, values)
    stop_if_asked()


def write(source: str, values: Mapping[str, Any]) -> None:
    # One write, to the real stream: other output must not split the line or swallow it.
    assert sys.__stdout__
    sys.__stdout__.write(f"[{source}-metric]: {json.dumps(values, default=_plain)}\n")
    sys.__stdout__.flush()


def stop_if_asked() -> None:
    """A report is a safe place to stop a function."""
    if host := sys.modules.get(f"{NAME}.function_host"):
        host.stop_if_asked()


def _in_tune_trial() -> bool:
    if "ray.tune" not in sys.modules:
        return False
    ray = sys.modules["ray"]
    # Tune warns if it is asked for a trial's id outside an actor.
    in_actor = ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    return bool(in_actor and ray.tune.get_context().get_trial_id())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
