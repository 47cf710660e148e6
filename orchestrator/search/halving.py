"""Asynchronous successive halving (Li et al., arXiv 1810.05934), with the cut that Tune uses."""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from grovetune.stored_keys import StoredKeys
from grovetune.study.study import Study
from grovetune.study.trial import Trial

MOST_RUNGS = 1000


@dataclass(frozen=True)
class Rungs:
    """The steps at which trials are compared. Each is about ``eta`` times the one before."""

    steps: tuple[float, ...]
    eta: float

    @classmethod
    def growing(cls, first: float, eta: float, end: float = math.inf) -> "Rungs":
        """``end`` is a trial's last step, where there is nothing left to save."""
        count = min(math.log(min(end - 0.5, 2**63) / first, eta), MOST_RUNGS)
        return cls(tuple(first * eta**power for power in range(max(int(count), 0) + 1)), eta)

    @classmethod
    def shrinking(cls, end: float, eta: float, count: int) -> "Rungs":
        """As W&B places its brackets: down from the end, each rounded down."""
        count = min(count, int(math.log(end, eta) + 1e-9), MOST_RUNGS)
        steps = {int(end / eta**power + 1e-9) for power in range(1, count + 1)}
        return cls(tuple(sorted(steps or {1})), eta)

    def reached_by(self, step: float) -> int | None:
        """The highest rung at or below a step."""
        passed = bisect.bisect_right(self.steps, step + 1e-9)
        return passed - 1 if passed else None


RUNGS_KEYS = StoredKeys(Rungs, "steps eta")


class Halving:
    def __init__(self, rungs: Rungs, study: Study) -> None:
        self._rungs, self.eta = rungs, rungs.eta
        self._values: dict[int, dict[int, float]] = defaultdict(dict)  # by rung, then by trial
        self._goal = study.goal
        for trial in study.trials:
            self.read(trial)

    def drops(self, trial_id: int, step: float, value: float | None) -> bool:
        """Whether a trial has just reached a rung outside its best 1 / eta. Lower is better."""
        rung = self._rungs.reached_by(step)
        if rung is None or trial_id in (earlier := self._values[rung]):
            return False
        if value is None:  # it has diverged
            return True
        cut = np.quantile(list(earlier.values()), 1 / self.eta) if earlier else math.inf
        earlier[trial_id] = value
        return bool(value > cut)

    def read(self, trial: Trial) -> None:
        """Take a trial's values at the rungs from its curve as that now stands."""
        for values in self._values.values():
            values.pop(trial.id, None)
        if trial.applies and trial.repeat_of is None and not self._goal.excess(trial.metrics):
            for step, value in trial.curve:
                if value is not None and (rung := self._rungs.reached_by(step)) is not None:
                    self._values[rung].setdefault(trial.id, self._goal.signs[0] * value)
