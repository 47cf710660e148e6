"""Tune's ceiling: trials a second when trials are instant, as a sweep grows."""

import tempfile
import time
from collections.abc import Callable

import numpy as np

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.harness.sweeps import box, quietly, sweep_command, through_tune
from grovetune import GroveSearch, Results
from grovetune.cluster.local import private_ray

SOURCE = (
    "import time\ndef trial(config):\n    return {'loss': sum((v - 0.3) ** 2 for v in "
    "config.values()), 'at': time.time()}"
)
WINDOW = 200  # trials


def rates(times: list[float]) -> list[float]:
    """Around the 200th trial, and over the last 200."""
    ordered = np.sort(times)
    parts = ordered[WINDOW // 2 : 3 * WINDOW // 2], ordered[-WINDOW:]
    return [(len(part) - 1) / (part[-1] - part[0]) for part in parts]


def on_tune(searcher: Callable[[], object], trials: int, concurrency: int | None) -> list[float]:
    def trial(config: dict[str, float]) -> dict[str, float]:
        return {"loss": sum((v - 0.3) ** 2 for v in config.values()), "at": time.time()}

    with private_ray(cpus=2):
        return [each["at"] for each in through_tune(trial, box(6), searcher(), trials, concurrency)]


def on_command_line(trials: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        quietly(sweep_command(folder, SOURCE, 6, run_cap=trials, concurrency=2))
        return [trial.metrics["at"] for trial in Results.open(f"{folder}/out").trials]


def main() -> None:
    options = arguments(__doc__, trials=1500, rounds=3)
    trials = options.trials
    ways = {
        "Tune's own random search": lambda: on_tune(lambda: None, trials, 4),
        "GroveSearch, 4 at once": lambda: on_tune(lambda: GroveSearch(seed=0), trials, 4),
        "GroveSearch, no limit set": lambda: on_tune(lambda: GroveSearch(seed=0), trials, None),
        "grovetune run": lambda: on_command_line(trials),
    }
    rounds = np.array([[rates(way()) for way in ways.values()] for _ in range(options.rounds)])
    speeds, ratios = np.median(rounds, axis=0), np.median(rounds / rounds[:, :1], axis=0)
    table(
        f"Trials a second, and the ratio to random search: medians of {options.rounds} rounds",
        ["", "at the 200th", "ratio", f"at the {trials:,}th", "ratio"],
        [[name, s[0], r[0], s[1], r[1]] for name, s, r in zip(ways, speeds, ratios, strict=True)],
    )


if __name__ == "__main__":
    main()
