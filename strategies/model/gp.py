"""An exact Gaussian process with closed-form gradients.

Shapes: n training rows, m query rows, f features. Values are standardised and minimised.

    K = variance * matern(Z, Z) + noise * I = L L'     Z: features in lengthscale units
    whitener = inverse of L, (n, n)                    residual = whitener (y - mean), (n,)

A query may leave out trailing features, which are then 0. The last step of a curve lies there.

Keeping the inverse factor makes a prediction one matrix product, and a new point one more row.
"""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from grovetune.strategies.arrays import Array, squared_distances
from grovetune.strategies.model.kernel import ROOT_5, Scaling, matern
from grovetune.strategies.model.rim import rise, rise_gradient

VARIANCE_FLOOR = 1e-12
# A matrix product first repacks the whitener, which for so few rows costs more than it saves.
FEW_ROWS = 4


@dataclass(frozen=True)
class Hyperparameters:
    lengthscales: Array  # one a parameter: the features of a one-hot block share theirs
    variance: float
    noise: float
    edges: Array | None = None  # (2, k): the edge warp's weights on the first k features
    rim: Array | None = None  # the prior mean's weights on them; not among the logs

    def to_logs(self) -> Array:
        edges = () if self.edges is None else self.edges.ravel()
        return np.log(np.concatenate([self.lengthscales, edges, (self.variance, self.noise)]))

    @classmethod
    def from_logs(cls, logs: Array, dim: int, rim: Array | None = None) -> "Hyperparameters":
        values = np.exp(logs)
        edges = values[dim:-2].reshape(2, -1) if len(logs) > dim + 2 else None
        return cls(values[:dim], float(values[-2]), float(values[-1]), edges, rim)

    def rise(self, features: Array) -> Array | float:
        return 0.0 if self.rim is None else rise(features, self.rim)

    def scaling(self, owner: Array) -> Scaling:
        linear = ROOT_5 / self.lengthscales[owner]
        if self.edges is None:
            return Scaling(linear, None, None)
        edges = np.zeros((2, len(owner)))
        edges[:, : self.edges.shape[1]] = self.edges
        return Scaling(linear, *(edges * linear))


def inverse_factor(covariance: Array) -> Array:
    """The inverse of the lower Cholesky factor. Overwrites its symmetric argument."""
    factor, failed = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    if failed or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


class GP:
    """The posterior given ``values`` at ``features``. ``owner`` names each feature's parameter."""

    def __init__(self, features: Array, values: Array, hyper: Hyperparameters, owner: Array):
        self.hyper = hyper
        self.features = features
        scaling = hyper.scaling(owner)
        inputs = scaling(features)
        # Centring keeps distances accurate in a tiny trust region far from the origin.
        self.scaling = scaling._replace(origin=inputs.sum(axis=0) / len(inputs))
        self.inputs = inputs - self.scaling.origin
        correlation, self.slope = matern(squared_distances(self.inputs, self.inputs))
        covariance = np.multiply(correlation, hyper.variance, out=correlation)
        covariance.flat[:: len(values) + 1] += hyper.noise
        self.whitener = inverse_factor(covariance)
        self._solve(values)

    def _solve(self, values: Array) -> None:
        self.values = values
        ones = self.whitener.sum(axis=1)
        whitened = self.whitener @ (values - self.hyper.rise(self.features))
        self.mean = float(ones @ whitened / (ones @ ones))  # the most likely constant
        self.residual = whitened - self.mean * ones
        self.weights = self.residual @ self.whitener

    def whiten(self, rows: Array, back: bool = False) -> Array:
        """Multiply each row by the whitener, or by its transpose."""
        if 0 < len(rows) <= FEW_ROWS and len(self.whitener) > 100:
            return np.array([blas.dtrmv(self.whitener, row, lower=1, trans=back) for row in rows])
        return blas.dtrmm(1.0, self.whitener, rows.T, lower=1, trans_a=back).T

    def predict(self, features: Array) -> "Prediction":
        return Prediction(self, features)

    def updated(self, features: Array, values: Array) -> "GP | None":
        """The GP on data that only appends rows to this one's; else None. Any value may change."""
        known = len(self.features)
        if not np.array_equal(features[:known], self.features):
            return None
        gp = self.condition(features[known:]) if len(features) > known else copy.copy(self)
        gp._solve(values)
        return gp

    def condition(
        self, features: Array, values: Array | None = None, noise: float | None = None
    ) -> "GP":
        """A copy with more rows, at O(n^2) each. Pending rows take the posterior mean."""
        new, n, added = self.predict(features), len(self.values), len(features)
        inner = new.covariance(new)
        inner.flat[:: added + 1] += self.hyper.noise if noise is None else noise
        try:
            corner = inverse_factor(inner.copy())
        except np.linalg.LinAlgError:  # rows on top of known ones: rounding is all that is left
            corner = inverse_factor(inner + (1e-3 * self.hyper.variance) * np.eye(added))
        values = new.mean if values is None else values
        gp = copy.copy(self)
        gp.whitener = np.zeros((n + added, n + added), order="F")
        gp.whitener[:n, :n] = self.whitener
        gp.whitener[n:, :n] = -corner @ self.whiten(new.whitened, back=True)
        gp.whitener[n:, n:] = corner
        gp.features = np.vstack([self.features, new.features])
        gp.inputs = np.vstack([self.inputs, new.inputs])
        gp.values = np.append(self.values, values)
        gp.residual = np.append(self.residual, corner @ (values - new.mean))
        gp.weights = gp.residual @ gp.whitener
        return gp


