import numpy as np
import pytest
from helpers import box, run, unit_cube
from hypothesis import given
from hypothesis import strategies as st
from problems import DEFAULTS, SPACE, changes, two_matter

from grovetune import InputError, Optimizer
from grovetune.strategies.acquisition.base import Acquisition, Scores
from grovetune.strategies.pruning import prune


class Additive(Acquisition):
    """1 at all ones, less a cost for each input that is reset to 0."""

    def __init__(self, costs, transform=lambda a: a, is_log=False):
        self.costs, self.transform, self.is_log, self.scored = np.array(costs), transform, is_log, 0

    def __call__(self, features):
        self.scored += len(features)
        return Scores(self.transform(1 - (1 - features) @ self.costs), None)


def pruned(acquisition, baseline, tolerance=0.2, is_open=lambda p: np.ones(len(p), bool)):
    dim = len(acquisition.costs)
    return prune(
        unit_cube(dim), acquisition, np.ones(dim), np.zeros(dim), baseline, tolerance, is_open
    ).tolist()


COSTS = [0.01, 0.05, 0.10, 0.12, 0.5]


@pytest.mark.parametrize(
    ("baseline", "expected"), [(0, [0, 0, 0, 1, 1]), (0.5, [0, 0, 1, 1, 1]), (1, [1] * 5)]
)
def test_the_loss_is_cumulative_and_relative_to_the_gain(baseline, expected):
    assert pruned(Additive(COSTS), baseline) == expected
    assert pruned(Additive(COSTS, lambda a: 7 * a - 3), 7 * baseline - 3) == expected
    logged = Additive(COSTS, lambda a: np.log(a) - 1000, is_log=True)
    assert pruned(logged, np.log(baseline or 1e-300) - 1000) == expected


def test_ignored_inputs_are_reset_but_never_the_last_change():
    assert pruned(Additive([0, 0.3, 0, 0]), 0, tolerance=0) == [0, 1, 0, 0]
    assert sum(pruned(Additive([0] * 20), 0)) == 1


def test_a_refused_reset_is_skipped():
    assert pruned(Additive(COSTS), 0, is_open=lambda points: points[:, 0] == 1) == [1, 0, 0, 1, 1]


@given(st.lists(st.floats(0, 0.1), min_size=2, max_size=40), st.floats(0, 0.9))
def test_the_tolerance_holds_and_the_work_is_bounded(costs, baseline):
    acquisition, count = Additive(costs), len(costs)
    point = np.array(pruned(acquisition, baseline))
    assert acquisition.scored - 1 <= count * (count + 1) / 2
    assert (1 - point) @ costs <= 0.2 * (1 - baseline) + 1e-9
    # With additive costs, the most resets that fit are the cheapest ones.
    fit = (np.cumsum(sorted(costs)) <= 0.2 * (1 - baseline) + 1e-12 * (1 - baseline)).sum()
    assert (point == 0).sum() == min(fit, count - 1)


def test_the_recommendation_names_the_few_changes_that_matter():
    optimizer = Optimizer(SPACE, defaults=DEFAULTS, seed=0)
    run(optimizer, two_matter, 50)
    chosen = optimizer.recommend()
    assert set(chosen.changes) == changes(chosen) == {"x0", "x1"}
    assert chosen.value <= optimizer.best.value + 0.2 * (
        chosen.default_value - optimizer.best.value
    )


def test_the_recommendation_is_the_simplest_that_is_nearly_best():
    optimizer = Optimizer(box(3), mode="max", defaults=dict.fromkeys(box(3), 0.5))
    for config, value in [
        ({}, 0),
        ({"x0": 1}, 7),
        ({"x1": 1}, 3),
        ({"x0": 1, "x1": 1}, 8.5),
        ({"x0": 1, "x1": 1, "x2": 1}, 10),
    ]:
        optimizer.add(config, value)
    chosen = optimizer.recommend()
    assert (chosen.value, chosen.best.value, chosen.default_value) == (8.5, 10, 0)
    assert [(len(step.changes), step.value) for step in chosen.steps] == [
        (0, 0),
        (1, 7),
        (2, 8.5),
        (3, 10),
    ]


def test_defaults_must_be_whole():
    with pytest.raises(InputError, match="defaults: x1 is missing"):
        Optimizer(box(2), defaults={"x0": 0.5})
