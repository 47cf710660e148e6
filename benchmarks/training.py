"""Real training for equal wall time: ``grovetune run`` beside Tune with Optuna and ASHA.

Each side is a process of its own, with a private Ray and a worker a core, and its clock starts with
it. Only a trial that ran every epoch within the time counts, by its last loss.
"""

import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import interval, table
from benchmarks.harness.sweeps import command_for, quietly
from grovetune import Results, workloads
from grovetune.workloads.torch_digits import EPOCHS

PEER = """
import sys
from grovetune.cluster.local import keep_ray_private, private_ray
keep_ray_private()
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch
from grovetune.workloads import torch_digits

def train(config):
    for loss in torch_digits.losses(config):
        tune.report({"loss": loss})

folder, seed, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
with private_ray():
    tune.run(
        train, config=torch_digits.space(), metric="loss", mode="min", num_samples=-1,
        search_alg=OptunaSearch(seed=seed), time_budget_s=seconds, reuse_actors=True,
        scheduler=ASHAScheduler(max_t=torch_digits.EPOCHS, grace_period=3, reduction_factor=3),
        storage_path=folder, verbose=0, raise_on_failed_trial=False,
    ).dataframe().to_csv(f"{folder}/trials.csv")
"""

Trials = list[tuple[float, float]]  # when each ended, and its loss if it was whole


def ours(folder: Path, seed: int, seconds: float) -> Trials:
    sweep = yaml.safe_load((resources.files(workloads) / "torch_digits.yaml").read_text())
    del sweep["run_cap"]
    quietly(command_for(folder, {**sweep, "seed": seed, "time_limit": seconds}))
    trials = [trial for trial in Results.open(folder / "out").trials if trial.finished]
    return [(t.finished, t.value if t.status == "completed" else np.nan) for t in trials]


def peer(folder: Path, seed: int, seconds: float) -> Trials:
    command = [sys.executable, "-c", PEER, str(folder), str(seed), str(seconds)]
    subprocess.run(command, check=True, capture_output=True)
    rows = pd.read_csv(folder / "trials.csv")
    return list(
        zip(rows.timestamp, rows.loss.where(rows.training_iteration == EPOCHS), strict=True)
    )


def main() -> None:
    options = arguments(__doc__, seeds=5, seconds=60.0)
    sides = {"grovetune run": ours, "Tune, Optuna and ASHA": peer}
    found: dict[str, list[list[float]]] = {name: [] for name in sides}
    for seed in range(options.seeds):
        for name, side in sides.items():
            with tempfile.TemporaryDirectory() as folder:
                began = time.time()
                ended, losses = np.transpose(side(Path(folder), seed, options.seconds))
            in_time = [ended - began <= share * options.seconds for share in (0.5, 1)]
            bests = [np.fmin.reduce(losses[each], initial=np.log(10)) for each in in_time]
            found[name].append([*bests, in_time[1].sum()])
            print(name, seed, *found[name][-1], file=sys.stderr)
    table(
        f"The best validation loss in {options.seconds:g} s; {options.seeds} seeds",
        ["", "at half the time", "at the end", "trials"],
        [
            [name, *(interval(each, True) for each in np.transpose(runs))]
            for name, runs in found.items()
        ],
    )


if __name__ == "__main__":
    main()
