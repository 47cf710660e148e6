"""A user's space as a template, whichever library's ranges it holds. It imports none of them."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from grovetune.errors import InputError
from grovetune.space import declared
from grovetune.space.parameters import Choice, Number, Parameter, conditional, varies
from grovetune.space.scipy_distributions import from_scipy, is_distribution
from grovetune.space.space import Space
from grovetune.space.values import branches, rebuilt, same

DEEPEST = 32


def read_space(space: Any, constraints: Sequence[str] = ()) -> Space:
    return Space(template_of(space), constraints)


def template_of(space: Any) -> dict[Any, Any]:
    if not isinstance(space, dict):
        raise InputError(f"space is {space!r}; give a dict such as {{'x': Float(0, 1)}}")
    return _convert(space, ())


def _convert(node: Any, path: tuple[Any, ...]) -> Any:
    name = ".".join(map(str, path))
    if len(path) > DEEPEST:
        raise InputError(f"{name} is nested more than {DEEPEST} deep; flatten the space")

    def choice(options: Iterable[Any]) -> Choice:
        if not (converted := [_convert(each, (*path, i)) for i, each in enumerate(options)]):
            raise InputError(f"{name} is a choice with no options; give it at least one")
        return Choice(converted)

    if isinstance(node, dict) and set(node) == {"grid_search"}:
        raise InputError(
            f"{name} is a grid_search, which a searcher cannot run; use tune.choice, "
            "with strategy='grid' to try every combination"
        )
    if isinstance(node, dict) and set(node) == {"eval"}:
        raise InputError(f"{name} is an 'eval' entry, which is not run; use tune.sample_from")
    if isinstance(node, type) and issubclass(node, declared.Declared):
        raise InputError(f"{name} is the class {node.__name__} itself; call it, as in Float(0, 1)")
    if isinstance(node, declared.Declared):
        return _from_ours(node, name, choice)
    if _is_a(node, "optuna", "BaseDistribution"):
        return _from_ours(_as_ours(node), name, choice)
    if _is_a(node, "ray", "Domain"):
        from grovetune.space.tune_domains import from_tune

        return from_tune(node, name, choice)
    if is_distribution(node):
        return from_scipy(node, name)
    items = {key: _convert(item, (*path, key)) for key, item in branches(node)}
    original = dict(branches(node))
    if any(varies(item) or item is not original[key] for key, item in items.items()):
        return rebuilt(node, items)
    return node


def _is_a(node: Any, package: str, base: str) -> bool:
    kinds = type(node).__mro__
    return any(k.__name__ == base and k.__module__.startswith(f"{package}.") for k in kinds)


def _as_ours(distribution: Any) -> declared.Declared:
    if hasattr(distribution, "choices"):
        return declared.Choice(distribution.choices)
    kind = declared.Int if _is_a(distribution, "optuna", "IntDistribution") else declared.Float
    return kind(distribution.low, distribution.high, log=distribution.log, step=distribution.step)


def _from_ours(node: Any, name: str, choice: Callable[[Iterable[Any]], Choice]) -> Any:
    if isinstance(node, declared.Choice):
        # A set's order changes from run to run, and a text would be taken letter by letter.
        if isinstance(node.options, str | bytes | set | frozenset | Mapping) or not hasattr(
            node.options, "__len__"
        ):
            raise InputError(f"{name} has the options {node.options!r}; give them as a list")
        parameter: Any = choice(node.options)
    else:
        parameter = _number(node, name)
    if node.when is not None:
        if not (isinstance(node.when, Mapping) and len(node.when) == 1):
            raise InputError(f"{name}.when is {node.when!r}; write it like {{'optimizer': 'sgd'}}")
        parameter = conditional(parameter, node.when)
    if node.default is not declared.Unset.UNSET and isinstance(parameter, Parameter):
        parameter.default = _default(node, parameter, f"{name}.default")
    return parameter


def _number(node: declared.Float | declared.Int, name: str) -> Any:
    whole = isinstance(node, declared.Int)
    given = {"low": node.low, "high": node.high, "step": 1 if node.step is None else node.step}
    for key, value in given.items():
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (real and math.isfinite(value)):
            raise InputError(f"{name}.{key} is {value!r}; give a finite number")
        if whole and value != int(value):
            raise InputError(f"{name}.{key} is {value!r}; give a whole number, or use Float")
    low, high, step = map(int if whole else float, given.values())
    if step <= 0:
        raise InputError(f"{name}.step is {step}; make it positive")
    if 0 < high - low < step * (1 - 1e-9) and node.step is not None:
        raise InputError(f"{name}.step is {step}, which is wider than its range; lower it")
    if whole or node.step is not None:
        return Number.steps_from(name, low, high, step, node.log)
    return Number.between(name, low, high, node.log)


def _default(node: Any, parameter: Parameter, name: str) -> float:
    """An option with parameters inside is named by itself, or by its constants."""
    if isinstance(parameter, Choice):
        for index, option in enumerate(parameter.options):
            if same(option, node.default):
                return index
        if varies(branch := _convert(node.default, (name,))):
            return parameter.check(name, Choice([branch]).labels[0])
    return parameter.check(name, node.default)
