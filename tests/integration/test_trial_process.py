"""A trial's processes: how they end, and who is said to have ended them."""

import itertools
import signal
import subprocess
import sys
import textwrap

import pytest
from helpers import alive, attempt_in, order_in, wait_until

from grovetune.study.trial import Cause
from grovetune.trials.launch import Launch
from grovetune.trials.runner import Runner

SPAWNER = textwrap.dedent("""
    import os, signal, subprocess, time

    def spawn(config=None):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        hidden = subprocess.Popen(["sleep", "600"], env={"PATH": os.environ["PATH"]})
        detach = "setsid sleep 600 >/dev/null & echo $!"
        daemon = subprocess.check_output(detach, shell=True, text=True)
        print(os.getpid(), hidden.pid, daemon.strip(), flush=True)
        time.sleep(600)

    if __name__ == "__main__":
        spawn()
""")


def gone(pids):
    return not any(map(alive, pids))


def until_exit(runner):
    output = b""
    while runner.exit_code is None:
        output += runner.read(1)
    return output


@pytest.mark.parametrize(
    "entry", [{"command": [sys.executable, "spawner.py"]}, {"function": "spawner:spawn"}]
)
def test_stopping_a_trial_ends_its_whole_tree(tmp_path, entry):
    (tmp_path / "spawner.py").write_text(SPAWNER)
    runner, output = Runner(Launch(["loss"], folder=str(tmp_path), stop_grace=1, **entry)), b""
    runner.start(*order_in(tmp_path, {}))
    while b"\n" not in output:
        output += runner.read(1)
    assert len(output.split()) == 3 and not any(gone([pid]) for pid in output.split())
    runner.stop()
    assert gone(output.split())


def test_killing_the_worker_ends_the_tree(tmp_path):
    (tmp_path / "spawner.py").write_text(SPAWNER)
    code = """
        from pathlib import Path
        from grovetune.folders.output_spool import OutputSpool
        from grovetune.trials.launch import Launch, Order
        from grovetune.trials.runner import Runner
        runner = Runner(Launch(["loss"], command=["${interpreter}", "spawner.py"], stop_grace=1))
        runner.start(Order(0, {}, 0, Path("0")), OutputSpool(Path("0")))
        while True:
            print(runner.read(1).decode(), end="", flush=True)
    """
    worker = subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)], cwd=tmp_path, stdout=subprocess.PIPE
    )
    pids = worker.stdout.readline().split()
    worker.kill()
    assert len(pids) == 3
    wait_until(lambda: gone(pids), seconds=15)


def test_a_background_child_does_not_hold_up_the_end(tmp_path):
    runner = Runner(Launch(["loss"], command=["sh", "-c", "sleep 600 & echo $!; exit 3"]))
    runner.start(*order_in(tmp_path, {}))
    assert gone(until_exit(runner).split()) and runner.exit_code == 3


def test_a_functions_process_is_reused_and_replaced_after_a_crash(tmp_path):
    (tmp_path / "job.py").write_text(textwrap.dedent("""
        import os, time
        def run(config):
            if config["do"] == "crash":
                os._exit(9)
            while config["do"] == "train":  # nearly always halfway through changing some state
                os.environ["HALFWAY"] = "1"
                time.sleep(0.001)
                del os.environ["HALFWAY"]
                __import__("grovetune").report(loss=1)
            assert "HALFWAY" not in os.environ
            if config["do"] == "hang":
                os.environ["HALFWAY"] = "1"
                print("hanging")
                time.sleep(600)
            return os.getpid() / (config["do"] != "raise")
    """))  # fmt: skip
    runner = Runner(Launch(["loss"], function="job.py:run", folder=str(tmp_path)))

    numbers = itertools.count()

    def trial(action):
        runner.start(*order_in(tmp_path, {"do": action}, next(numbers)))
        return until_exit(runner), runner.exit_code

    assert b"ZeroDivisionError" in trial("raise")[0] and runner.exit_code == 1
    first = trial("work")
    for action in ("train", "hang"):
        runner.start(*order_in(tmp_path, {"do": action}, next(numbers)))
        wait_until(lambda: runner.read(1))
        runner.stop()
        after = trial("work")
        assert after[1] == 0 and (after == first) == (action == "train")
    first = after
    assert trial("crash")[1] == 9
    assert trial("work")[0] != first[0] and runner.exit_code == 0
    runner.close()


@pytest.fixture
def attempts(tmp_path):
    """Runs the body of a function or a program once for each config, on one worker."""
    runners = []

    def attempts(source, configs=({},), function=True, stop=None, **settings):
        body = textwrap.dedent(source)
        text = f"def run(config):\n{textwrap.indent(body, '    ')}" if function else body
        (tmp_path / "job.py").write_text(f"import os, subprocess, sys, threading, time\n{text}")
        entry = (
            {"function": "job:run"}
            if function
            else {"command": [sys.executable, "job.py", "${args}"]}
        )
        launch = Launch(["loss"], folder=str(tmp_path), **entry, **settings)
        runners.append(Runner(launch))
        for number, config in enumerate(configs):
            attempt, reports, ending = (
                attempt_in(tmp_path, runners[-1], launch, number, config),
                [],
                None,
            )
            while not ending:
                message = attempt.listen()
                reports, ending = reports + [r["loss"] for r in message.reports], message.ending
                if stop is not None and reports:
                    attempt.stop(Cause.RULE, stop)
            yield reports, ending.cause

    yield attempts
    for runner in runners:
        runner.close()


