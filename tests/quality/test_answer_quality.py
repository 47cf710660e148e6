"""Search quality for the features that test_answer.py tests."""

import math

import pytest
from helpers import box, run
from ray import tune

from grovetune import Optimizer


@pytest.mark.parametrize(
    "diverged",
    [lambda lr: 400, lambda lr: 1e12 * lr, lambda lr: math.exp(3 + 60 * lr)],
    ids=["level", "huge", "rising"],
)
@pytest.mark.parametrize("limit", [0.05, 3e-4], ids=["a quarter", "most"])
def test_diverged_defaults_do_not_make_a_poor_config_look_near_the_best(diverged, limit):
    def loss(config):
        lr, *rest = config.values()
        return 0.2 + (diverged(lr) if lr > limit else 0) + 2 * sum((x - 0.3) ** 2 for x in rest)

    space, defaults = {"lr": tune.loguniform(1e-5, 1), **box(3)}, dict.fromkeys(box(3), 0.9)
    optimizer = Optimizer(space, defaults={"lr": 0.5, **defaults}, seed=0)
    run(optimizer, loss, 70)
    assert optimizer.recommend().value < optimizer.best.value + 0.4  # any one default costs 0.72
