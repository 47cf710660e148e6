"""Shared by the tests."""

import contextlib
import csv
import io
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil
import yaml
from pyarrow.fs import S3FileSystem
from ray import tune

from grovetune import Results
from grovetune.folders.output_spool import OutputSpool
from grovetune.strategies.axis import Axis
from grovetune.strategies.cube import Cube
from grovetune.strategies.model.gp import GP, Hyperparameters
from grovetune.trials.attempt import Attempt
from grovetune.trials.launch import Order
from grovetune.views.table import write_csv

ROOT = Path(__file__).parent.parent
started_processes = []
MODELLED = ["auto", "treebo", "spbopt", "spbopt-axis", "gp"]


def box(dim):
    return {f"x{i}": tune.uniform(0, 1) for i in range(dim)}


def bowl(config):
    return sum((value - 0.3) ** 2 for value in config.values())


def unit_cube(dim):
    return Cube([Axis("linear", 0, 1)] * dim)


def small_gp(seed=0, count=25, dim=3, noise=1e-3, edges=False):
    rng = np.random.default_rng(seed)
    x = rng.random((count, dim))
    y = np.sin(x @ rng.normal(0, 3, dim)) + x[:, 0]
    lengthscales, weights = rng.uniform(0.3, 1, dim), rng.uniform(0, 0.1, (2, dim))
    hyper = Hyperparameters(lengthscales, 1.3, noise, weights if edges else None)
    return GP(x, y, hyper, np.arange(dim)), x, y


def run(optimizer, objective, trials, batch=1):
    """Ask and tell in rounds. Returns the trials in the order asked."""
    asked = []
    while len(asked) < trials:
        round_ = [optimizer.ask() for _ in range(min(batch, trials - len(asked)))]
        for trial in round_:
            optimizer.tell(trial, objective(trial.config))
        asked += round_
    return asked


def jobs_of(optimizer, objective, trials):
    """Like ``run``, one at a time, but returns the list of jobs that each ask needed."""
    needed = []
    for _ in range(trials):
        needed.append([])
        while not (trial := optimizer.poll()):
            for work in optimizer.plan(1):
                needed[-1].append(work.job)
                work.done(work.job())
        optimizer.tell(trial, objective(trial.config))
    return needed


def write_sweep(folder, script=None, **keys):
    """A sweep of train.py, which finds its arguments as floats in ``args``."""
    if script is not None:
        parse = (
            "import os, sys, time\nargs = {a[2:].split('=')[0]: float(a.split('=')[1]) for a in "
            "sys.argv[1:]}\n"
        )
        (folder / "train.py").write_text(parse + textwrap.dedent(script))
    sweep = {
        "program": "train.py",
        "metric": {"name": "loss"},
        "parameters": {"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}},
        "run_cap": 12,
        **keys,
    }
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump({k: v for k, v in sweep.items() if v is not None}))
    return path


def order_in(folder, config, number=0):
    """What a runner needs to start a trial."""
    own = Path(folder, "trials", str(number))
    return Order(number, config, 0, own), OutputSpool(own)


def attempt_in(folder, runner, launch, number, config):
    return Attempt(runner, launch, *order_in(folder, config, number))


def start(*arguments, cwd=None, env=None, **more):
    """The process is killed when the test ends."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "grovetune", *map(str, arguments)],
        cwd=cwd, env={**os.environ, **(env or {})}, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **more,
    )  # fmt: skip
    started_processes.append(process)
    return process


def get_real_pid(process):
    """Return the process that the fork server runs for a proxy."""
    address = os.environ["GROVETUNE_TEST_FORK_SERVER"].partition("\n")[2]
    return int(Path(f"{address}-{process.pid}").read_text())


def finish(process, code=0):
    try:
        output = process.communicate(timeout=200)[0]
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def cli(*arguments, code=0, **more):
    return finish(start(*arguments, **more), code)


def exported(out):
    write_csv(Results.open(out), text := io.StringIO())
    return list(csv.DictReader(io.StringIO(text.getvalue())))


def wait_until(condition, seconds=90):
    """Polling uses at most a tenth of a core, which the processes under test need."""
    deadline, cpu_time = time.monotonic() + seconds, time.thread_time()
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(min(max(0.05, 10 * (time.thread_time() - cpu_time)), 0.5))
        cpu_time = time.thread_time()
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def s3_server(host):
    """A URI, and the file system. The keys are given, so nothing looks for any elsewhere."""
    port, keys = free_port(), {"access_key": "testing", "secret_key": "hush-hush"}
    command = [sys.executable, "-m", "moto.server", "-H", host, "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: not socket.socket().connect_ex((host, port)))
            where = {"endpoint_override": f"{host}:{port}", "scheme": "http"}
            system = S3FileSystem(**keys, **where, region="us-east-1", allow_bucket_creation=True)
            system.create_dir("bucket")
            query = "&".join(f"{name}={value}" for name, value in where.items())
            yield f"s3://{':'.join(keys.values())}@bucket/sweeps?{query}&region=us-east-1", system
        finally:
            server.terminate()


def results_in(out):
    """How many results a journal that may be in use, or not exist yet, holds."""
    journal = Path(out, "journal.jsonl")
    return journal.read_bytes().count(b'{"event":"result"') if journal.exists() else 0


def events_in(out, *kinds):
    lines = Path(out, "journal.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["event"] in kinds]


def state_of(results):
    """All that a study knows, in a form that can be compared."""
    trials = [
        {k: v for k, v in vars(trial).items() if k != "space"} | {"config": trial.config}
        for trial in results.trials
    ]
    leader = results.leader and results.leader.id
    return trials, +results.counts, results.fallbacks, results.runs, results.state, leader


def alive(process):
    try:
        process = process if isinstance(process, psutil.Process) else psutil.Process(int(process))
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
