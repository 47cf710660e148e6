import collections
import contextlib

import numpy as np
import pytest
from helpers import bowl, box, run
from hypothesis import given
from hypothesis import strategies as st
from ray import tune

from grovetune import InputError, Optimizer, Results, SpaceExhausted


def every_config(space, **keywords):
    optimizer, configs = Optimizer(space, seed=0, **keywords), []
    with contextlib.suppress(SpaceExhausted):
        while len(configs) < 3000:
            trial = optimizer.ask()
            configs.append(trial.config)
            optimizer.tell(trial, len(repr(trial.config)))
    return configs


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(-2, 4),
        tune.lograndint(1, 9),
        tune.qrandint(1, 10, 3),
        tune.qrandint(1, 5, 1),
        tune.qrandint(-7, 8, 4),
        tune.qlograndint(1, 10, 4),
        tune.qlograndint(2, 16, 2),
        pytest.param(
            tune.quniform(0, 0.3, 0.1),
            marks=pytest.mark.skipif(
                not hasattr(tune.search.sample.Quantized, "_grid_index"),
                reason="this Tune loses the upper bound, since 0.3 / 0.1 is under 3",
            ),
        ),
        tune.quniform(-1, 1, 0.25),
        tune.qloguniform(0.1, 1, 0.1),
        tune.choice([8, 2, 2, 4.5]),
    ],
)
def test_a_grid_holds_exactly_what_tune_draws(domain):
    drawn = {
        round(float(domain.sample(random_state=np.random.default_rng(i))), 9) for i in range(500)
    }
    assert sorted(config["x"] for config in every_config({"x": domain})) == sorted(drawn)


@pytest.mark.parametrize(
    "domain",
    [tune.uniform(-3, 5), tune.loguniform(1e-6, 10), tune.randn(2, 3), tune.qrandn(0, 500, 0.5)],
)
def test_random_search_follows_tunes_distribution(domain):
    from scipy.stats import ks_2samp

    optimizer = Optimizer({"x": domain}, strategy="random", seed=0)
    ours = [optimizer.ask().config["x"] for _ in range(400)]
    assert (
        ks_2samp(ours, domain.sample(size=4000, random_state=np.random.default_rng(0))).pvalue
        > 0.01
    )


@given(st.floats(1e-12, 1e6), st.floats(1.001, 1e6), st.booleans(), st.sampled_from([1, -1]))
def test_an_optimum_at_a_bound_never_leaves_the_range(low, ratio, log, sign):
    domain = (tune.loguniform if log else tune.uniform)(low, low * ratio)
    trials = run(Optimizer({"x": domain}, seed=0), lambda config: sign * config["x"], 11)
    assert all(low <= trial.config["x"] < low * ratio for trial in trials)


def test_objects_and_containers_come_back_as_given(tmp_path):
    Pair = collections.namedtuple("Pair", "a b")
    options, data = [lambda: 1, lambda: 2, np.ones(3), [1, 2], {"k": 1}, None, True, 1], np.zeros(4)
    space = {"thing": tune.choice(options), "a/b": Pair(tune.randint(0, 2), data), 3: (5,)}
    configs = every_config(space, journal=tmp_path)
    assert len(configs) == 16
    assert {repr(config["thing"]) for config in configs} == set(map(repr, options))
    assert all(config["a/b"].b is data and config[3] == (5,) for config in configs)
    assert repr([t.config for t in Optimizer(space, journal=tmp_path).results.trials]) == repr(
        configs
    )
    assert len({repr(trial.config) for trial in Results.open(tmp_path).trials}) == 16


def test_a_trial_that_changes_its_config_changes_no_other():
    optimizer = Optimizer(
        {"x": tune.uniform(0, 1), "opt": tune.choice([{"name": "sgd"}]), "sizes": [8]}
    )
    run(optimizer, lambda config: len(config["opt"].pop("name")) + config["sizes"].pop(), 3)
    assert optimizer.best.config["sizes"] == [8]


def test_none_meets_any_bound():
    configs = every_config(
        {"depth": tune.choice([None, 5, 10])}, parameter_constraints=["depth + 1 <= 8"]
    )
    assert {config["depth"] for config in configs} == {None, 5}


def test_a_range_inside_a_choice_gives_numbers_and_no_repeats():
    configs = every_config({"dropout": tune.choice([0.0, tune.quniform(0, 0.4, 0.1)])})
    assert sorted(config["dropout"] for config in configs) == [0, 0.1, 0.2, 0.3, 0.4]


CONDITIONAL = {
    "opt": tune.choice(
        [
            {"name": "sgd", "lr": tune.loguniform(1e-3, 1), "momentum": tune.uniform(0, 1)},
            {
                "name": "adam",
                "lr": tune.loguniform(1e-5, 1e-1),
                "decay": tune.choice([None, tune.uniform(0, 1)]),
            },
        ]
    ),
}


