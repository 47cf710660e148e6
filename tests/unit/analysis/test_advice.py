"""Importance and advice, on problems whose answers are known."""

import json
import math

import numpy as np
import pytest
import yaml
from helpers import bowl, box, run

from grovetune import Choice, Float, Int, Optimizer
from grovetune.analysis.importance import Analysis
from grovetune.views import advice
from grovetune.views.words import shortened

SPACE = {"lr": Float(1e-6, 1e-1, log=True), "opt": Choice(["a", "b", "c"]), "idle": Float(0, 1)}


def loss(config):
    return 0.2 + 0.3 * (math.log10(config["lr"]) + 3.5) ** 2 + "abc".index(config["opt"]) / 2


# The variances of 0.3 u**2 for u from -2.5 to 2.5, and of a choice among 0, 0.5 and 1.
RATE_SHARE = (rate := 0.09 * 4 * 2.5**4 / 45) / (rate + 1 / 6)


def searched(space, objective, trials, **keywords):
    optimizer = Optimizer(space, seed=0, **keywords)
    run(optimizer, objective, trials)
    return optimizer.results


def said(results):
    return {each["kind"]: each for each in advice.facts(Analysis(results))}


def test_a_guided_search_gives_the_true_shares_and_effects(tmp_path, say):
    results = searched(SPACE, loss, 70, journal=tmp_path)
    expected = {"lr": RATE_SHARE, "opt": 1 - RATE_SHARE, "idle": 0}
    assert results.importance() == pytest.approx(expected, abs=0.02)
    positions, values = Analysis(results).effect(results.space.slots[0])
    assert values == pytest.approx(0.7 + 0.3 * (5 * positions - 2.5) ** 2, abs=0.06)
    found = said(results)
    assert list(found) == ["levelled_off", "no_effect"]
    assert found["no_effect"]["parameters"] == ["idle"]
    for command in ("status", "best"):
        assert all(each["text"] in say(command, tmp_path) for each in found.values())
        assert json.loads(say(command, tmp_path, "--json"))["advice"] == list(found.values())
    assert yaml.safe_load(say("best", tmp_path)) == results.best.config


def test_stopped_trials_count_though_only_good_ones_are_completed():
    optimizer = Optimizer(SPACE, seed=0, strategy="random", mode="max")
    for _ in range(60):
        final = loss((trial := optimizer.ask()).config)
        for step in range(1, 11 if final < 0.8 else 3):
            optimizer.report(trial, value := -final - 2 / step, step)
        optimizer.tell(trial, value, stopped=step < 10)
    assert optimizer.results.importance()["lr"] == pytest.approx(RATE_SHARE, abs=0.05)


def test_a_penalty_is_credited_to_its_cause_and_does_not_swamp_the_scale():
    results = searched(
        box(3), lambda c: 1e300 if c["x1"] > 0.85 else c["x0"], 99, strategy="random"
    )
    shares, effect = results.importance(), Analysis(results).effect(results.space.slots[0])[1]
    assert shares["x1"] > 0.9 and shares["x2"] < 0.01
    assert effect[-1] - effect[0] == pytest.approx(0.85, abs=0.3)


def test_the_few_parameters_that_matter_are_found_among_many():
    shares = searched(
        box(40), lambda c: 2 * c["x31"] + c["x7"], 130, strategy="random"
    ).importance()
    assert [shares["x31"], shares["x7"]] == pytest.approx([0.8, 0.2], abs=0.03)


def test_too_few_results_or_mere_noise_give_no_importance_and_no_advice():
    assert searched(box(8), bowl, 20, strategy="random").importance() == {}
    for seed in range(5):
        rng = np.random.default_rng(seed)
        noise = lambda _, rng=rng: None if rng.random() < 0.2 else rng.normal()  # noqa: E731
        results = searched(box(4), noise, 80, strategy="random")
        assert results.importance() == {} and said(results).keys() <= {"improving", "unclear"}


def test_a_loss_that_is_falling_has_not_levelled_off_however_poor_its_start():
    values = iter([1e6, 5e5, *[39.0] * 28, *np.linspace(38, 4, 10)])
    assert "improving" in said(searched(box(2), lambda _: next(values), 40, strategy="random"))


@pytest.mark.parametrize(
    ("parameter", "sign", "wider"),
    [
        (Float(1e-5, 1e-2, log=True), -1, [1e-5, 0.1]),
        (Float(0.5, 0.9), -1, [0.5, 0.95]),
        (Float(0.1, 0.9), 1, [0.05, 0.9]),
        (Int(2, 8), -1, [2, 11]),
        (Choice([16, 32, 64]), -1, [16, 128]),
        (Choice([64, 128, 256, 512]), -1, [64, 1024]),
        (Float(1e-4, 1, log=True), -1, [1e-4, 10]),
        (Float(0, 0.5), 1, None),
        (Float(0.5, 1), -1, None),
        (Int(1, 8), 1, None),
    ],
)
def test_an_edge_comes_with_the_range_to_try_unless_it_is_a_natural_limit(parameter, sign, wider):
    def objective(config):
        return 9 + sign * math.log(config["p"] + 0.01) + (config["x0"] - 0.5) ** 2

    found = said(searched({"p": parameter, **box(1)}, objective, 25))
    assert found.get("edge", {}).get("range") == wider


