from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import box, run, small_gp

from grovetune import Optimizer
from grovetune.strategies.acquisition.analytic import LogEI
from grovetune.strategies.acquisition.thompson import NegatedPaths
from grovetune.strategies.axis import Axis
from grovetune.strategies.cube import Cube
from grovetune.strategies.model.botorch_model import LeafModel
from grovetune.strategies.model.gp import GP
from grovetune.strategies.model.paths import Paths
from grovetune.strategies.model.rim import fit_rim

RNG = np.random.default_rng(0)
QUERY, RANDOM = RNG.random((7, 3)), RNG.random((100, 8))
CUBE = Cube([Axis("linear", 0.0, 1.0)] * 8)


def walls(x):
    return ((2 * x - 1) ** 4).sum(axis=-1)


def test_a_gp_with_a_rim_is_the_plain_gp_of_what_the_rim_leaves():
    plain, x, y = small_gp(edges=True)
    hyper = replace(plain.hyper, rim=np.full(3, 0.7))
    gp = GP(x, y + 0.7 * walls(x), hyper, np.arange(3))
    expected = plain.predict(QUERY).mean + 0.7 * walls(QUERY)
    np.testing.assert_allclose(gp.predict(QUERY).mean, expected)
    adapted = LeafModel(gp).posterior(torch.tensor(QUERY)).mean[:, 0]
    np.testing.assert_allclose(-adapted, expected)
    ours, theirs = (
        Paths(each, 2, np.random.default_rng(0)).at(each.predict(QUERY)) for each in (gp, plain)
    )
    np.testing.assert_allclose(ours, theirs + 0.7 * walls(QUERY)[:, None], atol=1e-4)
    path = NegatedPaths(Paths(gp, 1, np.random.default_rng(0)))
    for score, step in ((LogEI(gp, 1.0), 1e-6), (path, 2e-4)):  # paths are in single precision
        rises = [score(QUERY + e).values - score(QUERY - e).values for e in step * np.eye(3)]
        slopes = np.transpose(rises) / (2 * step)
        np.testing.assert_allclose(score(QUERY).gradient(), slopes, rtol=1e-3, atol=0.03)


def test_its_height_is_recovered():
    values = 2 * walls(RANDOM) + np.sin(9 * RANDOM[:, 0])
    assert fit_rim(CUBE, RANDOM, values) == pytest.approx(np.full(8, 2), rel=0.1)


@pytest.mark.parametrize(
    ("points", "function"),
    [
        (RANDOM, lambda x: x.sum(axis=1)),
        (RANDOM, lambda x: -walls(x)),
        (RANDOM[:20], walls),
        (0.5 + 0.3 * RANDOM, walls),
    ],
    ids=["a slope", "best at the walls", "few rows", "a cluster"],
)
def test_there_is_none_without_clear_evidence(points, function):
    assert fit_rim(CUBE, points, function(points)) is None


@pytest.mark.parametrize("power", [2, 6])
def test_after_a_random_warm_start_suggestions_keep_off_steep_sides(power):
    def rippled(config):
        x = 2 * np.array(list(config.values())) - 1
        return float((np.abs(x) ** power + 0.1 * np.sin(11 * x)).sum())

    optimizer, space = Optimizer(box(14), seed=0), box(14)
    for row in np.random.default_rng(1).random((100, 14)).tolist():
        optimizer.add(config := dict(zip(space, row, strict=True)), rippled(config))
    lower_decile = np.quantile([trial.value for trial in optimizer.results.trials], 0.1)
    assert max(trial.value for trial in run(optimizer, rippled, 10)[-10:]) < lower_decile
