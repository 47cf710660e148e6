"""SciPy's distributions as our parameters. The search is even in their probability."""

from collections import Counter
from typing import Any

import numpy as np

from grovetune.errors import InputError
from grovetune.space.parameters import Choice, Number

TAIL = 1e-3  # left out at each end of one that has no scale of its own here
KNOTS = 129
MOST_VALUES = 200  # of a discrete one, for each to be an option with its own weight
NEARLY_ALL = 0.9  # of its probability, that those options must have
DRAWS = 2000  # from an object that can only be drawn from


def is_distribution(node: Any) -> bool:
    """scikit-learn takes anything with ``rvs``. SciPy's newer classes have ``icdf`` instead."""
    kind = type(node)
    newer = kind.__module__.startswith("scipy.") and hasattr(kind, "icdf")
    return newer or callable(getattr(kind, "rvs", None))


def from_scipy(distribution: Any, name: str) -> Any:
    quantile = getattr(distribution, "ppf", None) or getattr(distribution, "icdf", None)
    if quantile is None:
        return _from_draws(distribution, name)
    shares = np.linspace(TAIL, 1 - TAIL, KNOTS)
    try:
        knots = np.asarray(quantile(shares), float)
    except (TypeError, ValueError):
        knots = np.array(np.nan)
    if knots.shape != shares.shape or not np.isfinite(knots).all():
        raise InputError(
            f"{name} is a SciPy distribution whose arguments are missing or invalid; write it like "
            "loguniform(1e-5, 1e-1)"
        )
    family = getattr(getattr(distribution, "dist", None), "name", type(distribution).__name__)
    low, high = map(float, quantile([0.0, 1.0]))
    match family.lower():
        case "randint":
            first, last = distribution.support()
            return Number.integers(name, int(first), int(last))
        case "uniform":  # no draw is ever at an end, and uniform(0, 4) is often given where 0 fails
            return Number.between(name, low, high, excludes_low=not low, excludes_high=True)
        case "loguniform" | "reciprocal" if low > 0:
            return Number.between(name, low, high, log=True)
    whole, values = (knots == knots.round()).all(), np.unique(knots)
    if whole:
        few = values[-1] - values[0] < MOST_VALUES
        values = np.arange(int(values[0]), int(values[-1]) + 1) if few else values.astype(int)
    weights = distribution.pmf(values) if hasattr(distribution, "pmf") else np.zeros(1)
    if weights.sum() > NEARLY_ALL:
        return Choice(values.tolist(), weights.tolist())
    return _by_quantiles(knots, step=1, integer=True) if whole else _by_quantiles(knots)


def _from_draws(distribution: Any, name: str) -> Any:
    generator = np.random.RandomState(0)
    try:
        draws = [distribution.rvs(random_state=generator) for _ in range(DRAWS)]
    except Exception as error:
        raise InputError(
            f"{name} has an rvs method, but rvs(random_state=...) failed with {error!r}; give a "
            "range or a list"
        ) from None
    counts, examples = Counter(map(repr, draws)), {repr(each): each for each in draws}
    if len(counts) > MOST_VALUES and all(isinstance(e, int | float | np.number) for e in draws):
        knots = np.quantile(draws, np.linspace(0, 1, KNOTS))
        whole = all(isinstance(each, int | np.integer) for each in draws)
        return _by_quantiles(knots, step=1, integer=True) if whole else _by_quantiles(knots)
    commonest = dict(counts.most_common(MOST_VALUES))
    return Choice([examples[text] for text in commonest], list(commonest.values()))


def _by_quantiles(knots: Any, **grid: Any) -> Any:
    knots = np.unique(knots).tolist()
    low, high = knots[0], knots[-1]
    return Number("quantiles", low, high, low, high, knots=knots, **grid) if low < high else low