def test_a_search_that_an_edge_holds_back_has_not_levelled_off():
    assert list(said(searched({"p": Float(2, 5)}, lambda config: config["p"], 50))) == ["edge"]


def test_no_wider_range_is_advised_past_a_constraint():
    space = {"n": Int(2, 8), **box(1)}
    for limit in ({"parameter_constraints": ["n <= 8"]}, {"outcome_constraints": ["ms <= 8"]}):
        results = searched(
            space, lambda c: {"value": 1 / c["n"] + c["x0"], "ms": c["n"]}, 25, **limit
        )
        assert results.best.config["n"] == 8 and "edge" not in said(results)


def test_a_constraint_on_a_longer_name_leaves_an_edge_alone():
    space = {"n": Int(2, 8), "nodes": Int(1, 4)}
    results = searched(space, lambda c: 1 / c["n"], 20, parameter_constraints=["nodes <= 3"])
    assert said(results)["edge"]["parameter"] == "n"


def test_no_wider_range_is_advised_where_trials_have_already_failed(tmp_path):
    def objective(config):
        return None if config["p"] > 5 else config["x0"] - config["p"]

    for high, journal in ((9, tmp_path), (5, tmp_path), (5, None)):
        results = searched({"p": Float(2, high), **box(1)}, objective, 25, journal=journal)
        assert ("edge" in said(results)) == (journal is None)


@pytest.mark.parametrize(("slope", "is_advised"), [(0.01, False), (0.5, True)])
def test_an_edge_must_stand_out_from_the_noise(slope, is_advised):
    optimizer, rng = Optimizer({"p": Float(2, 3), **box(1)}, noisy=True), np.random.default_rng(0)
    for p, x in rng.random((80, 2)):
        optimizer.add({"p": 2 + p, "x0": x}, 0.1 + slope * p + (x - 0.5) ** 2 + 0.02 * rng.normal())
    optimizer.add({"p": 2.0, "x0": 0.5}, 0.04)
    assert ("edge" in said(optimizer.results)) == is_advised


def test_small_gains_in_a_high_accuracy_are_real():
    def accuracy(config):
        best = 0.985 + 0.004 * config["x1"] + 0.003 * config["x2"]
        return best / (1 + math.exp(20 * (config["x0"] - 0.7)))

    assert "no_effect" not in said(searched(box(3), accuracy, 70, mode="max", strategy="random"))
    values = iter([*[0.1] * 16, *np.linspace(0.985, 0.992, 24)])
    rising = searched(box(2), lambda _: next(values), 40, mode="max", strategy="random")
    assert "improving" in said(rising)


def test_configs_that_lost_their_seeds_count_and_luck_is_no_improvement():
    rng = np.random.default_rng(0)
    results = searched(SPACE, lambda config: loss(config) + 0.02 * rng.normal(), 70, repeats=3)
    assert results.importance()["lr"] == pytest.approx(RATE_SHARE, abs=0.1)
    values = iter([*rng.normal(size=39), -3.5])
    lucky = searched(box(2), lambda _: next(values), 40, noisy=True, strategy="random")
    assert "unclear" in said(lucky)


def test_failures_that_the_search_avoids_are_placed_and_leave_the_trend_open():
    found = said(searched(SPACE, lambda config: None if config["opt"] == "c" else loss(config), 70))
    assert found["failures"]["limits"] == [["opt", "=", "c"]] and "hemmed_in" in found


def test_failures_are_placed_and_exit_codes_kept_apart():
    optimizer = Optimizer({**box(3), "opt": SPACE["opt"]}, seed=0, strategy="random")
    for number in range(200):
        config = (trial := optimizer.ask()).config
        error = "exit code 139" if config["opt"] == "b" and config["x1"] < 0.4 else None
        error = f"exit code 137 after {number} s" if config["x0"] > 0.85 else error
        error = "the disk is full" if 100 <= number < 110 else error
        optimizer.tell(trial, bowl({"x": config["x2"]}), error=error)
    places = {ts[0].error[:13]: place for ts, place in Analysis(optimizer.results).failures}
    near = lambda value: pytest.approx(value, abs=0.06)  # noqa: E731
    assert len(places) == 3 and places["the disk is f"] is None
    assert places["exit code 137"].limits == [("x0", ">=", near(0.85))]
    assert sorted(places["exit code 139"].limits) == [("opt", "=", "b"), ("x1", "<=", near(0.4))]


@pytest.mark.parametrize(
    ("noise", "keywords"), [(0.1, {"noisy": True}), (0.1, {"repeats": 3}), (0, {})]
)
def test_only_noise_makes_leaders_too_close_to_call(noise, keywords):
    rng = np.random.default_rng(0)
    results = searched(box(2), lambda config: bowl(config) + noise * rng.normal(), 45, **keywords)
    assert ("too_close" in said(results)) == bool(noise)


def test_text_is_never_cut_inside_a_number():
    assert {shortened("lr was 0.0877782 then", most) for most in range(8, 17)} == {"lr was \u2026"}
