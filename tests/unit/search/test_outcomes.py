"""Several objectives, constraints, early stopping, noise and failures."""

import numpy as np
import pytest
from helpers import bowl, box, run
from problems import trade_off

from grovetune import Optimizer


def test_everything_at_once_survives_a_resume_and_a_long_history(tmp_path):
    keywords = {
        "metric": ["cost", "quality"],
        "mode": ["min", "max"],
        "outcome_constraints": ["size <= 0.8"],
        "parameter_constraints": ["x1 + x2 < 1.5"],
        "defaults": dict.fromkeys(box(5), 0.3),
        "journal": tmp_path,
        "seed": 0,
    }

    def objective(config):
        return None if config["x1"] > 0.9 else {**trade_off(config), "size": config["x0"]}

    run(Optimizer(box(5), strategy="random", **keywords), objective, 400)
    optimizer = Optimizer(box(5), **keywords)
    trials = run(optimizer, objective, 30, 3)
    assert all(trial.config["x0"] <= 0.8 for trial in optimizer.pareto_front)
    assert sum(trial in optimizer.pareto_front for trial in trials) > 15
    assert sum(trial.config["x3"] == 0.3 for trial in trials) > 10
    assert not optimizer.results.fallbacks


def test_a_missing_constraint_metric_fails_the_trial():
    optimizer = Optimizer(box(1), metric="loss", outcome_constraints=["latency <= 20"])
    trial = optimizer.ask()
    optimizer.tell(trial, {"loss": 1, "latncy": 3})
    assert trial.error == "the trial did not report 'latency'; it reported loss, latncy"


@pytest.mark.parametrize(("score", "expected"), [("last", 0.6), ("best", 0.2)])
def test_a_trial_counts_by_its_last_or_best_report(score, expected):
    optimizer = Optimizer(box(1), score=score)
    trial = optimizer.ask()
    for loss in (0.9, 0.2, 0.6):
        optimizer.report(trial, loss)
    optimizer.tell(trial, 0.6)
    assert trial.value == expected and [value for _, value in trial.curve] == [0.9, 0.2, 0.6]


def test_a_stopped_trial_teaches_the_model_but_is_never_best(tmp_path):
    optimizer = Optimizer(box(1), journal=tmp_path)
    for curve, stopped in [([5, 3, 1], False), ([8], True), ([0.5], True)]:
        trial = optimizer.ask()
        for step, loss in enumerate(curve, 1):
            optimizer.report(trial, loss, step)
        optimizer.tell(trial, curve[-1], stopped=stopped)
    for each in (optimizer, Optimizer(box(1), journal=tmp_path)):
        history = each.strategy.history
        assert history.outcomes[:, 0].tolist() == [1, 8, 0.5] and history.front.tolist() == [0]
        assert history.positions.tolist() == [np.inf, 1, 1]
        assert each.best.value == 1 and each.results.counts["stopped"] == 2


def test_a_stopped_trial_need_not_have_reached_its_other_metrics():
    optimizer = Optimizer(
        box(3), metric=["loss", "size"], outcome_constraints=["ms <= 0.5"], seed=0
    )
    for _ in range(40):
        trial = optimizer.ask()
        optimizer.report(trial, {"loss": bowl(trial.config)})
        if trial.id % 2:
            optimizer.tell(trial, None, stopped=True)
        else:
            optimizer.tell(trial, {"size": trial.config["x1"], "ms": trial.config["x0"]})
    assert +optimizer.results.counts == {"completed": 20, "stopped": 20}
    assert optimizer.pareto_front and not optimizer.results.fallbacks


def near_the_edge(config):
    return (config["x0"] - 0.65) ** 2 + (config["x1"] - 0.4) ** 2 + (config["x2"] - 0.6) ** 2


def test_a_crashing_region_is_avoided():
    optimizer = Optimizer(box(3), seed=0)
    trials = run(optimizer, lambda c: None if c["x0"] > 0.7 else near_the_edge(c), 100, 2)
    assert np.mean([trial.status == "failed" for trial in trials[30:]]) < 0.1
    assert optimizer.best.value < 1e-4


def test_one_stray_crash_at_the_optimum_condemns_nothing():
    optimizer = Optimizer(box(3), seed=0)
    optimizer.add({"x0": 0.65, "x1": 0.4, "x2": 0.6}, None)
    run(optimizer, near_the_edge, 50)
    assert optimizer.best.value < 1e-3


@pytest.mark.parametrize(
    "objective",
    [lambda c: 1e12 if c["x0"] > 0.7 else near_the_edge(c), lambda c: min(near_the_edge(c), 0.1)],
    ids=["penalty", "plateau"],
)
def test_awkward_values_leave_the_model_useful(objective):
    optimizer = Optimizer(box(3), seed=0)
    for value in (0.1, 0.1, 0.11) * 4:  # repeats, in which x1 and x2 never vary
        optimizer.add({"x0": 0.1, "x1": 0.0, "x2": 0.0}, value)
    run(optimizer, objective, 70)
    assert optimizer.best.value < 2e-3
