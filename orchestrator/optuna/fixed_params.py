"""Parameters whose values are set by ``enqueue_trial`` or by a sampler that wraps ours."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from optuna.samplers import BaseSampler, PartialFixedSampler
from optuna.trial import FrozenTrial

from grovetune.optuna.ranges import compute_key


def get_enqueued_params(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get("fixed_params", {})


def read_wrapper_params(outermost: Any, sampler: BaseSampler) -> dict[str, Any] | None:
    """What ``PartialFixedSampler``s around ``sampler`` fix. None for other wrappers."""
    fixed: dict[str, Any] = {}
    while isinstance(outermost, PartialFixedSampler) and hasattr(outermost, "_fixed_params"):
        fixed = {**outermost._fixed_params, **fixed}
        outermost = getattr(outermost, "_base_sampler", None)
    return fixed if outermost is sampler else None


def find_overridden_params(trial: FrozenTrial, sampled_names: Collection[str]) -> dict[str, Any]:
    """The values in ``trial`` that a wrapping sampler chose instead of requesting them."""
    enqueued = get_enqueued_params(trial)
    return {
        name: value
        for name, value in trial.params.items()
        if not (name in sampled_names or name in enqueued or trial.distributions[name].single())
    }


def matches_fixed_params(trial: FrozenTrial, fixed: Mapping[str, Any]) -> bool:
    """A trial also matches if it is in a branch that lacks the fixed parameters."""
    values = {**get_enqueued_params(trial), **trial.params}
    for name in fixed.keys() & values.keys():
        if distribution := trial.distributions.get(name):
            if compute_key(distribution, values[name]) != compute_key(distribution, fixed[name]):
                return False
        elif not trial.state.is_finished() and repr(values[name]) != repr(fixed[name]):
            return False
    return True


def remove_params(trial: FrozenTrial, names: Collection[str]) -> FrozenTrial:
    """A shallow copy of ``trial`` without the parameters ``names``."""
    if not names:
        return trial
    reduced = copy.copy(trial)
    reduced.params = {k: v for k, v in trial.params.items() if k not in names}
    reduced.distributions = {k: v for k, v in trial.distributions.items() if k not in names}
    return reduced
