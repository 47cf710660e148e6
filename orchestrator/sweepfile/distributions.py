"""A sweep file's parameters as ours, with the values that W&B would draw."""

import math
from typing import Any

from grovetune.errors import InputError
from grovetune.space.parameters import Choice, Number, conditional
from grovetune.sweepfile.schema import Parameter

# The keys that each family takes; the q_ forms also take q.
_BOUNDS = ("min", "max")
_KEYS = {
    "constant": ("value",), "categorical": ("values", "probabilities"),
    "categorical_w_probabilities": ("values", "probabilities"),
    "normal": ("mu", "sigma"), "log_normal": ("mu", "sigma"), "beta": ("a", "b"),
}  # fmt: skip


class Layout:
    """The template, the defaults and the nested groups that a file's parameters describe."""

    def __init__(self, parameters: dict[str, Parameter], is_grid: bool = False) -> None:
        self._is_grid = is_grid
        self.groups: set[str] = set()
        self.notices: list[str] = []
        self.template, self.defaults = self._group(parameters, "", None)

    def _group(
        self, parameters: dict[str, Parameter], prefix: str, outer: dict[str, Any] | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        template: dict[str, Any] = {}
        defaults: dict[str, Any] = {}
        for key, spec in parameters.items():
            name = f"parameters.{prefix}{key}"
            if spec.when and outer:
                raise InputError(f"{name} has a 'when' inside a group that has one; keep one")
            when = spec.when or outer
            if spec.parameters is not None:
                _refuse_extras(spec, name, "a group of parameters", ("parameters",))
                self.groups.add(prefix + key)
                template[key], inner = self._group(spec.parameters, f"{prefix}{key}.", when)
                defaults |= {key: inner} if inner else {}
                continue
            parameter = self._parameter(spec, name)
            template[key] = conditional(parameter, when) if when else parameter
            if "default" in spec.model_fields_set:
                defaults[key] = spec.default
        return template, defaults

    def _parameter(self, spec: Parameter, name: str) -> Any:
        kind = spec.distribution or _implied(spec, name)
        family = kind.removeprefix("q_")
        stepped = kind != family
        _refuse_extras(
            spec, name, kind, (*_KEYS.get(family, _BOUNDS), "distribution", *"q" * stepped)
        )
        if family == "constant":
            return spec.value
        if family.startswith("categorical"):
            return _choice(spec, name)
        step = (1 if spec.q is None else spec.q) if stepped else None
        for key in ("q", "sigma", "a", "b"):
            value = getattr(spec, key)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name}.{key} is {value}; make it positive")
        grid: dict[str, Any] = {"step": step, "integer": isinstance(step, int)}
        if family == "beta":
            return Number("beta", spec.a or 1, spec.b or 1, 0, 1, **grid)
        if family.endswith("normal"):
            logged = family == "log_normal"
            mu, sigma = spec.mu or 0, spec.sigma or 1
            if not abs(mu) + 5 * sigma < (700 if logged else math.inf):
                raise InputError(
                    f"{name} has mu {mu} and sigma {sigma}, whose values overflow; lower them"
                )
            return Number(
                "log_normal" if logged else "normal", mu, sigma, 0 if logged else -math.inf, **grid
            )
        if spec.min is None or spec.max is None:
            raise InputError(f"{name} is {kind}, which needs both min and max; add the other")
        if family == "int_uniform":
            if not (float(spec.min).is_integer() and float(spec.max).is_integer()):
                raise InputError(
                    f"{name} is int_uniform from {spec.min} to {spec.max}; use whole numbers, or "
                    "uniform"
                )
            if (spec.distribution, spec.min, spec.max) == (None, 0, 1):
                self.notices.append(f"{name} takes only 0 and 1; for fractions, write max: 1.0")
            return Number.integers(name, int(spec.min), int(spec.max))
        low, high = float(spec.min), float(spec.max)
        if family.endswith("log_uniform"):
            low, high = self._from_exponents(spec, name, family)
        if self._is_grid and kind == "q_uniform" and step:  # W&B's grid steps from min
            whole = isinstance(step, int) and low.is_integer()
            bounds = (int(low), math.floor(high), step) if whole else (low, high, float(step))
            return Number.steps_from(name, *bounds)
        if step and low < high and round(low / step) == round(high / step):
            raise InputError(
                f"{name} has q {step}, to which all of {low:g} to {high:g} rounds alike; lower q"
            )
        return Number.between(name, low, high, log=family != "uniform", **grid)

    def _from_exponents(self, spec: Parameter, name: str, family: str) -> tuple[float, float]:
        remedy = f"for real bounds, use {spec.distribution}_values"
        if not max(abs(spec.min), abs(spec.max)) < 300:
            raise InputError(
                f"{name} has exponents {spec.min} and {spec.max}, which overflow; {remedy}"
            )
        inverse = family.startswith("inv")
        low, high = (
            (math.exp(-spec.max), math.exp(-spec.min))
            if inverse
            else (math.exp(spec.min), math.exp(spec.max))
        )
        if 0 < spec.min < 0.5:
            self.notices.append(
                f"{name}: min and max are exponents, so it runs from {low:.4g} to {high:.4g}; "
                f"{remedy}"
            )
        return low, high


def _implied(spec: Parameter, name: str) -> str:
    if "value" in spec.model_fields_set:
        return "constant"
    if spec.values is not None:
        return "categorical"
    if spec.min is None and spec.max is None:
        raise InputError(
            f"{name} has no values; give it value, values, min and max, or a distribution"
        )
    if spec.q is not None:
        return "q_uniform"
    return "int_uniform" if isinstance(spec.min, int) and isinstance(spec.max, int) else "uniform"


def _choice(spec: Parameter, name: str) -> Choice:
    if not spec.values:
        raise InputError(f"{name}.values is empty; list at least one")
    weights = spec.probabilities
    if weights is not None and (len(weights) != len(spec.values) or abs(sum(weights) - 1) > 0.02):
        raise InputError(
            f"{name}.probabilities is {weights}; give one for each value, summing to 1"
        )
    return Choice(list(spec.values), weights)


def _refuse_extras(spec: Parameter, name: str, kind: str, allowed: tuple[str, ...]) -> None:
    always = {"when"} if "parameters" in allowed else {"when", "default"}
    for key in sorted(spec.model_fields_set - {*allowed, *always}):
        raise InputError(
            f"{name}.{key} has no meaning for {kind}; remove it, or change the distribution"
        )
