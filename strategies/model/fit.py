"""Fitting a GP: a few warm-started L-BFGS-B steps on the posterior of its hyperparameters."""

import contextlib
import math
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import fmin_l_bfgs_b

from grovetune.strategies.arrays import Array
from grovetune.strategies.model.gp import GP, Hyperparameters
from grovetune.strategies.model.kernel import EDGE
from grovetune.strategies.model.priors import Prior

# L-BFGS-B's first step is the whole gradient. Scaling the loss keeps it near the warm start.
STEP_SCALE = 10.0
# Of the likelihood, with and without earlier hyperparameters to start from.
WARM_EVALUATIONS, COLD_EVALUATIONS = 12, 20


class _Spent(Exception):
    """Ends L-BFGS-B at an exact count of evaluations, which its own limit can overshoot."""


def negative_log_likelihood(gp: GP) -> float:
    constant = len(gp.values) * math.log(2 * math.pi) / 2
    return float(gp.residual @ gp.residual / 2 - np.log(gp.whitener.diagonal()).sum()) + constant


def likelihood_gradient(gp: GP, owner: Array) -> Array:
    """The gradient of the negative log likelihood by the log hyperparameters.

    Each entry is trace((K^-1 - a a') dK) / 2, with a = K^-1 (y - mean). The constant mean is at
    its optimum, so it adds no term.
    """
    hyper, inputs, weights = gp.hyper, gp.inputs, gp.weights
    lower = lapack.dlauum(gp.whitener, lower=1)[0]
    by_noise = hyper.noise * (lower.trace() - weights @ weights) / 2
    by_variance = (len(weights) - gp.residual @ gp.residual) / 2 - by_noise
    # The diagonal is counted twice here, but a point is no distance from itself.
    pull = lower + lower.T
    pull -= np.outer(weights, weights)
    pull *= gp.slope
    by_input = hyper.variance * (pull.sum(axis=1)[:, None] * inputs - pull @ inputs)
    by_length = np.bincount(owner, np.einsum("ij,ij->j", by_input, inputs), len(hyper.lengthscales))
    by_edges = []
    if hyper.edges is not None:
        count = hyper.edges.shape[1]
        x, by_input = gp.features[:, :count], by_input[:, :count]
        for weight, gap in ((-gp.scaling.low, x), (gp.scaling.high, 1 - x)):
            by_edges.append(weight[:count] * np.einsum("ij,ij->j", by_input, np.log(EDGE + gap)))
    return np.concatenate([by_length, *by_edges, (by_variance, by_noise)])


def fit(
    features: Array,
    values: Array,
    owner: Array,
    prior: Prior,
    start: Hyperparameters | None,
    evaluations: int,
    fallbacks: Counter[str],
    rim: Array | None = None,
) -> GP:
    """The best GP met within so many evaluations; with none, the GP at ``start``.

    A covariance that will not factor gets more jitter, then the prior's hyperparameters. Each
    step down is counted in ``fallbacks``. If all fail, ``LinAlgError`` is raised.
    """
    default = Hyperparameters.from_logs(prior.centre, prior.dim, rim)
    start = replace(start, rim=rim) if start else default
    best: GP | None = None
    lowest, left = math.inf, evaluations

    def objective(logs: Array) -> tuple[float, Array]:
        nonlocal best, lowest, left
        gp = GP(features, values, Hyperparameters.from_logs(logs, prior.dim, rim), owner)
        penalty, slope = prior.penalty(logs)
        loss = negative_log_likelihood(gp) + penalty
        if loss < lowest:
            best, lowest = gp, loss
        if (left := left - 1) == 0:
            raise _Spent
        return loss / STEP_SCALE, (likelihood_gradient(gp, owner) + slope) / STEP_SCALE

    with contextlib.suppress(_Spent, np.linalg.LinAlgError):
        if not evaluations:
            return GP(features, values, start, owner)
        bounds = list(zip(prior.low.tolist(), prior.high.tolist(), strict=True))
        fmin_l_bfgs_b(objective, start.to_logs(), bounds=bounds, factr=1e11, pgtol=1e-3)
    if best:
        return best
    with contextlib.suppress(np.linalg.LinAlgError):
        fallbacks["added jitter"] += 1
        return GP(features, values, replace(start, noise=start.noise + 1e-3), owner)
    fallbacks["reset hyperparameters"] += 1
    return GP(features, values, default, owner)
