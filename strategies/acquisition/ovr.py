"""Optimal-point variance reduction (Takeno, arXiv 2606.00956), with our own constants."""

import numpy as np

from grovetune.strategies.acquisition.base import Acquisition, Scores
from grovetune.strategies.acquisition.search import Search
from grovetune.strategies.acquisition.thompson import NegatedPaths
from grovetune.strategies.arrays import Array
from grovetune.strategies.model.gp import GP, VARIANCE_FLOOR
from grovetune.strategies.model.paths import Paths


def sample_optima(gp: GP, search: Search, count: int, rng: np.random.Generator) -> Array:
    """The minimiser of each of ``count`` posterior paths: best of a shared pool, then refined."""
    paths = Paths(gp, count, rng)
    pool = np.vstack([search.starts, search.scatter(512, 1024)])
    pool = pool[search.admits(pool)] if search.admits(pool).any() else pool
    best = paths.at(gp.predict(search.cube.features(pool))).argmin(axis=0)
    return search.climb(NegatedPaths(paths), pool[best], steps=20)


class VarianceReduction(Acquisition):
    """The log of how far observing x lowers the mean deviation at the sampled optima.

    That gain is a constant less the paper's alpha(x), so both pick the same point. ROVR adds
    ``exploration`` times the deviation at x. The log lets a tiny gain meet other log terms.
    """

    is_log = True

    def __init__(self, gp: GP, optima: Array, exploration: float) -> None:
        self._gp = gp
        self._optima = gp.predict(optima)
        self._exploration = exploration

    def __call__(self, features: Array) -> Scores:
        where = self._gp.predict(features)
        covariance = where.covariance(self._optima)
        ratio = covariance / (where.sd**2 + self._gp.hyper.noise)[:, None]
        explained = ratio * covariance
        # The deviation at each optimum after observing each row: (rows, optima).
        remaining = np.sqrt(np.maximum(self._optima.sd**2 - explained, VARIANCE_FLOOR))
        # The same as sd - remaining, without subtracting two nearly equal numbers.
        reduction = explained / (self._optima.sd + remaining)
        gain = reduction.mean(axis=1) + self._exploration * where.sd + 1e-300

        def gradient() -> Array:
            by_covariance = ratio / remaining / (ratio.shape[1] * gain[:, None])
            by_sd = self._exploration / gain - (by_covariance * ratio).sum(axis=1) * where.sd
            through_data = self._gp.whiten(by_covariance @ self._optima.whitened, back=True)
            return (
                where.gradient(np.zeros(len(gain)), by_sd)
                + where.cross_gradient(by_covariance, self._optima)
                - where.cross_gradient(through_data)
            )

        return Scores(np.log(gain), gradient)
