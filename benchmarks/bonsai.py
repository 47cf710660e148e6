"""BONSAI: sparsity, regret and cost; its cost beside Ax's; and greedy against exhaustive pruning.

``--tasks DIR`` adds LassoBench's DNA task, if ``tasks.load("lasso_dna")`` in DIR builds it.
"""

import itertools
import logging
import time
import warnings
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.harness.players import Ours
from benchmarks.harness.runs import Run, Task, arguments, compare, play
from benchmarks.harness.show import interval, plot, table
from benchmarks.harness.tasks import SOLVED, published, synthetic
from grovetune.strategies import leaf
from grovetune.strategies.pruning import changes, prune


def with_centre(name: str, dim: int, inert: int, trials: int) -> Task:
    defaults = {f"x{i}": 0.5 for i in range(dim + inert)}
    return synthetic(name, dim, inert, trials=trials, batch=1, keywords={"defaults": defaults})


def changed(task: Task, run: Run) -> np.ndarray:
    """How many parameters the best trial so far changes."""
    counts = np.array(
        [sum(v != task.keywords["defaults"][k] for k, v in c.items()) for c in run.configs]
    )
    return counts[[np.argmin(run.results[: end + 1]) for end in range(len(counts))]]


def with_and_without(task: Task, seeds: int) -> dict[str, dict[str, Any]]:
    runs = {
        name: each for (_, name), each in compare([task], {"bonsai": seeds, "auto": seeds}).items()
    }
    measures = {
        "best value": lambda run: run.best[-1],
        "changes in the best trial": lambda run: changed(task, run)[-1],
        "CPU ms a suggestion": lambda run: run.milliseconds,
    }
    rows = []
    for label, measure in measures.items():
        ours, plain = (np.array(list(map(measure, each))) for each in runs.values())
        rows.append(
            [
                label,
                interval(ours),
                interval(plain),
                interval(ours - plain),
                float(ours.mean() / plain.mean()),
            ]
        )
    table(
        f"{task.name}, {task.trials} trials, {seeds} seeds",
        ["", "with defaults", "without", "paired difference", "ratio"],
        rows,
    )
    print("Most changes in a best trial:", max(changed(task, run)[-1] for run in runs["bonsai"]))
    return {
        f"{task.name}: best value": {
            name: [np.maximum(run.best, SOLVED) for run in each] for name, each in runs.items()
        },
        f"{task.name}: 1 + its changes": {
            name: [1 + changed(task, run) for run in each] for name, each in runs.items()
        },
    }


def beside_ax(task: Task) -> None:
    """Both go on from the same 95 results."""
    from ax.api.client import Client
    from ax.api.configs import RangeParameterConfig
    from ax.core.arm import Arm

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    run, client = play(task, "bonsai", 0), Client(random_seed=0)
    client.configure_experiment(
        [RangeParameterConfig(name, (0, 1), "float") for name in task.space]
    )
    client.configure_optimization(
        "-value", pruning_target_parameterization=task.keywords["defaults"]
    )
    client._experiment.status_quo = Arm(task.keywords["defaults"])
    client.configure_generation_strategy(
        method="fast",
        initialization_budget=1,
        initialize_with_center=False,
        simplify_parameter_changes=True,
    )
    for config, value in zip(run.configs[:95], run.results, strict=False):
        client.complete_trial(client.attach_trial(config), {"value": value})
    spent = []
    for _ in range(4):
        began = time.process_time()
        ((index, config),) = client.get_next_trials(1).items()
        client.complete_trial(index, {"value": task.evaluate(config)})
        spent.append(time.process_time() - began)
    theirs, ours = 1000 * np.mean(spent[1:]), 1000 * np.mean(run.seconds[80:])
    kept = sum(value == 0.5 for value in config.values())
    print(
        f"\nCPU ms a suggestion near 100 results: ours {ours:.3g}, Ax's BONSAI {theirs:.0f} "
        f"({theirs / ours:.0f}x; its last kept {kept} defaults)"
    )


def against_exhaustive(seeds: int) -> None:
    """On each real proposal, compare greedy pruning with the best of all subsets."""
    outcomes = []

    def checked(
        cube: Any,
        acquisition: Any,
        point: Any,
        default: Any,
        baseline: float,
        tolerance: float,
        is_open: Any,
    ) -> Any:
        greedy = prune(cube, acquisition, point, default, baseline, tolerance, is_open)
        subsets = np.where(list(itertools.product((False, True), repeat=cube.dim)), default, point)
        scores, counts = acquisition(subsets).values, changes(cube, subsets, default).sum(axis=1)
        if scores[0] > baseline:
            losses = -np.expm1(np.minimum(scores - scores[0], 50)) / -np.expm1(baseline - scores[0])
            allowed = np.flatnonzero((losses <= tolerance) & (counts > 0) & is_open(subsets))
            best = min(allowed, key=lambda row: (counts[row], -scores[row]))
            outcomes.append(
                (
                    changes(cube, greedy[None], default).sum() == counts[best],
                    np.array_equal(greedy, subsets[best]),
                )
            )
        return greedy

    with mock.patch.object(leaf, "prune", checked):
        for task, seed in itertools.product(
            (with_centre("hartmann", 6, 4, 40), with_centre("levy", 4, 4, 40)), range(seeds)
        ):
            play(task, "bonsai", seed, Ours("bonsai", task.space, seed, **task.keywords))
    as_sparse, identical = 100 * np.array(outcomes).T
    print(
        f"\nGreedy against exhaustive, % of {len(outcomes)} proposals: as sparse "
        f"{interval(as_sparse)}, identical {interval(identical)}"
    )


def lasso(folder: str) -> Task:
    task = published(folder, "lasso_dna")
    return replace(task, trials=200, batch=1, keywords={"defaults": dict.fromkeys(task.space, 0.0)})


if __name__ == "__main__":
    options = arguments(__doc__, seeds=20, tasks="")
    hartmann = with_centre("hartmann", 6, 44, 100)
    panels = with_and_without(hartmann, options.seeds)
    if options.tasks:
        panels |= with_and_without(lasso(options.tasks), max(options.seeds // 4, 2))
    plot("bonsai", panels, "")
    against_exhaustive(max(options.seeds // 2, 1))
    beside_ax(hartmann)
