"""Whether a metric is noisy, and if so what the leading trials are really worth."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import orjson

from grovetune.strategies.arrays import smallest
from grovetune.study.study import Study
from grovetune.study.trial import Trial

# Repeats closer than this share of the gap from the best to the median change no choice. Sums in
# another order, or a table's rounding, give such differences.
NEGLIGIBLE = 1e-3
# Only results from about the time of the best are encoded, so that a huge sweep answers quickly.
MOST_CONSIDERED = 400


class Estimate(NamedTuple):
    """Of the first objective, signed so that lower is better."""

    mean: float
    low: float
    high: float
    order: float


def is_noisy(study: Study) -> bool:
    """A metric is exact unless the user says otherwise or one config has given two values."""
    if study.runs[-1].noisy:
        return True
    trials, first = study.completed, study.goal.metrics[0]
    by_config: dict[bytes, list[Any]] = defaultdict(list)
    for trial in trials:
        key = orjson.dumps([trial.params, trial.drawn], option=orjson.OPT_SORT_KEYS)
        by_config[key] += trial.repeats or [trial.metrics[first]]
    spreads = [max(values) - min(values) for values in by_config.values() if len(values) > 1]
    if not spreads:
        return False
    values = np.array([study.goal.first(trial.metrics) for trial in trials])
    middle = np.median(values)
    return bool(max(spreads) > max(NEGLIGIBLE * (middle - values.min()), 1e-6 * abs(middle)))


def needs_a_model(study: Study) -> bool:
    """Means over seeds are taken as they are, unless the user says that they are noisy too."""
    return study.runs[-1].noisy if study.groups.in_use else is_noisy(study)


def estimates(study: Study) -> dict[Trial, Estimate]:
    """For the trials near the best, from a model. None while the results are too few."""
    from grovetune.strategies.recommendation import estimate
    from grovetune.strategies.threads import one_thread

    space, trials = study.space, study.full_length
    measured = np.array([study.goal.first(trial.metrics) for trial in trials])
    leaders = smallest(np.where([trial.feasible for trial in trials], measured, np.inf), 10)
    nearby = smallest(np.abs(np.arange(len(trials)) - leaders[0]), MOST_CONSIDERED)
    rows = np.union1d(leaders, nearby)
    points = np.array([space.point(space.settings_of(trials[row].params)) for row in rows])
    values = measured[rows].clip(-1e150, 1e150)  # their squares must not overflow
    with one_thread():
        found = estimate(space.cube, points, values, np.searchsorted(rows, leaders))
    if found is None:
        return {}
    columns = np.column_stack([found.mean, found.low, found.high, found.order]).tolist()
    return {
        trials[row]: Estimate(*each) for row, each in zip(rows[found.rows], columns, strict=True)
    }
