"""``grovetune run`` from end to end, on its own Ray."""

import csv
import json
import os
import pty
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time

import pytest
import yaml
from helpers import (
    cli,
    events_in,
    exported,
    finish,
    get_real_pid,
    results_in,
    start,
    started_processes,
    wait_until,
    write_sweep,
)

from grovetune import Results

BOWL = "print('loss =', (args['x'] - 0.3) ** 2 + (args['y'] - 0.6) ** 2)"
COUNTED = (
    "time.sleep(0.2)\nopen('evaluations', 'a').write(os.environ['GROVETUNE_TRIAL'] + '\\n')\n"
    f"{BOWL}"
)


def test_a_sweep_runs_extends_and_answers(run_here, say, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    output = cli("run", write_sweep(folder, BOWL, run_cap=20, seed=0), cwd=tmp_path)
    (out,) = (tmp_path / "sweeps").iterdir()
    rows, best = exported(out), json.loads(say("best", out, "--json"))
    assert [row["status"] for row in rows] == ["completed"] * 20
    assert best["value"] == min(float(row["loss"]) for row in rows) < 0.01
    assert yaml.safe_load(say("best", out)) == best["config"]
    answer = cli("best", out)
    for advice in best["advice"]:
        answer = answer.replace(f"# {advice['text']}\n", "")
    assert answer in output and "grovetune report" in output and "\x1b" not in output
    assert (out / "logs" / f"{best['id']}.log").read_text() == f"loss = {best['value']}\n"
    assert "holds a sweep for 'min loss'" in cli(
        "run",
        write_sweep(folder, metric={"name": "loss", "goal": "maximize"}),
        "--out",
        out,
        code=1,
    )
    run_here(write_sweep(folder, run_cap=24, concurrency=1), out)
    run_here(folder / "sweep.yaml", out)
    assert (
        exported(out)[:20] == rows
        and json.loads(say("status", out, "--json"))["trials"]["completed"] == 24
    )


def test_kills_at_random_moments_lose_nothing_and_repeat_only_trials_in_flight(run_here, tmp_path):
    sweep, out, rng = (
        write_sweep(tmp_path, COUNTED, run_cap=30, concurrency=2),
        tmp_path / "out",
        random.Random(0),
    )
    finished, in_flight = {}, 0
    for how in (signal.SIGKILL, signal.SIGINT):
        driver, goal = start("run", sweep, "--out", out), len(finished) + 3
        wait_until(lambda goal=goal: results_in(out) >= goal)
        time.sleep(rng.uniform(0, 0.5))
        driver.send_signal(how)
        finish(driver, -how if how == signal.SIGKILL else 130)
        results = Results.open(out)
        earlier, finished = finished, {t.id: t.value for t in results.completed}
        assert earlier.items() <= finished.items()
        in_flight += results.counts["running"]
        with (out / "journal.jsonl").open("ab") as journal:
            journal.write(b'{"event":"result","ti')
    run_here(sweep, out)
    assert finished.items() <= {t.id: t.value for t in Results.open(out).completed}.items()
    assert results_in(out) == 30 == len(Results.open(out).completed)
    evaluated = (tmp_path / "evaluations").read_text().split()
    assert len(set(evaluated)) == 30 and len(evaluated) <= 30 + in_flight


def test_a_full_disk_stops_the_sweep_and_it_continues_later(run_here, tmp_path):
    sweep = write_sweep(tmp_path, COUNTED, run_cap=30, concurrency=2, method="random")
    out = tmp_path / "out"
    driver = start("run", sweep, "--out", out)
    wait_until(lambda: results_in(out) >= 3)
    limit = (out / "journal.jsonl").stat().st_size + 500
    resource.prlimit(get_real_pid(driver), resource.RLIMIT_FSIZE, (limit, limit))
    assert "free some space" in finish(driver, 1)
    run_here(sweep, out)
    assert len(Results.open(out).completed) == 30


def test_callbacks_get_every_report_and_end_with_a_sweep_that_is_cut_off(tmp_path):
    (tmp_path / "job.py").write_text(
        "import time\nfrom ray import tune\ndef train(config):\n    time.sleep(2.2)\n"
        "    for epoch in range(1, 4):\n        tune.report({'loss': 1 / epoch})\n"
        "    time.sleep(600 * (config['k'] - 1))\n"
    )
    sweep = write_sweep(
        tmp_path, program=None, function="job:train", project="mine", method="grid",
        parameters={"k": {"values": [1, 2]}}, concurrency=2,
        callbacks=["csv", "tensorboard", "wandb", "mlflow"],
    )  # fmt: skip
    out, offline = tmp_path / "out", {"WANDB_MODE": "offline", "DO_NOT_TRACK": "1"}
    home = {"HOME": str(tmp_path / "home"), "WANDB_ERROR_REPORTING": "false"}
    driver = start("run", sweep, "--out", out, cwd=tmp_path, env=offline | home)
    wait_until(lambda: results_in(out) and len(events_in(out, "progress")) == 6)
    wait_until(lambda: len(list(out.glob("tune/wandb/offline-run-*"))) == 2)
    driver.send_signal(signal.SIGINT)
    assert "Ignoring" not in finish(driver, 130)
    tables = [list(csv.DictReader(each.open())) for each in out.glob("tune/*/progress.csv")]
    assert [[float(row["loss"]) for row in rows] for rows in tables] == [[1, 1 / 2, 1 / 3]] * 2
    events = list(out.glob("tune/*/events.out.tfevents*"))
    assert len(events) == 2 and all(b"ray/tune/loss" in each.read_bytes() for each in events)
    with sqlite3.connect(out / "tune/mlflow.db") as database:
        statuses = database.execute("select status from runs order by status").fetchall()
    assert statuses == [("FAILED",), ("FINISHED",)]
    assert all(b"mine" in each.read_bytes() for each in out.glob("tune/wandb/*/*.wandb"))
    assert {path.name for path in tmp_path.iterdir()} <= {
        "job.py", "sweep.yaml", "out", "home", "__pycache__",
    }  # fmt: skip


def test_a_terminal_gets_a_live_panel(tmp_path):
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "grovetune",
        "run",
        write_sweep(tmp_path, COUNTED, method="random", concurrency=1),
        "--out",
        tmp_path / "out",
    ]
    driver = subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    )
    started_processes.append(driver)
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):  # how a closed terminal reads
        while True:
            shown += os.read(screen, 4096)
    assert driver.wait() == 0
    assert all(
        words in shown.decode()
        for words in (
            "━",
            "/12 trials",
            "left",
            "best loss",
            "workers busy",
            "starting up",
            "parameters",
            "running  step",
        )
    )
    assert b"ray" not in shown.lower().replace(bytes(tmp_path).lower(), b"")
