"""The project's workloads as tasks."""

import importlib
import sys
from typing import Any

import numpy as np
from ray import tune

from benchmarks.harness.runs import Runs, Task
from benchmarks.harness.unseen_models import MODELS
from grovetune.workloads import sklearn_models
from grovetune.workloads.synthetic import problem

# A gap this small counts as solved, so that needless digits cannot decide a geometric mean.
SOLVED = 1e-3


def synthetic(name: str, dim: int = 6, inert: int = 0, **more: Any) -> Task:
    function = problem(name, dim, inert)
    return Task(f"{name}-{dim}" + f"+{inert}" * bool(inert), function.space, function, **more)


def models(**more: Any) -> list[Task]:
    return [
        Task(name, space, getattr(sklearn_models, name), **more)
        for name, space in sklearn_models.spaces().items()
    ]


def published(folder: str, name: str) -> Task:
    """A problem that ``tasks.load(name)`` in ``folder`` builds. Its data are not ours to ship."""

    def domain(kind: str, *details: Any) -> Any:
        if kind == "choice":
            return tune.choice(details[0])
        low, high, log = details
        if kind == "int":
            return (tune.lograndint if log else tune.randint)(low, high + 1)
        return (tune.loguniform if log else tune.uniform)(low, high)

    sys.path.append(folder)
    task = importlib.import_module("tasks").load(name)
    return Task(name, {key: domain(*each) for key, each in task.space.items()}, task.evaluate)


def gaps(runs: Runs, task: str) -> dict[str, np.ndarray]:
    """Each player's (seeds, trials) gaps to the optimum; for a model, to the best found."""
    curves = {
        name: np.array([run.best for run in each])
        for (on, name), each in runs.items()
        if on == task
    }
    is_real = task in sklearn_models.spaces() or task in MODELS
    floor = min(each.min() for each in curves.values()) if is_real else 0
    return {name: np.maximum(each - floor, SOLVED) for name, each in curves.items()}