class Prediction:
    """The noise-free posterior at m rows. The deviation is computed only when asked for."""

    def __init__(self, gp: GP, features: Array) -> None:
        self.gp = gp
        self.given = features.shape[1]
        if missing := gp.features.shape[1] - self.given:
            features = np.concatenate([features, np.zeros((len(features), missing))], axis=1)
        self.features = features
        self.inputs = gp.scaling(features)
        correlation, self.slope = matern(squared_distances(self.inputs, gp.inputs))
        self.cross = np.multiply(correlation, gp.hyper.variance, out=correlation)
        self.prior_mean = gp.mean + gp.hyper.rise(features)
        self.mean = self.prior_mean + self.cross @ gp.weights

    @cached_property
    def whitened(self) -> Array:
        return self.gp.whiten(self.cross)

    @cached_property
    def sd(self) -> Array:
        explained = np.einsum("ij,ij->i", self.whitened, self.whitened)
        return np.sqrt(np.maximum(self.gp.hyper.variance - explained, VARIANCE_FLOOR))

    def covariance(self, other: "Prediction") -> Array:
        prior = matern(squared_distances(self.inputs, other.inputs))[0]
        return self.gp.hyper.variance * prior - self.whitened @ other.whitened.T

    def gradient(self, by_mean: Array, by_sd: Array) -> Array:
        """The (m, f) gradient of a score, from its derivatives by the mean and the deviation."""
        solved = self.gp.whiten(self.whitened, back=True)
        weights = by_mean[:, None] * self.gp.weights - (by_sd / self.sd)[:, None] * solved
        return self.cross_gradient(weights) + by_mean[:, None] * self.prior_gradient()

    def prior_gradient(self) -> Array | float:
        rim = self.gp.hyper.rim
        return 0.0 if rim is None else rise_gradient(self.features[:, : self.given], rim)

    def cross_gradient(self, weights: Array, other: "Prediction | None" = None) -> Array:
        """The gradient of sum_i weights_i k(x, x_i), over the training rows or ``other``'s."""
        anchors = other.inputs if other else self.gp.inputs
        slope = matern(squared_distances(self.inputs, anchors))[1] if other else self.slope
        pull = weights * slope
        toward = pull @ anchors - pull.sum(axis=1)[:, None] * self.inputs
        return self.by_features(toward, self.gp.hyper.variance)

    def by_features(self, by_inputs: Array, factor: float = 1.0) -> Array:
        """A gradient by the kernel's inputs, as one by the features that were given."""
        return (by_inputs * (factor * self.gp.scaling.rate(self.features)))[:, : self.given]
