"""Ray Tune's domains as our parameters, with the values that Tune itself would draw."""

from collections.abc import Callable, Iterable
from typing import Any

from ray.tune.search import sample

from grovetune.errors import InputError
from grovetune.space.parameters import Choice, Number


def from_tune(domain: Any, name: str, choice: Callable[[Iterable[Any]], Choice]) -> Any:
    if isinstance(domain, sample.Categorical):
        return choice(domain.categories)
    if isinstance(domain, sample.Float | sample.Integer):
        return _number(domain, name)
    raise InputError(
        f"{name} is a sample_from, which only Tune can evaluate; give the space as "
        "param_space, or compute the value in the trial"
    )


def _number(domain: Any, name: str) -> Any:
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.get_sampler(), sampler.q
        if not step > 0:
            raise InputError(f"{name} has step q={step}; make it positive")
    if isinstance(sampler, sample.Normal):
        return Number("normal", float(sampler.mean), float(sampler.sd), step=step)
    log = isinstance(sampler, sample.LogUniform)
    low, high = domain.lower, domain.upper
    if isinstance(domain, sample.Float):
        step = None if step is None else float(step)
        return Number.between(name, float(low), float(high), log, step=step, excludes_high=True)
    if not all(float(bound).is_integer() for bound in (low, high, step or 1)):
        raise InputError(f"{name} runs from {low} to {high}; integer bounds must be whole numbers")
    step = int(step or 1)
    if low == high and step == 1:
        raise InputError(f"{name} is empty, as {high} is excluded; use the constant {low}")
    # Tune includes the upper bound only when the step is more than 1.
    return Number.integers(name, int(low), int(high) - (step == 1 and low < high), log, step)
