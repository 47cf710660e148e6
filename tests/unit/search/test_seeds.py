"""Repeats, and confirming the best."""

import json
import statistics
from collections import Counter

import numpy as np
import pytest
from helpers import bowl, box, jobs_of, state_of
from scipy import stats

from grovetune import Choice, Float, Optimizer, Results
from grovetune.analysis.importance import Analysis
from grovetune.page.summary import summary
from grovetune.steering.checks import event_for
from grovetune.steering.desk import Request


def noisy(trial, noise=0.01):
    return bowl(trial.config) + np.random.default_rng(trial.seed or trial.id).normal(0, noise)


def play(optimizer, count, objective=noisy):
    for _ in range(count):
        optimizer.tell(trial := optimizer.ask(), objective(trial))


def confirm(optimizer, objective, top=3, repeats=5):
    request = Request("confirm", {"top": top, "repeats": repeats})
    optimizer.accept(event_for(optimizer.results, request))
    play(optimizer, optimizer.backlog.requested, objective)


def test_seeds_run_side_by_side_and_the_mean_beats_a_lucky_run(tmp_path):
    points = [{"x0": 0.1}, {"x0": 0.2}, {"x0": 0.3}]
    optimizer = Optimizer(box(1), repeats=3, points_to_evaluate=points, journal=tmp_path)
    trials = [optimizer.ask() for _ in range(9)]
    assert [t.config for t in trials] == [point for point in points for _ in range(3)]
    assert len({trial.seed for trial in trials}) == 9
    for trial, value in zip(trials, [0, 5, 7, 2, 3, 4, 1, 1, None], strict=True):
        optimizer.tell(trial, value)
    best = optimizer.best
    assert (best.config, best.value, best.repeats) == (points[1], 3, [2, 3, 4])
    assert optimizer.recommend().value == 3
    assert state_of(Results.open(tmp_path)) == state_of(optimizer.results)


def test_clear_losers_get_one_seed_and_contenders_all(tmp_path):
    for _ in range(2):
        play(optimizer := Optimizer(box(2), repeats=4, seed=0, journal=tmp_path), 41)
    counts = Counter(tuple(trial.config.values()) for trial in optimizer.results.trials)
    truths = {count: [] for count in range(1, 5)}
    for config, count in list(counts.items())[:-1]:
        truths[count].append(bowl(dict(enumerate(config))))
    assert len(truths[1]) >= 4 and min(truths[1]) > 0.005 and statistics.median(truths[4]) < 0.01
    assert len(optimizer.best.repeats) == 4


def test_when_the_first_seed_is_stopped_so_are_the_others():
    optimizer = Optimizer(box(1), repeats=3)
    first, second = optimizer.ask(), optimizer.ask()
    optimizer.tell(first, 9.0, stopped=True)
    assert optimizer.should_stop(second) and optimizer.ask().config != first.config


@pytest.mark.parametrize("noise", [0.003, 0.03])
def test_repeats_tell_the_model_how_noisy_the_metric_is(noise):
    optimizer = Optimizer({"x": Float(0, 1)}, repeats=3, strategy="gp", acquisition="ucb", seed=0)
    play(optimizer, 60, lambda trial: noisy(trial, noise))
    job = next(jobs[0] for jobs in jobs_of(optimizer, bowl, 4) if jobs)
    gp, values = job().memory[0].gp, job.evidence.outcomes[:, 0]
    near = values < np.median(values)
    scale = np.polyfit(gp.values[near], values[near], 1)[0]  # the model's unit, among the best
    assert 0.5 < scale * gp.hyper.noise**0.5 / noise < 2


