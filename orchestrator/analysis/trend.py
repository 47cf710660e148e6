"""Whether more trials are likely to help."""

from typing import Literal

from grovetune.analysis.importance import Analysis
from grovetune.analysis.noise import is_noisy
from grovetune.study.study import UNBUDGETED
from grovetune.study.trial import Trial

Trend = Literal["early", "improving", "unclear", "hemmed_in", "levelled_off"]

FEWEST_TRIALS = 12
RECENT = 0.2  # of the trials: a real gain among the last so many means that it is improving
# It has levelled off once it has gone without one for the longest of these.
STALL, STALL_SHARE, STALL_PER_PARAMETER = 30, 0.5, 5


def trend(analysis: Analysis, since_gain: int) -> Trend:
    own = [trial for trial in analysis.ended if trial.source not in UNBUDGETED]
    if len(own) < FEWEST_TRIALS or len(analysis.completed) < 3:
        return "early"
    if since_gain <= (recent := int(RECENT * len(own))):
        return "unclear" if _may_be_luck(analysis, own[-recent - 1]) else "improving"
    stall = max(STALL, STALL_SHARE * len(own), STALL_PER_PARAMETER * len(analysis.space.slots))
    # A blind search is as likely to gain after a lull as after a record, and a failure says little.
    guided = sum(t.source in ("model", "repeat") and t.value is not None for t in own[-since_gain:])
    if since_gain < stall or guided < 0.8 * stall:
        return "unclear"
    # After two failures the search keeps away from them, and so from whatever lies beside them.
    return "hemmed_in" if sum(trial.status == "failed" for trial in own) > 1 else "levelled_off"


def _may_be_luck(analysis: Analysis, since: Trial) -> bool:
    study = analysis.study
    if len(study.goal.metrics) > 1 or not is_noisy(study):
        return False
    earlier = [t for t in analysis.completed if (t.finished or 0) < (since.finished or 0)]
    if not (analysis.surface and study.leader and (before := analysis.best_of(earlier))):
        return True
    gain = study.order(before)[0] - study.order(study.leader)[0]
    return gain <= 2 * analysis.surface.error_near_best
