"""A real run of 10,000 trials. ``--curves 1`` gives each 100 steps.

``--wide 1`` searches a space of 200 parameters instead.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.harness.runs import arguments, compare
from benchmarks.harness.show import interval, table
from benchmarks.harness.tasks import synthetic
from benchmarks.latency import milliseconds
from grovetune.workloads.synthetic import problem

# A process of its own, so that memory and imports are the driver's alone.
DRIVER = """
import resource, sys, time
import numpy as np
from ray import tune
from grovetune import Optimizer

optimum = np.random.default_rng(0).uniform(0.1, 0.9, 20)
optimizer = Optimizer({f"x{i}": tune.uniform(0, 1) for i in range(20)}, seed=0, journal=sys.argv[1])
for _ in range(int(sys.argv[2])):
    began = time.process_time()
    trial = optimizer.ask()
    z = 10 * (np.array(list(trial.config.values())) - optimum)
    optimizer.tell(trial, float((z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum()))
    print(time.process_time() - began)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""

# For each trial: CPU seconds in ask and tell, in report and in should_stop; and its steps.
CURVES_DRIVER = """
import sys, time
import numpy as np
from ray import tune
from grovetune import Optimizer

rng, stops = np.random.default_rng(0), int(sys.argv[2])
optimum, space = rng.uniform(0.1, 0.9, 10), {f"x{i}": tune.uniform(0, 1) for i in range(10)}
optimizer = Optimizer(space, seed=0, journal=sys.argv[1], max_steps=100)

def timed(slot, call, *arguments, **keywords):
    began = time.process_time()
    answer = call(*arguments, **keywords)
    spent[slot] += time.process_time() - began
    return answer

for _ in range(10_000):
    spent = [0.0] * 3
    trial = timed(0, optimizer.ask)
    z = 10 * (np.array(list(trial.config.values())) - optimum)
    final = (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum()
    for step, noise in enumerate(rng.normal(size=100).tolist(), 1):
        timed(1, optimizer.report, trial, loss := final + 100 / step + noise, step)
        if timed(2, optimizer.should_stop, trial) and stops:
            break
    timed(0, optimizer.tell, trial, loss, stopped=step < 100)
    print(*spent, step)
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def timed(*command: object) -> tuple[float, str]:
    began = time.monotonic()
    output = subprocess.check_output([sys.executable, *map(str, command)], text=True)
    return time.monotonic() - began, output


def long_run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        *spent, kilobytes = map(float, timed("-c", DRIVER, folder, 10_000)[1].split())
        second, tenth = 1000 * np.mean(spent[1000:2000]), 1000 * np.mean(spent[9000:])
        tpe = milliseconds("optuna-tpe", problem("rastrigin", 20), 9500, 10)
        rows = [
            ["CPU ms a trial, second thousand", second],
            ["CPU ms a trial, tenth thousand", f"{tenth:.3g} ({tenth / second:.2f}x the second)"],
            ["Optuna TPE at 9,500 results, CPU ms", f"{tpe:.3g} ({tpe / tenth:.0f}x ours)"],
            ["Peak memory, MB", kilobytes / 1024],
            ["A new process reopens it and runs a trial, s", timed("-c", DRIVER, folder, 1)[0]],
        ]
    table("10,000 trials of Rastrigin, 20 parameters, with a journal", ["", "measured"], rows)


def with_curves() -> None:
    rows = []
    for name, stops in (("trials are stopped", 1), ("every step is run", 0)):
        with tempfile.TemporaryDirectory() as folder:
            *spent, kilobytes = map(float, timed("-c", CURVES_DRIVER, folder, stops)[1].split())
        thousands = np.reshape(spent, (10, 1000, 4)).sum(axis=1)[[1, 9]]
        calls = np.column_stack([[1000, 1000], thousands[:, 3], thousands[:, 3]])
        each = (1000 * thousands[:, :3] / calls).T
        rows.append([name, *("{:.2g}, {:.2g}".format(*pair) for pair in each), kilobytes / 1024])
    table(
        "10,000 trials of 100 steps: CPU ms a call in the second thousand, and in the tenth",
        ["", "ask and tell", "report", "should_stop", "peak MB"],
        rows,
    )


def wide_space(seeds: int, reuse: bool) -> None:
    tasks = [
        synthetic("levy", 200, trials=500),
        synthetic("ackley", 200, trials=500),
        synthetic("hartmann", 6, 194, trials=500),
    ]
    players = dict.fromkeys(("auto", "optuna-tpe", "optuna-cmaes"), seeds)
    runs = compare(tasks, players, reuse)
    rows = [
        [
            task.name,
            *(interval([run.best[-1] for run in runs[task.name, name]]) for name in players),
        ]
        for task in tasks
    ]
    rows.append(
        [
            "CPU ms a suggestion",
            *(
                np.mean([run.milliseconds for task in tasks for run in runs[task.name, name]])
                for name in players
            ),
        ]
    )
    table(f"Regret with 200 parameters after 500 trials, {seeds} seeds", ["task", *players], rows)


if __name__ == "__main__":
    options = arguments(__doc__, seeds=3, reuse_peers=0, wide=0, curves=0)
    if options.wide:
        wide_space(options.seeds, options.reuse_peers)
    elif options.curves:
        with_curves()
    else:
        long_run()
