"""On noisy functions: do confirm's intervals hold, and are its trials, or repeats', well spent?"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness.runs import arguments, in_parallel
from benchmarks.harness.show import interval, table
from grovetune import Optimizer
from grovetune.analysis.confirmation import confirmation
from grovetune.steering.checks import event_for
from grovetune.steering.desk import Request
from grovetune.workloads.synthetic import problem

TOP, REPEATS = 3, 5
Noise = Callable[[np.random.Generator, float], float]  # given the true value; of mean 0

PROBLEMS: dict[str, tuple[str, int, Noise]] = {
    "Hartmann 3, normal noise": ("hartmann", 3, lambda rng, _: rng.normal(0, 0.2)),
    "Hartmann 6, normal noise": ("hartmann", 6, lambda rng, _: rng.normal(0, 0.3)),
    "Ackley 3, heavy tails": ("ackley", 3, lambda rng, _: rng.standard_t(4)),
    "Michalewicz 2, skewed": ("michalewicz", 2, lambda rng, _: rng.gamma(4, 0.15) - 0.6),
    "Levy 4, growing with the value": ("levy", 4, lambda rng, v: rng.normal(0, 0.5 + 0.1 * v)),
}


def one(job: tuple[str, int, int, bool, bool]) -> dict[str, Any]:
    name, seed, trials, noisy, with_repeats = job
    kind, dim, noise = PROBLEMS[name]
    truth, rng = problem(kind, dim), np.random.default_rng(seed)

    def play(optimizer: Optimizer, count: int) -> Optimizer:
        for _ in range(count):
            value = truth((trial := optimizer.ask()).config)
            optimizer.tell(trial, value + noise(rng, value))
        return optimizer

    # Both go on from the same search, so they are compared in pairs.
    searched = play(Optimizer(truth.space, seed=seed, noisy=noisy), trials - TOP * REPEATS)
    confirming = copy.deepcopy(searched)
    request = Request("confirm", {"top": TOP, "repeats": REPEATS})
    confirming.accept(event_for(confirming.results, request))
    configs = confirmation(play(confirming, TOP * REPEATS).results).configs
    held = [c.interval[0] <= truth(c.trial.config) <= c.interval[1] for c in configs]
    found = {"all": np.mean(held), "winner's": held[0], "confirmed": truth(confirming.best.config)}
    found["observed"] = truth(play(searched, TOP * REPEATS).best.config)
    if with_repeats:
        repeated = play(Optimizer(truth.space, seed=seed, repeats=3), trials)
        found["repeats"] = truth(repeated.best.config)
    return found


def main(runs: int, trials: int, first_seed: int, noisy: int, repeats: int) -> None:
    rows = []
    for name in PROBLEMS:
        seeds = range(first_seed, first_seed + runs)
        found = in_parallel(
            one, [(name, seed, trials, bool(noisy), bool(repeats)) for seed in seeds]
        )
        columns = {key: np.array([each[key] for each in found], float) for key in found[0]}
        shares = [f"{columns[key].mean():.1%}" for key in ("all", "winner's")]
        values = [
            columns[key].mean() for key in ("observed", "confirmed", "repeats") if key in columns
        ]
        rows.append([name, *shares, *values, interval(columns["observed"] - columns["confirmed"])])
    header = ["Problem", "Intervals that hold", "The winner's", "Best observed", "Confirmed"]
    title = f"{runs} runs of {trials} trials in all; the mean true value of the config chosen"
    table(title, [*header, *["repeats=3"] * bool(repeats), "Gain from confirm"], rows)


if __name__ == "__main__":
    main(**vars(arguments(__doc__, runs=200, trials=100, first_seed=0, noisy=0, repeats=0)))
