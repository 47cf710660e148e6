"""Budgets of seconds, and patience."""

import numpy as np
import pytest
from helpers import bowl, box
from ray import tune

from grovetune import InputError, Optimizer


def seconds_of(config):
    """From 1 to 100, by a parameter that barely helps."""
    return 100 ** config["x2"]


def loss(config):
    return bowl({k: config[k] for k in ("x0", "x1")}) + 0.01 * (1 - config["x2"])


def spend(optimizer, objective=loss, most=400):
    trials = []
    while not optimizer.should_end() and len(trials) < most:
        trials.append(trial := optimizer.ask())
        optimizer.tell(trial, objective(trial.config), seconds=seconds_of(trial.config))
    return trials


def test_cheap_configs_come_first_and_dear_ones_later():
    def rugged(config):
        x = np.array([value for name, value in config.items() if name != "x2"]) - 0.3
        return (x**2 + 0.02 * (1 - np.cos(15 * x))).sum() + 0.02 * (1 - config["x2"])

    trials = spend(Optimizer(box(7), budget_seconds=1500, seed=0), rugged)
    costs = np.array([trial.seconds for trial in trials])
    assert np.median(costs[8:24]) < 5 and costs[24:].max() > 50
    assert min(trial.value for trial in trials) < 0.02  # which no cheapest config reaches


@pytest.mark.parametrize("strategy", ["auto", "random", "treebo"])
def test_nothing_starts_that_cannot_finish(strategy):
    for seed in range(3):
        optimizer = Optimizer(box(3), strategy=strategy, budget_seconds=400, seed=seed)
        spend(optimizer)
        assert optimizer.should_end() == "budget_seconds"
        assert 390 < optimizer.results.seconds_spent <= 400


def test_time_is_not_weighed_when_the_trials_would_run_out_first():
    configs = [
        [trial.config for trial in spend(Optimizer(box(3), seed=0, budget=20, **more), most=20)]
        for more in ({}, {"budget_seconds": 1e6})
    ]
    assert configs[0] == configs[1]


def test_the_seconds_of_earlier_runs_and_of_running_trials_count(tmp_path):
    first = Optimizer(box(3), budget_seconds=100, journal=tmp_path)
    first.tell(first.ask(), 1.0, seconds=60)
    first.report(first.ask(), 1.0, seconds=25)
    second = Optimizer(box(3), budget_seconds=100, journal=tmp_path)
    trial = second.ask()
    second.report(trial, 1.0, seconds=14)
    assert not second.should_end()
    second.report(trial, 1.0, seconds=16)
    assert second.should_end() == "budget_seconds"


def test_a_grid_point_that_did_not_fit_runs_when_there_is_more_time(tmp_path):
    space = {"x0": tune.choice([0.1, 0.2, 0.3, 0.4]), "x1": 0.3, "x2": tune.choice([0, 0.5, 1])}
    keywords = {"strategy": "grid", "journal": tmp_path}
    first = spend(Optimizer(space, budget_seconds=270, **keywords))
    rest = spend(Optimizer(space, **keywords), most=12 - len(first))
    assert rest and len({repr(trial.config) for trial in first + rest}) == 12


def told(values, **keywords):
    """After how many of these results patience runs out."""
    optimizer = Optimizer(box(1), strategy="random", patience=3, **keywords)
    for count, value in enumerate(values, 1):
        optimizer.tell(optimizer.ask(), value)
        if optimizer.should_end():
            return count
    return None


def test_patience_counts_trials_since_a_real_gain():
    assert told([9, 5, 6, None, 7]) == 5
    assert told([9, 5, 6, 6, 4, 6, 6]) is None
    assert told([9, 9, 9, 5, 4.999, 4.998, 4.997]) == 7
    assert told([9, 9, 9, 5, 4.98, 4.96, 4.94, 4.92, 4.9]) is None  # small gains add up
    assert told([1e6, 1e6, 1e6, 0.5, 0.4, 0.3, 0.2]) is None
    assert told([0.9, 0.9, 0.9, 0.95, 0.951, 0.952, 0.953], mode="max") is None
    assert told([(1, 9), (9, 1), (9, 9), (9, 9), (5, 5), (6, 6)], mode=["min", "min"]) is None
    nearer = [{"value": 1, "ms": ms} for ms in (9, 8, 7, 6, 6, 7, 8)]
    assert told(nearer, outcome_constraints=["ms <= 5"]) == 7


def test_patience_lasts_across_a_resume_unless_the_space_has_changed(tmp_path):
    assert told([1, 2, 2], journal=tmp_path) is None
    assert told([2], journal=tmp_path) == 1
    assert not Optimizer({"x0": tune.uniform(0, 2)}, patience=3, journal=tmp_path).should_end()


def test_a_trial_that_fits_exactly_is_run():
    optimizer = Optimizer(box(2), budget_seconds=200, seed=0)
    while not optimizer.should_end():
        optimizer.tell(trial := optimizer.ask(), trial.config["x0"], seconds=10)
    assert optimizer.results.seconds_spent == 200


@pytest.mark.parametrize("strategy", ["auto", "grid"])
def test_a_loop_ends_with_its_space(strategy):
    space = {"a": tune.randint(0, 4), "b": tune.randint(0, 4)}
    optimizer = Optimizer(space, strategy=strategy, parameter_constraints=["a + b <= 4"], seed=0)
    while not optimizer.should_end():
        optimizer.tell(trial := optimizer.ask(), trial.config["a"] - trial.config["b"])
    assert optimizer.should_end() == "exhausted" and len(optimizer.results.trials) == 13


@pytest.mark.parametrize("keyword", ["patience", "budget_seconds", "max_steps"])
def test_true_is_not_a_limit(keyword):
    with pytest.raises(InputError, match=f"{keyword} is True; give"):
        Optimizer(box(2), **{keyword: True})
