"""Which configs are due more seeds, and which have lost so clearly that they need none."""

import math
from collections import OrderedDict, deque

import numpy as np

from grovetune.analysis.confirmation import student_t
from grovetune.strategies.arrays import Array
from grovetune.study.seeds import SeedGroups
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Trial

# The noise is judged from the latest whole groups, which lie where the search has gone.
NOISE_GROUPS, FEWEST_FREEDOMS = 16, 2
CERTAINTY = 0.95  # that a config is worse than the best, one-sided


class Repeats:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.size = study.runs[-1].repeats or 1
        # The seeds yet to start for each first trial, by whether a request asked for that trial.
        self._unstarted: dict[bool, OrderedDict[int, int]] = {
            True: OrderedDict(),
            False: OrderedDict(),
        }
        self._unstarted_counts = {True: 0, False: 0}
        self._variances: deque[Array] = deque(maxlen=NOISE_GROUPS)
        own = (t for t in study.trials if self.size > 1 and t.applies and t.repeat_of is None)
        for trial in sorted(own, key=lambda t: study.order(t) if t.feasible else (math.inf, t.id)):
            self.started(trial)
        for mean in sorted(self._groups.means, key=lambda t: t.id) if self.size > 1 else ():
            self._note_noise(mean)

    @property
    def _groups(self) -> SeedGroups:
        """The study replaces them when another set of trials counts as full-length."""
        return self._study.groups

    def due(self, requested_only: bool = False) -> int:
        """How many seeds have yet to start."""
        counts = self._unstarted_counts
        return counts[True] + (0 if requested_only else counts[False])

    def is_open(self, trial: Trial) -> bool:
        return any(self.first_of(trial).id in queue for queue in self._unstarted.values())

    def next(self) -> Trial | None:
        """The first trial of the config whose seed is to start next."""
        queue = self._unstarted[True] or self._unstarted[False]
        return self._study.by_id[next(iter(queue))] if queue else None

    def started(self, trial: Trial) -> None:
        first = self.first_of(trial)
        needs_seeds = first.source not in ("added", "confirm") and not first.seeds_dropped
        count = max(self.size - len(self._groups.members(first)), 0) if needs_seeds else 0
        for is_requested, queue in self._unstarted.items():
            self._unstarted_counts[is_requested] -= queue.get(first.id, 0)
            if count and is_requested == bool(self._study.requests.get_add_key(first)):
                queue[first.id] = count
                self._unstarted_counts[is_requested] += count
            else:
                queue.pop(first.id, None)

    def ended(self, trial: Trial) -> None:
        if self.size > 1 and self._study.is_full_length(trial) and trial.source != "confirm":
            self._note_noise(trial)

    def first_of(self, trial: Trial) -> Trial:
        repeats = trial.repeat_of is not None and trial.source != "confirm"
        return self._study.by_id[trial.repeat_of or 0] if repeats else trial

    def has_lost(self, first: Trial) -> bool:
        """Whether a config that is not whole should get no more seeds."""
        if self.size == 1 or first.seeds_dropped or first.source in ("added", "confirm"):
            return False
        members, leader = self._groups.members(first), self._study.leader
        if len(members) >= self.size and not any(each.unfinished for each in members):
            return False
        if any(each.cause in (Cause.RULE, Cause.DIVERGED) for each in members):
            return not all(self._study.is_full_length(t) for t in members if not t.unfinished)
        own, freedoms = self._outcomes(first), len(self._variances) * (self.size - 1)
        if not (len(own) and leader and self._groups.is_whole(leader)):
            return False
        if freedoms < FEWEST_FREEDOMS:
            return False
        best, variance = self._outcomes(leader), np.mean(self._variances, axis=0)
        error = np.sqrt(variance * (1 / len(own) + 1 / len(best)))
        behind = own.mean(axis=0) - best.mean(axis=0)
        return bool((behind > student_t(freedoms, CERTAINTY) * error).all())

    def _note_noise(self, trial: Trial) -> None:
        if len(outcomes := self._outcomes(trial)) >= self.size:
            self._variances.append(outcomes.var(axis=0, ddof=1))

    def _outcomes(self, trial: Trial) -> Array:
        study, count = self._study, len(self._study.goal.metrics)
        whole = filter(study.is_full_length, self._groups.members(trial))
        rows = [study.goal.outcome(each.metrics)[:count] for each in whole]
        return np.array(rows).reshape(-1, count).clip(-1e150, 1e150)