def conditional(config):
    opt = config["opt"]
    if opt["name"] == "sgd":
        return 0.3 + (opt["momentum"] - 0.9) ** 2
    return (np.log10(opt["lr"]) + 3.5) ** 2 / 9 + (
        0.2 if opt["decay"] is None else (opt["decay"] - 0.2) ** 2
    )


def test_branches_are_modelled_and_inactive_parameters_are_absent():
    defaults = {"opt": {"name": "sgd", "lr": 0.1, "momentum": 0.5}}
    optimizer = Optimizer(CONDITIONAL, seed=0, defaults=defaults)
    trials = run(optimizer, conditional, 60)
    assert optimizer.best.value < 1e-3
    assert all(("opt.momentum" in t.params) == (t.config["opt"]["name"] == "sgd") for t in trials)
    assert set(optimizer.recommend().changes) == {"opt", "opt.lr"}
    cube = optimizer.space.cube
    assert (
        len(
            set(
                cube.keys(
                    cube.snap(np.array([[0.1, 0.2, 0.3, *np.random.rand(3)] for _ in range(9)]))
                )
            )
        )
        == 1
    )


def test_a_grid_walks_a_conditional_space_in_order():
    space = {
        "m": tune.choice([{"k": "a"}, {"k": "b", "n": tune.randint(0, 2)}]),
        "z": tune.randint(0, 2),
    }
    walked = [
        (*config["m"].values(), config["z"]) for config in every_config(space, strategy="grid")
    ]
    assert walked == [("a", 0), ("a", 1), ("b", 0, 0), ("b", 0, 1), ("b", 1, 0), ("b", 1, 1)]


deep = {"x": tune.uniform(0, 1)}
for _ in range(40):
    deep = {"in": deep}


@pytest.mark.parametrize(
    ("space", "keywords", "message"),
    [
        (
            {"a": {"lr": tune.uniform(2, 1)}},
            {},
            "a.lr has lower bound 2.0 above upper bound 1.0; swap",
        ),
        ({"n": tune.randint(3, 3)}, {}, "n is empty"),
        ({"n": tune.randint(5, 2)}, {}, "n has lower bound 5 above upper bound 2"),
        ({"n": tune.grid_search([1, 2])}, {}, "n is a grid_search.*tune.choice"),
        ({"n": {"eval": "1"}}, {}, "n is an 'eval'"),
        ({"n": tune.choice([])}, {}, "n is a choice with no options"),
        ({"n": 3}, {}, "nothing to search"),
        (deep, {}, "nested more than 32"),
        (box(1001), {}, "limits are 1000"),
        (box(1), {"strategy": "treeboo"}, "did you mean 'treebo'"),
        (box(1), {"strategy": "grid"}, "x0 is continuous"),
        (box(1), {"sed": 1}, "did you mean 'seed'"),
        (box(1), {"mode": "highest"}, "use 'min' or 'max'"),
        (box(1), {"strategy": "random", "acquisition": "ucb"}, "no model"),
        (box(1), {"mode": ["min", "max"], "acquisition": "ovr"}, "scores one objective"),
        (box(1), {"options": {"paths": 8}}, "no effect without acquisition 'ovr'"),
        (
            box(2),
            {"points_to_evaluate": [{"x0": 0, "x11": 0}]},
            r"evaluate\[0\]: x11 is not in the space; did you mean 'x1'",
        ),
        (
            {"l": [tune.uniform(0, 1)]},
            {"points_to_evaluate": [{"l": [5]}]},
            "l.0 is 5, but it must be a number from 0 to 1",
        ),
        (
            {"n": tune.randint(0, 4)},
            {"defaults": {"n": 4}},
            "n is 4, but it must be an integer from 0 to 3",
        ),
        (
            CONDITIONAL,
            {"defaults": {"opt": {"name": "adam", "lr": 5, "decay": None}}},
            "opt.lr is 5.*1e-05 to 0.1",
        ),
    ],
)
def test_bad_input_is_refused_with_its_name_and_remedy(space, keywords, message):
    with pytest.raises(InputError, match=message):
        Optimizer(space, **keywords)


def test_a_log_scale_through_zero_is_refused():
    domain = tune.loguniform(1e-3, 1)
    domain.lower = 0  # Tune's constructor would object first
    with pytest.raises(InputError, match=r"lr has lower bound 0\.0, but a log scale"):
        Optimizer({"lr": domain})


