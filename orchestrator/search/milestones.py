"""A trial's reports, as the search sees them: its outcomes at a ladder of milestones."""

import bisect
import math
import statistics
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.curves import MILESTONES, Curves, milestone_at
from grovetune.study.goal import Goal, Metrics
from grovetune.study.lengths import Lengths
from grovetune.study.trial import Cause, Curve, Trial

# Sums and squares of far larger values would overflow, so beyond this they grow by their logarithm.
LARGE_VALUE = 1e100


@dataclass
class _Place:
    """How far a trial's curve has been read."""

    curve: Curve
    index: int = 0
    next_step: float = -math.inf
    best: Metrics | None = None


class Milestones:
    """Steps may be epochs from 0, or every 500th batch. The sweep's first curve shows which."""

    def __init__(self, curves: Curves, goal: Goal, max_steps: float | None) -> None:
        self._curves, self._goal, self._max_steps = curves, goal, max_steps
        self._origin, self.stride = 1.0, math.nan
        self._lengths = Lengths()
        self._places: dict[int, _Place] = {}

    def position(self, step: float) -> float:
        return (step - self._origin) / self.stride + 1

    def last_position(self, trial: Trial) -> float:
        return self.position(trial.curve[-1][0]) if trial.curve else math.nan

    def step(self, position: float) -> float:
        return (position - 1) * self.stride + self._origin

    def follow(self, trial: Trial) -> None:
        """Take in whatever milestones a trial has reached since the last call."""
        curve, place = trial.curve, self._places.get(trial.id)
        if math.isnan(self.stride):
            if len(curve) < 2 or curve[1][0] <= curve[0][0]:  # stored steps may repeat
                return
            self._origin, self.stride = curve[0][0], curve[1][0] - curve[0][0]
            self._curves.declared_length = (
                self.position(self._max_steps) if self._max_steps else 0.0
            )
        if place is None or place.curve is not curve:  # it has gone back, or started again
            self._curves.forget(trial.id)
            self._places[trial.id] = place = _Place(curve)
        while place.index < len(curve) and curve[-1][0] >= place.next_step:
            end = bisect.bisect_left(curve, place.next_step, place.index, key=itemgetter(0)) + 1
            milestone = milestone_at(self.position(curve[end - 1][0]))
            if metrics := self._summary(trial, place, end):
                self._curves.add(trial.id, milestone, outcome_of(self._goal, metrics))
                self._curves.own_lengths[trial.id] = self.position(self._lengths.of(trial))
            place.index, place.next_step = end, self.step(MILESTONES[milestone + 1] - 1e-9)
        if not trial.unfinished:
            del self._places[trial.id]
            self._lengths.note(trial)
            if trial.cause == Cause.FINISHED and (position := self.last_position(trial)) >= 1:
                self._curves.note_whole(trial.id, position)

    def _summary(self, trial: Trial, place: _Place, end: int) -> Metrics | None:
        """The best step so far if that is what counts, and else medians over the later half."""
        goal, first = self._goal, self._goal.metrics[0]
        start = place.index if goal.score == "best" else end // 2
        points = [i for i in range(start, end) if trial.curve[i][1] is not None]
        others = {k: v for k, v in trial.other_curves.items() if len(v) == len(trial.curve)}
        steps = [{first: trial.curve[i][1], **{k: v[i] for k, v in others.items()}} for i in points]
        if goal.score == "best":
            place.best = min(filter(None, [place.best, *steps]), key=goal.rank, default=None)
            return place.best
        columns = ((k, [v for s in steps if (v := s[k]) is not None]) for k in (first, *others))
        return {name: statistics.median(values) for name, values in columns if values}


def outcome_of(goal: Goal, metrics: Metrics) -> Array:
    return np.array(list(map(_tamed, goal.outcome(metrics))))


def _tamed(value: float) -> float:
    size = abs(value) / LARGE_VALUE
    return (
        math.copysign(LARGE_VALUE * (1 + math.log(min(size, 1e300))), value) if size > 1 else value
    )
