"""OVR and ROVR beside other acquisitions under noise, judged by the true value of the answer."""

import itertools

import numpy as np

from benchmarks.harness.runs import arguments, in_parallel
from benchmarks.harness.show import interval, plot, table
from benchmarks.latency import milliseconds
from grovetune import Optimizer
from grovetune.workloads.synthetic import problem

ACQUISITIONS = ("ovr", "rovr", "logei", "ucb", "thompson")
PROBLEMS = (("hartmann", 6), ("ackley", 4), ("levy", 4))
TRIALS, EVERY = 100, 20


def regrets(job: tuple[tuple[str, int], float, str, int]) -> np.ndarray:
    """Every acquisition's answer is the trial with the best posterior mean."""
    (name, dim), variance, acquisition, seed = job
    function, rng, found = problem(name, dim), np.random.default_rng(seed), []
    optimizer = Optimizer(function.space, acquisition=acquisition, seed=seed)
    for count in range(1, TRIALS + 1):
        trial = optimizer.ask()
        optimizer.tell(trial, function(trial.config) + rng.normal(0, variance**0.5))
        if count % EVERY == 0 and (chosen := optimizer.recommend(noisy=True)):
            found.append(max(function(chosen.config), 1e-3))
    return np.array(found)


def main() -> None:
    seeds, panels = arguments(__doc__, seeds=10).seeds, {}
    for variance, each in itertools.product((1e-4, 1), PROBLEMS):
        found = in_parallel(
            regrets, itertools.product([each], [variance], ACQUISITIONS, range(seeds))
        )
        title = f"{each[0]}-{each[1]}, variance {variance:g}"
        panels[title] = dict(
            zip(ACQUISITIONS, np.reshape(found, (len(ACQUISITIONS), seeds, -1)), strict=True)
        )
    rows = [
        [title, *(interval(each[:, -1], True) for each in curves.values())]
        for title, curves in panels.items()
    ]
    table(
        f"True regret of the recommendation after {TRIALS} trials, {seeds} seeds",
        ["task", *ACQUISITIONS],
        rows,
    )
    plot("ovr", panels, "true regret", x=f"trials / {EVERY}")
    ours, peer = (milliseconds(name, problem("levy"), 100, 12) for name in ("ovr", "optuna-gp"))
    print(
        f"\nCPU ms a suggestion at 100 results, 6 inputs: OVR {ours:.3g}, Optuna's GP {peer:.3g} "
        f"({ours / peer:.2f}x)"
    )


if __name__ == "__main__":
    main()
