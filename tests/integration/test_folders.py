"""A trial's folder, and going on from what is in it, on real Ray."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import cli, exported, finish, start, wait_until, write_sweep

from grovetune import Results

pytestmark = pytest.mark.usefixtures("ray_running")

# It saves only when it is told to stop, and takes longer over that than other processes are given.
SAVES_ON_SIGTERM = """
    import pathlib, signal
    saved, asked = pathlib.Path(os.environ['GROVETUNE_TRIAL_DIR'], 'epoch'), []
    signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
    first = int(saved.read_text()) + 1 if saved.exists() else 1
    for epoch in range(first, 7):
        if epoch == 3:
            pathlib.Path('ready').write_text(str(os.getppid()))
            while not asked:
                time.sleep(0.02)
        print(f'loss={7 - epoch}')
        if asked:
            time.sleep(3)
            saved.write_text(str(epoch))
            print('saved ' * 20000)
            sys.exit()
"""


@pytest.mark.parametrize("how", ["worker", "driver", "Ctrl-C"])
def test_a_trial_that_is_cut_off_saves_and_goes_on_with_its_curve_whole(tmp_path, run_here, how):
    sweep = write_sweep(tmp_path, SAVES_ON_SIGTERM, run_cap=1, method="random")
    driver, ready = start("run", sweep, "--out", out := tmp_path / "out"), tmp_path / "ready"
    worker = int(wait_until(lambda: ready.exists() and ready.read_text()))
    os.kill(worker if how == "worker" else driver.pid, 2 if how == "Ctrl-C" else 9)
    finish(driver, {"worker": 0, "driver": -9, "Ctrl-C": 130}[how])
    assert how == "driver" or "saved" in (out / "logs/0.log").read_text()
    run_here(sweep, out)
    (trial,) = Results.open(out).trials
    assert trial.curve == [(epoch, 7 - epoch) for epoch in range(1, 7)]
    assert (out / "logs/0.log").read_text().count("saved") == 20000
    assert os.listdir(out / "trials") == ["0"]


def test_each_trial_has_a_folder_and_a_seed_of_its_own_and_the_best_is_named(
    tmp_path, run_here, say
):
    script = """
