import signal

import numpy as np
import pytest
import torch
from helpers import bowl, box, jobs_of, run
from ray import tune
from scipy.spatial.distance import pdist

from grovetune import InputError, Optimizer
from grovetune.strategies import leaf


def test_the_designs_example():
    space = {"lr": tune.loguniform(1e-5, 1e-1), "net": {"layers": tune.randint(1, 9)}}
    optimizer = Optimizer(space, mode="min", strategy="auto", seed=0, budget=200)
    assert optimizer.best is None and optimizer.recommend() is None
    optimizer.add({"lr": 0.01, "net": {"layers": 2}}, 0.42)
    trial = optimizer.ask()
    optimizer.tell(trial, torch.tensor(0.25))
    assert (optimizer.best.config, optimizer.best.value) == (trial.config, 0.25)
    frame = optimizer.to_dataframe()
    assert frame.loc[0, ["lr", "net.layers", "value", "source"]].tolist() == [
        0.01,
        2,
        0.42,
        "added",
    ]


def test_a_starting_point_runs_first_unchanged_and_is_learned_from():
    space = {"opt": {"lr": tune.loguniform(1e-4, 1), "name": "sgd"}, "epochs": 3}
    optimizer = Optimizer(space, points_to_evaluate=[{"opt": {"lr": 0.0123}}], seed=0)
    first, second = run(optimizer, lambda config: abs(config["opt"]["lr"] - 0.0123), 2)
    assert first.config == {"opt": {"lr": 0.0123, "name": "sgd"}, "epochs": 3} != second.config
    assert optimizer.best is first


def test_a_bad_tell_is_refused_and_loses_nothing():
    optimizer = Optimizer(box(2), seed=0)
    trial = optimizer.ask()
    for target, value, message in [
        (trial, "0.3", "give a number"),
        (trial, [1, 2], "give a number"),
        (99, 1, "not from ask"),
    ]:
        with pytest.raises(InputError, match=message):
            optimizer.tell(target, value)
    optimizer.tell(trial.id, 0.3)
    with pytest.raises(InputError, match="already has a result"):
        optimizer.tell(trial, 0.1)
    assert optimizer.best.value == 0.3


def test_changing_a_config_does_not_change_the_record():
    optimizer = Optimizer(box(2), seed=0)
    trial = optimizer.ask()
    value = trial.config.pop("x0")
    optimizer.tell(trial, 1.0)
    assert optimizer.best.config["x0"] == value


def test_many_asks_without_results_spread_out():
    optimizer = Optimizer(box(4), seed=0)
    run(optimizer, lambda config: bowl(config) + np.sin(9 * config["x0"]) / 4, 20)
    points = [list(optimizer.ask().config.values()) for _ in range(32)]
    assert pdist(points).min() > 1e-3 and np.median(pdist(points)) > 0.1


def test_a_wide_first_wave_fills_the_space_evenly():
    optimizer = Optimizer(box(2), seed=0)
    trials = [optimizer.ask() for _ in range(65)]
    cells = {tuple(int(8 * value) for value in trial.config.values()) for trial in trials[1:]}
    assert len(cells) == 64 and {trial.source for trial in trials} == {"design"}


def test_integer_configs_never_repeat_across_leaves():
    """Half of the space is tried. Small leaves make many of them, each quick to fit."""
    space = {name: tune.randint(0, 6) for name in "abcd"}
    optimizer = Optimizer(space, seed=0, options={"leaf_size": 40})
    running = [optimizer.ask() for _ in range(20)]
    for count in range(630):
        optimizer.tell(running[count], bowl(running[count].config))
        running.append(optimizer.ask())
    assert len({tuple(trial.config.values()) for trial in running}) == 650
    assert len({trial.region for trial in running}) > 2


