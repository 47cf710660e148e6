"""Playing optimizers on tasks, over paired seeds, on every core."""

import argparse
import hashlib
import multiprocessing
import os
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.players import SAMPLERS, Config, player

RESULTS = Path(__file__).parent.parent / "results"


@dataclass(frozen=True)
class Task:
    name: str
    space: Config
    evaluate: Callable[[Config], Any]
    trials: int = 100
    batch: int = 4
    keywords: dict[str, Any] = field(default_factory=dict)


@dataclass
class Run:
    results: list[Any]
    configs: list[Config]
    seconds: list[float]  # CPU time in the optimizer, for each trial

    @property
    def best(self) -> np.ndarray:
        """The best value after each trial."""
        return np.fmin.accumulate(np.array(self.results, float))

    @property
    def milliseconds(self) -> float:
        """For one ask and tell. The first rounds, which hold any imports, are left out."""
        return 1000 * float(np.mean(self.seconds[len(self.seconds) // 4 :]))


Runs = dict[tuple[str, str], list[Run]]  # by task and player, a run a seed


def arguments(description: str | None, **defaults: Any) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    for name, default in defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    return parser.parse_args()


def play(task: Task, name: str, seed: int, game: Any = None) -> Run:
    game = game or player(name, task.space, seed, budget=task.trials, **task.keywords)
    run = Run([], [], [])
    while len(run.results) < task.trials:
        began = time.process_time()
        asked = [game.ask() for _ in range(min(task.batch, task.trials - len(run.results)))]
        spent = time.process_time() - began
        results = [task.evaluate(config) for _, config in asked]
        began = time.process_time()
        for (handle, _), result in zip(asked, results, strict=True):
            game.tell(handle, result)
        run.seconds += [(spent + time.process_time() - began) / len(asked)] * len(asked)
        run.results += results
        run.configs += [config for _, config in asked]
    return run


def compare(tasks: Sequence[Task], seeds: dict[str, int], reuse: bool = False) -> Runs:
    """Play each named player on each task. ``reuse`` keeps peers' runs between calls."""

    def one(job: tuple[Task, str, int]) -> Run:
        task, name, seed = job
        key = repr((task.name, task.trials, task.batch, name, seed))
        path = RESULTS / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.pickle"
        if not (reuse and (name in SAMPLERS or name == "random")):
            return play(*job)
        if not path.exists():
            RESULTS.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(play(*job)))
        return pickle.loads(path.read_bytes())

    jobs = [
        (task, name, seed)
        for task in tasks
        for name, count in seeds.items()
        for seed in range(count)
    ]
    runs: Runs = {}
    for (task, name, _), run in zip(jobs, in_parallel(one, jobs), strict=True):
        runs.setdefault((task.name, name), []).append(run)
    return runs


_work: list[Callable[[int], Any]] = []


def in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Forked workers inherit the function and the items, so neither need be picklable."""
    items = list(items)
    _work[:] = [lambda index: function(items[index])]
    with multiprocessing.get_context("fork").Pool(
        int(os.environ.get("JOBS", os.cpu_count() or 1))
    ) as pool:
        return pool.map(_call, range(len(items)), chunksize=1)


def _call(index: int) -> Any:
    return _work[0](index)
