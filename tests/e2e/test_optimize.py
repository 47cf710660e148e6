"""``grovetune.optimize``, from a script and from a notebook."""

import signal
import subprocess
import sys
import textwrap
import threading
from types import SimpleNamespace

import IPython
import psutil
import pytest
from helpers import alive, results_in, started_processes, wait_until

import grovetune
from grovetune import Choice, Float, GrovetuneError, InputError, Results

SPACE = {"x": Float(0, 1)}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_closure_with_objects_in_a_notebook_shows_a_bar_and_continues(monkeypatch, capsys):
    bars = []
    handle = SimpleNamespace(update=lambda html: bars.append(html.data))
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr("IPython.display.display", lambda html, display_id: handle)
    monkeypatch.setenv("FORCE_COLOR", "1")  # as a kernel does
    target, shapes = 0.3, [lambda x: x * x, lambda x: x * x + 1]

    def train(config):
        assert config["shape"] in shapes  # the very objects, and not copies
        for epoch in range(1, 9):
            yield {"loss": config["shape"](config["x"] - target) + 1 / epoch, "path": "m.pt"}

    space = {**SPACE, "shape": Choice(shapes)}
    settings = {"metric": "loss", "early_terminate": "auto", "out": "out", "workers": 2, "seed": 0}
    earlier = grovetune.Optimizer(space, metric="loss")
    earlier.add({"x": 0.9, "shape": shapes[1]}, 1.485)
    first = grovetune.optimize(train, space, trials=10, warm_start=earlier, **settings)
    results = grovetune.optimize(train, space, trials=25, warm_start=earlier, **settings)
    assert [t.params for t in results.trials[:11]] == [t.params for t in first.trials]
    assert len(results.trials) == 26 and results.best.value < 1 / 8 + 0.02
    assert results.best.config["shape"] is shapes[0] and results.best.texts == {"path": "m.pt"}
    assert '<progress value="25" max="25">' in bars[-1]
    assert "25/25" not in capsys.readouterr().out


def test_a_script_that_is_killed_or_interrupted_loses_nothing_and_leaves_nothing(
    tmp_path, cold_start
):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/helper.py").write_text("def loss(x):\n    return abs(x - 0.3)")
    script = """
        import time, grovetune, helper, ray
        def train(config):
            time.sleep(0.1)
            return helper.loss(config["x"])
        grovetune.optimize(train, {"x": grovetune.Float(0, 1)}, trials=9999, out="out")
    """
    (tmp_path / "code/tune_it.py").write_text(textwrap.dedent(script))
    for ending in (signal.SIGKILL, signal.SIGINT):
        wanted = results_in("out") + 3
        caller = subprocess.Popen(
            [sys.executable, "code/tune_it.py"], stderr=subprocess.PIPE, text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )  # fmt: skip
        started_processes.append(caller)
        wait_until(lambda: results_in("out") >= wanted)  # noqa: B023
        started = psutil.Process(caller.pid).children(recursive=True)
        caller.send_signal(ending)
        assert ("KeyboardInterrupt" in caller.communicate()[1]) == (ending == signal.SIGINT)
        wait_until(lambda: not any(map(alive, started)), 20)  # noqa: B023
        results = Results.open("out")
        assert len(results.completed) >= wanted and results.state.reason == "interrupted"


def test_a_trial_pickles_the_callers_objects_and_changed_data_is_refused(tmp_path):
    script = """
        import multiprocessing, pickle, sys, grovetune
        class Model:
            weight = float(sys.argv[1])
        def compute_square(number):
            return number * number
        def train(config):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(compute_square, [pickle.loads(pickle.dumps(Model())).weight])
        policy = sys.argv[3] if sys.argv[3:] else None
        settings = {"trials": int(sys.argv[2]), "out": "out", "strategy": "random", "workers": 1}
        grovetune.optimize(train, {"x": grovetune.Float(0, 1)}, on_code_change=policy, **settings)
    """
    (tmp_path / "tune_it.py").write_text(textwrap.dedent(script))

    def call(*arguments):
        command = [sys.executable, "tune_it.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert call("2", "1") == ""
    assert (
        "the variable Model" in (refusal := call("3", "2")) and "on_code_change='keep'" in refusal
    )
    assert "running snapshot" in call("3", "2", "snapshot")
    assert [trial.value for trial in Results.open("out").trials] == [4, 4]


def test_a_function_that_raises_ends_the_call_with_its_traceback():
    with pytest.raises(
        GrovetuneError, match=r"(?s)test_optimize.py.*KeyError: 'y'.*results so far are in sweeps/"
    ):
        grovetune.optimize(lambda config: config["y"], SPACE)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"trials": 0}, "trials is 0; it should be greater than 0"),
        ({"time_limit": "soon"}, "time_limit is 'soon'; write a time"),
        ({"budget": 5}, "budget is not a keyword of optimize; use trials"),
        ({"early_terminate": True}, "give 'auto', or a dict"),
        ({"function": lambda x, y: 0}, "only argument is the config"),
        ({"metrics": "loss"}, "did you mean 'metric'"),
        ({"early_terminate": "median"}, "early_terminate.type is 'median'"),
        ({"address": "ray://head:10001"}, "give the dashboard instead"),
        ({"function": threading.Lock().acquire}, "cannot be sent to another process"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(keywords, message, tmp_path):
    with pytest.raises(InputError, match=message):
        grovetune.optimize(**{"function": len, "space": SPACE, **keywords})
    assert not list(tmp_path.iterdir())
