"""What each part of ``auto`` earns: regret without it, over regret with it.

``--tasks DIR`` plays published problems, which ``tasks.load(name)`` in DIR must build, in place of
our own test functions.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.harness.runs import Task, arguments, in_parallel, play
from benchmarks.harness.show import interval, table
from benchmarks.harness.tasks import published, synthetic
from grovetune.strategies import leaf
from grovetune.strategies.model import priors, surrogate
from grovetune.strategies.partition import grove

NEVER = 10**9
SOLVED = 0.01  # of the gap that random search leaves

Change = tuple[Any, str, Any]


def _prior_with_no_edges(name: Any, dim: int, ordered: int) -> priors.Prior:
    return priors.prior(name, dim, 0)


SHORT_PARTS: dict[str, Change] = {
    "the log warp": (grove.Grove, "recipe", replace(grove.Grove.recipe, warp="linear")),
    "the edge warp": (surrogate, "prior", _prior_with_no_edges),
    "pooled lengthscales": (priors, "POOLING", 0.0),
    "rivals": (grove, "rival_options", lambda *_: []),
    "short lengthscales when stuck": (grove, "STUCK", NEVER),
    "ambition in a crowded batch": (leaf, "KNOWN", 0.0),
}
LONG_PARTS: dict[str, Change] = {
    "the root, once there is a lead": (grove, "ROOT_SHARE", 1e-9),
    "scouts": (grove, "SCOUTS", 0),
    "the centroid": (grove, "CENTROID_EVERY", NEVER),
}

PUBLISHED_SHORT = [
    "yahpo-lcbench-7593",
    "yahpo-lcbench-126029",
    "yahpo-lcbench-146212",
    "yahpo-lcbench-167184",
    "yahpo-lcbench-168329",
    "yahpo-lcbench-168908",
    "yahpo-rbv2_xgboost-151",
    "yahpo-rbv2_xgboost-1049",
    "yahpo-rbv2_xgboost-1476",
    "yahpo-rbv2_xgboost-1487",
    "yahpo-rbv2_rpart-41212",
    "hpolib-parkinsons_telemonitoring",
    "hpobench-car",
    "hpobench-segment",
    "olympus-benzylation",
    "bbob-10-6",
    "bbob-14-16",
    "bbob-17-10",
]
PUBLISHED_LONG = ["bbob-15-10", "bbob-17-40", "bbob-21-10", "rover"]


@contextlib.contextmanager
def changed(change: Change | None) -> Iterator[None]:
    with mock.patch.object(*change) if change else contextlib.nullcontext():
        priors.prior.cache_clear()
        yield


def ablate(tasks: list[Task], parts: dict[str, Change], seeds: int) -> None:
    def best(job: tuple[int, Task, str]) -> float:
        seed, task, part = job
        with changed(parts.get(part)):
            return play(task, "random" if part == "random" else "auto", seed).best[-1]

    names = ["random", "whole", *parts]
    jobs = [(seed, task, name) for seed in range(seeds) for task in tasks for name in names]
    values = np.reshape(in_parallel(best, jobs), (seeds, len(tasks), len(names)))
    gaps = values - values.min(axis=(0, 2), keepdims=True)
    scales = gaps[..., :1].mean(axis=0) + 1e-300  # random search may find a table's best
    regrets = np.maximum(gaps / scales, SOLVED).reshape(-1, len(names))
    table(
        f"{tasks[0].trials} trials; {len(tasks)} problems, {seeds} seeds",
        ["without", "regret, over the whole's"],
        [[part, interval(regrets[:, 2 + k] / regrets[:, 1], True)] for k, part in enumerate(parts)],
    )


def main() -> None:
    options = arguments(__doc__, seeds=8, long_seeds=4, tasks="")
    if options.tasks:
        short, long = (
            [published(options.tasks, name) for name in names]
            for names in (PUBLISHED_SHORT, PUBLISHED_LONG)
        )
    else:
        short = [synthetic(name) for name in ("hartmann", "ackley", "levy", "schwefel")]
        long = [synthetic(name, 10) for name in ("rastrigin", "michalewicz", "schwefel")]
    if options.seeds:
        ablate(short, SHORT_PARTS, options.seeds)
    if options.long_seeds:
        ablate([replace(t, trials=1000, batch=20) for t in long], LONG_PARTS, options.long_seeds)


if __name__ == "__main__":
    main()
