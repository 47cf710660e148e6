"""The last step of a trial that has yet to reach it, where one of its parameters says."""

import math
from typing import Any

from grovetune.study.trial import Cause, Trial

Rule = tuple[str, int]  # a parameter, and 1 if steps are counted from 0


class Lengths:
    """Looks for a parameter, such as ``epochs``, that is in ratio to each whole trial's length."""

    def __init__(self) -> None:
        self._ratios: dict[Rule, float] | None = None  # of the rules that no trial has broken
        self._first: dict[str, Any] = {}
        self._varied: set[str] = set()

    def note(self, trial: Trial) -> None:
        if trial.cause != Cause.FINISHED or not trial.curve:
            return
        last, counts = trial.curve[-1][0], _counts(trial)
        ratios = {(k, offset): (last + offset) / v for k, v in counts.items() for offset in (0, 1)}
        if self._ratios is None:
            self._ratios, self._first = ratios, counts
        self._ratios = {
            rule: ratio
            for rule, ratio in self._ratios.items()
            if math.isclose(ratio, ratios.get(rule, math.nan))
        }
        self._varied |= {name for name, _ in self._ratios if counts[name] != self._first[name]}

    def of(self, trial: Trial) -> float:
        """NaN if unknown. Any one value is in some ratio, so until there are two it must be 1."""
        for (name, offset), ratio in (self._ratios or {}).items():
            if (ratio == 1 or name in self._varied) and name in (counts := _counts(trial)):
                return ratio * counts[name] - offset
        return math.nan


def _counts(trial: Trial) -> dict[str, float]:
    return {k: v for k, v in trial.params.items() if type(v) in (int, float) and v >= 1}
