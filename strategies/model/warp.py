"""Monotone maps from measured values to the standardised ones that a GP models."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from grovetune.strategies.arrays import Array

WarpName = Literal["linear", "log", "rank"]

# Values are capped this many times as far beyond the upper quartile as that is from the best.
FENCE = 3.0
# A value this many times as far from the best as the next one down is taken for a penalty.
CLIFF = 1000.0


@dataclass(frozen=True)
class Warp:
    """``log(1 + gap / knee)`` of the gap above ``floor``, capped and standardised.

    It is linear below the floor, and everywhere when the knee is infinite.
    """

    floor: float
    knee: float
    cap: float = np.inf
    centre: float = 0.0
    spread: float = 1.0

    def __call__(self, values: Array) -> Array:
        gap = values - self.floor
        if self.knee < np.inf:
            gap = np.minimum(gap, 0) + self.knee * np.log1p(np.maximum(gap, 0) / self.knee)
        return (np.minimum(gap, self.cap) - self.centre) / self.spread

    def invert(self, warped: Array) -> Array:
        gap = warped * self.spread + self.centre
        if self.knee < np.inf:
            gap = np.minimum(gap, 0) + self.knee * np.expm1(np.maximum(gap, 0) / self.knee)
        return gap + self.floor


def knee_of(values: Array, share: float = 0.25) -> float:
    """The gap from the best value to that quantile. Ties count once, so it is positive."""
    levels = np.unique(values)
    return float(levels[max(int(share * len(levels)), 1)] - levels[0]) if len(levels) > 1 else 1.0


def penalties(values: Array) -> Array:
    """Which values lie beyond a cliff, as those that stand in for a failure do."""
    levels = np.unique(values[~np.isnan(values)])
    gaps = levels - levels[0]
    # A converged search has cliffs of its own among its best values, so only the top is examined.
    first = max(min(3 * len(levels) // 4, len(levels) - 1), 3)
    cliffs = np.flatnonzero(gaps[first:] > CLIFF * gaps[first - 1 : -1])
    return values >= (levels[first + cliffs[0]] if len(cliffs) else np.inf)


def fit_warp(values: Array, floor: float, knee: float) -> Warp:
    """Standardise, after capping outliers such as penalty values, which would flatten the rest."""
    gaps = Warp(floor, knee)(values)
    levels = np.unique(gaps)
    upper = levels[(3 * len(levels) - 1) // 4]
    cap = upper + FENCE * (upper - levels[0]) if len(levels) > 3 else np.inf
    gaps = np.minimum(gaps, cap)
    size = np.abs(gaps).max() or 1.0  # dividing first keeps the squares of huge values finite
    return Warp(floor, knee, cap, float(gaps.mean()), float((gaps / size).std() * size) or 1.0)


def normal_scores(values: Array) -> Array:
    """Each value's rank as a normal quantile; ties share the highest of their ranks."""
    from scipy.special import ndtri

    return ndtri(np.searchsorted(np.sort(values), values, "right") / (len(values) + 1))
