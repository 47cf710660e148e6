"""Which trial is named, and whether its value is a measurement."""

import json

import numpy as np
import pytest
import yaml
from helpers import bowl, box, run

from grovetune import Optimizer


def test_best_is_the_best_and_fewest_changes_the_simplest_near_it(tmp_path, say):
    optimizer = Optimizer(box(2), defaults={"x0": 0.5, "x1": 0.5}, journal=tmp_path)
    for config, value in [({}, 2.0), ({"x0": 1}, 0.656), ({"x0": 1, "x1": 0}, 0.579)]:
        optimizer.add(config, value)
    assert yaml.safe_load(say("best", tmp_path)) == {"x0": 1, "x1": 0}
    assert yaml.safe_load(say("best", tmp_path, "--fewest-changes")) == {"x0": 1, "x1": 0.5}
    assert json.loads(say("best", tmp_path, "--fewest-changes", "--json"))["value"] == 0.656


def test_with_no_answer_best_fails(tmp_path, say):
    optimizer = Optimizer(box(1), metric="loss", outcome_constraints=["ms <= 5"], journal=tmp_path)
    assert "No trial has completed" in say("best", tmp_path, code=1)
    for ms in (9, 6, 8):
        optimizer.tell(optimizer.ask(), {"loss": -ms, "ms": ms})
    words = "No trial meets the constraints yet: ms <= 5.\n# The nearest is trial 1"
    assert words in say("best", tmp_path, code=1)
    assert "this sweep has none" in say("best", tmp_path, "--fewest-changes", code=2)
    assert "name a sweep's folder" in say("status", tmp_path / "nothing", code=1)


def test_every_view_names_the_same_one_of_tied_trials(tmp_path, say):
    optimizer = Optimizer(box(1), journal=tmp_path)
    for trial in [optimizer.ask() for _ in range(3)][::-1]:
        optimizer.tell(trial, 0.2 if trial.id else 0.3)
    shown = (
        json.loads(say("status", tmp_path, "--json"))["best"],
        json.loads(say("best", tmp_path, "--json")),
    )
    assert optimizer.best.id == optimizer.recommend().id == shown[0]["id"] == shown[1]["id"] == 1


@pytest.mark.parametrize("acquisition", [None, "ovr"])
def test_a_rough_metric_is_exact(acquisition):
    optimizer = Optimizer(box(3), seed=0, acquisition=acquisition)
    run(optimizer, lambda c: bowl(c) + np.sin(1e5 * sum(c.values())) / 5, 40)
    optimizer.add(optimizer.best.config, optimizer.best.value * (1 + 1e-9))
    chosen = optimizer.recommend()
    assert (chosen.trial, chosen.value) == (optimizer.best, optimizer.best.value)
    assert not chosen.estimated and chosen.interval is None


@pytest.mark.parametrize("declared", [False, True])
def test_noise_is_shown_by_a_repeat_or_declared_and_estimates_are_labelled(declared, tmp_path, say):
    rng, optimizer = np.random.default_rng(0), Optimizer(box(2), noisy=declared, journal=tmp_path)
    first, *_ = run(optimizer, lambda config: bowl(config) + rng.normal(0, 0.05), 30)
    if not declared:
        assert not optimizer.recommend().estimated and "estimate" not in say("best", tmp_path)
        optimizer.add(first.config, first.value + 0.05)
    assert optimizer.recommend().estimated and not optimizer.recommend(noisy=False).estimated
    assert "estimate" in say("best", tmp_path) and "as measured" in say("status", tmp_path)
