"""GroveSearch under real Ray Tune."""

import math
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from ray import tune
from ray.tune.search import ConcurrencyLimiter

import grovetune
from grovetune import GroveSearch, InputError, Optimizer, Results

pytestmark = pytest.mark.usefixtures("ray_running")

SPACE = {"x": tune.uniform(0, 1), "net": {"layers": tune.randint(1, 9), "act": "relu"}}


@pytest.fixture
def bowl():
    # Defined here so that it is sent by value: workers cannot import this module.
    return lambda config: {"loss": (config["x"] - 0.3) ** 2 + abs(config["net"]["layers"] - 3) / 10}


def test_the_plain_call_fills_the_cluster_and_keeps_a_journal(fit, tmp_path):
    def trial(config):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.glob("[0-9]*"))) < 4:  # all of the cluster's CPUs
            time.sleep(0.05)
        return {"loss": (config["x"] - 0.3) ** 2 + abs(config["net"]["layers"] - 3) / 10}

    searcher = GroveSearch()
    grid = fit(trial, searcher, samples=40, max_concurrent_trials=None, time_budget_s=120)
    assert grid.get_best_result().metrics["loss"] == searcher.best.value < 0.05
    assert grid.get_best_result().config == searcher.best.config
    assert len(list(tmp_path.glob("[0-9]*"))) == 4  # no worker was dropped and started again
    assert Results.open(grid.experiment_path).state.reason == "run_cap"
    for source in (grid, grid.experiment_path):
        assert len(Optimizer(SPACE, metric="loss", warm_start=source).results.completed) == 40


def test_a_new_experiment_under_an_old_name_is_a_new_sweep(fit, bowl):
    first = fit(
        bowl, GroveSearch(actors=0), samples=3, max_concurrent_trials=1, run={"name": "same"}
    ).experiment_path
    fit(bowl, GroveSearch(actors=0, warm_start=first), samples=1, run={"name": "same"})
    assert [t.source == "added" for t in Results.open(first).trials] == [True] * 3 + [False]
    (earlier,) = Path(first).glob("journal-*.jsonl")
    assert len(Results.open(earlier).completed) == 3


def test_starting_points_earlier_results_and_defaults(fit, bowl):
    start, defaults = {"x": 0.25, "net": {"layers": 2}}, {"x": 0.9, "net": {"layers": 3}}
    earlier = Optimizer(SPACE, metric="loss")
    earlier.add({"x": 0.4, "net": {"layers": 8}}, 8.0)
    searcher = GroveSearch(
        points_to_evaluate=[start], defaults=defaults, warm_start=earlier, seed=0
    )
    searcher.add_evaluated_point(
        {"x": 0.5, "net": {"layers": 8, "act": "relu"}}, 7.0, intermediate_values=[9, 8, 7]
    )
    searcher.add_evaluated_point({"x": 0.6, "net": {"layers": 8}}, None, error=True)
    assert len(fit(bowl, searcher)) == 20
    frame = searcher.to_dataframe()
    assert frame.source[:5].tolist() == ["added", "added", "added", "default", "given"]
    assert frame.x[:5].tolist() == [0.4, 0.5, 0.6, 0.9, 0.25]
    assert searcher.results.trials[1].curve == [(1, 9), (2, 8), (3, 7)]
    assert set(searcher.recommend().changes) == {"x"}


