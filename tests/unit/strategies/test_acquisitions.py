import numpy as np
import pytest
import torch
from botorch.acquisition.multi_objective import ExpectedHypervolumeImprovement
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior
from botorch.utils.multi_objective.box_decompositions import NondominatedPartitioning
from gpytorch.distributions import MultitaskMultivariateNormal
from helpers import small_gp, unit_cube
from scipy.optimize import approx_fprime

from grovetune.strategies.acquisition.analytic import (
    ConfidenceBound,
    Feasible,
    LogEI,
    log_improvement,
)
from grovetune.strategies.acquisition.hypervolume import LogEHVI, open_boxes, pareto_front
from grovetune.strategies.acquisition.ovr import VarianceReduction
from grovetune.strategies.acquisition.search import Search
from grovetune.strategies.acquisition.thompson import NegatedPaths
from grovetune.strategies.model.botorch_model import LeafModel
from grovetune.strategies.model.gp import GP, Hyperparameters
from grovetune.strategies.model.paths import Paths
from grovetune.strategies.model.surrogate import Limit
from grovetune.strategies.region import Region

GPS = [small_gp(seed, count=12, edges=True)[0] for seed in range(3)]
FIRST = GPS[0]
QUERY = np.random.default_rng(5).random((6, 3))
OPTIMA = np.random.default_rng(6).random((8, 3))


def ehvi(count):
    front = pareto_front(np.column_stack([gp.values for gp in GPS[:count]]))
    return LogEHVI(GPS[:count], front, np.full(count, 2.5)), front


def test_log_improvement_at_published_points():
    values = log_improvement(np.array([0.0, -5, -40, 100]))[0]
    np.testing.assert_allclose(values, [-0.91894, -16.74430, -808.29857, np.log(100)], atol=1e-5)


@pytest.mark.parametrize(
    "acquisition",
    [
        LogEI(FIRST, -0.5),
        ConfidenceBound(FIRST, 2),
        Feasible(LogEI(FIRST, 0), [Limit(GPS[1], 0.2, 3, 0.01)]),
        VarianceReduction(FIRST, OPTIMA, 0),
        VarianceReduction(FIRST.condition(OPTIMA[:2] / 2), OPTIMA, 0.3),
        ehvi(2)[0],
        ehvi(3)[0],
    ],
)
def test_gradients_match_finite_differences(acquisition):
    numeric = [approx_fprime(x, lambda x: acquisition(x[None]).values[0], 1e-7) for x in QUERY]
    np.testing.assert_allclose(acquisition(QUERY).gradient(), numeric, rtol=1e-3, atol=1e-3)


def test_a_paths_gradient():
    path, step = NegatedPaths(Paths(FIRST, 1, np.random.default_rng(0))), 2e-4
    numeric = [
        (path(QUERY + e).values - path(QUERY - e).values) / (2 * step) for e in step * np.eye(3)
    ]
    np.testing.assert_allclose(path(QUERY).gradient(), np.transpose(numeric), atol=0.02)


@pytest.mark.parametrize("count", [2, 3])
def test_hypervolume_improvement_matches_botorch(count):
    class Joint(Model):
        num_outputs = count

        def posterior(self, X, **_):
            parts = [LeafModel(gp).posterior(X).distribution for gp in GPS[:count]]
            return GPyTorchPosterior(MultitaskMultivariateNormal.from_independent_mvns(parts))

    ours, front = ehvi(count)
    reference = torch.full((count,), -2.5, dtype=torch.float64)
    boxes = NondominatedPartitioning(reference, torch.tensor(-front))
    theirs = ExpectedHypervolumeImprovement(Joint(), reference.tolist(), boxes)(
        torch.tensor(QUERY[:, None])
    )
    np.testing.assert_allclose(np.exp(ours(QUERY).values), theirs, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6])
def test_each_undominated_place_lies_in_exactly_one_box(count):
    rng = np.random.default_rng(count)
    values = rng.integers(6, size=(14, count)) / 6  # with ties
    lower, upper = open_boxes(pareto_front(values), np.full(count, 1.1))
    places = rng.uniform(-0.2, 1.1, (2000, 1, count))
    boxes = ((lower < places) & (places < upper)).all(axis=2).sum(axis=1)
    assert (boxes == ~(values <= places).all(axis=2).any(axis=1)).all()


def remaining_sd(gp, optima, query):
    """At each optimum, from the score that it alone gives."""
    gains = [np.exp(VarianceReduction(gp, optimum[None], 0)(query)[0]) for optimum in optima]
    return gp.predict(optima).sd - np.transpose(gains)


def test_ovr_matches_a_gp_that_really_saw_the_point():
    ahead = remaining_sd(FIRST, OPTIMA, QUERY)
    _, x, y = small_gp(count=12)
    for point, predicted in zip(QUERY, ahead, strict=True):
        seen = GP(np.vstack([x, point]), np.append(y, 7.0), FIRST.hyper, np.arange(3))
        np.testing.assert_allclose(predicted, seen.predict(OPTIMA).sd, atol=1e-6)
    assert (ahead > 0).all() and (ahead <= FIRST.predict(OPTIMA).sd).all()


def test_ovr_without_data_follows_the_prior_formula():
    far = GP(np.array([[1e3]]), np.zeros(1), Hyperparameters(np.ones(1), 1.0, 0.01), np.arange(1))
    r = np.sqrt(5) * np.array([0.0, 1, 3])
    correlation = (1 + r + r**2 / 3) * np.exp(-r)
    ahead = remaining_sd(far, np.zeros((1, 1)), r[:, None] / np.sqrt(5))
    np.testing.assert_allclose(ahead[:, 0], np.sqrt(1 - correlation**2 / 1.01), atol=1e-6)
    assert ahead[0, 0] == pytest.approx(0.09950, abs=1e-5)


def test_ovr_with_one_optimum_picks_it_and_rovr_can_be_pure_exploration():
    exact, pool = small_gp(count=12, noise=1e-9)[0], np.vstack([OPTIMA[:1], QUERY])
    assert VarianceReduction(exact, OPTIMA[:1], 0)(pool).values.argmax() == 0
    assert (
        VarianceReduction(FIRST, OPTIMA, 1e6)(pool).values.argmax()
        == FIRST.predict(pool).sd.argmax()
    )


def test_the_search_beats_a_dense_random_sample():
    rng, acquisition = np.random.default_rng(0), LogEI(FIRST, FIRST.values.min())
    search = Search(
        unit_cube(3), Region(), FIRST.hyper.lengthscales, QUERY, np.empty(0, np.uint64), rng
    )
    found = acquisition(search.maximise(acquisition)[None]).values[0]
    assert found >= acquisition(rng.random((20_000, 3))).values.max()