@pytest.mark.parametrize("strategy", ["auto", "treebo", "spbopt", "spbopt-axis", "random"])
def test_parameter_constraints_are_never_broken(strategy):
    rules = [
        "x0 + x1 <= 0.5",
        "x2 > 2 * x0 or kind == 'free'",
        "net.`n-heads` * 4 % 3 == 0".replace("net.`", "`net."),
    ]
    space = {
        **box(3),
        "kind": tune.choice(["free", "tied"]),
        "net": {"n-heads": tune.randint(1, 13)},
    }
    optimizer = Optimizer(space, strategy=strategy, parameter_constraints=rules, seed=0)
    for trial in run(optimizer, lambda c: c["x2"] - c["x0"] - c["x1"], 80, 4):
        c = trial.config
        assert c["x0"] + c["x1"] <= 0.5 and c["net"]["n-heads"] % 3 == 0
        assert c["x2"] > 2 * c["x0"] or c["kind"] == "free"
    assert optimizer.best.value < (-0.4 if strategy != "random" else 0)


def test_a_sliver_of_a_space_is_found_and_searched():
    optimizer = Optimizer(box(12), parameter_constraints=[" + ".join(box(12)) + " <= 1"], seed=0)
    trials = run(optimizer, bowl, 40)
    assert all(sum(trial.config.values()) <= 1 for trial in trials)
    assert optimizer.best.value < min(trial.value for trial in trials[:8])


def test_constraints_shrink_a_finite_space():
    space = {"a": tune.randint(0, 6), "b": tune.randint(0, 6)}
    assert len(every_config(space, parameter_constraints=["a < b"])) == 15


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("__import__('os').getcwd() > 0", "is not allowed"),
        ("x0.__class__ > 0", "not a searched parameter"),
        ("x00 < 1", "did you mean 'x0'"),
        ("x0 + 1", "write comparisons"),
        ("x0 <", "cannot be read"),
        ("x0 > 2", "no config was found"),
        ("x0 * 'a' > 0", "sums with text"),
        ("-" * 9000 + "x0 < 1", "cannot be read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_constraint_is_parsed_and_never_run(rule, message):
    with pytest.raises(InputError, match=message):
        Optimizer(box(2), parameter_constraints=[rule])


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        (tune.loguniform(1e-300, 1e300), "search its exponent"),
        (tune.randint(0, 10**30), "keep integers under"),
        (tune.uniform(1, 1 + 1e-14), "only in their last digits"),
    ],
)
def test_a_range_that_floats_cannot_hold_is_refused(domain, message):
    with pytest.raises(InputError, match=message):
        Optimizer({"x": domain})


def test_large_integers_stay_exact(tmp_path):
    given = [{"n": 2**60 + 1}, {"n": 2**60}, {"n": 2**63 - 1}]
    optimizer = Optimizer({"n": tune.randint(0, 2**63)}, points_to_evaluate=given, journal=tmp_path)
    configs = [trial.config for trial in run(optimizer, lambda config: -config["n"], 20)]
    assert configs[:3] == given and all(0 <= config["n"] < 2**63 for config in configs)
    assert [trial.config for trial in Results.open(tmp_path).trials] == configs


@pytest.mark.parametrize(
    "constraint", ["a + b == 1", "a > 0.1 and a == 2 * b", "a + b <= 1 and a + b >= 1"]
)
def test_an_equality_between_continuous_parameters_is_refused(constraint):
    with pytest.raises(InputError, match=r"compute .* in the trial"):
        Optimizer(dict.fromkeys("ab", tune.uniform(0, 1)), parameter_constraints=[constraint])


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ("a + b + c == 1", lambda a, b, c: a + b + c == 10),
        ("a + b - c == 0", lambda a, b, c: a + b == c),
        ("a + b <= 0.3 and c * 3 > 0.9", lambda a, b, c: a + b <= 3 and c > 3),
        ("a % 0.3 == 0 and b // 0.1 == 3", lambda a, b, c: a % 3 == 0 and b == 3),
    ],
)
def test_constraints_on_tenths_hold_as_they_do_on_whole_numbers(constraint, holds):
    space = dict.fromkeys("abc", tune.quniform(0, 1, 0.1))
    optimizer, found = Optimizer(space, strategy="grid", parameter_constraints=[constraint]), set()
    with pytest.raises(SpaceExhausted):
        while True:
            found.add(tuple(round(10 * value) for value in optimizer.ask().config.values()))
    assert found == {each for each in np.ndindex(11, 11, 11) if holds(*each)}


def test_rounding_error_changes_no_option_bound_or_limit():
    space = {"p": tune.choice([0.1, 0.3]), "x": tune.uniform(0, 0.3)}
    optimizer = Optimizer(space, metric="loss", outcome_constraints=["ms <= 0.3"])
    trial = optimizer.add({"p": 0.1 * 3, "x": 0.1 + 0.2}, {"loss": 1, "ms": 0.1 + 0.2})
    assert trial.config == {"p": 0.3, "x": 0.3} and trial.feasible
