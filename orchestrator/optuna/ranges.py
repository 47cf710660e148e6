"""Arithmetic on Optuna's distributions: grids, and positions relative to a numeric range."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from optuna.distributions import CategoricalDistribution

# A value at a bound of a computed range often collapses the ranges that are computed from it.
BOUND_MARGIN = 1e-6


class RelativeValue(NamedTuple):
    """A proposal for a range that is unknown until the trial requests it."""

    position: float  # from 0 to 1


def clamp_value(distribution: Any, number: float) -> Any:
    """The value of a numeric distribution that is nearest to ``number``."""
    low, high, step = distribution.low, distribution.high, distribution.step
    number = low + round((number - low) / step) * step if step else number
    return type(low)(min(max(number, low), high))


def decode_position(distribution: Any, position: float) -> Any:
    """The value at ``position``, from 0 to 1, on the distribution's own scale."""
    start, end = _compute_extent(distribution)
    number = start + (end - start) * min(max(position, BOUND_MARGIN), 1 - BOUND_MARGIN)
    return clamp_value(distribution, math.exp(number) if distribution.log else number)


def encode_position(distribution: Any, value: float) -> float:
    """The inverse of ``decode_position``, for a ``value`` that the distribution contains."""
    start, end = _compute_extent(distribution)
    number = math.log(value) if distribution.log else value
    return min(max((number - start) / (end - start), 0.0), 1.0) if start < end else 0.5


def _compute_extent(distribution: Any) -> tuple[float, float]:
    """The bounds on the distribution's scale, with a whole cell for each value of a grid."""
    padding = (distribution.step or 0) / 2
    start, end = distribution.low - padding, distribution.high + padding
    return (math.log(start), math.log(end)) if distribution.log else (start, end)


def count_values(distribution: Any) -> float:
    """Infinity for a continuous range."""
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if distribution.step:
        return round((distribution.high - distribution.low) / distribution.step) + 1
    return 1 if distribution.single() else math.inf


def iterate_values(distribution: Any, origin: Any = None) -> Iterator[Any]:
    """All values of a finite distribution. Numbers are ordered by distance from ``origin``."""
    if isinstance(distribution, CategoricalDistribution):
        yield from distribution.choices
        return
    low, step, count = distribution.low, distribution.step or 1, int(count_values(distribution))
    center = 0 if origin is None else round((origin - low) / step)
    for distance in range(count):
        for index in sorted({center - distance, center + distance}):
            if 0 <= index < count:
                yield clamp_value(distribution, low + index * step)


def compute_key(distribution: Any, value: Any) -> float | None:
    """A hashable identity of ``value`` without rounding error. None if its type is invalid."""
    try:
        internal = distribution.to_internal_repr(value)
    except (ValueError, TypeError):
        return None
    if isinstance(step := getattr(distribution, "step", None), float):
        return round(internal, 6 - math.floor(math.log10(step)))
    return value if isinstance(step, int) and isinstance(value, int) else internal
