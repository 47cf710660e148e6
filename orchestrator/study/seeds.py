"""Runs of one config under several seeds, which count as one result: their mean."""

import statistics
import zlib
from collections.abc import Callable, Hashable
from dataclasses import replace

from grovetune.space.space import Space
from grovetune.study.events import RunBegan
from grovetune.study.goal import Goal, Metrics
from grovetune.study.trial import Trial

# Odd, so that no two trials share a seed, and large, as programs add their rank to one.
SEED_STRIDE = 2654435761


def seed_for(first_run: RunBegan, trial_id: int) -> int:
    return (zlib.crc32(str(first_run.seed).encode()) + trial_id * SEED_STRIDE) % 2**31


def mean_of(trials: list[Trial]) -> Metrics:
    """Of each metric that all of them have."""
    columns = {name: [t.metrics.get(name) for t in trials] for name in trials[0].metrics}
    known = {name: [v for v in column if v is not None] for name, column in columns.items()}
    return {name: statistics.mean(v) for name, v in known.items() if len(v) == len(trials)}


class SeedGroups:
    """A group is a trial with its repeats, or the trials that differ only in a seed parameter.

    It is *whole* once it has ``size`` results. Any other counts only while none is.
    """

    def __init__(
        self, runs: list[RunBegan], space: Space, goal: Goal, counts: Callable[[Trial], bool]
    ) -> None:
        self._goal, self._counts = goal, counts
        repeated = any((run.repeats or 1) > 1 for run in runs)
        self.parameter = None if repeated else space.seed_name
        self.in_use = repeated or bool(self.parameter)
        self.size = runs[-1].repeats or 1
        if self.parameter and runs[-1].strategy == "grid":
            slot = next(slot for slot in space.slots if slot.name == self.parameter)
            self.size = int(slot.parameter.axis.count)
        self._members: dict[Hashable, dict[int, Trial]] = {}
        self._means: dict[Hashable, Trial] = {}
        self._leader: Trial | None = None
        self._leader_is_stale = False

    @property
    def leader(self) -> Trial | None:
        if self._leader_is_stale:
            feasible = (mean for mean in self._means.values() if mean.feasible)
            self._leader, self._leader_is_stale = min(feasible, key=self._rank, default=None), False
        return self._leader

    @property
    def means(self) -> list[Trial]:
        whole_only = self.leader and self.is_whole(self.leader)
        return [mean for mean in self.every_mean if not whole_only or self.is_whole(mean)]

    @property
    def every_mean(self) -> list[Trial]:
        return list(self._means.values())

    def is_whole(self, mean: Trial) -> bool:
        return (len(mean.repeats) or 1) >= self.size

    def members(self, trial: Trial) -> list[Trial]:
        return list(self._members.get(self._key(trial), {trial.id: trial}).values())

    def mean(self, trial: Trial) -> Trial | None:
        """The group's first trial with a result, but with the means for its value and metrics."""
        return self._means.get(self._key(trial))

    def note(self, trial: Trial) -> None:
        key = self._key(trial)
        self._members.setdefault(key, {})[trial.id] = trial
        if not self._counts(trial):
            return
        results = list(filter(self._counts, self._members[key].values()))
        earlier, self._means[key] = self._means.get(key), (mean := self._pooled(results))
        if earlier is not None and earlier is self._leader:
            self._leader_is_stale = True
        elif mean.feasible and (not self._leader or self._rank(mean) < self._rank(self._leader)):
            self._leader = mean

    def _pooled(self, trials: list[Trial]) -> Trial:
        if len(trials) == 1:
            return trials[0]
        goal, metrics = self._goal, mean_of(trials)
        values = tuple(metrics[name] for name in goal.metrics)
        return replace(
            trials[0], metrics=metrics, value=values[0] if len(values) == 1 else values,
            repeats=[goal.signs[0] * goal.first(trial.metrics) for trial in trials],
            feasible=any(trial.feasible for trial in trials) and not goal.excess(metrics),
            finished=max(trial.finished or 0 for trial in trials), resumed_after=0.0,
            started=max(trial.finished or 0 for trial in trials) - trials[0].seconds,
        )  # fmt: skip

    def _rank(self, mean: Trial) -> tuple[bool, float, int]:
        return not self.is_whole(mean), self._goal.first(mean.metrics), mean.id

    def _key(self, trial: Trial) -> Hashable:
        if self.parameter:
            others = sorted((k, str(v)) for k, v in trial.params.items() if k != self.parameter)
            return str([others, trial.drawn])
        return trial.id if trial.repeat_of is None else trial.repeat_of
