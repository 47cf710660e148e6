"""How trials end under real Ray Tune, judged by what the trials themselves did."""

import os
import signal
import tempfile
from pathlib import Path

import pytest
from ray import tune
from ray.tune.schedulers import (
    ASHAScheduler,
    HyperBandForBOHB,
    HyperBandScheduler,
    MedianStoppingRule,
)
from ray.tune.search import Repeater

from grovetune import GroveSearch, InputError

pytestmark = pytest.mark.usefixtures("ray_running")

X = {"x": tune.uniform(0, 1)}


@pytest.fixture
def epochs():
    """Trains for 9 epochs, and can be paused. Defined here so that it is sent by value."""

    class Epochs(tune.Trainable):
        def step(self):
            x, epoch = self.config["x"], self.iteration + 1
            return {"loss": x + 1 / epoch, "size": 1 - x, "done": self.config.get("end") == epoch}

        def save_checkpoint(self, folder):
            return {"nothing": 0}

        def load_checkpoint(self, saved):
            pass

        def reset_config(self, config):
            return True

    return Epochs


BY_STEP = {"time_attr": "training_iteration", "metric": "loss", "mode": "min"}


@pytest.mark.parametrize(
    ("scheduler", "end"),
    [
        (ASHAScheduler(max_t=9, reduction_factor=3, **BY_STEP), None),
        (ASHAScheduler(max_t=100, reduction_factor=3, **BY_STEP), 9),
        (HyperBandScheduler(max_t=9, **BY_STEP), None),
        (MedianStoppingRule(grace_period=2, **BY_STEP), 9),
    ],
    ids=["ASHA to max_t", "ASHA with a rung at the end", "HyperBand", "median"],
)
def test_a_trial_is_completed_only_if_it_ran_to_its_end(fit, epochs, scheduler, end):
    # The scheduler's metric is not the first objective, and orders trials the other way.
    searcher = GroveSearch(metric=["size", "loss"], mode=["min", "min"], strategy="random", seed=0)
    grid = fit(
        epochs, searcher, {**X, "end": end}, 12, scheduler=scheduler,
        metric=None, mode=None,
        max_concurrent_trials=None if isinstance(scheduler, HyperBandScheduler) else 2,
    )  # fmt: skip
    lengths = {r.metrics["trial_id"]: r.metrics["training_iteration"] for r in grid}
    trials = searcher.results.trials
    assert {(t.status, lengths[t.tag] == 9) for t in trials} == {
        ("completed", True),
        ("stopped", False),
    }
    assert all(t.metrics["loss"] == t.config["x"] + 1 / lengths[t.tag] for t in trials)
    assert {trial.status for trial in searcher.pareto_front} == {"completed"}
    if isinstance(scheduler, HyperBandScheduler):  # brackets of 3, 5 and the 4 that are left
        assert sorted(lengths.values()) == [1] * 1 + [3] * 5 + [9] * 6


def test_our_own_scheduler_stops_poor_trials_and_says_why(fit, epochs):
    searcher = GroveSearch(max_steps=9, seed=0, actors=0)
    grid = fit(epochs, searcher, {**X, "end": 9}, 16, scheduler=searcher.scheduler)
    lengths = {r.metrics["trial_id"]: r.metrics["training_iteration"] for r in grid}
    trials = searcher.results.trials
    assert {(t.status, lengths[t.tag] == 9, bool(t.stop_reason)) for t in trials} == {
        ("completed", True, False),
        ("stopped", False, True),
    }
    assert searcher.best.config["x"] == min(trial.config["x"] for trial in trials)


def test_a_scheduler_that_cannot_work_is_refused(fit, epochs):
    with pytest.raises(InputError, match="use HyperBandScheduler"):
        fit(epochs, GroveSearch(), X, scheduler=HyperBandForBOHB())
    with pytest.raises(InputError, match="cannot judge a Repeater's trials"):
        fit(epochs, Repeater(searcher := GroveSearch(), 2), X, scheduler=searcher.scheduler)


def test_functions_of_different_lengths_and_a_stop_rule_are_not_cut_short(fit):
    def trial(config):
        for loss in (3, 1, 2, 5)[: 2 + (config["x"] > 0.5) * 2]:
            tune.report({"loss": loss + config["x"]})

    searcher = GroveSearch(score="best", seed=0)
    stop, scheduler = {"training_iteration": 3}, ASHAScheduler(grace_period=3)
    fit(trial, searcher, X, 6, run={"stop": stop}, scheduler=scheduler)
    assert [t.value - t.config["x"] for t in searcher.results.completed] == pytest.approx([1] * 6)