@pytest.mark.parametrize("history", [1000, 10_000])
def test_the_work_for_a_suggestion_does_not_grow_with_the_history(history):
    optimizer = Optimizer(box(5), seed=0)
    for point in np.random.default_rng(0).random((history, 5)).tolist():
        config = dict(zip(box(5), point, strict=True))
        optimizer.add(config, bowl(config))
    asks = jobs_of(optimizer, bowl, 30)
    assert max(map(len, asks)) == 1
    assert max(len(job.evidence.points) for ask in asks for job in ask) <= 256
    assert optimizer.best.source == "model"


def test_schedules_are_called_with_the_count_of_model_points():
    optimizer = Optimizer(
        box(2),
        acquisition="rovr",
        seed=0,
        options={"paths": lambda t: 4 + t, "exploration": lambda t: 1 / (1 + t)},
    )
    recipes = [job.recipe for ask in jobs_of(optimizer, bowl, 11) for job in ask]
    assert [(each.paths, each.exploration) for each in recipes] == [(4, 1), (5, 1 / 2), (6, 1 / 3)]


def test_an_interrupted_ask_can_be_repeated(monkeypatch):
    optimizer = Optimizer(box(2), seed=0)
    run(optimizer, bowl, 10)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(leaf, "fit_surrogate", lambda *_: signal.default_int_handler(2, None))
        optimizer.ask()
    assert optimizer.ask().source == "model"


def test_global_random_streams_are_left_alone():
    def draws():
        return np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = draws()
    run(Optimizer(box(2), strategy="spbopt"), bowl, 60, 4)
    assert draws() == before


def test_an_option_with_nothing_left_to_try_takes_no_trials():
    def loss(config):
        model = dict(config["model"])
        return {"fixed": 0.5, "few": 0.4}.get(model.pop("kind")) or bowl(model)

    options = [{"kind": "fixed"}, {"kind": "few", "n": tune.randint(0, 3)}, {"kind": "", **box(4)}]
    optimizer = Optimizer({"model": tune.choice(options)}, seed=0)
    assert {trial.source for trial in run(optimizer, loss, 100)[20:]} == {"model"}
    assert optimizer.best.value < 1e-3 and not optimizer.results.fallbacks


def test_a_history_row_is_a_trial_and_a_config_may_have_several():
    optimizer = Optimizer(box(1), metric="loss", outcome_constraints=["ms <= 5"])
    trial = optimizer.ask()
    optimizer.add(trial.config, {"loss": 1, "ms": 2})
    history = optimizer.strategy.history
    assert len(history.pending_points) == 1  # the first is still running
    optimizer.tell(trial, {"loss": 3, "ms": 4}, step=7, seconds=60)
    assert history.trial_ids.tolist() == [1, 0] and history.outcome_names == ["loss", "ms <= 5"]
    assert history.whole_seconds()[1] == 60


def test_huge_values_are_still_told_apart():
    optimizer = Optimizer(box(2), seed=0)
    run(optimizer, lambda config: 1e200 * (1 + bowl(config)), 30)
    assert bowl(optimizer.best.config) < 1e-3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sed": 1}, "sed is not a keyword; did you mean 'seed'"),
        ({"seed": -1}, "seed is -1; give a whole number from 0"),
        ({"budget": "9"}, "budget is '9'; give a whole number"),
        ({"noisy": "very"}, "noisy is 'very'; give True or False"),
        ({"journal": 3}, "journal is 3; give a folder"),
        ({"defaults": [1]}, "defaults is .1.; give a config"),
        ({"points_to_evaluate": {"x0": 1}}, "give a list of configs"),
        ({"outcome_constraints": "a <= 1"}, "give a list of strings"),
        ({"options": 3}, "options is 3; give a dict"),
        ({"options": {"intial": 3}}, "options.intial is not an option; did you mean 'initial'"),
        ({"options": {"width": -1}, "acquisition": "ucb"}, "options.width is -1; give a number"),
    ],
)
def test_a_bad_keyword_is_named_with_its_value_and_the_remedy(keywords, message):
    with pytest.raises(InputError, match=message):
        Optimizer(box(1), **keywords)
