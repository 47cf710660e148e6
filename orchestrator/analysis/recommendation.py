"""Which trial to use: the best, or the simplest near it. A model judges a noisy metric."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from grovetune.analysis.best import best
from grovetune.analysis.confirmation import confirmation
from grovetune.analysis.noise import estimates, needs_a_model
from grovetune.space.values import same
from grovetune.study.study import Study
from grovetune.study.trial import Trial

# "Nearly the best" keeps all but this share of the gain over the defaults, as in BONSAI's paper.
SLACK = 0.2
# A result has diverged if it is this many times as far from the best as the next one down.
CLIFF = 30


class Step(NamedTuple):
    """The best trial with this many changes from the defaults, if it beats all simpler ones."""

    changes: dict[str, Any]
    value: float
    trial: Trial


@dataclass(frozen=True)
class Recommendation:
    trial: Trial
    value: float  # as measured, unless it is ``estimated``
    best: Trial  # by measured value: with noise, the lucky one
    interval: tuple[float, float] | None = None  # 95%, of an estimate
    changes: dict[str, Any] | None = None  # the parameters that differ from the defaults
    default_value: float | None = None
    steps: list[Step] = field(default_factory=list)  # what each further change buys

    @property
    def id(self) -> int:
        return self.trial.id

    @property
    def config(self) -> dict[Any, Any]:
        return self.trial.config

    @property
    def estimated(self) -> bool:
        """Whether the values here and in ``steps`` are a model's, or else ``confirm``'s."""
        return self.interval is not None


def changes_of(trial: Trial, defaults: dict[str, Any]) -> dict[str, Any]:
    """A parameter with no default belongs to a branch, and choosing that branch is the change."""
    return {k: v for k, v in trial.params.items() if k in defaults and not same(v, defaults[k])}


def recommend(
    study: Study, noisy: bool | None = None, fewest_changes: bool = True
) -> Recommendation | None:
    if best(study) is None or (measured_best := study.leader) is None:
        return None
    sign, defaults = study.goal.signs[0], study.runs[-1].defaults
    measured = {trial: sign * trial.value for trial in study.full_length}
    modelled = estimates(study) if (needs_a_model(study) if noisy is None else noisy) else {}
    values = {trial: each.mean for trial, each in modelled.items()} or measured
    order = {trial: each.order for trial, each in modelled.items()} or measured
    ranked = sorted((t for t in values if t.feasible), key=lambda trial: (order[trial], trial.id))
    if modelled:  # the model may come to favour a trial whose checkpoint keep_best has removed
        ranked = [trial for trial in ranked if not trial.directory_removed] or ranked
    chosen, default_value = ranked[0], None
    steps: list[Step] = []
    if defaults is not None:
        for trial in ranked:
            differing = (k for k, v in trial.params.items() if v != defaults.get(k, v))
            if steps and sum(1 for _ in differing) > len(steps[0].changes):
                continue  # a quick first look, since most trials have more changes
            changes = changes_of(trial, defaults)
            if not steps or len(changes) < len(steps[0].changes):
                steps.insert(0, Step(changes, sign * values[trial], trial))
        if default := next((t for t in measured if _is_default(t, defaults)), None):
            at_default = values.get(default, measured[default])
            default_value = sign * at_default
            if fewest_changes:
                gain = min(at_default - values[chosen], _largest_sane_gain(measured, measured_best))
                enough = values[chosen] + SLACK * max(gain, 0)
                chosen = next(step.trial for step in steps if values[step.trial] <= enough)
    interval, confirmed = None, confirmation(study)
    winner = confirmed and confirmed.standing_winner
    if winner and winner.mean is not None and not (fewest_changes and defaults is not None):
        chosen, interval = winner.trial, winner.interval
        values = {chosen: sign * winner.mean}
    elif modelled:
        low, high = sorted((sign * modelled[chosen].low, sign * modelled[chosen].high))
        interval = low, high
    changed = None if defaults is None else changes_of(chosen, defaults)
    return Recommendation(
        chosen, sign * values[chosen], measured_best, interval, changed, default_value, steps
    )


def candidates(study: Study, count: int) -> list[Trial]:
    """The best as measured, and then the configs that a model rates highest, if there is one."""
    if not study.leader:
        return []
    modelled = estimates(study) if study.runs[-1].noisy or not study.groups.in_use else {}
    rated = sorted(modelled, key=lambda trial: (modelled[trial].mean, trial.id))
    ranked = [study.leader, *rated, *sorted(study.full_length, key=study.order)]
    by_config: dict[str, Trial] = {}
    for trial in ranked:
        if trial.feasible and len(by_config) < count:
            by_config.setdefault(str(trial.params), trial)
    return list(by_config.values())


def _is_default(trial: Trial, defaults: dict[str, Any]) -> bool:
    return all(name in defaults and same(v, defaults[name]) for name, v in trial.params.items())


def _largest_sane_gain(values: dict[Trial, float], best: Trial) -> float:
    """The gain over a fair config picked blindly. Over diverged defaults, any config gains much."""
    gaps = {trial: value - values[best] for trial, value in values.items() if value > values[best]}
    levels = np.unique(list(gaps.values()))
    upper = levels[max(len(levels) // 4, 4) :]  # a converged search has cliffs among its best
    cliffs = np.flatnonzero(upper[1:] > CLIFF * upper[:-1])
    highest = upper[cliffs[0]] if len(cliffs) else np.inf
    blind = [g for t, g in gaps.items() if t.source in ("design", "fallback") and g <= highest]
    if blind:
        good, typical = np.quantile(blind, [0.25, 0.5], method="lower")
        return float(min(typical, 5 * good))  # in case half of the space diverges, with no cliff
    if len(cliffs):
        return float(np.median(levels[levels <= highest]))
    return 10 * abs(values[best]) or np.inf
