"""How busy real Tune keeps 16 slots on trials of 2 to 4 s, with 20 parameters."""

import tempfile

import numpy as np
import optuna
from ray.tune.search.optuna import OptunaSearch

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.harness.sweeps import (
    box,
    busy_share,
    quietly,
    sweep_command,
    through_tune,
    time_calls,
)
from grovetune import GroveSearch, Results
from grovetune.cluster.local import private_ray
from grovetune.tune.bridge import Bridge

SLOTS, QUEUED = 16, 3
BRIDGE_CALLS = ["suggest", "trial_reported", "trial_ended"]

TRIAL = """
import random, time

def trial(config):
    began = time.time()
    time.sleep(random.uniform(2, 4))
    loss = sum((config[f"x{i}"] - 0.3) ** 2 for i in range(20))
    return {"loss": loss, "began": began, "ended": time.time()}
"""


def main() -> None:
    trials, rows, scope = (
        arguments(__doc__, trials=260).trials,
        [],
        {"__name__": "__main__"},
    )
    exec(TRIAL, scope)  # the same source serves Tune and the command line
    # Tune's own searchers keep workers busy only with a few trials queued.
    searchers = {
        "GroveSearch": (GroveSearch(seed=0), None, Bridge, BRIDGE_CALLS),
        "Optuna TPE": (
            OptunaSearch(sampler=optuna.samplers.TPESampler(seed=0)),
            SLOTS + QUEUED,
            OptunaSearch,
            ["suggest", "on_trial_result", "on_trial_complete"],
        ),
    }
    for name, (searcher, limit, timed, calls) in searchers.items():
        spent = time_calls(timed, calls)
        with private_ray(cpus=SLOTS):
            results = through_tune(scope["trial"], box(20), searcher, trials, limit)
        busy = busy_share([(each["began"], each["ended"]) for each in results], SLOTS)
        rows.append([name, f"{busy:.1%}", 1000 * np.quantile(spent, 0.99), len(spent)])
    with tempfile.TemporaryDirectory() as folder:
        quietly(sweep_command(folder, TRIAL, 20, run_cap=trials, concurrency=SLOTS))
        spans = [
            (t.metrics["began"], t.metrics["ended"]) for t in Results.open(f"{folder}/out").trials
        ]
    rows.append(["grovetune run", f"{busy_share(spans, SLOTS):.1%}", "", ""])
    table(
        f"{trials} trials",
        ["", "workers busy", "ms a call on Tune's loop, 99th percentile", "calls"],
        rows,
    )


if __name__ == "__main__":
    main()
