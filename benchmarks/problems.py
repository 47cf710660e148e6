"""Conditions, two objectives, constraints, crashes and noise, beside Optuna."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import shaped_tasks
from benchmarks.harness.players import Ours
from benchmarks.harness.runs import Run, Task, arguments, compare, in_parallel, play
from benchmarks.harness.show import bootstrap, interval, plot, reached, table
from benchmarks.harness.tasks import SOLVED
from grovetune.workloads.synthetic import problem

Curve = Callable[[Task, Run], np.ndarray]


def feasible_gap(task: Task, run: Run) -> np.ndarray:
    """10 until something is feasible."""
    met = [all(v <= 0 for k, v in result.items() if k != "gap") for result in run.results]
    return np.minimum.accumulate(np.where(met, np.minimum([r["gap"] for r in run.results], 10), 10))


def hypervolume_gap(function: Any, run: Run) -> np.ndarray:
    reference, volumes = function.ref_point.numpy(), []
    values = np.minimum(run.results, reference)
    for end in range(1, len(values) + 1):
        first, second = values[:end][np.argsort(values[:end, 0])].T
        volumes.append(
            np.diff(first, append=reference[0]) @ (reference[1] - np.minimum.accumulate(second))
        )
    return function.max_hv - np.array(volumes)


def race(title: str, tasks: list[Task], curve: Curve, options: Any) -> dict[str, dict[str, Any]]:
    seeds = {"auto": options.seeds, "optuna-tpe": options.seeds, "optuna-gp": options.slow_seeds}
    runs, panels, rows = compare(tasks, seeds, options.reuse_peers), {}, []
    for task in tasks:
        curves = {
            name: np.maximum([curve(task, run) for run in runs[task.name, name]], SOLVED)
            for name in seeds
        }
        means = {name: bootstrap(each, True)[0] for name, each in curves.items()}
        level = min(means["optuna-tpe"][-1], means["optuna-gp"][-1])
        ours, peer = (
            np.mean([run.milliseconds for run in runs[task.name, name]])
            for name in ("auto", "optuna-gp")
        )
        finals = (interval(each[:, -1], True) for each in curves.values())
        rows.append(
            [
                task.name,
                *finals,
                reached(means["auto"], level * (1 + 1e-9)),
                f"{ours:.2g} / {peer:.3g} ({peer / ours:.0f}x)",
            ]
        )
        panels[task.name] = curves
    table(
        f"{title} after 100 trials; seeds: {seeds}",
        ["task", *seeds, "trials to match the best peer", "CPU ms, ours / GP"],
        rows,
    )
    return panels


def crashes(options: Any) -> None:
    tasks, seeds = (
        shaped_tasks.crashing(),
        {"auto": options.seeds, "optuna-tpe": options.seeds, "optuna-gp": options.slow_seeds},
    )
    runs, rows = compare(tasks, seeds, options.reuse_peers), []
    for task in tasks:
        failed = (
            interval([100 * run.results[30:].count(None) / 70 for run in runs[task.name, name]])
            for name in seeds
        )
        rows.append(
            [
                task.name,
                *failed,
                " / ".join(
                    f"{np.median([run.best[-1] for run in runs[task.name, name]]):.2g}"
                    for name in seeds
                ),
            ]
        )
    table("% of trials that fail after the first 30", ["task", *seeds, "median regrets"], rows)


def noise(options: Any) -> None:
    def one(job: tuple[Any, float, int]) -> tuple[float, float, float]:
        function, sd, seed = job
        rng, game = np.random.default_rng(seed), Ours("auto", function.space, seed)
        play(
            Task("", function.space, lambda config: function(config) + rng.normal(0, sd)),
            "auto",
            seed,
            game,
        )
        chosen = game.optimizer.recommend(noisy=True)
        assert chosen
        truth, (low, high) = function(chosen.config), chosen.interval or (np.inf, np.inf)
        return (
            truth,
            function(chosen.best.config),
            low <= truth <= high if chosen.interval else np.nan,
        )

    rows = []
    for name, dim, sd in (
        ("hartmann", 6, 0.3),
        ("hartmann", 3, 0.5),
        ("levy", 4, 2.0),
        ("ackley", 4, 1.0),
    ):
        function = problem(name, dim)
        ours, lucky, covered = np.array(
            in_parallel(one, [(function, sd, seed) for seed in range(3 * options.seeds)])
        ).T
        rows.append(
            [
                f"{name}-{dim}, sd {sd:g}",
                interval(ours),
                interval(lucky),
                interval(lucky - ours),
                f"{np.nanmean(covered):.0%} of {np.isfinite(covered).sum()}",
            ]
        )
    table(
        f"True regret after 100 noisy trials, {3 * options.seeds} seeds",
        ["task", "recommended", "best observed", "paired gain", "intervals that held the truth"],
        rows,
    )


def main() -> None:
    options = arguments(__doc__, seeds=10, slow_seeds=4, reuse_peers=0)
    pairs = shaped_tasks.two_objectives()
    panels = race(
        "Conditional: best value", shaped_tasks.conditional(), lambda _, run: run.best, options
    )
    panels |= race(
        "Two objectives: hypervolume gap",
        [task for task, _ in pairs.values()],
        lambda task, run: hypervolume_gap(pairs[task.name][1], run),
        options,
    )
    panels |= race("Constrained: relative gap", shaped_tasks.constrained(), feasible_gap, options)
    plot("problems", panels, "gap")
    crashes(options)
    noise(options)


if __name__ == "__main__":
    main()
