"""Our own rule, beside what the same trials would have given had they all run to the end."""

import math
import pickle

import numpy as np
import pytest
from helpers import bowl, box
from problems import STEPS, blind, noisy, plain, train
from ray import tune

from grovetune import InputError, Optimizer, Results


def test_long_trials_are_not_judged_by_where_short_ones_end():
    def length(config):
        return round(10 * 8 ** config["x1"])

    def annealed(config, step):
        return abs(config["x0"] - 0.3) + 5 / length(config) + 1 - step / length(config)

    optimizer = blind()
    train(optimizer, annealed, 60, length)
    finals = sorted(annealed(t.config, length(t.config)) for t in optimizer.results.trials)
    assert optimizer.best.value <= finals[1] and optimizer.results.counts["stopped"] > 20


@pytest.mark.parametrize("max_steps", [None, 40])
@pytest.mark.parametrize("step_of", [lambda s: s, lambda s: s - 1, lambda s: 250 * s])
def test_a_parameter_that_sets_the_length_is_found(step_of, max_steps):
    def curve(config, step):
        return bowl({k: config[k] for k in box(2)}) / 5 + step**-0.5

    space = {**box(2), "epochs": tune.choice([5, 10, 40])}
    optimizer = Optimizer(space, seed=1, max_steps=max_steps and step_of(max_steps))
    lengths = train(optimizer, curve, 40, lambda config: config["epochs"], step_of)
    left = sum(trial.config["epochs"] for trial in optimizer.results.trials) - sum(lengths)
    assert optimizer.best.value < 40**-0.5 + 0.002
    assert optimizer.results.seconds_saved == pytest.approx(2 * left) and left > 200


@pytest.mark.parametrize("max_steps", [5, 1000])
def test_whole_trials_overrule_a_wrong_max_steps(max_steps):
    optimizer = blind(max_steps=max_steps)
    lengths = train(optimizer, plain, 30)
    assert lengths == train(blind(), plain, 30)
    assert optimizer.results.seconds_saved == pytest.approx(2 * (30 * STEPS - sum(lengths)))


def test_near_misses_that_keep_being_stopped_get_a_chance():
    def curve(config, step):
        """The best start a little behind, and overtake at the very end."""
        return config["x0"] + 1 / step - 0.5 * (0.2 < config["x0"] < 0.3 and step == STEPS)

    fair = [0.0, 0.01, 0.02, 0.03, 0.9, 0.8, 0.7, 0.6, 0.95, 0.85]
    points = [{"x0": x0, "x1": 0.5} for x0 in fair + [0.29 - i / 1000 for i in range(21)]]
    ignored = [{"x0": 1 - i / 1000, "x1": 0.5} for i in range(60)]
    optimizer = blind(points_to_evaluate=points[:10] + ignored + points[10:])
    train(optimizer, curve, 91)
    assert optimizer.best.value < 0


def test_a_slow_starter_that_was_nearly_the_best_keeps_the_way_open_for_others():
    def curve(start, end):
        return [end + (start - end) / step**0.5 for step in range(1, STEPS + 1)]

    optimizer = blind()
    ends = [curve(1 + i / 10, 0.1 + i / 1000) for i in (0, 1)] + [curve(1.6, 0.03)]
    ends[2][-1] = ends[1][-1] + 0.001
    for i, values in enumerate(ends + [curve(1.2 + i / 20, 0.3 + i / 10) for i in range(6)]):
        optimizer.add({"x0": i / 10, "x1": 0.5}, values[-1], curve=values)
    winner = curve(1.55, 0.0)
    assert train(optimizer, lambda _, step: winner[step - 1], 1) == [STEPS]


@pytest.mark.parametrize("seconds", [math.nan, -1, "3"])
def test_seconds_that_are_no_time_are_refused(seconds):
    optimizer = blind(budget_seconds="2h")
    with pytest.raises(InputError, match="seconds is"):
        optimizer.tell(trial := optimizer.ask(), 1.0, seconds=seconds)
    assert trial.unfinished and optimizer.results.runs[-1].budget_seconds == 7200