def test_bad_results_are_failures_and_do_not_abort_the_sweep(fit):
    def trial(config):
        tune.report({"warming up": 1})
        tune.report({"loss": -9.0})
        if config["k"] == 0:
            raise RuntimeError("out of luck")
        last = [None, float("nan"), float("inf"), "0.1", None, 3.0, 2.0][config["k"]]
        return {"other": 1} if config["k"] == 4 else {"loss": last}

    searcher = GroveSearch(metric="loss", mode="min", strategy="grid")
    fit(trial, searcher, {"k": tune.randint(0, 7)}, 7, metric=None, mode=None)
    assert [trial.error for trial in searcher.results.trials] == [
        "RuntimeError: out of luck",
        *["loss was NaN or infinite"] * 2,
        "loss was reported as '0.1', which is text and not a number",
        "the trial did not report 'loss'; it reported other",
        None,
        None,
    ]
    assert searcher.best.value == 2


def test_a_trial_whose_worker_is_killed_goes_on_from_its_checkpoint(fit, tmp_path):
    def trial(config):
        first = 1
        if checkpoint := tune.get_checkpoint():
            first += int(Path(checkpoint.path, "epoch").read_text())
        for epoch in range(first, 5):
            if epoch == 3 and first == 1 and config["x"] == 0.5:
                os.kill(os.getpid(), signal.SIGKILL)
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "epoch").write_text(str(epoch))
                checkpoint = tune.Checkpoint.from_directory(folder)
                tune.report({"loss": abs(epoch - 2)}, checkpoint=checkpoint)

    searcher = GroveSearch(score="best", seed=0)
    grid = fit(trial, searcher, X, 3)
    unlucky, *_ = trials = searcher.results.trials
    assert not grid.errors and [trial.status for trial in trials] == ["completed"] * 3
    assert (len(unlucky.losses), unlucky.value) == (1, 0)
    assert unlucky.curve == [(1, 1), (2, 0), (3, 1), (4, 2)]


def test_tunes_own_retry_starts_the_reports_afresh(fit, tmp_path):
    def trial(config):
        if not (tried := tmp_path / "tried").exists():
            tried.touch()
            tune.report({"loss": -9})
            raise RuntimeError
        tune.report({"loss": 1})

    searcher = GroveSearch(score="best", actors=0)
    fit(trial, searcher, X, 1, run={"failure_config": tune.FailureConfig(max_failures=1)})
    assert searcher.best.value == 1


def test_a_class_that_cannot_be_reused_gets_new_workers(fit):
    class Once(tune.Trainable):
        def save_checkpoint(self, folder):
            pass

        def step(self):
            return {"loss": self.config["x"], "done": True}

    searcher = GroveSearch(actors=0)
    assert not fit(Once, searcher, X, 2, max_concurrent_trials=1).errors
    assert [t.value == t.config["x"] for t in searcher.results.completed] == [True] * 2


def test_a_repeater_gives_the_mean_of_every_metric_and_shows_the_noise(fit):
    def trial(config):
        for extra in (0, 7):
            tune.report({"loss": config["x"] + config["__trial_index__"] + extra})
        return {"ms": 10 * config["x"]}

    goal = {"metric": "loss", "mode": "min", "score": "best", "outcome_constraints": ["ms <= 5"]}
    searcher = GroveSearch(seed=0, actors=0, **goal)
    fit(trial, Repeater(searcher, 3), X, 38, metric=None, mode=None)
    *whole, short = trials = searcher.results.completed
    assert [t.value - t.config["x"] for t in trials] == pytest.approx([1] * 12 + [0.5])
    assert [t.feasible for t in whole] == [t.config["x"] <= 0.5 for t in whole]
    assert len(short.repeats) == 2 and searcher.recommend().estimated


def test_a_worker_that_raises_when_it_is_reused_is_replaced(fit, epochs):
    class Spoilt(epochs):
        def reset_config(self, config):
            raise FileNotFoundError

    searcher = GroveSearch(actors=0)
    assert not fit(Spoilt, searcher, {**X, "end": 1}, 2, max_concurrent_trials=1).errors
    assert len(searcher.results.completed) == 2
