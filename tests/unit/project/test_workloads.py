import importlib
import sys

import numpy as np
import pytest
from helpers import ROOT, bowl, box, run
from scipy.optimize import differential_evolution

from grovetune import Optimizer
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.guest.function_host import load
from grovetune.workloads import mopta08, sklearn_models, torch_digits
from grovetune.workloads.synthetic import NAMES, problem


@pytest.mark.parametrize("name", NAMES)
def test_a_function_has_its_optimum_of_zero_off_the_centre(name):
    function = problem(name, 3 if name == "hartmann" else 2)
    found = differential_evolution(
        function.gap, [(0, 1)] * function.dim, rng=1, popsize=25, tol=1e-3, atol=1e-6
    )
    assert found.fun == pytest.approx(0, abs=1e-3) and np.abs(found.x - 0.5).max() > 0.1


@pytest.mark.parametrize(("name", "good"), [("boosting", 0.58), ("mlp", 0.06), ("svm", 0.03)])
def test_a_model_can_be_tuned_to_a_low_error(name, good):
    optimizer = Optimizer(sklearn_models.spaces()[name], seed=0)
    run(optimizer, getattr(sklearn_models, name), 20)
    assert 0 < optimizer.best.value < good


def test_the_torch_loop_learns_and_reports_each_epoch(capfd):
    torch_digits.train(
        {
            "lr": 0.1,
            "momentum": 0.9,
            "weight_decay": 1e-4,
            "dropout": 0.1,
            "width": 64,
            "batch_size": 128,
        }
    )
    lines = capfd.readouterr().out.splitlines()
    assert len(lines) == torch_digits.EPOCHS and lines[-1].startswith('[tune-metric]: {"loss": 0.')


@pytest.mark.parametrize(
    "path", sorted((ROOT / "workloads").glob("*.yaml")), ids=lambda path: path.name
)
def test_a_shipped_sweep_file_fits_its_function(path, capfd):
    sweep = Sweep.load(path)
    value = load(sweep.launch.function)(Optimizer(sweep.space).ask().config)
    assert not sweep.notices and (value or "loss" in capfd.readouterr().out)


def test_mopta08_against_a_stand_in(tmp_path, monkeypatch):
    binary = tmp_path / "stand in"
    binary.write_text(
        f"#!{sys.executable}\nx = list(map(float, open('input.txt')))\nassert len(x) == 124\n"
        "print(sum(x), *(0.5 - v for v in x[:68]), sep='\\n', file=open('output.txt', 'w'))\n"
    )
    binary.chmod(0o755)
    monkeypatch.setenv("MOPTA08_BINARY", str(binary))
    assert mopta08.evaluate(dict.fromkeys(mopta08.space(), 0.25)) == {
        "mass": 31,
        "violation": 17,
        "penalised": 201,
    }


@pytest.mark.parametrize("name", ["auto", "grove-sampler", "optuna-tpe"])
def test_the_benchmarks_players_can_play(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    game, values = importlib.import_module("benchmarks.harness.players").player(name, box(2)), []
    for _ in range(25):
        handle, config = game.ask()
        values.append(bowl(config))
        game.tell(handle, values[-1])
    assert min(values) < 0.05
