"""The best trials as measured."""

import numpy as np

from grovetune.analysis.confirmation import confirmation
from grovetune.errors import InputError
from grovetune.study.study import UNBUDGETED, Study
from grovetune.study.trial import Cause, Trial

FEWEST_ALIKE = 3


def best(study: Study) -> Trial | None:
    if len(study.goal.metrics) > 1:
        raise InputError("with several objectives no one trial is best; use pareto_front")
    confirmed = confirmation(study)
    winner = confirmed and confirmed.standing_winner
    return winner.trial if winner else study.leader


def pareto_front(study: Study) -> list[Trial]:
    trials = [trial for trial in study.full_length if trial.feasible]
    count = len(study.goal.metrics)
    values = np.array([study.goal.outcome(t.metrics)[:count] for t in trials]).reshape(-1, count)
    rows = np.lexsort(values.T[::-1])
    objectives, is_open, front = np.ascontiguousarray(values[rows].T), np.ones(len(rows), bool), []
    for index, row in enumerate(rows.tolist()):
        if is_open[index]:
            front.append(trials[row])
            is_open[index:] &= (objectives[:, index:] < objectives[:, index, None]).any(axis=0)
    return front


def nearest_infeasible(study: Study) -> Trial | None:
    return min(study.full_length, key=lambda trial: study.goal.rank(trial.metrics), default=None)


def better_at_time_limit(study: Study) -> Trial | None:
    """The best of the trials that ran out of time, if it would have beaten the answer."""
    timed = (t for t in study.trials if t.cause == Cause.TIME_LIMIT and t.feasible)
    excluded = (t for t in timed if t.source != "confirm" and not study.is_full_length(t))
    rival, leader = min(excluded, key=study.order, default=None), study.leader
    return rival if rival and leader and study.order(rival)[0] < study.order(leader)[0] else None


def trials_since(study: Study, trial: Trial) -> int:
    """How many have ended after it, of those that count toward a budget."""
    counted = (each for each in study.trials if each.source not in UNBUDGETED)
    return sum((each.finished or 0) > (trial.finished or 0) for each in counted)


def all_alike(study: Study) -> int:
    """How many different configs have completed, if there are several and all gave one value."""
    own = [trial for trial in study.completed if trial.source != "added"]
    if len({trial.value for trial in own}) > 1:
        return 0
    configs = len({str(trial.params) for trial in own})
    return configs if configs >= FEWEST_ALIKE else 0