def test_a_grid_over_a_seed_parameter_counts_by_the_mean():
    values = {("a", 1): 0, ("a", 2): 9, ("b", 1): 3, ("b", 2): 4}
    optimizer = Optimizer({"k": Choice(["a", "b"]), "seed": Choice([1, 2])}, strategy="grid")
    play(optimizer, 4, lambda trial: values[tuple(trial.config.values())])
    assert (optimizer.best.config["k"], optimizer.best.value) == ("b", 3.5)
    confirm(optimizer, lambda trial: 1.0, repeats=2)
    assert list(optimizer.to_dataframe()["seed"]) == [
        t.config["seed"] for t in optimizer.results.trials
    ]
    given = [trial.config for trial in optimizer.results.trials[4:]]
    assert (
        Counter(c["k"] for c in given) == {"a": 2, "b": 2} and len({c["seed"] for c in given}) == 4
    )


def test_a_listed_or_queued_config_runs_as_often_as_it_is_given(tmp_path):
    point = {"x0": 0.5}
    keywords = {"points_to_evaluate": [point] * 3, "defaults": point, "journal": tmp_path}
    play(Optimizer(box(1), **keywords), 2)
    (optimizer := Optimizer(box(1), **keywords)).enqueue(point)
    play(optimizer := Optimizer(box(1), **keywords), 6)
    assert [trial.config == point for trial in optimizer.results.trials] == [True] * 4 + [False] * 4


def test_confirm_unseats_a_lucky_trial_until_the_search_finds_another(tmp_path, say):
    optimizer = Optimizer(box(1), journal=tmp_path, mode="max", budget=4)
    for x, value in [(0.1, 9), (0.2, 5), (0.3, 4), (0.4, 0)]:
        optimizer.enqueue({"x0": x})
        optimizer.tell(optimizer.ask(), value)
    truth = {0.1: 1, 0.2: 6, 0.3: 3}
    confirm(optimizer, lambda trial: truth[trial.config["x0"]] + trial.seed % 100 / 100)
    reruns = [t.value for t in optimizer.results.trials if t.repeat_of == 1]
    interval = stats.t.interval(0.95, 4, np.mean(reruns), stats.sem(reruns))
    facts = json.loads(say("best", tmp_path, "--json"))
    assert (facts["id"], facts["value"], facts["best_measured"]["id"]) == (1, 5, 0)
    assert facts["estimate"]["interval"] == pytest.approx(interval)
    assert facts["confirmation"]["clear"] and "Trial 1 wins." in say("best", tmp_path)
    assert optimizer.best.id == optimizer.recommend().id == 1 and optimizer.results.finished == 4
    say("report", tmp_path)
    optimizer.add({"x0": 0.9}, 10)
    assert optimizer.best.value == 10 and "unconfirmed" in say("best", tmp_path)


def test_a_models_estimate_is_not_called_confirmed_once_the_search_has_moved_on():
    optimizer, rng = Optimizer(box(1), noisy=True), np.random.default_rng(0)
    for x in np.linspace(0, 1, 21):
        optimizer.add({"x0": x}, 9 * abs(x - 0.5) + 0.02 * rng.normal())
    confirm(optimizer, lambda trial: 9 * abs(trial.config["x0"] - 0.5) + 0.02 * rng.normal())

    def headline():
        return " ".join(summary(Analysis(optimizer.results))["headline"])

    assert headline().startswith("Use trial 10") and "under fresh seeds" in headline()
    optimizer.add({"x0": 0.9}, -0.1)
    assert headline().startswith("Use trial 10") and "under fresh seeds" not in headline()
    assert "A model's estimate" in headline()


def test_a_config_that_fails_or_breaks_a_constraint_under_fresh_seeds_does_not_win():
    optimizer = Optimizer(box(1), metric="loss", outcome_constraints=["ms <= 5"])
    for index in range(3):
        optimizer.add({"x0": index / 10}, {"loss": index, "ms": 5})

    def rerun(trial):
        crashes = trial.repeat_of == 0 and trial.id == 3
        return None if crashes else {"loss": trial.repeat_of, "ms": 5 + (trial.repeat_of == 1)}

    confirm(optimizer, rerun)
    assert optimizer.best.id == 2
