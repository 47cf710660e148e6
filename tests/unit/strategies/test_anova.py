"""The GP that explains results, against scikit-learn's kernel and SciPy's density."""

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process.kernels import Matern

from grovetune.strategies.model.anova import AnovaGP

RNG = np.random.default_rng(0)
POINTS = np.column_stack([RNG.random((30, 2)), RNG.integers(3, size=30) / 3])
VALUES, LOGS, UNORDERED = RNG.normal(size=30), RNG.normal(-1, 0.5, 8), np.array([0, 0, 1], bool)


def test_its_likelihood_and_predictions_follow_from_its_kernel():
    weights, lengths, (variance, noise) = np.split(np.exp(LOGS), [3, 6])
    parts = [Matern(lengths[j], nu=2.5)(POINTS[:, [j]]) for j in (0, 1)]
    parts.append(POINTS[:, [2]] == POINTS[:, 2])
    signal = variance * np.prod(1 + weights[:, None, None] * np.array(parts), axis=0)
    kernel, gp = signal + noise * np.eye(30), AnovaGP(POINTS, VALUES, UNORDERED, LOGS)
    density = stats.multivariate_normal(cov=kernel).logpdf(VALUES)
    assert gp.loss + 15 * np.log(2 * np.pi) == pytest.approx(-density)
    assert gp.mean(POINTS) == pytest.approx(signal @ np.linalg.solve(kernel, VALUES))
    unseen = kernel[0, 1:] @ np.linalg.solve(kernel[1:, 1:], VALUES[1:])
    assert gp.left_out[0] == pytest.approx(unseen)


def test_its_gradient_is_that_of_its_loss():
    slopes = optimize.approx_fprime(LOGS, lambda at: AnovaGP(POINTS, VALUES, UNORDERED, at).loss)
    assert AnovaGP(POINTS, VALUES, UNORDERED, LOGS).gradient() == pytest.approx(slopes, abs=1e-4)
