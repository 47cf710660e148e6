"""Functions drawn from a GP's posterior: random Fourier features, corrected by the data."""

import math

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.model.gp import GP, Prediction

FEATURES = 1024


class Paths:
    """``count`` posterior samples that can be evaluated, and differentiated, anywhere.

    The waves are in single precision: their sampling error is far larger than its rounding.
    """

    def __init__(self, gp: GP, count: int, rng: np.random.Generator) -> None:
        self.gp = gp
        # The Matern-5/2 spectrum is a Student t with five degrees of freedom.
        spectrum = rng.standard_normal((gp.inputs.shape[1], FEATURES), np.float32)
        self._frequencies = spectrum / np.sqrt(rng.chisquare(5, FEATURES)).astype(np.float32)
        self._phases = rng.uniform(0, 2 * math.pi, FEATURES).astype(np.float32)
        self._amplitudes = rng.standard_normal((count, FEATURES), np.float32)
        self._amplitudes *= math.sqrt(2 * gp.hyper.variance / FEATURES)
        noise = math.sqrt(gp.hyper.noise) * rng.standard_normal((count, len(gp.values)))
        misfit = gp.values - gp.mean - gp.hyper.rise(gp.features) - self._prior(gp.inputs).T - noise
        self._weights = gp.whiten(gp.whiten(misfit), back=True)

    def at(self, where: Prediction) -> Array:
        """Every path at every row: (rows, count)."""
        drawn = self._prior(where.inputs) + where.cross @ self._weights.T
        return (where.prior_mean + drawn.T).T

    def paired(self, where: Prediction) -> Array:
        """Path i at row i, or the only path at every row."""
        waves = np.cos(self._angles(where.inputs)) * self._amplitudes
        return where.prior_mean + waves.sum(axis=1) + (where.cross * self._weights).sum(axis=1)

    def paired_gradient(self, where: Prediction) -> Array:
        waves = np.sin(self._angles(where.inputs)) * self._amplitudes
        drawn = where.cross_gradient(self._weights) - where.by_features(waves @ self._frequencies.T)
        return where.prior_gradient() + drawn

    def _prior(self, inputs: Array) -> Array:
        return np.cos(self._angles(inputs)) @ self._amplitudes.T

    def _angles(self, inputs: Array) -> Array:
        return inputs.astype(np.float32) @ self._frequencies + self._phases
