"""Priors and bounds on the log hyperparameters: lengthscales, edge weights, variance, noise.

The constants of the broad and sparse priors are ours, chosen by regret on tuning problems.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from grovetune.strategies.arrays import Array

PriorName = Literal["broad", "sparse", "turbo"]

LIKELY_NOISE = -2.5  # a log variance, in standardised units
POOLING = 0.5
SPARSITY = 2.0  # MAP-SAAS draws about 0.1, with which one GP wrote off inputs that mattered


class Hunch(NamedTuple):
    """The log lengthscales, then the log edge weights, that other data suggest."""

    logs: Array
    precision: float


@dataclass(frozen=True)
class Prior:
    """Independent normals on the logs, and two optional terms on the lengthscales.

    ``pooling`` is a Laplace pull toward their common mean: a few results cannot write an input
    off, while enough of them still can. ``sparsity`` is the scale of a half-Cauchy on
    1 / lengthscale^2, as in MAP-SAAS, which lets few inputs have short ones.
    """

    dim: int
    centre: Array
    precision: Array
    low: Array
    high: Array
    pooling: float = 0.0
    sparsity: float | None = None

    def with_hunch(self, hunch: Hunch, parameters: int) -> "Prior":
        """The product of the two beliefs. A hunch says nothing of a lengthscale for the step."""
        at = np.r_[:parameters, self.dim : len(self.centre) - 2]
        centre, precision = self.centre.copy(), self.precision.copy()
        precision[at] += hunch.precision
        centre[at] += (hunch.logs[: len(at)] - centre[at]) * hunch.precision / precision[at]
        return replace(self, centre=centre, precision=precision)

    def expecting_noise(self) -> "Prior":
        """For a metric that is known to have some. Else a few results are fitted exactly."""
        return replace(self, centre=np.append(self.centre[:-1], LIKELY_NOISE))

    def penalty(self, logs: Array) -> tuple[float, Array]:
        """The negative log density, up to a constant, and its gradient."""
        offset, lengths = logs - self.centre, logs[: self.dim]
        gradient = offset * self.precision
        value = float(gradient @ offset) / 2
        if self.pooling:
            apart = lengths - lengths.sum() / self.dim
            rounded = np.sqrt(apart**2 + 0.1)  # |apart|, without the corner
            pull = self.pooling * apart / rounded
            value += self.pooling * float(rounded.sum())
            gradient[: self.dim] += pull - pull.sum() / self.dim
        if self.sparsity:
            ratio = (np.exp(-2 * lengths) / self.sparsity) ** 2
            value += float(np.log1p(ratio).sum())
            gradient[: self.dim] -= 4 * ratio / (1 + ratio)
        return value, gradient


@cache
def prior(name: PriorName, dim: int, ordered: int) -> Prior:
    """For ``dim`` parameters, of which ``ordered`` have ends that can be warped."""
    edges = 0 if name == "turbo" else 2 * ordered

    def each(length: float, edge: float, variance: float, noise: float) -> Array:
        return np.array([length] * dim + [edge] * edges + [variance, noise])

    if name == "turbo":  # SPBOpt's published starts and bounds, with no density inside them
        start, low, high = each(0.5, 1, 1, 0.005), each(0.005, 1, 0.05, 5e-4), each(2, 1, 20, 0.2)
        return Prior(dim, np.log(start), np.zeros(dim + 2), np.log(low), np.log(high))
    # Lengthscales grow with the dimension (arXiv 2402.02229), but here by its fourth root.
    # For pruning they start shorter and stray further: an input is inert only once shown to be.
    length, spread = (0.3, 1.7) if name == "broad" else (-0.7, 3.0)
    return Prior(
        dim,
        centre=each(math.log(dim) / 4 + length, -4.5, 0, -6),
        precision=each(spread, 3, 1.5, 2) ** -2.0,
        low=np.log(each(1e-3, 1e-4, 1e-2, 1e-6)),
        high=np.log(each(1e3, 15, 1e3, 4)),
        pooling=POOLING if name == "broad" else 0.0,
        sparsity=SPARSITY if name == "sparse" else None,
    )
