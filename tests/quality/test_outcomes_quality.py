"""Search quality for the features that test_outcomes.py tests."""

import numpy as np
import pytest
from helpers import MODELLED, bowl, box, run
from problems import trade_off

from grovetune import InputError, Optimizer

# The axis tree spends most of each round outside its best box, by design.
BUDGET_FACTORS = {"spbopt-axis": 6}


@pytest.mark.parametrize("strategy", MODELLED)
def test_two_objectives_reach_a_wide_front(strategy):
    optimizer = Optimizer(
        box(3), metric=["cost", "quality"], mode=["min", "max"], strategy=strategy, seed=0
    )
    trials = run(optimizer, trade_off, 64 * BUDGET_FACTORS.get(strategy, 1), 4)

    def beaten(a):
        return any(
            b.value[0] <= a.value[0] and b.value[1] >= a.value[1] and b.value != a.value
            for b in trials
        )

    front = optimizer.pareto_front
    assert {t.value for t in front} == {t.value for t in trials if not beaten(t)}
    assert np.median([t.value[0] ** 0.5 - t.value[1] for t in front]) < 0.03
    assert np.ptp([t.value[0] for t in front]) > 0.6
    with pytest.raises(InputError, match="use pareto_front"):
        _ = optimizer.best


@pytest.mark.parametrize("strategy", MODELLED)
def test_a_small_feasible_region_is_found_and_best_respects_it(strategy):
    def objective(config):
        return {
            "loss": sum(config.values()),
            "latency": 1000 * sum((v - 0.8) ** 2 for v in config.values()),
        }

    optimizer = Optimizer(
        box(4), metric="loss", outcome_constraints=["latency <= 20"], strategy=strategy, seed=0
    )
    run(optimizer, objective, 4)
    assert optimizer.best is None and optimizer.recommend() is None
    target = 3.2 - 2 * 0.02**0.5 + 0.15
    for _ in range(96 * BUDGET_FACTORS.get(strategy, 1)):
        run(optimizer, objective, 1)
        if optimizer.best and optimizer.best.value < target:  # it can only improve
            break
    assert optimizer.best.metrics["latency"] <= 20 and optimizer.best.value < target


def test_with_noise_the_recommendation_beats_the_lucky_best():
    gains, covered = [], 0
    for seed in range(12):
        rng, optimizer = np.random.default_rng(seed), Optimizer(box(3), noisy=True, seed=seed)
        run(optimizer, lambda config: bowl(config) + rng.normal(0, 0.05), 80, 4)  # noqa: B023
        chosen = optimizer.recommend()
        assert chosen.best is optimizer.best
        gains.append(bowl(chosen.best.config) - bowl(chosen.config))
        low, high = chosen.interval or (np.inf, np.inf)
        covered += low <= bowl(chosen.config) <= high
    assert np.mean(gains) > 0 and covered >= 9