import os, pathlib, sys
folder, seed, x = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3].partition('=')[2]
assert not os.listdir(folder) and seed == os.environ['GROVETUNE_SEED']
assert folder == pathlib.Path(os.environ['GROVETUNE_TRIAL_DIR'])
(folder / 'model').write_text(x)
print(f'loss={float(x) + int(seed) % 100 / 1e6}')
"""
    (tmp_path / "it's here.py").write_text(script)
    command = ["${interpreter}", "${program}", "${trial_dir}", "${seed}", "${args}"]
    sweep = write_sweep(tmp_path, program="it's here.py", command=command, run_cap=4, concurrency=2)
    run_here(sweep, out := tmp_path / "out")
    rows, best = exported(out), Results.open(out).best
    assert [Path(row["trial_dir"], "model").read_text() for row in rows] == [r["x"] for r in rows]
    assert len({row["trial_seed"] for row in rows}) == 4
    assert best.trial_dir == out / "trials" / str(best.id) and str(best.trial_dir) in say(
        "best", out
    )
    again = subprocess.check_output(say("best", out, "--args"), shell=True, text=True)
    assert again == f"loss={best.value}\n"

    (out / "journal.jsonl").unlink()
    run_here(sweep, out)
    assert len(Results.open(out).completed) == 4 and len(list(out.glob("trials/*/model"))) == 8


def test_only_the_best_few_are_kept_if_that_is_asked_for(tmp_path, run_here):
    script = "open(os.environ['GROVETUNE_TRIAL_DIR'] + '/model', 'w'); print('loss =', args['x'])"
    script += "; sys.exit(os.environ['GROVETUNE_TRIAL'] == '3')"
    run_here(write_sweep(tmp_path, script, run_cap=8, keep_best=2), out := tmp_path / "out")
    results = Results.open(out)
    ranked = sorted(results.completed, key=lambda trial: trial.value)
    assert [bool(trial.trial_dir) for trial in ranked] == [True] * 2 + [False] * 5
    assert results.by_id[3].status == "failed" and results.by_id[3].trial_dir


def test_a_function_resumes_from_tunes_own_checkpoints(tmp_path, run_here, say):
    (tmp_path / "job.py").write_text(textwrap.dedent("""
        import os, pathlib, tempfile
        from ray import tune

        def train(config):
            done = 0
            if checkpoint := tune.get_checkpoint():
                with checkpoint.as_directory() as folder:
                    done = int(pathlib.Path(folder, "done").read_text())
            for step in range(done + 1, 7):
                print("doing", step)
                with tempfile.TemporaryDirectory() as folder:
                    pathlib.Path(folder, "done").write_text(str(step))
                    saved = tune.Checkpoint.from_directory(folder) if step % 2 == 0 else None
                    tune.report({"loss": 7 - step}, checkpoint=saved)
                if step == 3 and not done and "rerun" not in os.environ["GROVETUNE_TRIAL_DIR"]:
                    os.kill(os.getppid(), 9)
                    __import__("time").sleep(60)
            assert tune.get_context().get_trial_dir() == os.environ["GROVETUNE_TRIAL_DIR"]
    """))  # fmt: skip
    sweep = write_sweep(tmp_path, program=None, function="job:train", run_cap=1)
    run_here(sweep, out := tmp_path / "out")
    best = Results.open(out).best
    assert best.curve == [(step, 7 - step) for step in range(1, 7)] and best.metrics == {"loss": 1}
    assert [path.read_text() for path in sorted(best.trial_dir.glob("*/done"))] == list("246")
    doing = {
        line[-1] for line in say("logs", out, 0).split("lost]")[1].splitlines() if "doing" in line
    }
    assert doing >= set("3456")
    again = subprocess.check_output(say("best", out, "--args"), shell=True, text=True)
    assert '"loss": 1' in again and len(list(out.glob("rerun-*/checkpoint_*"))) == 3


def test_torchrun_trials_run_side_by_side_and_only_the_first_rank_reports(tmp_path, run_here):
    (tmp_path / "ddp.py").write_text(textwrap.dedent("""
        import glob, os, sys, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        open("port " + os.environ["MASTER_PORT"], "w")
        while len(glob.glob("port *")) < 2:
            time.sleep(0.05)
        total = torch.tensor(float(os.environ["GROVETUNE_TRIAL"]) + 1)
        dist.all_reduce(total)
        for step in range(200):
            print("loss=", total.item() + 100 * dist.get_rank(), sep="")
        dist.destroy_process_group()
    """))  # fmt: skip
    torchrun = str(Path(sys.executable).with_name("torchrun"))
    command = [torchrun, "--nproc-per-node=2", "ddp.py", "${args}"]
    sweep = write_sweep(tmp_path, program=None, command=command, run_cap=2, concurrency=2)
    run_here(sweep, out := tmp_path / "out")
    for trial in Results.open(out).trials:
        assert trial.curve == [(step, 2 * trial.id + 2) for step in range(1, 201)]
    assert (out / "logs/0.log").read_text().count("[rank 1] loss=102") == 200


def test_a_running_sweep_is_steered_and_its_winner_confirmed(tmp_path, say):
    script = """
        print('loss=9 waiting')
        while not os.path.exists('go'):
            time.sleep(0.02)
        print('loss =', args['x'] + int(os.environ['GROVETUNE_SEED']) % 100 / 1e5)
    """
    keys, out = {"method": "random", "seed": 0}, tmp_path / "out"
    driver = start("run", write_sweep(tmp_path, script, concurrency=2, **keys), "--out", out)

    def running(count):
        trials = json.loads(say("top", out, "--json"))["running"]
        return len(trials) == count and all(t["value"] == 9 and t["node"] for t in trials)

    wait_until(lambda: (out / "running.json").exists() and running(2))
    assert "2 running" in say("status", out) and "waiting" in say("logs", out, 1)
    say("kill", out, 1)
    wait_until(lambda: Results.open(out).by_id[1].status == "killed")
    before = len(Results.open(out).runs)
    (tmp_path / "sweep.yaml").write_text("parameters: [")
    assert "sweep.yaml" in say("reload", out, code=2)
    write_sweep(tmp_path, concurrency=2, trial_time_limit=5, **keys)
    assert "trial_time_limit has changed" in say("reload", out, code=2)
    assert len(Results.open(out).runs) == before
    wider = {"x": {"min": -1.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}
    say("retry", out, 1)
    write_sweep(tmp_path, concurrency=3, parameters=wider, **keys)
    assert "parameters, concurrency" in say("reload", out)
    wait_until(lambda: running(3))
    say("add", out, "x=-1", "y=0")
    write_sweep(tmp_path, concurrency=4, parameters=wider, **keys)
    say("reload", out)
    wait_until(lambda: running(4))
    say("stop", out, "--drain")
    (tmp_path / "go").touch()
    assert "drained on request" in finish(driver)
    results = Results.open(out)
    assert [trial.status for trial in results.trials] == ["completed"] * 4
    assert results.by_id[0].attempts == 1 and results.best.config["x"] == -1

    before = (out / "journal.jsonl").read_bytes()
    write_sweep(tmp_path, **keys)
    assert "has other parameters" in say("confirm", out, code=2)
    assert (out / "journal.jsonl").read_bytes() == before
    write_sweep(tmp_path, parameters=wider, **keys)
    assert "Trial 3 wins." in cli("confirm", out, "--top", 2, "--repeats", 2)
    assert [trial.source for trial in Results.open(out).trials[4:]] == ["confirm"] * 4
