"""What the actor pool gains in speed, and whether it costs anything in search quality."""

import heapq
import time
from typing import Any

import numpy as np

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import interval, table
from benchmarks.harness.sweeps import box, through_tune
from grovetune import GroveSearch, Optimizer
from grovetune.cluster.local import private_ray
from grovetune.tune.pool import LeafPool

PARALLEL, TRIALS = 8, 100


def valley(config: dict[str, float]) -> float:
    x = 4 * np.array([config[f"x{i}"] for i in range(len(config))]) - 2
    return float((10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def suggestions_a_second(actors: int) -> tuple[float, int]:
    """TreeBO, with new results for all of its leaves before each round of 16 suggestions."""
    optimizer, pool = Optimizer(box(20), strategy="treebo", seed=0), LeafPool(actors)
    rng, spent = np.random.default_rng(0), []
    for fresh in (1200, *[60] * 8):
        for point in rng.random((fresh, 20)).tolist():
            config = dict(zip(box(20), point, strict=True))
            optimizer.add(config, valley(config))
        began, trials = time.perf_counter(), []
        while len(trials) < 16:
            pool.submit(optimizer.plan(16 - len(trials)))
            pool.collect(timeout=1)
            trials += iter(optimizer.poll, None)
        spent.append(time.perf_counter() - began)
        for trial in trials:
            optimizer.tell(trial, valley(trial.config))
    pool.release()
    return 16 / float(np.mean(spent[1:])), len(optimizer.strategy.partition.leaves)


def in_process(seed: int) -> float:
    """Always fresh: each suggestion follows the result that freed its slot."""
    optimizer, rng = Optimizer(box(6), seed=seed), np.random.default_rng(seed)
    running: list[Any] = sorted(
        (rng.uniform(0.2, 0.4), i, optimizer.ask()) for i in range(PARALLEL)
    )
    for count in range(PARALLEL, TRIALS + PARALLEL):
        now, _, trial = heapq.heappop(running)
        optimizer.tell(trial, valley(trial.config))
        if count < TRIALS:
            heapq.heappush(running, (now + rng.uniform(0.2, 0.4), count, optimizer.ask()))
    return min(trial.value for trial in optimizer.results.trials)


def through_actors(seed: int) -> float:
    def trial(config: dict[str, float]) -> dict[str, float]:
        time.sleep(np.random.default_rng().uniform(0.2, 0.4))
        return {"loss": valley(config)}

    return min(
        each["loss"]
        for each in through_tune(trial, box(6), GroveSearch(seed=seed), TRIALS, PARALLEL)
    )


def main() -> None:
    seeds = range(arguments(__doc__, seeds=8).seeds)
    with private_ray(cpus=PARALLEL):
        (one, leaves), (two, _) = suggestions_a_second(1), suggestions_a_second(2)
        table(
            f"Suggestions a second, {leaves} leaves",
            ["one actor", "two", "ratio"],
            [[one, two, two / one]],
        )
        ours, fresh = np.array([[through_actors(seed), in_process(seed)] for seed in seeds]).T
    rows = [[interval(ours, True), interval(fresh, True), interval(ours / fresh, True)]]
    table(
        f"Best of {TRIALS} trials of 0.3 s, {PARALLEL} at once, {len(seeds)} seeds",
        ["GroveSearch", "Optimizer", "paired ratio"],
        rows,
    )


if __name__ == "__main__":
    main()
