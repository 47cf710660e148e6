import math
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from scipy import stats

from grovetune import InputError, Optimizer
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.launch import Order

HEAD = "program: train.py\nmetric: {name: loss}\nrun_cap: 5\n"
X = "parameters:\n  x: {min: 0.0, max: 1.0}\n"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "train.py").touch()

    def load(text):
        path = tmp_path / "my sweep.yaml"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return Sweep.load(path)

    return load


def draws(sweep, count=600):
    """Random search's values of x. Another parameter keeps a short list from running out."""
    optimizer = Optimizer(sweep.space, strategy="random", seed=0)
    return [optimizer.ask().config["x"] for _ in range(count)]


def stepped(values, q):
    return np.round(values / q) * q


R = np.random.default_rng(0)
N = 5000
# Each distribution, and a sample drawn by W&B's documented formula.
DISTRIBUTIONS = {
    "{min: 1, max: 4}": R.integers(1, 5, N),
    "{min: 1, max: 4.0}": R.uniform(1, 4, N),
    "{distribution: int_uniform, min: -2, max: 2}": R.integers(-2, 3, N),
    "{distribution: uniform, min: 0, max: 1}": R.uniform(0, 1, N),
    "{distribution: q_uniform, min: 1, max: 10, q: 4}": stepped(R.uniform(1, 10, N), 4),
    "{distribution: log_uniform, min: -9, max: -2}": np.exp(R.uniform(-9, -2, N)),
    "{distribution: log_uniform_values, min: 1e-5, max: 1e-1}": 10 ** R.uniform(-5, -1, N),
    "{distribution: q_log_uniform, min: 0, max: 5, q: 8}": stepped(np.exp(R.uniform(0, 5, N)), 8),
    "{distribution: q_log_uniform_values, min: 16, max: 256, q: 8}": stepped(
        2 ** R.uniform(4, 8, N), 8
    ),
    "{distribution: inv_log_uniform, min: 1, max: 3}": 1 / np.exp(R.uniform(1, 3, N)),
    "{distribution: inv_log_uniform_values, min: 0.1, max: 10}": 1 / 10 ** R.uniform(-1, 1, N),
    "{distribution: normal, mu: 3, sigma: 2}": R.normal(3, 2, N),
    "{distribution: q_normal, sigma: 2, q: 0.5}": stepped(R.normal(0, 2, N), 0.5),
    "{distribution: log_normal, mu: 1}": R.lognormal(1, 1, N),
    "{distribution: q_log_normal, q: 2}": stepped(R.lognormal(0, 1, N), 2),
    "{distribution: beta, a: 2, b: 5}": R.beta(2, 5, N),
    "{distribution: q_beta, a: 2, b: 5, q: 0.25}": stepped(R.beta(2, 5, N), 0.25),
    "{values: [3, 1, 2], probabilities: [0.7, 0.3, 0]}": R.choice([3, 1], N, p=[0.7, 0.3]),
    "{distribution: categorical, values: [1e-3, 1E2]}": R.choice([0.001, 100], N),
    "{distribution: constant, value: 7}": np.full(N, 7),
}


@pytest.mark.parametrize("spec", DISTRIBUTIONS)
def test_every_distribution_draws_as_wandbs_does(load, spec):
    ours = draws(load(f"{HEAD}parameters:\n  x: {spec}\n  other: {{min: 0.0, max: 1.0}}"))
    assert stats.ks_2samp(ours, DISTRIBUTIONS[spec], method="asymp").pvalue > 0.001
    if "q: 8" in spec or "int_" in spec:
        assert {type(value) for value in ours} == {int}


