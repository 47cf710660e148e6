"""What is left of ``budget_seconds``, and of a run's time limit."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

from grovetune.strategies.cost import TimeLeft
from grovetune.study.study import Study
from grovetune.study.trial import Trial


class Deadline(NamedTuple):
    """Of a run, in seconds on the wall."""

    left: float
    whole: float
    slots: int


def time_left(
    study: Study, budget_seconds: float | None, deadline: Deadline | None, running: Iterable[Trial]
) -> dict[str, TimeLeft]:
    """By the name of each limit that there is."""
    limits, run = {}, study.runs[-1]
    trials = (run.budget or math.inf) - study.counts.total()
    if budget_seconds:
        # Whole seconds, so that a caller who states its own times gets the same configs each time.
        now = time.time()
        spent = [max(trial.seconds, int(now - trial.started)) for trial in running]
        left = max(budget_seconds - study.seconds_spent - sum(spent), 0)
        # The trials that are running will go on spending while a new one does.
        for_one = left / (len(spent) + 1)
        limits["budget_seconds"] = TimeLeft(left / budget_seconds, left, for_one, trials)
    if deadline:
        left = max(deadline.left, 0)
        limits["time_limit"] = TimeLeft(left / deadline.whole, left * deadline.slots, left, trials)
    return limits
