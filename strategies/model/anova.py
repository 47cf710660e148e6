"""A GP for explaining results, whose kernel has a weight for each parameter.

    K = variance * product over j of (1 + weight_j * k_j) + noise * I

With small weights it is a sum of one effect for each parameter, which carries what was learnt
near the best to the rest of the space. With large ones it has every interaction. k_j is Matern-5/2
or, for a choice, a test of equality. The priors are our own choice.
"""

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from grovetune.strategies.arrays import Array
from grovetune.strategies.model.gp import inverse_factor
from grovetune.strategies.model.kernel import ROOT_5


class Belief(NamedTuple):
    """A normal prior on a hyperparameter's log, and its bounds."""

    centre: float
    spread: float
    low: float
    high: float


WEIGHT, LENGTH = Belief(-2.5, 1.5, -16, 3), Belief(-0.3, 0.8, -3, 2.5)
VARIANCE, NOISE = Belief(2.0, 2.5, -5, 9), Belief(-6.0, 3.0, -np.inf, 1)
EVALUATIONS = 40


class AnovaGP:
    """``values`` are standardised. ``logs`` are of the weights, lengthscales, variance, noise."""

    def __init__(self, points: Array, values: Array, unordered: Array, logs: Array) -> None:
        self.points, self.values, self.unordered, self.logs = points, values, unordered, logs
        dim, hyper = points.shape[1], np.exp(logs)
        self._weights, self._lengths = hyper[:dim], hyper[dim:-2]
        self._variance, self._noise = hyper[-2:]
        self._parts = [self._part(j, points[:, j], points[:, j]) for j in range(dim)]
        self._signal = np.full((len(values), len(values)), self._variance)
        for factor, _ in self._parts:
            self._signal *= factor
        self._whitener = inverse_factor(self._signal + self._noise * np.eye(len(values)))
        self._residual = self._whitener @ values
        self.alpha = self._residual @ self._whitener

    @property
    def loss(self) -> float:
        """The negative log likelihood, up to a constant."""
        return float(self._residual @ self._residual / 2 - np.log(self._whitener.diagonal()).sum())

    def gradient(self) -> Array:
        pull = (self._whitener.T @ self._whitener - np.outer(self.alpha, self.alpha)) / 2
        whole = pull * self._signal
        total, by_weight, by_length = whole.sum(), [], []
        for factor, slope in self._parts:
            share = whole / factor
            by_weight.append(total - share.sum())
            by_length.append(0.0 if slope is None else np.vdot(share, slope))
        return np.array([*by_weight, *by_length, total, self._noise * pull.trace()])

    @cached_property
    def left_out(self) -> Array:
        """The prediction of each value from all the others."""
        return self.values - self.alpha / (self._whitener**2).sum(axis=0)

    def mean(self, points: Array) -> Array:
        return self._cross(points) @ self.alpha

    def means_of_variants(self, points: Array, variants: Iterable[Array]) -> Iterator[Array]:
        """``mean`` of each, quickly, if it differs from ``points`` in only a few columns."""
        cross = self._cross(points)
        for variant in variants:
            changed = cross
            for j in np.flatnonzero((variant != points).any(axis=0)).tolist():
                changed = changed * (self._factor(j, variant) / self._factor(j, points))
            yield changed @ self.alpha

    def _cross(self, points: Array) -> Array:
        product = np.full((len(points), len(self.points)), self._variance)
        for column in range(points.shape[1]):
            product *= self._factor(column, points)
        return product

    def _factor(self, column: int, points: Array) -> Array:
        positions, rows = np.unique(points[:, column], return_inverse=True)
        return self._part(column, positions, self.points[:, column])[0][rows]

    def _part(self, column: int, left: Array, right: Array) -> tuple[Array, Array | None]:
        """One parameter's factor of the kernel, and its derivative by the log lengthscale."""
        weight = self._weights[column]
        if self.unordered[column]:
            return 1 + weight * (np.abs(left[:, None] - right) < 1e-9), None
        # For a scaled gap s these are 1 + w (1 + s + s^2/3) e^-s and w (1 + s) (s^2/3) e^-s. Most
        # of a fit's time goes here, so the arrays are changed in place.
        rate = ROOT_5 / self._lengths[column]
        gaps = np.subtract.outer(rate * left, rate * right)
        np.abs(gaps, out=gaps)
        factor, slope = np.log(weight) - gaps, gaps * gaps
        np.exp(factor, out=factor)
        slope *= factor
        slope *= 1 / 3
        gaps += 1
        factor *= gaps
        factor += slope
        factor += 1
        slope *= gaps
        return factor, slope


def fit_anova(points: Array, values: Array, unordered: Array, least_noise: float) -> AnovaGP:
    """``least_noise`` is the log of a share of the values' variance."""
    dim, noise = points.shape[1], NOISE._replace(low=least_noise)
    centre, spread, low, high = np.array([WEIGHT] * dim + [LENGTH] * dim + [VARIANCE, noise]).T
    best = AnovaGP(points, values, unordered, centre)
    lowest = best.loss

    def objective(logs: Array) -> tuple[float, Array]:
        nonlocal best, lowest
        gp, offset = AnovaGP(points, values, unordered, logs), (logs - centre) / spread
        if (loss := gp.loss + offset @ offset / 2) < lowest:
            best, lowest = gp, loss
        return loss / 10, (gp.gradient() + offset / spread) / 10

    with contextlib.suppress(np.linalg.LinAlgError):
        bounds = list(zip(low, high, strict=True))
        fmin_l_bfgs_b(objective, centre, bounds=bounds, maxfun=EVALUATIONS, factr=1e11)
    return best
