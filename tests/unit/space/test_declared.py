"""Float, Int and Choice, and other libraries' distributions."""

import subprocess
import sys

import numpy as np
import optuna.distributions as optuna
import pytest
from helpers import run
from scipy import stats

from grovetune import Choice, Float, InputError, Int, Optimizer, Results, SpaceExhausted


def every_value(parameter):
    optimizer, values = Optimizer({"x": parameter}, strategy="grid"), []
    with pytest.raises(SpaceExhausted):
        while True:
            values.append(optimizer.ask().config["x"])
    return values


def draws(parameter, count=1500):
    optimizer = Optimizer({"x": parameter, "other": Float(0, 1)}, strategy="random", seed=0)
    return [optimizer.ask().config["x"] for _ in range(count)]


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        (Int(1, 4), [1, 2, 3, 4]),
        (Int(1, 8, step=2), [1, 3, 5, 7]),
        (Int(-7, 2, step=3), [-7, -4, -1, 2]),
        (Int(1, 13, step=4, log=True), [1, 5, 9, 13]),
        (Int(2**62 + 1, 2**63 - 1, step=2**61), [2**62 + 1, 2**62 + 2**61 + 1]),
        (Float(0.1, 0.7, step=0.2), [0.1, 0.3, 0.5, 0.7]),
        (Float(-0.3, 0.1, step=0.1), [-0.3, -0.2, -0.1, 0.0, 0.1]),
        (Float(0, 1, step=0.4), [0.0, 0.4, 0.8]),
        (Choice(np.array([3, 1])), [np.int64(1), np.int64(3)]),
        (Choice(range(2)), [0, 1]),
        (optuna.IntDistribution(3, 9, step=2), [3, 5, 7, 9]),
        (optuna.FloatDistribution(0.25, 1.25, step=0.5), [0.25, 0.75, 1.25]),
        (optuna.CategoricalDistribution([None, "a"]), [None, "a"]),
        (stats.randint(2, 5), [2, 3, 4]),
        (stats.randint(2, 4, loc=10), [12, 13]),
        (stats.rv_discrete(values=([0.1, 0.5], [0.5, 0.5])), [0.1, 0.5]),
        (stats.rv_discrete(values=([1, 1000], [0.9, 0.1])), [1, 1000]),
        (stats.bernoulli(0.3), [0, 1]),
    ],
)
def test_a_stepped_parameter_takes_exactly_its_values(parameter, values):
    found = every_value(parameter)
    assert found == values and list(map(type, found)) == list(map(type, values))


class Layers:
    def rvs(self, random_state=None):
        return 2 ** random_state.uniform(0, 8)


@pytest.mark.parametrize(
    ("parameter", "truth"),
    [
        (Float(1e-4, 1, log=True), stats.loguniform(1e-4, 1)),
        (Float(-1, 3), stats.uniform(-1, 4)),
        (optuna.FloatDistribution(1e-4, 1, log=True), stats.loguniform(1e-4, 1)),
        (Layers(), stats.loguniform(1, 256)),
        *((each, each) for each in (
            stats.uniform(2, 3), stats.loguniform(1e-3, 10), stats.expon(scale=100),
            stats.norm(5, 2), stats.beta(2, 8), stats.truncnorm(-1, 2), stats.geom(0.002),
        )),
    ],
)  # fmt: skip
def test_random_draws_follow_the_distribution(parameter, truth):
    assert stats.ks_2samp(draws(parameter), truth.rvs(5000, random_state=0)).pvalue > 0.001


def test_a_uniform_distribution_from_zero_never_gives_zero():
    optimizer = Optimizer({"C": stats.uniform(0, 4)}, seed=0)
    run(optimizer, lambda config: config["C"], 15)
    assert 0 < optimizer.best.value < 1e-3


