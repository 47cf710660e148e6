"""Both SPBOpt forms at 16 rounds of 8, and every method on Hartmann-6 at the same budget."""

import numpy as np

from benchmarks.harness.runs import arguments, compare
from benchmarks.harness.show import interval, plot, table
from benchmarks.harness.tasks import gaps, models, synthetic

METHODS = (
    "auto",
    "treebo",
    "spbopt",
    "spbopt-axis",
    "gp",
    "bonsai",
    "ovr",
    "rovr",
    "ucb",
    "thompson",
)


def main() -> None:
    options = arguments(__doc__, seeds=6, reuse_peers=0)
    players = dict.fromkeys(("spbopt", "spbopt-axis", "optuna-tpe", "random"), options.seeds)
    tasks = models(trials=128, batch=8)
    runs = compare(tasks, players, options.reuse_peers)
    rows = [
        [
            task.name,
            *(interval([run.best[-1] for run in runs[task.name, name]]) for name in players),
        ]
        for task in tasks
    ]
    table(
        f"Cross-validated error after 16 rounds of 8, {options.seeds} seeds",
        ["task", *players],
        rows,
    )
    plot("spbopt", {task.name: gaps(runs, task.name) for task in tasks}, "gap to the best found")

    centre = {f"x{i}": 0.5 for i in range(6)}
    task = synthetic("hartmann", trials=128, batch=8, keywords={"defaults": centre})
    runs = compare([task], dict.fromkeys((*METHODS, "random"), 2 * options.seeds))
    final = {name: np.array([run.best[-1] for run in each]) for (_, name), each in runs.items()}
    rows = [
        [name, interval(each), interval(each / final["random"].mean())]
        for name, each in final.items()
    ]
    table(
        f"Mean regret on Hartmann-6 after 16 rounds of 8, {2 * options.seeds} seeds",
        ["method", "regret", "share of random search's"],
        rows,
    )


if __name__ == "__main__":
    main()
