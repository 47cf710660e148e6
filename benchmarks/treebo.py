"""TreeBO against one global GP, from the same initial points."""

import numpy as np

from benchmarks.harness.players import Ours
from benchmarks.harness.runs import Task, arguments, in_parallel, play
from benchmarks.harness.show import interval, plot, table
from benchmarks.harness.tasks import SOLVED, synthetic
from grovetune.workloads.synthetic import NAMES

PLAYERS = ("treebo", "gp")


def paired(job: tuple[Task, int]) -> dict[str, np.ndarray]:
    task, seed = job
    tree = play(task, "treebo", seed)
    start = max(min(10 * len(task.space), 60), len(task.space) + 1)
    given = {"points_to_evaluate": tree.configs[:start], "options": {"initial": start}}
    whole = play(task, "gp", seed, Ours("gp", task.space, seed, **given))
    return {"treebo": np.maximum(tree.best, SOLVED), "gp": np.maximum(whole.best, SOLVED)}


def main() -> None:
    options = arguments(__doc__, seeds=10, slow_seeds=4)
    tasks = [
        synthetic(name, 10 if name in ("levy", "michalewicz") else 6, trials=200, batch=1)
        for name in NAMES
    ]
    tasks.append(synthetic("levy", 124, trials=500, batch=1))
    panels, rows = {}, []
    for task in tasks:
        pairs = in_parallel(
            paired,
            [
                (task, seed)
                for seed in range(options.seeds if task.trials == 200 else options.slow_seeds)
            ],
        )
        panels[task.name] = curves = {
            name: np.array([pair[name] for pair in pairs]) for name in PLAYERS
        }
        tree, whole = (each[:, -1] for each in curves.values())
        rows.append(
            [
                task.name,
                task.trials,
                len(pairs),
                interval(tree, True),
                interval(whole, True),
                interval(tree / whole, True),
            ]
        )
    table("Final regret", ["task", "trials", "seeds", *PLAYERS, "paired ratio"], rows)
    plot("treebo", panels, "regret")

    lengths = {"treebo": 4000, "gp": 1000}
    runs = in_parallel(
        lambda name: play(synthetic("rastrigin", trials=lengths[name], batch=1), name, 0), PLAYERS
    )
    marks = (250, 500, 1000, 2000, 4000)
    rows = [
        [name, *(sum(run.seconds[:n]) if n <= lengths[name] else "" for n in marks)]
        for name, run in zip(PLAYERS, runs, strict=True)
    ]
    table("Total CPU seconds after so many trials of rastrigin-6", ["", *map(str, marks)], rows)


if __name__ == "__main__":
    main()
