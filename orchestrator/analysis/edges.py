"""Ranges that the best config is pressing against."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grovetune.analysis.importance import Analysis
from grovetune.analysis.noise import is_noisy
from grovetune.space.parameters import Choice, Number
from grovetune.space.space import Slot
from grovetune.study.trial import Trial

NEAR = 0.02  # of a range
INWARD = 0.2  # of a range: the model must find the edge really better than this far in
OF_NOISE = 0.25  # of one result's error: a smaller gain is lost even in a trend of many
SLACK = 0.1  # of a constraint's limit
WIDE_RATIO = 1000  # a log range as wide as this is of no share, and may go past 1


class Edge(NamedTuple):
    name: str
    side: str  # "low" or "high"
    value: float
    low: float  # of the range to try
    high: float


def edges(analysis: Analysis, best: Trial, margin: float) -> Iterator[Edge]:
    if not analysis.surface or _is_at_a_limit(analysis, best):
        return
    if is_noisy(analysis.study):
        margin = max(margin, OF_NOISE * analysis.surface.error_near_best)
    point = analysis.points([best])
    active = analysis.space.cube.active(point)[0]
    for slot, _ in analysis.importance:
        ends, position = _ends(slot), point[0, slot.column]
        if not (ends and active[slot.column]) or slot.name == analysis.space.seed_name:
            continue
        if slot.name in analysis.space.constraints.names:
            continue
        upward = bool(position > 0.5)
        edge = slot.parameter.position_of(slot.parameter.setting_at(float(upward)))
        if abs(position - edge) > NEAR or (further := _beyond(slot, *ends, upward)) is None:
            continue
        if _has_failed_past(analysis, slot.name, ends[upward], upward):
            continue
        grid, values = analysis.effect(slot, best)
        order = np.argsort(np.abs(grid - edge))
        distances, values = np.abs(grid - edge)[order], analysis.sign * values[order]
        inside = min(int(np.searchsorted(distances, INWARD)), len(grid) - 1)
        # A curve that is flat by the time it gets there has nothing more to give.
        slope = (values[1] - values[0]) / distances[1]
        if min(values[inside] - values[0], slope * INWARD) > margin:
            low, high = (ends[0], further) if upward else (further, ends[1])
            yield Edge(slot.name, "high" if upward else "low", best.params[slot.name], low, high)


def _is_at_a_limit(analysis: Analysis, best: Trial) -> bool:
    """Going further could break a constraint that the best only just meets."""
    goal = analysis.study.goal
    excesses = zip(goal.outcome(best.metrics)[len(goal.metrics) :], goal.bounds, strict=True)
    return any(-excess <= SLACK * abs(bound.limit) for excess, bound in excesses)


def _has_failed_past(analysis: Analysis, name: str, end: float, upward: bool) -> bool:
    """The range was wider once, and may have been narrowed for that very reason."""
    values = (trial.params.get(name) for trial in analysis.study.trials if trial.status == "failed")
    numbers = (value for value in values if isinstance(value, int | float))
    return any(number > end if upward else number < end for number in numbers)


def _ends(slot: Slot) -> tuple[float, float] | None:
    parameter = slot.parameter
    if isinstance(parameter, Choice):
        is_a_range = parameter.ordered and len(parameter.labels) > 2
        return (parameter.labels[0], parameter.labels[-1]) if is_a_range else None
    return (parameter.low, parameter.high) if parameter.scale in ("linear", "log") else None


def _beyond(slot: Slot, low: float, high: float, upward: bool) -> float | None:
    """A new end. None at 0 and 1, where rates, shares and counts run out."""
    parameter, end = slot.parameter, high if upward else low
    is_log = parameter.scale == "log" if isinstance(parameter, Number) else 0 < 4 * low <= high
    if end in (0, 1, -1) and not (upward and is_log and high >= WIDE_RATIO * low):
        return None
    if isinstance(parameter, Choice):  # one more step like the last
        before = parameter.labels[-2 if upward else 1]
        further = end * end / before if is_log else 2 * end - before
    elif is_log:
        factor = min(math.sqrt(high / low), 10)
        further = high * factor if upward else low / factor
    else:
        further = high + (high - low) / 2 if upward else low - (high - low) / 2
    if further * end <= 0:
        further = end / 2
    if upward and end < 1 < further:
        further = (end + 1) / 2
    if isinstance(parameter, Number) and (step := parameter.step):
        further = (
            end + math.copysign(max(round(abs(further - end) / step), 1), further - end) * step
        )
        if further * end <= 0 or (upward and end < 1 <= further):
            return None
    if isinstance(low, int) and isinstance(high, int) and getattr(parameter, "integer", True):
        return round(further)
    digits = 2 + max(0, math.ceil(math.log10(abs(further / (further - end)))))
    return float(f"{further:.{12 if getattr(parameter, 'step', None) else digits}g}")
