"""What the leading configs are worth under fresh seeds, which played no part in choosing them."""

import math
import statistics
from typing import NamedTuple

from grovetune.study.events import Requested
from grovetune.study.seeds import mean_of
from grovetune.study.study import Study
from grovetune.study.trial import Trial


class Confirmed(NamedTuple):
    trial: Trial  # as the search found it
    values: list[float]
    failures: int
    mean: float | None
    interval: tuple[float, float] | None  # 95%, by Student's t
    feasible: bool  # on average


class Confirmation(NamedTuple):
    configs: list[Confirmed]  # the winner first
    overtaken: bool  # by a trial that has ended since

    @property
    def winner(self) -> Confirmed | None:
        return next((each for each in self.configs[:1] if each.feasible and each.interval), None)

    @property
    def standing_winner(self) -> Confirmed | None:
        return None if self.overtaken else self.winner

    @property
    def is_clear(self) -> bool:
        """Whether the winner is ahead of each rival that could have won."""
        winner, *others = self.configs
        rivals = (o for o in others if o.feasible and o.interval and o.failures <= winner.failures)
        return all(differ(winner.values, rival.values) for rival in rivals)


def confirmation(study: Study) -> Confirmation | None:
    """Of the configs in the latest request that has been met, by all their reruns."""
    if not (requests := study.requests.confirmations):
        return None
    reruns = [trial for trial in study.trials if trial.source == "confirm" and trial.applies]
    for request in reversed(requests):
        trials = [t for t in map(study.by_id.__getitem__, request.ids or ()) if t.applies]
        if trials and not is_under_way(study, request):
            configs = [_confirmed(study, trial, reruns) for trial in trials]
            sign, leader = study.goal.signs[0], study.leader
            configs.sort(
                key=lambda c: (not (c.feasible and c.interval), c.failures, sign * (c.mean or 0))
            )
            tried = any(each.trial is leader for each in configs)
            later = bool(leader and (leader.finished or 0) > request.time)
            return Confirmation(configs, later and not tried)
    return None


def is_under_way(study: Study, request: Requested) -> bool:
    waiting = (each.confirms for each in study.requests.queue if each.request is request)
    return any(study.by_id[number].applies for number in waiting if number is not None) or any(
        trial.request == request.key and trial.unfinished and trial.applies
        for trial in study.trials
    )


def student_t(freedom: float, share: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))


def _confirmed(study: Study, trial: Trial, reruns: list[Trial]) -> Confirmed:
    goal, own = study.goal, [each for each in reruns if each.repeat_of == trial.id]
    whole = list(filter(study.is_full_length, own))
    values = [each.value for each in whole]
    failures = sum(each.status == "failed" for each in own)
    mean, interval = statistics.mean(values) if values else None, None
    if mean is not None and len(values) > 1:
        margin = student_t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
        interval = mean - margin, mean + margin
    feasible = bool(whole) and not goal.excess(mean_of(whole))
    return Confirmed(study.groups.mean(trial) or trial, values, failures, mean, interval, feasible)


def differ(first: list[float], second: list[float]) -> bool:
    """By Welch's test, at 95%."""
    gap = abs(statistics.mean(first) - statistics.mean(second))
    errors = [statistics.stdev(each) / math.sqrt(len(each)) for each in (first, second)]
    if not (error := math.hypot(*errors)):
        return gap > 0
    parts = zip(errors, (first, second), strict=True)
    return gap > error * student_t(1 / sum((e / error) ** 4 / (len(v) - 1) for e, v in parts))
