"""Earlier sweeps on other data."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import box, run
from ray import tune

from grovetune import GrovetuneError, InputError, Optimizer, Results

DIM = 6


def valley(shift):
    centre = np.array([0.15, 0.8, 0.3, 0.9, 0.65, 0.1]) + shift
    return lambda config: float(np.square([config[k] for k in box(DIM)] - centre).sum())


def earlier(objective, seed, **keywords):
    optimizer = Optimizer(box(DIM), seed=seed, **keywords)
    run(optimizer, objective, 30, 4)
    return optimizer


@pytest.fixture(scope="module")
def helpful():
    """On other scales, and one of them maximised under another name."""
    a, b, c = map(valley, np.random.default_rng(0).normal(0, 0.04, (3, DIM)))
    return [
        earlier(lambda config: 1e4 * a(config) + 7, 0),
        earlier(lambda config: math.exp(-b(config)), 1, metric="accuracy", mode="max"),
        earlier(c, 2).to_dataframe(),
    ]


@pytest.fixture(scope="module")
def misleading():
    return [earlier(valley(0), seed, mode="max") for seed in range(3)]


def best_after(trials, related=None):
    searches = [Optimizer(box(DIM), seed=seed, related=related) for seed in range(3)]
    return np.median([min(t.value for t in run(each, valley(0), trials)) for each in searches])


def test_helpful_sweeps_save_most_of_the_trials(helpful):
    assert best_after(5, helpful) < best_after(15)


def test_the_model_starts_out_knowing_which_parameters_mattered():
    def only_x2(shift):
        return lambda config: abs(config["x2"] - 0.3 - shift) + 0.01 * config["x0"]

    optimizer = Optimizer(
        box(DIM), seed=0, related=[earlier(only_x2(0.1), seed) for seed in (1, 2)]
    )
    run(optimizer, only_x2(0), 6)
    lengthscales = optimizer.strategy.partition.root.memory[0].hyper.lengthscales
    assert 8 * lengthscales[2] < np.delete(lengthscales, 2).min()


def test_it_learns_which_to_trust(helpful, misleading):
    optimizer = Optimizer(box(DIM), seed=0, related=[*misleading, *helpful])
    run(optimizer, valley(0), 16)
    trust = optimizer.strategy.related.trust()
    assert trust[:3].max() < 0.05 and trust[3:].min() > 0.3
    assert best_after(30, misleading) < best_after(20)


def test_they_are_never_an_answer_and_need_no_files_after_a_copy(helpful, tmp_path):
    helpful[2].assign(value=helpful[2].value - 100).to_csv(table := tmp_path / "old.csv")
    optimizer = Optimizer(box(DIM), related=table, journal=tmp_path)
    assert optimizer.best is None and not Results.open(tmp_path).trials
    table.unlink()
    copy = pickle.loads(pickle.dumps(optimizer))
    (trial,) = run(copy, valley(0), 1)
    assert trial.source == "related" and copy.best.value == valley(0)(trial.config)
    resumed = Optimizer(box(DIM), related=helpful[2], journal=tmp_path)
    assert resumed.ask().config != trial.config


def test_spaces_need_only_overlap():
    old = pd.DataFrame(
        {
            "lr": [1e-7, 1e-3, 1e-2, 1e-1, 1e-3],
            "act": ["tanh", "relu", "tanh", "relu", "swish"],
            "batch": [48, 16, 16, 512, 16],
            "gone": [1, 2, 3, 4, 5],
            "loss": [1.0, 2.0, 3.0, 4.0, 0.0],
        }
    )
    space = {
        "lr": tune.loguniform(1e-5, 1e-1),
        "act": tune.choice(["relu", "tanh"]),
        "batch": tune.choice([16, 50, 128]),
        "new": tune.uniform(0, 1),
    }
    first = Optimizer(space, metric="loss", related=old).ask().config
    assert first == {"lr": 1e-5, "act": "tanh", "batch": 50, "new": 0.5}


@pytest.mark.parametrize(
    ("related", "more", "message"),
    [
        ("nowhere", {}, "related: nowhere does not exist"),
        (3, {}, "related is 3; give a sweep's folder"),
        (pd.DataFrame({"x0": [0, 1], "acc": [1, 2]}), {}, "no column for 'value'"),
        (pd.DataFrame({"y": [0, 1], "value": [1, 2]}), {}, "varies none of x0"),
        (pd.DataFrame({"x0": [0, 1], "value": [1, 1]}), {}, "no two different results"),
        ("anything", {"strategy": "random"}, "no effect on strategy 'random'"),
    ],
)
def test_a_source_that_cannot_help_is_refused(related, more, message):
    with pytest.raises(InputError, match=message):
        Optimizer(box(1), related=related, **more)


@pytest.mark.parametrize("name", ["empty.csv", ""])
def test_a_source_that_cannot_be_read_is_named_with_its_keyword(tmp_path, name):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(GrovetuneError, match=f"^related: .*{tmp_path / name}"):
        Optimizer(box(2), related=tmp_path / name)


def test_a_parameter_that_it_lacks_is_named(helpful, caplog):
    Optimizer({**box(DIM), "learning_rate": tune.uniform(0, 1)}, related=helpful[0])
    assert "has no values for learning_rate" in caplog.text
