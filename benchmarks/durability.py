"""Start-up times of the command line, or with ``--kills N`` a sweep that is killed N times."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.harness.sweeps import quietly, sweep_command
from grovetune import Results

SLOTS = 3

# Each evaluation leaves its own record, outside the journal.
SOURCE = """
import os, random, time

def trial(config):
    open("began", "a").write(f"{time.time()}\\n")
    time.sleep(random.uniform(0.1, 0.5))
    open("ended", "a").write(os.environ["GROVETUNE_TRIAL"] + "\\n")
    return sum((value - 0.3) ** 2 for value in config.values())
"""

BARE_TUNE = """
import sys, time
from grovetune.cluster.local import keep_ray_private, private_ray
keep_ray_private()
from ray import tune
folder = sys.argv[1]
trial = lambda _: {"n": open(folder + "/began", "a").write(f"{time.time()}\\n")}
with private_ray():
    tune.run(trial, storage_path=folder, verbose=0)
"""


def seconds(command: list[str]) -> float:
    began = time.monotonic()
    subprocess.run(command, capture_output=True)
    return time.monotonic() - began


def first_trial(bare: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = (
            [sys.executable, "-c", BARE_TUNE, folder]
            if bare
            else sweep_command(folder, SOURCE, 4, run_cap=4)
        )
        began = time.time()
        subprocess.run(command, check=True, capture_output=True)
        return float(Path(folder, "began").read_text().split()[0]) - began


def start_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measures = {
            "grovetune --help": lambda: seconds([sys.executable, "-m", "grovetune", "--help"]),
            "a sweep-file error": lambda: seconds(
                sweep_command(folder, SOURCE, 4, strategy="nope")
            ),
            "the first trial starts": lambda: first_trial(bare=False),
            "the same with bare Tune, on the same private Ray": lambda: first_trial(bare=True),
        }
        table(
            "Seconds, median of 3",
            ["", "s"],
            [
                [name, statistics.median(each() for _ in range(3))]
                for name, each in measures.items()
            ],
        )


def kills(count: int) -> None:
    rng, in_flight, finished = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        began = Path(folder, "began")
        began.touch()
        for _ in range(count):
            size = began.stat().st_size
            driver = subprocess.Popen(
                sweep_command(folder, SOURCE, 4, concurrency=SLOTS, run_cap=10**6),
                stdout=subprocess.DEVNULL,
            )
            during_start = finished and rng.random() < 0.2
            while not during_start and began.stat().st_size == size:
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 3 if during_start else 1.5))
            driver.kill()
            driver.wait()
            results = Results.open(f"{folder}/out")
            finished = len(results.completed)
            in_flight += min(results.counts["running"], SLOTS)
        budget = len(results.trials) + 10
        quietly(sweep_command(folder, SOURCE, 4, concurrency=SLOTS, run_cap=budget))
        final = Results.open(f"{folder}/out").completed
        ended = Path(folder, "ended").read_text().split()
    header = [
        "kills",
        "budget",
        "results",
        "evaluations repeated",
        "trials running at the kills",
    ]
    table(
        "kill -9 at random moments",
        header,
        [[count, budget, len(final), len(ended) - len(set(ended)), in_flight]],
    )


if __name__ == "__main__":
    count = arguments(__doc__, kills=0).kills
    if count:
        kills(count)
    else:
        start_up()
