"""Acquisitions with a closed form: log expected improvement, a confidence bound, feasibility."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from grovetune.strategies.acquisition.base import Acquisition, Scores
from grovetune.strategies.arrays import Array
from grovetune.strategies.model.gp import GP
from grovetune.strategies.model.surrogate import Limit

LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def log_improvement(z: Array) -> tuple[Array, Array]:
    """``log(pdf(z) + z cdf(z))`` and its derivative, without underflow (arXiv 2310.20708).

    Beyond the clipped range the function is z above, and so negative below that only its order
    matters; the quadratic term keeps that.
    """
    near = np.minimum(np.maximum(z, -1e6), 25.0)
    mills = math.sqrt(math.pi / 2) * erfcx(near * -math.sqrt(0.5))  # cdf / pdf
    rest = 1 + near * mills
    value = np.log(rest) - np.minimum(z, 25.0) ** 2 / 2 - LOG_ROOT_2PI
    beyond = np.maximum(z / 25.0, 1.0)
    return value + np.log(beyond), mills / rest / beyond


class LogEI(Acquisition):
    is_log = True

    def __init__(self, gp: GP, best: float) -> None:
        self._gp = gp
        self._best = best

    def __call__(self, features: Array) -> Scores:
        where = self._gp.predict(features)
        sd = where.sd
        z = (self._best - where.mean) / sd
        value, slope = log_improvement(z)
        return Scores(value + np.log(sd), lambda: where.gradient(-slope / sd, (1 - slope * z) / sd))


class ConfidenceBound(Acquisition):
    """``width`` deviations of optimism, less the mean."""

    def __init__(self, gp: GP, width: float) -> None:
        self._gp = gp
        self._width = width

    def __call__(self, features: Array) -> Scores:
        where, ones = self._gp.predict(features), np.ones(len(features))
        values = self._width * where.sd - where.mean
        return Scores(values, lambda: where.gradient(-ones, self._width * ones))


class Feasible(Acquisition):
    """A score plus the log chance of meeting every limit; that chance alone without a score."""

    def __init__(self, score: Acquisition | None, limits: list[Limit]) -> None:
        self._score = score
        self._limits = limits
        self.is_log = score is None or score.is_log

    def __call__(self, features: Array) -> Scores:
        terms = [_log_chance(limit, features) for limit in self._limits]
        if self._score:
            terms.append(self._score(features))
        values = np.sum([term.values for term in terms], axis=0)
        return Scores(values, lambda: np.sum([term.gradient() for term in terms], axis=0))


class Leaning(NamedTuple):
    """A preference for the points at which some other model's mean is low."""

    gp: GP
    weight: float


class Leaned(Acquisition):
    def __init__(self, score: Acquisition, leanings: Sequence[Leaning]) -> None:
        self._score = score
        self._leanings = leanings
        self.is_log = score.is_log

    def __call__(self, features: Array) -> Scores:
        values, gradient = self._score(features)
        terms = [(weight, gp.predict(features)) for gp, weight in self._leanings]
        return Scores(
            values - sum(weight * at.mean for weight, at in terms),
            lambda: gradient() - sum(w * at.cross_gradient(at.gp.weights) for w, at in terms),
        )


def _log_chance(limit: Limit, features: Array) -> Scores:
    where = limit.gp.predict(features)
    sd = np.sqrt(where.sd**2 + limit.noise)
    z = (limit.threshold - where.mean) / sd

    def gradient() -> Array:
        slope = limit.caution * math.sqrt(2 / math.pi) / erfcx(z * -math.sqrt(0.5)) / sd
        return where.gradient(-slope, -slope * z * where.sd / sd)

    return Scores(limit.caution * log_ndtr(z), gradient)
