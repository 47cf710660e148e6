"""Learning curves, kept at a ladder of milestones so that their length costs almost nothing.

A *position* counts steps in units of the sweep's usual gap between reports, from 1.
"""

import bisect
import math
from typing import Any

import numpy as np

from grovetune.strategies.arrays import Array

MILESTONES = sorted({size * 2**power for size in (1, 3) for power in range(64)} | {math.inf})
# With no length given or seen, a whole trial is taken to go so many times as far as any has.
UNSEEN_LENGTH = 2.0
AGREEING = 2  # whole trials of one length, after which a greater one that was given is only a cap
FIRST_RUNG = 0.05  # of the length


def milestone_at(position: float) -> int:
    """The index of the latest milestone that a position has reached."""
    return max(bisect.bisect_right(MILESTONES, position + 1e-9) - 1, 0)


class Curves:
    """``outcomes[trial id, milestone]``, which is NaN where a trial made no report."""

    def __init__(self, outcome_count: int) -> None:
        self.outcomes = np.full((64, 1, outcome_count), np.nan)
        self.reached = np.full(64, -1)  # by trial id: its latest milestone
        self.latest = np.full((64, outcome_count), np.nan)  # its outcomes there, or its result
        self.whole = np.zeros(64, bool)
        self.own_lengths = np.full(64, np.nan)  # where known
        self.declared_length = 0.0
        self._whole_lengths: list[float] = []  # sorted
        self._furthest = 1.0

    def __bool__(self) -> bool:
        return self._furthest > 1

    @property
    def length(self) -> float:
        """The position at which a typical whole trial ends."""
        lengths = self._whole_lengths
        if lengths:
            return lengths[len(lengths) // 2]
        return self._declared or UNSEEN_LENGTH * self._furthest

    @property
    def longest(self) -> float:
        """The position at which the longest whole trial ends."""
        lengths = self._whole_lengths
        agree = len(lengths) >= AGREEING and lengths[0] == lengths[-1]
        return max(*lengths[-1:], self.length, self._furthest, 0 if agree else self._declared)

    @property
    def _declared(self) -> float:
        """0 if no length was given, or a trial has gone beyond it."""
        return self.declared_length if self.declared_length >= self._furthest - 1 else 0.0

    def lengths_of(self, trial_ids: Any, otherwise: float) -> Array:
        return np.nan_to_num(self.own_lengths[trial_ids], nan=otherwise)

    @property
    def first_rung(self) -> int:
        """The first milestone that is taken to say anything."""
        return milestone_at(max(math.ceil(FIRST_RUNG * self.length), 2))

    def values_of(self, trial_id: int) -> Array:
        """The first objective at each milestone that a trial reported at."""
        values = self.outcomes[trial_id, :, 0]
        return values[~np.isnan(values)]

    def unrun(self, trial_ids: Array, positions: Array) -> Array:
        """How far short of its end each is: 1 at the first step, 0 at the last, on a log scale."""
        lengths = np.maximum(self.lengths_of(trial_ids, self.longest), 2)
        return np.maximum(1 - np.log(np.fmax(positions, 1)) / np.log(lengths), 0)

    def has_numbers_by(self, position: float) -> bool:
        """Whether any trial had a value this early."""
        upto = milestone_at(position) + 1 if position >= 1 else 0
        return not np.isnan(self.outcomes[:, :upto, 0]).all()

    def make_room(self, trial_id: int, milestone: int = 0) -> None:
        trials, milestones = self.outcomes.shape[:2]
        if trial_id >= trials or milestone >= milestones:
            more = 2 * trial_id - trials if trial_id >= trials else 0
            room = (0, more), (0, max(milestone + 1 - milestones, 0)), (0, 0)
            self.outcomes = np.pad(self.outcomes, room, constant_values=np.nan)
            self.latest = np.pad(self.latest, (room[0], (0, 0)), constant_values=np.nan)
            self.reached = np.pad(self.reached, room[0], constant_values=-1)
            self.own_lengths = np.pad(self.own_lengths, room[0], constant_values=np.nan)
            self.whole = np.pad(self.whole, room[0])

    def add(self, trial_id: int, milestone: int, outcome: Array) -> None:
        self.make_room(trial_id, milestone)
        self.outcomes[trial_id, milestone] = self.latest[trial_id] = outcome
        self.reached[trial_id] = milestone
        self._furthest = max(self._furthest, MILESTONES[milestone])

    def conclude(self, trial_id: int, result: Array) -> None:
        self.latest[trial_id], self.whole[trial_id] = result, True

    def forget(self, trial_id: int) -> None:
        self.outcomes[trial_id] = self.latest[trial_id] = np.nan
        self.reached[trial_id] = -1

    def note_whole(self, trial_id: int, position: float) -> None:
        self.own_lengths[trial_id] = position
        bisect.insort(self._whole_lengths, position)