def test_a_wandb_file_runs_as_it_is_with_one_notice(load):
    sweep = load("""
        project: demo
        entity: team
        name: Größe 学习
        program: train.py
        method: grid
        metric: {name: val/acc, goal: maximize, target: 0.9, impute: worst}
        early_terminate: {type: hyperband, min_iter: 3, strict: true}
        parameters:
          optimizer:
            parameters:
              lr: {values: [1e-3, 1e-2]}
              on: {values: [true, false]}
          day: {value: 2024-01-02}
    """)
    (notice,) = sweep.notices
    assert all(key in notice for key in ("project", "entity", "impute", "strict"))
    assert (sweep.keywords.budget, sweep.keywords.goal.modes, sweep.target) == (4, ["max"], 0.9)
    config = Optimizer(sweep.space, strategy="grid").ask().config
    assert config == {"optimizer": {"lr": 0.001, "on": True}, "day": "2024-01-02"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    sweep = load(
        f"# réglage\n{HEAD}parameters:\n  größe: {{min: '1e-5', max: 1}}\n".replace(
            "\n", "\r\n"
        ).encode(encoding)
    )
    assert str(
        sweep.space.slots[0].parameter
    ) == "a number from 1e-05 to 1" and sweep.space.names == ["größe"]


def test_conditions_in_any_order_and_on_groups(load):
    sweep = load(HEAD + textwrap.dedent("""\
        method: grid
        parameters:
          nesterov: {values: [true, false], when: {momentum: 0.9}}
          momentum: {values: [0.0, 0.9], when: {opt: [sgd, rms]}}
          adam: {when: {opt: adam}, parameters: {eps: {value: 1e-8}}}
          opt: {values: [sgd, rms, adam]}
    """))  # fmt: skip
    optimizer = Optimizer(sweep.space, strategy="grid")
    configs = [optimizer.ask().config for _ in range(7)]
    assert sweep.space.cube.size() == 7
    assert configs[0] == {"momentum": 0.0, "opt": "sgd"}
    assert configs[1] == {"nesterov": True, "momentum": 0.9, "opt": "sgd"}
    assert configs[6] == {"adam": {"eps": 1e-8}, "opt": "adam"}


def test_a_values_own_keys_keep_their_types_and_a_conditional_constant_needs_no_default(load):
    parameters = (
        "  w: {values: [{0: 1, 1: 5}, null], default: {0: 1, 1: 5}}\n  m: {value: 3, when: {w: "
        "{'0': 1, '1': 5}}}"
    )
    sweep = load(f"{HEAD}parameters:\n{parameters}")
    assert Optimizer(sweep.space, defaults=sweep.keywords.defaults).ask().config == {
        "w": {0: 1, 1: 5},
        "m": 3,
    }


CONFIG = {"net": {"lr": 0.1}, "on": True, "off": False, "name": "a b; $(x) ${program}"}
NAME = CONFIG["name"]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("${args}", ["--net.lr=0.1", "--on=True", "--off=False", f"--name={NAME}"]),
        ("${args_no_hyphens}", ["net.lr=0.1", "on=True", "off=False", f"name={NAME}"]),
        ("${args_no_boolean_flags}", ["--net.lr=0.1", "--on", f"--name={NAME}"]),
        (
            "${args_no_equals}",
            ["--net.lr", "0.1", "--on", "True", "--off", "False", "--name", NAME],
        ),
        ("${args_json}", [f'{{"net": {{"lr": 0.1}}, "on": true, "off": false, "name": "{NAME}"}}']),
        ("--data=${envvar:DATA}", ["--data=/my data"]),
        ("${env}", ["/usr/bin/env"]),
        ("${interpreter}", [sys.executable]),
    ],
)
def test_command_macros(load, word, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", "/my data")
    sweep = load(
        f"{HEAD}command: ['${{program}}', '{word}']\nparameters:\n  net: "
        f"{{parameters: {{lr: {{min: 0.0, max: 1}}}}}}"
    )
    assert sweep.launch.arguments(Order(0, CONFIG, 7, tmp_path), tmp_path, 1) == [
        "train.py",
        *expected,
    ]


def test_args_json_file(load, tmp_path):
    (path,) = load(f"{HEAD}command: ['${{args_json_file}}']\n{X}").launch.arguments(
        Order(0, {"x": 1}, 7, tmp_path), tmp_path, 1
    )
    assert (tmp_path / path).read_text() == '{"x": 1}'


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "paramters: {}", "line 4: paramters is not a known key; did you mean 'parameters'"),
        (
            HEAD + "parameters:\n  x: {min: 0, mxa: 1}",
            "line 5: parameters.x.mxa is not a known key; did you mean 'max'",
        ),
        (
            HEAD + "parameters:\n  x: {distribution: loguniform}",
            "line 5: .*did you mean 'log_uniform'",
        ),
        (HEAD + "parameters:\n  x: [1, 2]", "line 5: parameters.x is .1, 2.; give it keys"),
        (
            HEAD + "parameters:\n  x: {min: 2, max: 1}",
            "line 5: parameters.x has lower bound 2 above",
        ),
        (
            HEAD + "parameters:\n  x:\n    min: 0,5\n    max: 1",
            "line 6: parameters.x.min is '0,5'; give a number",
        ),
        (
            HEAD + "parameters:\n  x: {distribution: log_uniform_values, min: 0, max: 1}",
            "log scale needs a positive one; try 1e-06",
        ),
        (
            HEAD + "parameters:\n  x: {values: [1], min: 0}",
            "parameters.x.min has no meaning for categorical",
        ),
        (
            HEAD + "parameters:\n  x: {values: [1, 2], default: 3}",
            "defaults: x is 3, which is not an option",
        ),
        (HEAD + X + "  y: {values: [1, 2], when: {y: 1}}", "y.when names 'y'"),
        (HEAD + X + "  x: {value: 1}", "line 6: 'x' is already given on line 5"),
        (HEAD + X + "method: grid", "x is continuous"),
        (HEAD + X + "patience: true", "patience is True; give a whole number"),
        (HEAD + X + "patience: 10m", "patience is '10m'; give a whole number"),
        (HEAD + X + "budget_seconds: true", "budget_seconds is True; write a time"),
        (HEAD + X + "max_steps: 9", "max_steps is not a known key; use early_terminate.max_iter"),
        (HEAD + X + "early_terminate: auto", "such as .type: auto"),
        (HEAD + X + "early_terminate: {type: auto, step: 3}", "step is 3; give the name"),
        (HEAD + X + "strategy: tree", "line 6: strategy is 'tree'; did you mean 'treebo'"),
        (HEAD + X + "time_limit: soon", "line 6: time_limit is 'soon'; write a time such as"),
        (HEAD + X + "command: ['${arg}']", "unknown macro .*did you mean 'args'"),
        (HEAD + X + "callbacks: [tensorbord]", "did you mean 'tensorboard'"),
        (HEAD + X + "function: a:b", "not both"),
        (HEAD + X + "name: !!python/object/apply:os.getcwd []", "line 6"),
        (HEAD.replace("train", "trian") + X, "program is 'trian.py'.*did you mean 'train.py'"),
        (
            HEAD.replace("loss", "loss, goal: minimise") + X,
            "line 2: metric.goal is 'minimise'; did you mean 'minimize'",
        ),
        ("program: train.py\n" + X, "metric is missing"),
        (HEAD + "parameters:\n\tx: 1", "line 5: .*indent with spaces"),
        ("", "one YAML document"),
        ("a: " + "[" * 5000, "nested more than"),
        (BOMB, "expands to over"),
        (f"a: [&s {'x' * 100_000}{', *s' * 200}]", "expands to over .* characters"),
        (HEAD + X + "strategy: nowhere:Mine", "line 6: strategy is .*cannot be loaded"),
        ("name: é".encode("cp1252"), "save it as UTF-8"),
    ],
    ids=range(34),
)
def test_a_bad_file_gets_its_place_and_a_remedy(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_exponents_that_look_like_bounds_get_a_notice(load):
    sweep = load(HEAD + "parameters:\n  x: {distribution: log_uniform, min: 1e-4, max: 0.1}")
    assert "log_uniform_values" in sweep.notices[0] and max(draws(sweep, 50)) <= math.exp(0.1)


def test_checking_a_file_loads_nothing_heavy(load):
    code = (
        "import sys, pathlib; from grovetune.sweepfile.definition import Sweep; "
        "Sweep.load(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.check_output(
        [sys.executable, "-c", code, load(HEAD + X).path], text=True
    ).split()
    assert not {"ray", "torch", "scipy", "pandas"} & set(modules)


@pytest.mark.parametrize(
    ("rule", "steps"),
    [
        ("max_iter: 100, s: 2", (11, 33)),
        ("max_iter: 10, s: 2", (1, 3)),
        ("max_iter: 50, s: 3", (1, 5, 16)),
        ("max_iter: 27, s: 9", (1, 3, 9)),
        ("max_iter: 27, min_iter: 3", (3, 9)),
    ],
)
def test_rungs_are_where_wandb_has_them(load, rule, steps):
    assert load(f"{HEAD}{X}early_terminate: {{type: hyperband, {rule}}}").rungs.steps == steps


def test_a_grid_steps_from_min_and_a_whole_number_stays_whole(load):
    sweep = load(f"""{HEAD}method: grid
parameters:
  kernel: {{distribution: q_uniform, min: 1, max: 8, q: 2}}
  steps: {{values: [2e6]}}
  rest: {{value: [1.5e3, 1e-3, 1.0, 1.25e1]}}""")
    optimizer = Optimizer(sweep.space, strategy="grid")
    configs = [optimizer.ask().config for _ in range(4)]
    assert [config["kernel"] for config in configs] == [1, 3, 5, 7] and optimizer.should_end()
    assert sweep.launch.arguments(Order(0, configs[0], 7, sweep.folder), sweep.folder, 1)[-2:] == [
        "--steps=2000000", "--rest=[1500, 0.001, 1.0, 12.5]",
    ]  # fmt: skip


def test_an_authors_own_key_gets_a_notice_but_a_slip_is_refused(load):
    assert "Ignoring keys that are not known: ticket." in load(f"{HEAD}{X}ticket: 41").notices
    for line, remedy in {
        "runcap: 5": "did you mean 'run_cap'",
        "Early-terminate: {}": "did you mean 'early_terminate'",
        "goal: maximize": "use metric.goal",
        "y: {values: [1, 2]}": "indent it under parameters",
    }.items():
        with pytest.raises(InputError, match=remedy):
            load(f"{HEAD}{X}{line}")
    with pytest.raises(InputError, match="program is missing"):
        load(f"metric: {{name: loss}}\n{X}")


def test_a_module_is_run_from_the_folder_that_holds_it(load, tmp_path, monkeypatch):
    (tmp_path / "project/pkg").mkdir(parents=True)
    (tmp_path / "project/pkg/train.py").touch()
    monkeypatch.chdir(tmp_path / "project")
    command = "command: [python, -m, '${program}', '${args}']\n"
    assert load(HEAD.replace("train.py", "pkg.train") + command + X).folder == tmp_path / "project"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("command: [echo, '${envvar:NO_SUCH}/models', '${args}']", "NO_SUCH, which is not set"),
        ("python: no/such/env", "python is 'no/such/env', but there is no program at"),
    ],
)
def test_what_this_machine_lacks_is_refused_before_a_local_run(load, say, line, message):
    path = load(f"{HEAD}{X}{line}").path
    assert message in say("run", path, "--out", path.parent / "out", code=2)
