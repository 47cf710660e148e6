from collections import Counter

import gpytorch
import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement
from helpers import small_gp
from scipy.optimize import approx_fprime
from threadpoolctl import threadpool_info, threadpool_limits

from grovetune.strategies.acquisition.analytic import LogEI
from grovetune.strategies.model.botorch_model import LeafModel
from grovetune.strategies.model.fit import fit, likelihood_gradient, negative_log_likelihood
from grovetune.strategies.model.gp import GP, Hyperparameters
from grovetune.strategies.model.paths import Paths
from grovetune.strategies.model.priors import prior
from grovetune.strategies.model.warp import fit_warp, knee_of
from grovetune.strategies.threads import one_thread

QUERY = np.random.default_rng(9).random((7, 3))


class Reference(gpytorch.models.ExactGP):
    def __init__(self, gp, x, y):
        likelihood = gpytorch.likelihoods.GaussianLikelihood()
        super().__init__(torch.tensor(x), torch.tensor(y), likelihood)
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.MaternKernel(2.5, ard_num_dims=3)
        )
        self.double()
        self.mean.constant = torch.tensor(gp.mean, dtype=torch.float64)
        self.kernel.outputscale = torch.tensor(gp.hyper.variance, dtype=torch.float64)
        self.kernel.base_kernel.lengthscale = torch.tensor(gp.hyper.lengthscales)
        likelihood.noise = torch.tensor(gp.hyper.noise, dtype=torch.float64)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


def test_posterior_matches_gpytorch():
    gp, x, y = small_gp()
    expected, ours = Reference(gp, x, y).eval()(torch.tensor(QUERY)), gp.predict(QUERY)
    np.testing.assert_allclose(ours.mean, expected.mean.detach(), atol=1e-8)
    np.testing.assert_allclose(ours.sd, expected.stddev.detach(), atol=1e-8)
    np.testing.assert_allclose(
        ours.covariance(ours), expected.covariance_matrix.detach(), atol=1e-8
    )


def test_likelihood_matches_gpytorch_and_the_mean_maximises_it():
    gp, x, y = small_gp()
    model = Reference(gp, x, y)
    expected = model.likelihood(model(torch.tensor(x))).log_prob(torch.tensor(y))
    assert -negative_log_likelihood(gp) == pytest.approx(expected.item(), abs=1e-7)
    expected.backward()
    assert abs(model.mean.raw_constant.grad.item()) < 1e-7


def test_likelihood_gradient_with_a_shared_lengthscale_and_warped_edges():
    _, x, y = small_gp(dim=4)
    owner, logs = np.array([0, 1, 2, 2]), np.log([0.5, 0.8, 1.1, 0.1, 0.3, 0.2, 0.05, 1.4, 0.02])

    def at(logs):
        return GP(x, y, Hyperparameters.from_logs(logs, 3), owner)

    numeric = approx_fprime(logs, lambda logs: negative_log_likelihood(at(logs)), 1e-7)
    np.testing.assert_allclose(likelihood_gradient(at(logs), owner), numeric, atol=1e-4)


@pytest.mark.parametrize("name", ["broad", "sparse"])
def test_prior_gradient(name):
    logs, beliefs = np.random.default_rng(0).normal(size=11), prior(name, 5, 2)
    numeric = approx_fprime(logs, lambda logs: beliefs.penalty(logs)[0], 1e-7)
    np.testing.assert_allclose(beliefs.penalty(logs)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("rows", [1, 4])
def test_added_rows_match_a_fresh_factorisation(rows):
    whole, x, y = small_gp()
    part = GP(x[:-rows], y[:-rows], whole.hyper, np.arange(3))
    grown = part.condition(x[-rows:], y[-rows:])
    model = Reference(part, x, y).eval()(torch.tensor(QUERY))  # it keeps the earlier constant mean
    np.testing.assert_allclose(grown.predict(QUERY).mean, model.mean.detach(), atol=1e-8)
    np.testing.assert_allclose(grown.predict(QUERY).sd, whole.predict(QUERY).sd, atol=1e-8)


def test_an_update_with_new_rows_and_rewarped_values_equals_a_rebuild():
    whole, x, y = small_gp(count=120, edges=True)
    part = GP(x[:-2], y[:-2] ** 3, whole.hyper, np.arange(3))
    ours, expected = part.updated(x, y).predict(QUERY[:2]), whole.predict(QUERY)
    np.testing.assert_allclose(
        [ours.mean, ours.sd], [expected.mean[:2], expected.sd[:2]], atol=1e-8
    )
    assert part.updated(x[::-1], y) is None


def test_a_pending_point_lowers_the_deviation_and_leaves_the_mean():
    gp, _, _ = small_gp()
    before, after = gp.predict(QUERY), gp.condition(QUERY[:1]).predict(QUERY)
    np.testing.assert_allclose(after.mean, before.mean, atol=1e-9)
    assert after.sd[0] < 0.032 < before.sd[0]


def test_a_fit_finds_the_inert_input_and_the_noise():
    rng = np.random.default_rng(0)
    x = rng.random((120, 3))
    y = np.sin(6 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, 120)
    hyper = fit(x, y, np.arange(3), prior("broad", 3, 3), None, 40, Counter()).hyper
    rates = hyper.scaling(np.arange(3)).rate(np.full(3, 0.5))
    assert rates[0] > 5 * rates[2]
    assert 0.07 < hyper.noise**0.5 < 0.13


@pytest.mark.parametrize(
    ("start", "steps"),
    [
        (Hyperparameters(np.ones(2), 1.0, 0.0), ["added jitter"]),
        (Hyperparameters(np.ones(2), np.nan, 0.1), ["added jitter", "reset hyperparameters"]),
    ],
)
def test_a_failed_fit_degrades_in_counted_steps(start, steps):
    fallbacks = Counter()
    gp = fit(
        np.zeros((6, 2)), np.arange(6.0), np.arange(2), prior("broad", 2, 0), start, 0, fallbacks
    )
    assert list(fallbacks) == steps
    assert np.isfinite(gp.predict(np.ones((1, 2))).mean).all()


def test_botorch_acquisitions_agree_through_the_adapter():
    gp, _, y = small_gp(edges=True)
    model, query = LeafModel(gp), torch.tensor(QUERY[:, None], requires_grad=True)
    theirs, ours = LogExpectedImprovement(model, model.best_f)(query), LogEI(gp, y.min())(QUERY)
    theirs.sum().backward()
    np.testing.assert_allclose(ours.values, theirs.detach(), rtol=1e-6)
    np.testing.assert_allclose(ours.gradient(), query.grad[:, 0], rtol=1e-5)


def test_paths_have_the_posteriors_moments():
    gp, _, _ = small_gp(count=10)
    where, rng = gp.predict(QUERY), np.random.default_rng(0)
    draws = np.hstack([Paths(gp, 100, rng).at(where) for _ in range(40)])
    assert (np.abs(draws.mean(axis=1) - where.mean) < 0.08 * where.sd).all()
    np.testing.assert_allclose(draws.std(axis=1), where.sd, rtol=0.08)


def test_a_huge_penalty_leaves_the_other_values_apart():
    values = np.r_[np.linspace(1, 2, 10), [1e30] * 30]
    warped = fit_warp(values, 1.0, knee_of(values))(values)
    assert (np.diff(warped[:11]) > 0.01).all()


def test_the_users_thread_count_comes_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with one_thread():
            assert threads() == {1}
        assert threads() == {2}