def test_the_same_trials_stop_however_steps_are_numbered_and_whichever_way_is_better():
    expected = train(blind(max_steps=STEPS), plain, 30)
    for step_of in (lambda s: s - 1, lambda s: 500 * s, lambda s: s / 4, lambda s: 7000 + 3 * s):
        assert train(blind(max_steps=step_of(STEPS)), plain, 30, step_of=step_of) == expected
    assert train(blind(max_steps=STEPS, mode="max"), lambda *at: -plain(*at), 30) == expected


def test_a_resumed_or_copied_search_stops_the_same_trials(tmp_path):
    expected = train(blind(), noisy, 45)
    lengths = train(blind(journal=tmp_path), noisy, 15)
    lengths += train(resumed := blind(journal=tmp_path), noisy, 15)
    assert lengths + train(pickle.loads(pickle.dumps(resumed)), noisy, 15) == expected


def test_it_says_why_and_how_much_that_saved(tmp_path, say):
    lengths = train(blind(journal=tmp_path), plain, 30)
    results = Results.open(tmp_path)
    for trial, length in zip(results.trials, lengths, strict=True):
        assert (trial.stop_reason or "").startswith(f"at step {length} it ") == (length < STEPS)
    assert results.seconds_saved == pytest.approx(2 * (30 * STEPS - sum(lengths)))
    assert results.seconds_spent == pytest.approx(30 * 5 + 2 * sum(lengths))
    assert results.to_dataframe().seconds_saved.sum() == pytest.approx(results.seconds_saved)
    assert f"{results.counts['stopped']} trials stopped early saved" in say("status", tmp_path)


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e9])
@pytest.mark.parametrize("score", ["best", "last"])
def test_a_diverged_run_is_stopped_at_once_and_keeps_its_best_step_if_that_counts(bad, score):
    optimizer = blind(score=score)
    assert train(optimizer, lambda _, step: bad if step >= 7 else 1 / step, 1) == [7]
    (trial,) = optimizer.results.trials
    assert "diverged" in trial.stop_reason and "at step 7" in trial.stop_reason
    assert (optimizer.best and optimizer.best.value) == (1 / 6 if score == "best" else None)


def test_a_metric_that_starts_as_nan_or_near_zero_has_not_diverged():
    optimizer = blind()
    assert min(train(optimizer, lambda c, step: plain(c, step) if step > 3 else math.nan, 10)) > 3
    assert not any(trial.cause == "diverged" for trial in optimizer.results.trials)
    assert train(blind(), lambda _, step: 1e-6 if step == 1 else 5 - step / 10, 1) == [STEPS]


def test_asking_twice_gives_one_answer_and_a_stop_that_is_ignored_leaves_no_mark():
    optimizer = blind(max_steps=STEPS)
    train(optimizer, plain, 10)
    trial, answers = optimizer.ask(), []
    assert not optimizer.should_stop(trial)
    for step in range(1, STEPS + 1):
        optimizer.report(trial.id, 5.0, step)
        answers.append((optimizer.should_stop(trial), optimizer.should_stop(trial.id)))
    optimizer.tell(trial, 5.0)
    assert set(answers) == {(True, True), (False, False)}
    assert (trial.status, trial.stop_reason) == ("completed", None)


@pytest.mark.parametrize("measured_from", [1, STEPS])
def test_trials_that_lead_by_breaking_a_constraint_do_not_stop_the_ones_that_meet_it(measured_from):
    def curve(config, step):
        size = {"size": 1 - config["x0"]} if step >= measured_from else {}
        return {"loss": config["x0"] + 1 / step, **size}

    optimizer = blind(metric="loss", outcome_constraints=["size <= 0.4"])
    lengths = train(optimizer, curve, 60)
    allowed = [t.config["x0"] for t in optimizer.results.trials if t.config["x0"] >= 0.6]
    assert optimizer.best.config["x0"] == min(allowed)
    assert np.mean(lengths) < (0.5 if measured_from == 1 else 0.85) * STEPS


def test_the_front_of_several_objectives_survives():
    def curve(config, step):
        return 1 - config["x0"] + config["x1"] + 1 / step, config["x0"]

    optimizer, whole = blind(mode=["min", "min"]), blind(mode=["min", "min"])
    lengths = train(optimizer, curve, 80)
    for _ in range(80):
        whole.tell(trial := whole.ask(), curve(trial.config, STEPS))
    assert [t.id for t in optimizer.pareto_front] == [t.id for t in whole.pareto_front]
    assert np.mean(lengths) < 0.6 * STEPS