@pytest.mark.parametrize(
    ("space", "keywords", "message"),
    [
        ({"x": tune.grid_search([1, 2])}, {}, "x is a grid_search"),
        (SPACE, {"points_to_evaluate": [{"y": 1}]}, "y is not in the space"),
    ],
)
def test_bad_input_is_refused_before_any_trial(fit, bowl, space, keywords, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fit(bowl, GroveSearch(**keywords), space)
    assert not list(tmp_path.rglob("params.json"))


def test_objects_conditions_and_sample_from_reach_the_trial(fit):
    space = {
        "f": tune.choice([math.sin, math.cos]),
        "dropout": tune.choice([0.0, tune.quniform(0.05, 0.4, 0.05)]),
        "batch": tune.choice(2 ** np.arange(4, 8)),
        "sizes": [tune.randint(1, 3), np.int64(7)],
        "twice": tune.sample_from(lambda config: 2 * config["dropout"]),
    }

    def trial(config):
        assert config["twice"] == 2 * config["dropout"] and config["sizes"][1] == 7
        grovetune.report(loss=config["f"](config["dropout"]))

    start = {"f": math.cos, "dropout": 0.0, "batch": 32, "sizes": [1]}
    searcher = GroveSearch(seed=0, actors=0, points_to_evaluate=[start])
    grid = fit(trial, searcher, space, max_concurrent_trials=1)
    assert not grid.errors and {result.config["f"] for result in grid} == {math.sin, math.cos}
    assert [trial.config for trial in searcher.results.trials] == [r.config for r in grid]
    stored = Results.open(grid.experiment_path).trials[0].config
    assert stored == {**start, "f": "cos", "sizes": [1, 7], "twice": 0}


def test_a_sweep_that_was_stored_with_tunes_stand_ins_goes_on(fit, tmp_path):
    shutil.copy(ROOT / "tests/stored/format-1-objects.jsonl", tmp_path / "journal.jsonl")
    for options, count in (([math.sin, math.cos], 9), ([math.cos, math.sin], 10)):
        space = {"f": tune.choice(options), "x": tune.uniform(0, 1), "kind": int}
        searcher = GroveSearch(journal=tmp_path, actors=0)
        fit(
            lambda config: {"loss": config["f"](1) + config["x"] + 1 / 4},
            searcher, {**space, "w": tune.sample_from(lambda _: 3)}, 1,
        )  # fmt: skip
        assert sum(trial.applies for trial in searcher.results.trials) == count
        for trial in searcher.results.completed:
            assert trial.value == trial.config["f"](1) + trial.config["x"] + 1 / 4


def test_a_space_given_to_the_searcher_may_start_from_an_object(fit):
    space = {"f": tune.choice([math.sin, math.cos]), "x": tune.uniform(0, 1)}
    searcher = GroveSearch(
        space, metric="loss", mode="min", points_to_evaluate=[{"f": math.cos, "x": 0.0}]
    )
    fit(lambda config: {"loss": config["f"](config["x"])}, searcher, {}, samples=1)
    assert searcher.results.trials[0].value == 1


def test_a_finite_space_ends_with_one_message(fit, caplog):
    space = {"a": tune.choice([1, 2, 3]), "b": tune.choice(list("xyz"))}
    grid = fit(
        lambda config: {"loss": config["a"]}, GroveSearch(), space, 50, max_concurrent_trials=4
    )
    assert len(grid) == len({repr(result.config) for result in grid}) == 9
    assert caplog.text.count("Every config has been suggested") == 1


@pytest.mark.parametrize("batch", [False, True])
def test_a_concurrency_limiter_is_obeyed(fit, batch):
    def trial(config):
        began = time.time()
        time.sleep(0.5 * config["x"])
        return {"loss": config["x"], "began": began, "ended": time.time()}

    searcher = ConcurrencyLimiter(GroveSearch(seed=0, actors=0), 2, batch=batch)
    spans = sorted(
        (r.metrics["began"], r.metrics["ended"])
        for r in fit(trial, searcher, samples=8, max_concurrent_trials=None)
    )
    assert max(sum(a <= at < b for a, b in spans) for at, _ in spans) <= 2
    if batch:
        assert all(spans[i + 2][0] > max(spans[i][1], spans[i + 1][1]) for i in (0, 2, 4))


def test_several_objectives_and_a_constraint_survive_tunes_own_metric(fit):
    searcher = GroveSearch(
        metric=["loss", "m/gain", "n"],
        mode=["min", "max", "obs"],
        outcome_constraints=["n <= 4"],
        seed=0,
    )
    fit(
        lambda c: {
            "loss": c["x"],
            "m": {"gain": c["x"] * c["net"]["layers"]},
            "n": c["net"]["layers"],
        },
        searcher,
        samples=24,
        max_concurrent_trials=1,
    )
    front = searcher.pareto_front
    assert len(front) > 5 and max(trial.metrics["n"] for trial in front) == 4


def test_a_finished_sweep_is_extended_from_its_journal(fit, bowl, tmp_path):
    for _ in range(2):
        assert (
            len(
                fit(
                    bowl,
                    GroveSearch(journal=tmp_path / "sweep", seed=0, actors=0),
                    samples=10,
                    max_concurrent_trials=1,
                )
            )
            == 10
        )
    trials = Results.open(tmp_path / "sweep").completed
    assert len({repr(trial.config) for trial in trials}) == 20
    assert {trial.source for trial in trials[10:]} == {"model"}


def test_trials_that_need_the_whole_cluster_still_run(fit, bowl):
    searcher = GroveSearch(seed=0)
    assert not fit(tune.with_resources(bowl, {"cpu": 4}), searcher, samples=14).errors
    assert searcher.results.trials[-1].source == "model"


def test_a_free_worker_waits_for_a_suggestion_and_lets_a_slow_one_start(fit, tmp_path):
    class Slow(tune.Trainable):
        def setup(self, config):
            try:
                (tmp_path / "first").touch(exist_ok=False)
            except FileExistsError:
                time.sleep(2)
            (tmp_path / f"up-{os.getpid()}").touch()

        def step(self):
            time.sleep(0.1)
            return {"loss": self.config["x"], "done": True}

        def save_checkpoint(self, folder):
            pass

        def reset_config(self, config):
            return True

    class Late(GroveSearch):
        """As when a leaf is still fitting."""

        turns = 0

        def suggest(self, trial_id):
            self.turns += 1
            return super().suggest(trial_id) if self.turns % 3 == 1 else None

    class BothWorked(tune.Stopper):
        def __init__(self):
            self.pids = set()

        def __call__(self, trial_id, result):
            self.pids.add(result["pid"])

        def stop_all(self):
            return len(self.pids) == 2

    fit(Slow, Late(strategy="random"), samples=100, run={"stop": (stopper := BothWorked())})
    assert len(stopper.pids) == len(list(tmp_path.glob("up-*"))) == 2


def test_our_own_parameters_serve_as_a_param_space(fit):
    space = {
        "opt": grovetune.Choice(["sgd", "adam"], default="adam"),
        "net": {"momentum": grovetune.Float(0, 1, when={"opt": "sgd"}), "act": "relu"},
    }
    searcher = GroveSearch(actors=0, seed=0)
    grid = fit(lambda c: {"loss": c["net"].get("momentum", 2)}, searcher, space, samples=4)
    assert [r.config for r in grid] == [t.config for t in searcher.results.trials]
    assert grid[0].config == {"opt": "adam", "net": {"act": "relu"}} and not grid.errors


def test_a_result_grids_stopped_trials_warm_start_as_stopped(fit):
    def trial(config):
        for _ in range({0.1: 2}.get(config["x"], 4)):  # the first ends early by itself
            tune.report({"loss": config["x"]})

    scheduler = tune.schedulers.ASHAScheduler(max_t=9, grace_period=1)
    space = {"x": tune.grid_search([0.1, 0.05, 0.9])}
    grid = fit(trial, None, space, samples=1, scheduler=scheduler, max_concurrent_trials=1)
    trials = Optimizer({"x": tune.uniform(0, 1)}, metric="loss", warm_start=grid).results.trials
    assert [trial.status for trial in trials] == ["completed", "completed", "stopped"]
