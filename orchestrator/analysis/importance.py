"""Which parameters matter, and how, by a model of the first objective."""

import math
import statistics
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from grovetune.analysis.failures import Kind, kinds
from grovetune.analysis.overview import Overview, evenly
from grovetune.space.space import Slot
from grovetune.strategies.arrays import Array
from grovetune.strategies.threads import one_thread
from grovetune.study.trial import Trial

if TYPE_CHECKING:
    from grovetune.strategies.sensitivity import Surface

FEWEST_RESULTS, RESULTS_PER_PARAMETER = 15, 3
LEAST_SKILL = 0.5  # the share of the variation that the model must predict, in results unseen
EARLY, LATER = 100, 500  # results that are considered: the first, and a sample of the rest
REACH = 0.1  # of a range: how far past the results an effect is drawn
IDLE_SHARE = 1e-3
MOST_ERROR = 10  # near the best, in margins: past this an effect that matters could pass for noise
# A small effect can hide in what the model gets wrong. So none is ruled out unless it predicts the
# most isolated results all but exactly, or else well, and from many that are far from the best.
ISOLATED_ROWS, EXACT_SKILL, GOOD_SKILL, FAR_PER_PARAMETER = 20, 0.995, 0.9, 4


class Analysis(Overview):
    """An overview, with the model that the figures of parameters rest on."""

    @cached_property
    def whole(self) -> list[Trial]:
        """A poor config counts though it has lost its other seeds."""
        groups = self.study.groups
        return groups.every_mean if groups.in_use else self.completed

    @cached_property
    def results(self) -> list[Trial]:
        """Stopped trials count too: without them, only good configs would be seen."""
        stopped = (t for t in self.ended if t.status == "stopped" and t.source != "confirm")
        valued = (t for t in stopped if t.curve and self.value(t) is not None)
        return sorted({*self.whole, *valued}, key=lambda trial: trial.id)

    @cached_property
    def failures(self) -> list[Kind]:
        return kinds(self)

    @property
    def results_needed(self) -> int:
        return max(FEWEST_RESULTS, RESULTS_PER_PARAMETER * len(self.space.slots))

    @cached_property
    def surface(self) -> "Surface | None":
        """None if there is too little data to tell."""
        if not self.completed or len(self.results) < self.results_needed:
            return None
        from grovetune.strategies.sensitivity import Surface

        trials, values, stages = zip(*self._rows(), strict=True)
        points = self.points(list(trials))
        with one_thread():
            found = Surface(self.space.cube, points, self.sign * np.array(values), np.array(stages))
        return found if found.skill() >= LEAST_SKILL else None

    @cached_property
    def importance(self) -> list[tuple[Slot, float]]:
        """Each parameter's share of the variation, largest first. All are 0 with no model."""
        slots = self.space.slots
        shares = self.surface.shares.tolist() if self.surface else [0.0] * len(slots)
        return sorted(zip(slots, shares, strict=True), key=lambda pair: -pair[1])

    def effect(self, slot: Slot, around: Trial | None = None) -> tuple[Array, Array]:
        """Positions along a parameter, and the metric there: on average, or ``around`` a trial.

        It is NaN where no trial has given a result, since that may be where all of them fail.
        """
        assert self.surface
        axis = slot.parameter.axis
        count = int(min(axis.count, 100 if axis.unordered else 21))
        spots = np.linspace(0, 1, count) if count < axis.count else (np.arange(count) + 0.5) / count
        grid = np.unique([slot.parameter.position_of(slot.parameter.setting_at(s)) for s in spots])
        point = self.points([around])[0] if around else None
        values, seen = self.sign * self.surface.effect(slot.column, grid, point), self._seen(slot)
        if axis.unordered:
            is_known = np.isin(grid.round(9), seen.round(9))
        else:
            is_known = (seen.min(initial=2) - REACH <= grid) & (
                grid <= seen.max(initial=-1) + REACH
            )
        return grid, np.where(is_known, values, np.nan)

    def idle(self, best: Trial, margin: float) -> list[Slot]:
        """Parameters that were well varied, and move the best config by under ``margin``."""
        if not (surface := self.surface):
            return []
        has_many = surface.rows_far_from_best >= FAR_PER_PARAMETER * len(self.space.slots)
        if surface.skill(ISOLATED_ROWS) < (GOOD_SKILL if has_many else EXACT_SKILL):
            return []
        if surface.error_near_best > MOST_ERROR * margin:
            return []
        return [
            slot
            for slot, share in self.importance
            if share < IDLE_SHARE
            and slot.column in surface.columns
            and _is_well_varied(slot, self._seen(slot))
            and np.ptp(self.effect(slot, best)[1]) < margin
        ]

    def _seen(self, slot: Slot) -> Array:
        assert self.surface
        points = self.surface.points
        return points[self.space.cube.active(points)[:, slot.column], slot.column]

    def _rows(self) -> list[tuple[Trial, float, float]]:
        """Trials, their values, and how far along those were measured, from 0 to 1."""
        results, whole = self.results, set(self.whole)
        best = self.best_of(self.completed) or self.completed[0]
        trials = dict.fromkeys([best, *results[:EARLY], *evenly(results[EARLY:], LATER)])
        rows = [(trial, self.value(trial), 1.0) for trial in trials if trial in whole]
        if not (stopped := [trial for trial in trials if trial not in whole]):
            return rows
        last = max(trial.curve[-1][0] for trial in trials if trial.curve)

        def stage(step: float) -> float:
            return math.log1p(max(step, 0)) / math.log1p(max(last, 1))

        rows += [(trial, self.value(trial), stage(trial.curve[-1][0])) for trial in stopped]
        # Whole trials' early values tell the model how much of a stopped one's value is its youth.
        usual = statistics.median_low(trial.curve[-1][0] for trial in stopped)
        for trial in filter(whole.__contains__, trials):
            early = [(s, value) for s, value in trial.curve if s <= usual and value is not None]
            rows += [(trial, value, stage(step)) for step, value in early[-1:]]
        return rows


def _is_well_varied(slot: Slot, positions: Array) -> bool:
    """Whether each option, or each quarter of its range, has had a few trials."""
    axis = slot.parameter.axis
    parts = int(axis.count if axis.unordered else min(axis.count, 4))
    return bool(np.histogram(positions, parts, (0, 1))[0].min() >= 3)
