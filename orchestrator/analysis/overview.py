"""A study's trials, sorted and grouped: records and regions."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.study.study import Study
from grovetune.study.trial import Trial


def evenly(items: list[Any], most: int) -> list[Any]:
    return items if len(items) <= most else [items[i * len(items) // most] for i in range(most)]


class Overview:
    """With several objectives, records and ranks follow the first."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.space = study.space
        self.metric, self.sign = study.goal.metrics[0], study.goal.signs[0]
        means = {trial.id: trial for trial in study.full_length}
        self.trials = [means.get(trial.id, trial) for trial in study.trials if trial.applies]
        self.ended = sorted((t for t in self.trials if t.finished), key=lambda t: t.finished or 0)
        self._full_length = set(means.values())
        self.completed = [trial for trial in self.ended if trial in self._full_length]
        self._points: dict[Trial, Array] = {}

    def value(self, trial: Trial) -> Any:
        return trial.metrics.get(self.metric)

    def best_of(self, trials: list[Trial]) -> Trial | None:
        feasible = (trial for trial in trials if trial.feasible and trial in self._full_length)
        return min(feasible, key=self.study.order, default=None)

    def points(self, trials: list[Trial]) -> Array:
        for trial in trials:
            if trial not in self._points:
                self._points[trial] = self.space.point(self.space.settings_of(trial.params))
        return np.array([self._points[t] for t in trials]).reshape(-1, len(self.space.slots))

    def ranks(self, trials: list[Trial]) -> Array:
        """0 for the best to 1 for the worst, so that a few wild values do not hide the rest."""
        values = self.sign * np.array([self.value(trial) for trial in trials], float)
        return np.searchsorted(np.sort(values), values) / max(len(trials) - 1, 1)

    @cached_property
    def records(self) -> list[tuple[int, Trial]]:
        """Each new best, with the number of trials that had ended by then."""
        records: list[tuple[int, Trial]] = []
        for count, trial in enumerate(self.ended, 1):
            if self.best_of([*(last for _, last in records[-1:]), trial]) is trial:
                records.append((count, trial))
        return records

    @cached_property
    def regions(self) -> dict[str, list[Trial]]:
        """Trials by the leaf that proposed them."""
        regions = defaultdict(list)
        for trial in self.trials:
            if trial.region:
                regions[trial.region].append(trial)
        return dict(regions)
