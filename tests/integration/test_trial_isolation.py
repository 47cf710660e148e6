"""Real processes: outside signals, edits to their source, and secrets in their output."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import replace

import pytest
from helpers import attempt_in, order_in, run, write_sweep

from grovetune import InputError
from grovetune.cluster.session import open_sweep
from grovetune.folders.output_spool import OutputSpool
from grovetune.study.trial import Cause
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.launch import Launch
from grovetune.trials.runner import Runner
from grovetune.views.rerun import rerun_command


def run_attempt(directory, launch, on_output=lambda output: None):
    """Return the last message and all output."""
    runner, output = Runner(replace(launch, log_seconds=0.01)), b""
    attempt = attempt_in(directory, runner, replace(launch, log_seconds=0.01), 0, {"x": 1})
    try:
        while True:
            message = attempt.listen()
            output += message.log
            if message.ending:
                return message, output.decode()
            on_output(output)
    finally:
        runner.close()


def create_launch(directory, script, line):
    (directory / "job.py").write_text(f"import os, signal, sys, time\n{textwrap.dedent(script)}")
    command = ["bash", "-c", line.replace("PYTHON", sys.executable), "bash", "${args}"]
    return Launch(["loss"], command=command, folder=str(directory))


WAIT = "print('pid', os.getpid(), os.getppid(), 'loss=1'); time.sleep(60)"
EXIT_0 = f"for n in (1, 15): signal.signal(n, lambda *_: sys.exit(0))\n{WAIT}"
CATCH_INTERRUPT = f"try:\n    {WAIT}\nexcept KeyboardInterrupt:\n    pass"
TORCHRUN = "PYTHON -m torch.distributed.run --nproc-per-node=1 job.py"


@pytest.mark.parametrize(
    ("script", "line", "target", "number"),
    [
        (EXIT_0, "exec PYTHON job.py", 1, signal.SIGTERM),
        (EXIT_0, "exec PYTHON job.py", 1, signal.SIGHUP),
        (EXIT_0, "PYTHON job.py; echo done", 1, signal.SIGTERM),
        (WAIT, "PYTHON job.py | tee copy", 1, signal.SIGTERM),
        (CATCH_INTERRUPT, "exec PYTHON job.py", 1, signal.SIGINT),
        (WAIT, f"exec {TORCHRUN}", 1, signal.SIGTERM),
        (WAIT, f"exec {TORCHRUN}", 2, signal.SIGTERM),
    ],
    ids=["exit 0", "hangup", "under a shell", "in a pipeline", "interrupt", "a rank", "torchrun"],
)  # fmt: skip
def test_a_trial_that_is_signalled_from_outside_is_lost(tmp_path, script, line, target, number):
    signalled = []

    def send_signal(output):
        if b"loss=1" in output and not signalled:
            signalled.append(int(output.partition(b"pid")[2].split()[target - 1]))
            os.kill(signalled[0], number)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # not inherited as ignored
    try:
        message, _ = run_attempt(tmp_path, create_launch(tmp_path, script, line), send_signal)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert message.ending.cause == Cause.LOST


@pytest.mark.parametrize(
    ("script", "line"),
    [
        (
            """
            import multiprocessing, pickle, subprocess
            signal.signal(15, handler := lambda *_: sys.exit(0))
            assert signal.getsignal(15) is handler and pickle.loads(pickle.dumps(os.kill))
            assert signal.getsignal(2) in (signal.default_int_handler, signal.SIG_IGN)
            if "child" in sys.argv:
                print(); time.sleep(60)
            with multiprocessing.Pool(1) as pool:
                pool.apply_async(time.sleep, [60]); time.sleep(0.1)
            child = subprocess.Popen([sys.executable, "job.py", "child"], stdout=-1)
            child.stdout.readline(); child.terminate(); child.wait()
            """,
            "PYTHON job.py; true",
        ),
        ("time.sleep(0.3)", "PYTHON -c 'import time; time.sleep(9)' & PYTHON job.py; kill $!"),
    ],
    ids=["its own children", "a shell's helper"],
)  # fmt: skip
def test_signals_within_a_trial_do_not_make_it_lost(tmp_path, script, line):
    message, output = run_attempt(tmp_path, create_launch(tmp_path, script, line))
    assert message.ending.cause == Cause.FINISHED, output


def test_a_secret_is_masked_in_the_log_and_the_spool(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA_URL", "made-up-secret")
    script = (
        "print(sys.argv[1][:4], end=''); time.sleep(0.1); print(sys.argv[1][4:], 'made', end='')"
    )
    launch = create_launch(tmp_path, script, "PYTHON job.py ${envvar:DATA_URL}")
    assert run_attempt(tmp_path, launch)[1] == "<masked:DATA_URL> made"
    assert OutputSpool(tmp_path / "trials/0").parse().output == b"<masked:DATA_URL> made\n"


def test_a_function_gets_a_new_process_after_an_exception(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os\ndef run(config):\n    print(os.getpid()); 1 / config['x']"
    )
    runner, pids = Runner(Launch(["loss"], function="job:run", folder=str(tmp_path))), []
    for trial_id, x in enumerate([1, 0, 1]):
        runner.start(*order_in(tmp_path, {"x": x}, trial_id))
        output = b""
        while runner.exit_code is None:
            output += runner.read(1)
        pids.append(output.split()[0])
    runner.close()
    assert pids[0] == pids[1] != pids[2]


PROJECT = {
    "train.py": """
        import inspect, multiprocessing, os, pathlib, sys
        from nets import deleted, model
        def get_version():
            return "OLD"
        def run(config=None):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                spawned = pool.apply(get_version)
            print("OLD", model.VERSION, spawned, open("settings.yaml").read(), end=" ")
            data = (pathlib.Path(__file__).parent / "data.txt").read_text()
            print(inspect.getsource(model).split()[-1], data)
            pathlib.Path("new").write_text("written")
            type("Accessor", (), {"replace": os.replace})().replace("new", "metrics.json")
            assert open("metrics.json").read() == "written"
        if __name__ == "__main__":
            run()
    """,
    "nets/__init__.py": "",
    "nets/deleted.py": "",
    "nets/model.py": "VERSION = 'OLD'",
    "settings.yaml": "OLD",
    "metrics.json": "{}",
    "data.txt": "OLD",
    "run.sh": 'cd "$(dirname "$0")"; echo OLD; PYTHON train.py "$@"',
    "outer.sh": 'bash run.sh "$@"',
}  # fmt: skip


def start_sweep_then_edit(tmp_path, **keys):
    for name, text in PROJECT.items():
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).replace("PYTHON", sys.executable))
    optimizer, sweep = open_sweep(Sweep.load(write_sweep(tmp_path, **keys)), tmp_path / "out")
    run(optimizer, lambda _: 1, 1)
    optimizer.close()
    for name in PROJECT:
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("OLD", "NEW"))
    (tmp_path / "nets/deleted.py").unlink()
    time.sleep(0.02)
    return optimizer, sweep


@pytest.mark.parametrize(
    "keys", [{}, {"program": "run.sh"}, {"program": None, "function": "train:run"}], ids=str
)
def test_trials_run_the_snapshot_and_read_and_write_the_users_own_directory(tmp_path, keys):
    optimizer, sweep = start_sweep_then_edit(tmp_path, **keys)
    expected = "OLD OLD OLD OLD 'OLD' NEW\n"
    output = run_attempt(tmp_path / "out", sweep.launch)[1]
    assert output == "OLD\n" * ("run.sh" in keys.values()) + expected
    assert (tmp_path / "metrics.json").read_text() == "written" and not list(tmp_path.glob(".*"))
    with pytest.raises(InputError, match=r"settings\.yaml") as refusal:
        open_sweep(sweep, tmp_path / "out")
    assert "metrics.json" not in str(refusal.value)
    if "run.sh" not in keys.values():
        command = rerun_command(optimizer.results, optimizer.best)
        assert subprocess.check_output(command, shell=True, text=True) == expected


def test_source_lines_are_the_snapshots_if_tokenize_was_imported_first(tmp_path):
    launch = start_sweep_then_edit(tmp_path)[1].launch
    code = (
        "import tokenize; from grovetune.trials.guest import snapshot_overlay as overlay; "
        "overlay.install(); print(tokenize.open('nets/model.py').read())"
    )
    variables = {"GROVETUNE_SNAPSHOT": launch.snapshot, "GROVETUNE_SOURCE_ROOT": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables)
    assert output == b"VERSION = 'OLD'\n"


def test_config_files_that_change_during_a_trial(tmp_path):
    (tmp_path / "train.py").write_text(textwrap.dedent("""
        import os, pathlib, time
        time.sleep(0.02); print("started")
        while not os.path.exists("edited"): time.sleep(0.01)
        assert os.path.isfile("b.yaml") and pathlib.Path("b.yaml").exists()
        os.system("printf GENERATED > c.yaml")
        print(*(open(name).read() for name in ["a.yaml", "b.yaml", "c.yaml"]))
        os.remove("b.yaml")
        assert not os.path.exists("b.yaml")
    """))  # fmt: skip
    for name in "abc":
        (tmp_path / f"{name}.yaml").write_text("OLD")
    optimizer, sweep = open_sweep(Sweep.load(write_sweep(tmp_path)), tmp_path / "out")
    optimizer.close()

    def edit_files(output):
        if output and not (tmp_path / "edited").exists():
            (tmp_path / "a.yaml").write_text("NEW")
            (tmp_path / "b.yaml").unlink()
            (tmp_path / "edited").touch()

    output = run_attempt(tmp_path / "out", sweep.launch, edit_files)[1]
    assert output == "started\nOLD OLD GENERATED\n"


def test_a_file_that_a_trial_creates_is_output_and_one_that_the_user_adds_is_source(tmp_path):
    def begin_run(policy=None):
        sweep = replace(Sweep.load(write_sweep(tmp_path)), on_code_change=policy)
        optimizer, sweep = open_sweep(sweep, tmp_path / "out")
        run(optimizer, lambda _: 1, 1)
        optimizer.close()
        return sweep.launch, optimizer.results.versions[sweep.launch.version]["files"].keys()

    script = tmp_path / "train.py"
    script.write_text("open('results.json', 'w').write('1'); 'override.yaml'.upper()")
    launch, _ = begin_run()
    run_attempt(tmp_path / "out", launch)
    assert begin_run()[0].version == launch.version
    script.write_text(script.read_text() + "  # edited")
    assert begin_run("keep")[1] == {"train.py"}
    for name in ("results.json", "override.yaml"):
        (tmp_path / name).write_text("2")
    assert begin_run()[1] == {"train.py", "override.yaml"}


def test_an_edit_that_cannot_be_hidden_ends_the_run_and_blames_no_config(tmp_path):
    _, sweep = start_sweep_then_edit(tmp_path, program="outer.sh")
    message, output = run_attempt(tmp_path / "out", sweep.launch)
    assert (message.ending.cause, output) == (Cause.LOST, "") and "run.sh has changed" in str(
        message.fault
    )
