"""What every strategy and acquisition must do."""

import math
import random

import pytest
from helpers import MODELLED, bowl, box, run
from problems import SEARCHES
from ray import tune

from grovetune import GrovetuneError, Optimizer, SpaceExhausted
from grovetune.strategies import leaf

# OVR's cost grows with its sample paths, and its contract does not depend on their number.
FEW_PATHS = {"options": {"paths": 4}}
every_search = pytest.mark.parametrize(
    "keywords",
    [k | FEW_PATHS if k.get("acquisition") in ("ovr", "rovr") else k for k in SEARCHES]
    + [{"strategy": "random"}],
    ids=lambda k: str(next(iter(k.values())))[:22],
)

MIXED = {
    "lr": tune.loguniform(1e-5, 1e-1),
    "net": {
        "layers": tune.randint(1, 9),
        "act": tune.choice(["relu", "tanh", "gelu"]),
        "bias": True,
    },
    "drop": [tune.quniform(0, 0.5, 0.1), "fixed"],
}


def mixed(config):
    net = config["net"]
    return (
        (math.log10(config["lr"]) + 3) ** 2
        + abs(net["layers"] - 3)
        + (net["act"] != "tanh")
        + config["drop"][0]
    )


@every_search
def test_configs_are_valid_distinct_and_repeatable(keywords):
    first, again, other = (
        [t.config for t in run(Optimizer(MIXED, seed=seed, **keywords), mixed, count, 4)]
        for seed, count in ((1, 60), (1, 60), (2, 8))
    )
    assert first == again and first[:8] != other
    assert len(set(map(repr, first))) == 60
    for config in first:
        assert 1e-5 <= config["lr"] < 1e-1 and type(config["lr"]) is float
        assert config["net"]["layers"] in range(1, 9) and type(config["net"]["layers"]) is int
        assert config["drop"][0] in (0, 0.1, 0.2, 0.3, 0.4, 0.5)
        assert config["net"]["bias"] is True and config["drop"][1] == "fixed"


@every_search
def test_results_may_come_late_in_any_order_and_fail(keywords):
    optimizer, rng = Optimizer(MIXED, mode="max", seed=0, **keywords), random.Random(0)
    running, values = [optimizer.ask() for _ in range(12)], []
    for count in range(60):
        trial = running.pop(rng.randrange(len(running)))
        value = (
            [None, math.nan, math.inf, -math.inf][count % 4]
            if count % 7 == 0
            else -mixed(trial.config)
        )
        optimizer.tell(trial, value)
        values += [value] * (count % 7 != 0)
        running.append(optimizer.ask())
    assert optimizer.best.value == max(values)
    assert optimizer.to_dataframe().status.value_counts().to_dict() == {
        "completed": 51,
        "running": 12,
        "failed": 9,
    }
    assert not optimizer.results.fallbacks
    assert running[-1].source == ("design" if keywords.get("strategy") == "random" else "model")


@every_search
def test_a_finite_space_is_covered_once_and_then_ends(keywords):
    space = {"a": tune.randint(0, 5), "b": tune.choice("xyz"), "c": tune.qrandint(2, 8, 2)}
    optimizer = Optimizer(space, seed=0, **keywords)
    trials = run(optimizer, lambda c: c["a"] + c["c"] + (c["b"] == "x"), 56, 4) + [
        optimizer.ask() for _ in range(4)
    ]
    assert len({repr(trial.config) for trial in trials}) == 60
    with pytest.raises(SpaceExhausted):
        optimizer.ask()


@every_search
def test_a_journal_resumes_without_repeats(keywords, tmp_path):
    first = Optimizer(MIXED, seed=0, journal=tmp_path, **keywords)
    before, in_flight = run(first, mixed, 45, 3), first.ask()
    first.close()
    second = Optimizer(MIXED, seed=0, journal=tmp_path, **keywords)
    assert second.best.config == first.best.config
    after = run(second, mixed, 10)
    assert (after[0].id, after[0].config) == (in_flight.id, in_flight.config)
    assert len({repr(trial.config) for trial in before + after}) == 55


@every_search
@pytest.mark.parametrize(
    "objective",
    [lambda c: 3.0, lambda c: None, lambda c: 1e300 * c["x0"]],
    ids=["flat", "failing", "huge"],
)
def test_degenerate_objectives_break_nothing(keywords, objective):
    optimizer = Optimizer(box(2), seed=0, **keywords)
    assert len({repr(trial.config) for trial in run(optimizer, objective, 36, 4)}) == 36
    assert "sampled at random" not in optimizer.results.fallbacks


@pytest.mark.parametrize("strategy", MODELLED)
def test_a_failed_fit_is_counted_and_a_model_that_always_fails_is_an_error(
    strategy, caplog, monkeypatch
):
    fit, failures = leaf.fit_surrogate, [True, False, True, True]

    def unreliable(*arguments):
        if failures and failures.pop():
            raise RuntimeError("no such luck")
        return fit(*arguments)

    monkeypatch.setattr(leaf, "fit_surrogate", unreliable)
    optimizer = Optimizer(box(2), strategy=strategy, seed=0)
    sources = [trial.source for trial in run(optimizer, bowl, 40)]
    assert sources.count("fallback") == optimizer.results.fallbacks["sampled at random"] == 3
    assert caplog.text.count("no such luck") == 1
    failures += [True] * 100
    with pytest.raises(GrovetuneError, match=r"in a row.*no such luck"):
        run(optimizer, bowl, 20)


@pytest.mark.parametrize("strategy", MODELLED)
def test_work_that_a_caller_dropped_does_not_hang_ask(strategy):
    optimizer = Optimizer(box(2), strategy=strategy, seed=0)
    run(optimizer, bowl, 30)
    dropped = optimizer.plan(4)
    assert dropped and run(optimizer, bowl, 6)[-1].source == "model"
    for work in dropped:  # and it does no harm by coming back
        work.done(work.job())
    assert len({repr(trial.config) for trial in run(optimizer, bowl, 6)}) == 6
