"""An objective may report one quantity and return another, such as a fraction and a percentage."""

import math
from collections.abc import Iterable

import numpy as np
from optuna.trial import FrozenTrial, TrialState


class ReportScale:
    """Takes the completed trials' last reports to their results, rank for rank."""

    def __init__(self, trials: Iterable[FrozenTrial] = ()) -> None:
        pairs = np.array(list(filter(None, map(last_report_and_result, trials)))).reshape(-1, 2)
        self.pairs = len(pairs)
        self._reports, self._results = np.sort(pairs, axis=0).T
        self._is_identity = np.array_equal(self._reports, self._results)

    def __call__(self, report: float) -> float:
        reports, results = self._reports, self._results
        if self._is_identity or not math.isfinite(report):
            return report
        spans = np.ptp(results), np.ptp(reports)
        slope = spans[0] / spans[1] if all(spans) else 1.0
        beyond = report - np.clip(report, reports[0], reports[-1])
        return float(np.interp(report, reports, results) + slope * beyond)


def last_report_and_result(trial: FrozenTrial) -> tuple[float, float] | None:
    if trial.state != TrialState.COMPLETE or trial.last_step is None:
        return None
    pair = trial.intermediate_values[trial.last_step], trial.values[0]
    return pair if all(map(math.isfinite, pair)) else None
