"""A simulation of many workers on a virtual clock. The real optimizer is charged its CPU time.

Trials take 48 to 72 s. One process suggests, so a worker idles while it waits its turn.
"""

import heapq
import time

import numpy as np

from benchmarks.harness.players import player
from benchmarks.harness.runs import arguments, in_parallel
from benchmarks.harness.show import interval, table
from grovetune.workloads.synthetic import problem


def simulate(job: tuple[str, int, str, int, float]) -> tuple[float, float, int]:
    """The best value at the horizon, the share of worker time in use, and the trials finished."""
    name, workers, task, seed, horizon = job
    function, rng = problem(task, 20), np.random.default_rng(seed)
    game = player(name, function.space, seed)
    free_at = [(0.0, worker, None) for worker in range(workers)]
    clock = busy = 0.0
    values = []
    while clock < horizon and free_at[0][0] < horizon:
        when, worker, running = heapq.heappop(free_at)
        if running:
            values.append(function(running[1]))
        began = time.process_time()
        if running:
            game.tell(running[0], values[-1])
        running = game.ask()
        clock = max(clock, when) + time.process_time() - began
        end = clock + rng.uniform(48, 72)
        busy += max(min(end, horizon) - clock, 0)
        heapq.heappush(free_at, (end, worker, running))
    values += [function(running[1]) for when, _, running in free_at if running and when < horizon]
    return min(values), busy / workers / horizon, len(values)


def main() -> None:
    options, rows = arguments(__doc__, seeds=3, slow_seeds=1, minutes=5), []
    for task in ("levy", "rastrigin"):
        for name, workers in (
            ("auto", 1000),
            ("auto", 100),
            ("optuna-tpe", 1000),
            ("random", 1000),
        ):
            seeds = options.slow_seeds if name == "optuna-tpe" else options.seeds
            rows += [(name, workers, task, seed, 60.0 * options.minutes) for seed in range(seeds)]
    grouped: dict[tuple[str, str, int], list[tuple[float, float, int]]] = {}
    for (name, workers, task, *_), outcome in zip(rows, in_parallel(simulate, rows), strict=True):
        grouped.setdefault((f"{task}-20", name, workers), []).append(outcome)
    lines = [
        [
            *key,
            len(each),
            interval(np.array(each)[:, 0]),
            f"{np.array(each)[:, 1].mean():.1%}",
            np.array(each)[:, 2].mean(),
        ]
        for key, each in grouped.items()
    ]
    table(
        f"Simulated, after {options.minutes} minutes",
        ["task", "searcher", "workers", "seeds", "regret", "busy", "trials"],
        lines,
    )


if __name__ == "__main__":
    main()
