"""The default strategy beside the peers, on our workloads or on models that it has never seen."""

import numpy as np

from benchmarks.harness.runs import arguments, compare
from benchmarks.harness.show import bootstrap, interval, plot, reached, table
from benchmarks.harness.tasks import gaps, models, synthetic
from benchmarks.harness.unseen_models import unseen_models


def main() -> None:
    options = arguments(__doc__, seeds=8, slow_seeds=4, reuse_peers=0, unseen=0)
    short = [
        *models(),
        synthetic("hartmann"),
        synthetic("ackley"),
        synthetic("levy", 20),
        synthetic("michalewicz", 10),
        synthetic("schwefel"),
    ]
    long = [
        synthetic(name, dim, trials=1000, batch=20)
        for name, dim in (("ackley", 20), ("rastrigin", 10), ("michalewicz", 10), ("schwefel", 10))
    ]
    quick = dict.fromkeys(("auto", "optuna-tpe"), options.seeds)
    suites = {
        "short": (short, {**quick, "optuna-gp": options.slow_seeds, "random": options.seeds}),
        "long": (
            long,
            dict.fromkeys(("auto", "optuna-tpe", "optuna-cmaes", "random"), options.slow_seeds),
        ),
    }
    if options.unseen:
        suites = {"unseen": (unseen_models(), suites["short"][1])}
    for suite, (tasks, seeds) in suites.items():
        runs = compare(tasks, seeds, options.reuse_peers)
        panels = {task.name: gaps(runs, task.name) for task in tasks}
        rows = [
            [task, *(interval(each[:, -1], True) for each in curves.values())]
            for task, curves in panels.items()
        ]
        relative = {
            name: np.exp(
                np.mean(
                    [np.log(c[name]) - np.log(c["random"][:, -1]).mean() for c in panels.values()],
                    axis=0,
                )
            )
            for name in seeds
        }
        rows.append(
            [
                "all, as a share of random search's",
                *(interval(each[:, -1], True) for each in relative.values()),
            ]
        )
        ours = bootstrap(relative["auto"], True)[0]
        rows.append(
            [
                "trials that auto needs to match it",
                "",
                *(
                    reached(ours, bootstrap(relative[name], True)[0, -1])
                    for name in list(seeds)[1:]
                ),
            ]
        )
        table(
            f"Regret after {tasks[0].trials} trials in rounds of {tasks[0].batch}; seeds: {seeds}",
            ["task", *seeds],
            rows,
        )
        plot(f"quality-{suite}", panels, "regret")


if __name__ == "__main__":
    main()
