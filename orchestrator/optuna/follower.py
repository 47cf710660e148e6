"""Reads a study's trials incrementally, and rebuilds a ``Mirror`` when they show another space."""

import heapq
from collections.abc import Mapping
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from grovetune.importers.sources import constraints_of
from grovetune.optuna.fixed_params import matches_fixed_params, remove_params
from grovetune.optuna.inference import explains, infer
from grovetune.optuna.mirror import Mirror
from grovetune.optuna.report_scale import ReportScale, last_report_and_result

STARTING_TRIAL_COUNT = 3  # the best trials with other fixed values, whose free values run first


class TrialCursor:
    """Selects the trials that are new, or have changed, since the previous call."""

    def __init__(self) -> None:
        self._unfinished: dict[int, tuple[TrialState, int]] = {}  # state and parameter count
        self._count = 0

    def read_updates(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        updates = [
            trial
            for number, version in self._unfinished.items()
            if ((trial := trials[number]).state, len(trial.params)) != version
        ]
        updates += trials[self._count :]
        self._count = len(trials)
        for trial in updates:
            if trial.state.is_finished():
                self._unfinished.pop(trial.number, None)
            else:
                self._unfinished[trial.number] = trial.state, len(trial.params)
        return updates


class Follower:
    """Searches the parameters that are not in ``fixed``, from the trials that match ``fixed``."""

    def __init__(
        self, fixed: Mapping[str, Any], modes: list[str], seed: int | None, keywords: dict[str, Any]
    ) -> None:
        self._fixed, self._modes, self._seed, self._keywords = fixed, modes, seed, keywords
        self._cursor = TrialCursor()
        self.mirror: Mirror | None = None
        self._inferred_count = 0  # of the study's trials, when the variables were last inferred
        self._pairs = 0  # completed ones with a report; the scale is renewed as they double
        self._scales_differ = self._prunes = False

    def propose_values(self, trials: list[FrozenTrial], number: int) -> dict[str, Any]:
        """Values by name for trial ``number``, given all of the study's ``trials``."""
        updates, previous = self._cursor.read_updates(trials), self.mirror
        for trial in updates:
            if previous and not matches_fixed_params(trial, self._fixed):
                previous.discard_trial(trial.number)
        updates = self._select_matching(updates)
        self._count_reports(updates)
        self.mirror = mirror = self._get_mirror(trials, updates, number)
        for trial in updates if mirror is previous else self._select_matching(trials):
            if trial.state.is_finished():
                mirror.learn(trial)
            elif trial.state == TrialState.RUNNING and trial.number != number:
                mirror.expect(trial)
        return mirror.propose(number)

    def _select_matching(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        fixed = self._fixed
        return [remove_params(t, fixed) for t in trials if matches_fixed_params(t, fixed)]

    def _select_starting_trials(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        others = (
            trial
            for trial in trials
            if trial.state == TrialState.COMPLETE
            and not matches_fixed_params(trial, self._fixed)
            and all(excess <= 0 for excess in constraints_of(trial).values())
        )
        select = heapq.nlargest if self._modes[0] == "max" else heapq.nsmallest
        return select(STARTING_TRIAL_COUNT, others, key=lambda trial: trial.values[0])

    def _count_reports(self, updates: list[FrozenTrial]) -> None:
        pairs = list(filter(None, map(last_report_and_result, updates)))
        self._pairs += len(pairs)
        self._scales_differ |= any(report != result for report, result in pairs)
        self._prunes |= any(trial.state == TrialState.PRUNED for trial in updates)

    def _get_mirror(
        self, trials: list[FrozenTrial], updates: list[FrozenTrial], number: int
    ) -> Mirror:
        """The one in use, unless ``updates`` show another space or the scale is due for renewal."""
        mirror = self.mirror
        needs_scale = self._prunes and self._scales_differ
        if mirror and needs_scale and self._pairs >= 2 * mirror.scale.pairs:
            mirror = None
        if mirror and all(_fits(mirror, trial) for trial in updates):
            # A shifting variable fits any range, so it is reclassified as the trials double.
            shifts = any(variable.shifting for variable in mirror.variables)
            if not (shifts and len(trials) >= 2 * self._inferred_count):
                return mirror
        self._inferred_count = len(trials)
        matching = self._select_matching(trials)
        variables = infer(matching)
        limits = sorted({name for trial in matching for name in constraints_of(trial)})
        if mirror and (variables, limits) == (mirror.variables, mirror.constraints):
            return mirror
        # Each process that joins a study gets its own seed, or all would propose alike.
        seed = None if self._seed is None else (self._seed + (number << 32)) % 2**128
        keywords, starts = {**self._keywords, "seed": seed}, self._select_starting_trials(trials)
        return Mirror(variables, self._modes, limits, ReportScale(matching), keywords, starts)


def _fits(mirror: Mirror, trial: FrozenTrial) -> bool:
    return explains(mirror.variables, trial) and constraints_of(trial).keys() <= {
        *mirror.constraints
    }
