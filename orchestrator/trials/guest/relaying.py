"""Passing on what a script logs to a library, if the sweep wants it."""

from __future__ import annotations

import json
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .reporting import (
    CLAIMED,
    EXTREMES,
    LIBRARY_STEP,
    POSITION,
    PROVISIONAL,
    RESTATED,
    stop_if_asked,
    write,
)

WANTED = "GROVETUNE_WANTED"  # a variable: the goal's metrics and the step counter, as JSON
SUMMARIES = {".min": min, ".max": max}  # as W&B names a metric's extremes
MAX_LIST_LENGTH = 1024  # of a list or an array that is passed on; a longer one is truncated
# Added to the position of an evaluation after training, so a resume keeps the last epoch's report.
AFTER_TRAINING_OFFSET = 1e-6

_training_ends: dict[str | None, tuple[float, int]] = {}  # the epoch and step, by trial directory


def record_training_end(epoch: float, step: int) -> None:
    _training_ends.clear()
    _training_ends[os.environ.get("GROVETUNE_TRIAL_DIR")] = epoch, step


def get_progress(epoch: float, step: int, is_training: bool) -> dict[str, float]:
    """Return a report's counters. A new trainer that only evaluates has counters of 0."""
    if is_training:
        return {"epoch": epoch, "step": step}
    if not step:
        epoch, step = _training_ends.get(os.environ.get("GROVETUNE_TRIAL_DIR"), (epoch, step))
    return {"epoch": epoch, "step": step, POSITION: epoch + AFTER_TRAINING_OFFSET * bool(step)}


class Relay:
    def __init__(self, source: str) -> None:
        self._source = source
        self._metrics, self._counter = json.loads(os.environ[WANTED])
        self._names: set[str] = set()
        self._kept: dict[str, Any] = {}  # the counter's latest value, and the extremes so far
        self._counter_trails: bool | None = None  # known at the first metric
        self._held: dict[str, Any] = {}  # until the counter comes
        self._open_step: int | None = None
        self._open_step_has_objective = False

    def claim_metric(self, name: str) -> None:
        """Announce that ``name`` will be reported, so that a print of it is not a step."""
        if name in self._metrics:
            write(self._source, {CLAIMED: name})

    def close_step(self) -> None:
        self._open_step_has_objective = False

    def pass_on(
        self,
        logged: Mapping[str, Any],
        more_to_come: bool = False,
        step: int | None = None,
        may_stop: bool = True,
    ) -> None:
        """With ``more_to_come`` the step is still open, so its counter may follow its metrics."""
        values = dict(_dotted(logged, ""))
        self._add_extremes(values)
        self._mark_if_restated(values, more_to_come, step)
        has_metric = not values.keys().isdisjoint(self._metrics)
        if step is not None and has_metric:
            values[self._counter if self._counter == "_step" else LIBRARY_STEP] = step
        if self._counter in values:
            self._kept[self._counter] = values[self._counter]
            if self._metrics[0] in self._held:  # the value that it replaces was never reported
                values.pop(RESTATED, None)
            values, self._held = {**self._held, **values}, {}
        elif RESTATED not in values and self._held.keys() & values.keys() & set(self._metrics):
            self._counter_trails = False  # it never came
            self.flush()
        elif has_metric and self._counter:
            if self._counter_trails is None:
                self._counter_trails = more_to_come and self._counter not in self._kept
            if self._counter_trails:
                values.pop(RESTATED, None)  # the value that it replaces is still held
                self._held.update(values)
                # If the counter never comes, a kill must not lose these values.
                values = {} if self._counter in self._kept else {**self._held, PROVISIONAL: 1}
                may_stop = False
        if self._write(values) and may_stop:
            stop_if_asked()

    def flush(self) -> None:
        values, self._held = self._held, {}
        self._write(values)

    def _mark_if_restated(self, values: dict[str, Any], is_open: bool, step: int | None) -> None:
        """W&B keeps only the last value that a name is given within one step."""
        if step is not None:
            if self._open_step not in (None, step):
                self.close_step()
            self._open_step = step
        if self._metrics[0] in values:
            if self._open_step_has_objective:
                values[RESTATED] = 1
            self._open_step_has_objective = True
        if not is_open:
            self._open_step = None
            self.close_step()

    def _add_extremes(self, values: dict[str, Any]) -> None:
        for name in self._metrics:
            stem, extreme = name[:-4], SUMMARIES.get(name[-4:])
            new = _simple(values.get(stem)) if extreme else None
            if extreme and isinstance(new, numbers.Real) and new == new:
                values[name] = self._kept[name] = extreme(self._kept.get(name, new), new)
                values[EXTREMES] = [*values.get(EXTREMES, ()), name]

    def _write(self, values: dict[str, Any]) -> bool:
        """Most calls log a batch's figures, which are not even copied from the GPU."""
        # New names are sent once, to be shown if the metric never comes.
        if values.keys().isdisjoint(self._metrics) and values.keys() <= self._names:
            return False
        self._names.update(values)
        if self._counter in self._kept:
            values[self._counter] = self._kept[self._counter]
        simple = {name: _simple(value) for name, value in values.items()}
        kept = {
            name: value
            for name, value in simple.items()
            if name in self._metrics or isinstance(value, (numbers.Real, str, list))
        }
        write(self._source, kept)
        return True


def _dotted(values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _simple(value: Any) -> Any:
    """A tensor of one element as a number, and any other sequence as a list."""
    shape: Any = getattr(value, "shape", None)
    if isinstance(value, (list, tuple)):
        return list(value[:MAX_LIST_LENGTH])
    if hasattr(value, "tolist") and isinstance(shape, tuple) and len(shape) == 1 < shape[0]:
        return value[:MAX_LIST_LENGTH].tolist()
    if not (hasattr(shape, "__iter__") and all(size == 1 for size in shape)):
        return value
    return value.item() if hasattr(value, "item") else float(value)