def test_steps_and_quantiles_are_stored_searched_and_constrained(tmp_path):
    space = {"kernel": Int(1, 9, step=2), "C": stats.expon(), "n": stats.geom(0.002)}
    optimizer = Optimizer(space, journal=tmp_path, parameter_constraints=["kernel != 3"], seed=0)
    trials = run(optimizer, lambda c: abs(c["kernel"] - 3.5) + abs(np.log(c["C"] / 0.3)), 40)
    assert [t.config for t in Results.open(tmp_path).trials] == [t.config for t in trials]
    assert {t.config["kernel"] for t in trials} <= {1, 5, 7, 9} and optimizer.best.value < 1.6
    with pytest.raises(InputError, match="from 1 to 9 in steps of 2"):
        optimizer.add({"kernel": 4, "C": 1.0, "n": 5}, 0)


def test_defaults_run_first_and_a_condition_hides_its_parameter():
    sgd = {"name": "sgd", "nesterov": Choice([False, True], default=True)}
    space = {
        "lr": Float(1e-5, 1, log=True, default=1e-3),
        "norm": Choice(["batch", None], default=None),
        "groups": Int(1, 8, when={"norm": "batch"}, default=4),
        "opt": Choice([{"name": "adam"}, sgd], default=sgd),
    }
    trials = run(Optimizer(space, seed=0), lambda config: config.get("groups", 9), 20)
    assert trials[0].config == {"lr": 1e-3, "norm": None, "opt": {"name": "sgd", "nesterov": True}}
    assert {(t.config["norm"], "groups" in t.config) for t in trials} == {
        ("batch", True), (None, False),
    }  # fmt: skip
    overruled = Optimizer(space, defaults={"norm": "batch"}, options={"tolerance": 0.1})
    assert overruled.ask().params.items() >= {"lr": 1e-3, "groups": 4}.items()


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        (Float(1, 0), "x has lower bound 1.0 above"),
        (Float(0, 1, log=True), "needs a positive one"),
        (Float("1e-5", 1), "x.low is '1e-5'; give a finite number"),
        (Float(0, 1, step=0), "x.step is 0.0; make it positive"),
        (Float(0, 1, step=2), "wider than its range"),
        (Float, "is the class Float itself"),
        (Int(0, 2.5), "x.high is 2.5; give a whole number"),
        (Int(1, 4, default=7), "x.default is 7"),
        (Choice("abc"), "give them as a list"),
        (Choice([]), "no options"),
        (Choice(["a", "b"], default="c"), "x.default is 'c', which is not an option"),
        (Float(0, 1, when="y"), "x.when is 'y'"),
        (Float(0, 1, when={"y": 1}), "x.when names 'y'"),
        (stats.loguniform, "arguments are missing or invalid"),
        (stats.loguniform(0, 1), "arguments are missing or invalid"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(parameter, message):
    with pytest.raises(InputError, match=message):
        Optimizer({"x": parameter})


def test_a_mode_may_be_spelt_out():
    optimizer = Optimizer({"x": Int(1, 3)}, mode="maximize")
    run(optimizer, lambda config: config["x"], 3)
    assert optimizer.best.value == 3


def test_a_search_loads_neither_ray_nor_torch():
    code = """
import sys
from grovetune import Float, Optimizer
optimizer = Optimizer({"x": Float(0, 1)})
for _ in range(12):
    optimizer.tell(trial := optimizer.ask(), trial.config["x"])
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "torch", "optuna", "pandas", "sklearn"} & set(loaded)


def test_a_condition_inside_an_option_follows_that_options_own_choice():
    def option(name):
        bias = Float(0, 1, when={"net.norm": ("none",)})
        return {"name": name, "norm": Choice(["batch", "none"]), "bias": bias}

    trials = run(Optimizer({"net": Choice([option("a"), option("b")])}, seed=0), lambda _: 1, 12)
    nets = [trial.config["net"] for trial in trials]
    assert {(net["name"], net["norm"], "bias" in net) for net in nets} == {
        (name, norm, norm == "none") for name in "ab" for norm in ("batch", "none")
    }
