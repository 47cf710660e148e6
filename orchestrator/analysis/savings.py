"""How much time stopping has saved."""

import bisect
import math
import statistics

from grovetune.study.lengths import Lengths
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Trial


def seconds_saved(study: Study) -> dict[int, float]:
    """For each trial that a rule stopped: the steps that it had left, at its own pace.

    Empty until the length of a whole trial is known.
    """
    own = [trial for trial in study.trials if trial.curve and trial.source != "added"]
    ends = sorted(trial.curve[-1][0] for trial in own if trial.cause == Cause.FINISHED)
    paces = [trial.pace for trial in own if not math.isnan(trial.pace)]
    declared, lengths = study.runs[-1].max_steps, Lengths()
    if not ((ends or declared) and paces):
        return {}
    usual = statistics.median(paces)
    for trial in own:
        lengths.note(trial)

    def saved(trial: Trial) -> float:
        step, end = trial.curve[-1][0], lengths.of(trial)
        if math.isnan(end):  # the median of the whole trials that got as far
            as_far = bisect.bisect_left(ends, step)
            end = ends[(as_far + len(ends)) // 2] if as_far < len(ends) else declared or step
        return round((usual if math.isnan(trial.pace) else trial.pace) * max(end - step, 0), 3)

    return {t.id: saved(t) for t in own if t.cause in (Cause.RULE, Cause.DIVERGED)}
