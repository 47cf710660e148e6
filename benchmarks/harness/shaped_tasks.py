"""Problems that are not a plain box with one number."""

import math
from typing import Any

import torch
from botorch import test_functions
from botorch.test_functions import multi_objective, synthetic
from ray import tune

from benchmarks.harness.players import Config
from benchmarks.harness.runs import Task
from grovetune.workloads import sklearn_models
from grovetune.workloads.synthetic import problem


def conditional() -> list[Task]:
    hartmann, levy, ackley = problem("hartmann", 3), problem("levy", 3), problem("ackley", 2)
    # The best branch is the one that looks worst on average.
    branches = {
        "levy": (levy, 0.1, 0.0),
        "hartmann": (hartmann, 0.3, 0.2),
        "ackley": (ackley, 0.03, 0.4),
    }

    def three_branches(config: Config) -> float:
        function, scale, floor = branches[config["branch"]["name"]]
        return floor + scale * function(config["branch"]) + (config["shared"] - 0.8) ** 2

    def nested(config: Config) -> float:
        opt = config["opt"]
        rate = (math.log10(opt["lr"]) - {"sgd": -1.2, "adam": -3.4}[opt["name"]]) ** 2 / 4
        extra = (
            0.1 + (opt["momentum"] - 0.85) ** 2
            if opt["name"] == "sgd"
            else 2 * (opt["beta"] - 0.7) ** 2
        )
        schedule = config["schedule"]
        decay = (
            0.15
            if schedule is None
            else (schedule["gamma"] - 0.25) ** 2 + (schedule["steps"] - 7) ** 2 / 100
        )
        return rate + extra + decay + (config["dropout"] - 0.15) ** 2

    shared = {"C": tune.loguniform(1e-2, 1e4), "gamma": tune.loguniform(1e-6, 1)}
    kernels = [
        {"kernel": "rbf"},
        {"kernel": "poly", "degree": tune.randint(2, 6), "coef0": tune.uniform(-1, 2)},
        {"kernel": "sigmoid", "coef0": tune.uniform(-1, 2)},
    ]
    optimisers = [
        {"name": "sgd", "lr": tune.loguniform(1e-4, 1), "momentum": tune.uniform(0, 1)},
        {"name": "adam", "lr": tune.loguniform(1e-6, 1e-1), "beta": tune.uniform(0, 1)},
    ]
    schedules = [None, {"gamma": tune.uniform(0, 1), "steps": tune.randint(1, 21)}]
    return [
        Task(
            "three branches",
            {
                "shared": tune.uniform(0, 1),
                "branch": tune.choice(
                    [{"name": name, **each[0].space} for name, each in branches.items()]
                ),
            },
            three_branches,
        ),
        Task(
            "nested choices",
            {
                "opt": tune.choice(optimisers),
                "schedule": tune.choice(schedules),
                "dropout": tune.uniform(0, 1),
            },
            nested,
        ),
        Task(
            "svm kernels",
            {**shared, "kind": tune.choice(kernels)},
            lambda c: sklearn_models.svm({"C": c["C"], "gamma": c["gamma"], **c["kind"]}),
        ),
    ]


def two_objectives() -> dict[str, tuple[Task, Any]]:
    """Each task with its BoTorch problem, which knows the reference point and best hypervolume."""
    functions = {
        "branin-currin": test_functions.BraninCurrin(),
        "zdt1-6": multi_objective.ZDT1(dim=6),
        "dtlz2-6": multi_objective.DTLZ2(dim=6),
    }

    def task(name: str, function: Any) -> Task:
        def evaluate(config: Config) -> list[float]:
            point = _point(config)
            if name.startswith("dtlz"):  # its optimum is at the centre, where we would start
                point[1:] = (point[1:] + 0.25) % 1
            return function(point).tolist()

        return Task(name, _space(function), evaluate, keywords={"mode": ["min", "min"]})

    return {name: (task(name, function), function) for name, function in functions.items()}


def constrained() -> list[Task]:
    """Each result is the gap to the constrained optimum, and an excess for each constraint."""

    def task(name: str, function: Any) -> Task:
        names = [f"excess{i}" for i in range(function.num_constraints)]

        def evaluate(config: Config) -> Config:
            slack = function.evaluate_slack_true(_point(config)).reshape(-1).tolist()
            gap = (float(function(_point(config))) - function.optimal_value) / abs(
                function.optimal_value
            )
            return {"gap": gap, **{name: -each for name, each in zip(names, slack, strict=True)}}

        keywords = {"metric": "gap", "outcome_constraints": [f"{name} <= 0" for name in names]}
        return Task(name, _space(function), evaluate, keywords=keywords)

    return [
        task("gramacy-2", synthetic.ConstrainedGramacy()),
        task("hartmann in a ball", synthetic.ConstrainedHartmannSmooth(dim=6)),
        task("welded beam", synthetic.WeldedBeamSO()),
    ]


def crashing() -> list[Task]:
    """A third of each space crashes, and each optimum lies within 0.05 of that third."""

    def task(name: str, dim: int, optimum: list[float], crashes: Any) -> Task:
        def evaluate(config: Config) -> float | None:
            x = list(config.values())
            gap = sum(
                (i + 1) * (a - b) ** 2 for i, (a, b) in enumerate(zip(x, optimum, strict=True))
            )
            return None if crashes(x) else gap + 0.05 * math.sin(6 * gap**0.5) ** 2

        return Task(name, {f"x{i}": tune.uniform(0, 1) for i in range(dim)}, evaluate)

    hartmann = problem("hartmann")  # x5 is 0.657 at its optimum
    return [
        task("wall", 4, [0.63, 0.3, 0.7, 0.4], lambda x: x[0] > 2 / 3),
        task(
            "corner", 6, [0.6, 0.53, 0.2, 0.8, 0.3, 0.6], lambda x: x[0] + x[1] > 2 - (2 / 3) ** 0.5
        ),
        Task(
            "hartmann at the edge",
            hartmann.space,
            lambda c: None if c["x5"] > 2 / 3 else hartmann(c),
        ),
    ]


def _space(function: Any) -> Config:
    return {
        f"x{i}": tune.uniform(low, high) for i, (low, high) in enumerate(function.bounds.T.tolist())
    }


def _point(config: Config) -> torch.Tensor:
    return torch.tensor(list(config.values()), dtype=torch.float64)