@pytest.mark.parametrize("function", [False, True], ids=["program", "function"])
@pytest.mark.parametrize(
    ("rest", "stop", "cause"),
    [
        ("time.sleep(600)", 0, Cause.RULE),
        ("time.sleep(0.3)", 60, Cause.FINISHED),
        ("time.sleep(0.3); print('loss=2'); time.sleep(600)", 600, Cause.RULE),
        ("1 / 0", None, Cause.FAILED),
        ("os.kill(os.getpid(), 9)", None, Cause.FAILED),
        ("os.kill(os.getpid(), 15)", None, Cause.LOST),
    ],
)
def test_the_cause_is_what_happened_to_the_process(attempts, function, rest, stop, cause):
    ((reports, said),) = attempts(f"print('loss=1')\n{rest}", function=function, stop=stop)
    assert (reports[0], said) == (1, cause)


@pytest.mark.parametrize("function", [False, True], ids=["program", "function"])
def test_a_trial_that_swallows_the_stop_was_still_cut_short(attempts, function):
    source = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            print('loss=1')
            time.sleep(600)
        except BaseException:
            print('loss=0')
    """
    assert list(attempts(source, function=function, stop=0)) == [([1], Cause.RULE)]


@pytest.mark.parametrize(
    "leftover",
    [
        "subprocess.Popen(['sh', '-c', WAIT + '; echo loss=0'])",
        "os.system(f'({WAIT}; echo loss=0) &')",
        "threading.Thread(target=lambda: (os.system(WAIT), print('loss=0')), daemon=True).start()",
        "import joblib; sys.kept = joblib.Parallel(2, return_as='generator')("
        "joblib.delayed(os.system)(WAIT + '; echo loss=0') for _ in 'a')",
        "sys.stdout = open(os.devnull, 'w'); os.dup2(sys.stdout.fileno(), 1); os.chdir('/')",
        "sys.stdout.close()",
        "threading.Timer(0.4, print, ['loss=0']).start()",
    ],
)
def test_what_a_function_leaves_behind_does_not_reach_the_next_trial(attempts, leftover):
    source = f"""
        WAIT = 'until [ -e second ]; do sleep 0.02; done'
        print('loss=1')
        if config:
            open('second', 'w')
            time.sleep(0.6)
        else:
            {leftover}
    """
    assert list(attempts(source, [{}, {"second": True}])) == [([1], Cause.FINISHED)] * 2


def test_idle_helpers_do_not_cost_a_function_its_process(attempts):
    source = """
        import joblib, tqdm
        joblib.Parallel(2)(joblib.delayed(abs)(n) for n in tqdm.trange(4))
        return os.getpid()
    """
    first, second = attempts(source, [{}, {}])
    assert first == second


def test_a_function_may_import_tune_late_and_return_an_array(attempts):
    source = """
        import numpy as np
        from ray import tune
        from ray.tune import report
        tune.report({'loss': 1})
        report({'loss': 2})
        return np.array(config['last'])
    """
    assert [reports for reports, _ in attempts(source, [{"last": [3.0]}, {"last": [3, 4]}])] == [
        [1, 2, [3]],
        [1, 2, [3, 4]],
    ]


def test_a_trial_gets_no_token_and_no_blocked_signal(attempts):
    source = """
        import signal
        print(f"loss={('RAY_AUTH_TOKEN' in os.environ) + len(signal.pthread_sigmask(0, []))}")
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        assert list(attempts(source, function=False)) == [([0], Cause.FINISHED)]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


SAVER = """
import multiprocessing, os, signal, sys, time

def idle():
    time.sleep(600)

def train(loader=None):
    signals = []
    worker = loader and multiprocessing.get_context(loader).Process(target=idle, daemon=True)
    worker and worker.start()
    signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
    print("ready", flush=True)
    while not signals:
        time.sleep(0.01)
    time.sleep(0.5)
    helped = os.system("sleep 0.2") == 0 and (not worker or worker.is_alive())
    print("saved" if helped and len(signals) == 1 else "spoilt", flush=True)

def rank(_):
    train()

if __name__ == "__main__":
    if sys.argv[1:] == ["ranks"]:
        __import__("torch.multiprocessing").multiprocessing.spawn(rank)
    else:
        train(*sys.argv[1:])
"""


@pytest.mark.parametrize(
    "line",
    [
        "PYTHON saver.py fork",
        "PYTHON saver.py spawn",
        "PYTHON saver.py | tee copy",
        "PYTHON saver.py ranks",
        "PYTHON -m torch.distributed.run saver.py",
    ],
)
def test_a_script_gets_one_sigterm_and_nothing_that_it_needs_dies_first(tmp_path, line):
    (tmp_path / "saver.py").write_text(SAVER)
    command = ["bash", "-c", line.replace("PYTHON", sys.executable)]
    runner, output = Runner(Launch(["loss"], command=command, folder=str(tmp_path))), b""
    runner.start(*order_in(tmp_path, {}))
    while b"ready" not in output:
        output += runner.read(1)
    assert b"saved" in runner.stop()
    runner.close()


@pytest.mark.parametrize("function", [False, True], ids=["program", "function"])
def test_the_step_that_a_trial_finishes_at_its_time_limit_counts(attempts, function):
    source = """
        import signal
        asked = []
        signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
        print('loss=2')
        while not asked:
            time.sleep(0.01)
        print('loss=1')
    """
    assert list(attempts(source, function=function, time_limit=2)) == [([2, 1], Cause.TIME_LIMIT)]


def test_a_functions_finally_has_time_to_save(attempts, tmp_path):
    source = """
        try:
            print('loss=1')
            time.sleep(600)
        finally:
            time.sleep(1.5)
            open('saved', 'w')
    """
    assert list(attempts(source, stop=0)) == [([1], Cause.RULE)] and (tmp_path / "saved").exists()
