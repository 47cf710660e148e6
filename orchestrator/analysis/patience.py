"""Counting the trials since a sweep last made a real gain."""

import itertools
import math
import operator

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.study.study import Study
from grovetune.study.trial import Trial

# A gain is real if it is over this share of the record's own size, or of its lead over a poor
# early result. Small gains count once they add up to that.
REAL_GAIN = 0.01
EARLY_RESULTS = 32
PERFECT_SCORES = 1, 100  # an accuracy of 0.99 has the size of its error, 0.01


class Patience:
    def __init__(self, study: Study) -> None:
        self.since_gain = 0
        self._study = study
        self._maximised = np.array(study.goal.signs) < 0
        self._early: list[list[float]] = []
        self._poor = np.empty(0)
        self._bar = [math.inf]  # no result gains unless it is under one of these
        # A column for each record, with spare capacity: its objectives, then its excess.
        self._records = np.empty((len(study.goal.metrics) + 1, EARLY_RESULTS))
        self._thresholds = np.empty_like(self._records[:-1])  # its objectives less their margins
        self._record_count = 0
        pairs = itertools.pairwise(study.runs)
        self._counts_from = max((b.time for a, b in pairs if a.space != b.space), default=0)
        ended = (trial for trial in study.trials if trial.applies and not trial.unfinished)
        for trial in sorted(ended, key=lambda trial: trial.finished or 0):
            self.note(trial)

    def note(self, trial: Trial) -> None:
        """A changed space starts the count again."""
        if trial.source == "confirm":
            return
        if self._study.is_full_length(trial) and self._sets_a_record(trial):
            self.since_gain = 0
        elif trial.source != "added" and (trial.finished or 0) >= self._counts_from:
            self.since_gain += 1

    def margin(self, record: Array) -> Array:
        """By how much a result must beat this one, whose objectives are minimised."""
        size = np.abs(record)
        for perfect in PERFECT_SCORES:
            is_near = self._maximised & (-perfect <= record) & (record < -perfect / 2)
            size = np.where(is_near, perfect + record, size)
        return REAL_GAIN * np.minimum(size, self.lead(record))

    def lead(self, record: Array) -> Array:
        return np.abs(self._poor - record)

    def _sets_a_record(self, trial: Trial) -> bool:
        goal, count = self._study.goal, self._record_count
        records, thresholds = self._records[:, :count], self._thresholds[:, :count]
        values, excess = (
            goal.outcome(trial.metrics)[: len(goal.metrics)],
            goal.excess(trial.metrics),
        )
        if len(self._early) < EARLY_RESULTS:
            self._early.append(values)
            self._poor = np.quantile(self._early, 0.75, axis=0)
            thresholds[:] = records[:-1] - self.margin(records[:-1].T).T
        elif all(map(operator.le, self._bar, values)):  # as most do, and far sooner seen
            return False
        column, excesses = np.array(values)[:, None], records[-1]
        if excess:
            matched = (1 - REAL_GAIN) * excesses <= excess
        else:
            matched = (excesses == 0) & (thresholds <= column).all(axis=0)
            if matched.any() and len(self._early) == EARLY_RESULTS:
                self._bar = thresholds[:, matched.argmax()].tolist()
        if not matched.any():
            beaten = (excesses > excess) | (column <= records[:-1]).all(axis=0)
            self._add_record(np.array(values), excess, beaten)
        return not matched.any()

    def _add_record(self, values: Array, excess: float, beaten: Array) -> None:
        count = self._record_count
        if beaten.any():
            kept = np.flatnonzero(~beaten)
            count = len(kept)
            for table in (self._records, self._thresholds):
                table[:, :count] = table[:, kept]
        if count == self._records.shape[1]:
            self._records, self._thresholds = (
                np.tile(self._records, 2),
                np.tile(self._thresholds, 2),
            )
        self._records[:, count] = *values, excess
        self._thresholds[:, count] = values - self.margin(values)
        self._record_count = count + 1
