"""Every feature's cost a suggestion, on a small and a large input, through each interface."""

import tempfile
import time
from typing import Any

import numpy as np
from ray import tune

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.harness.sweeps import box, quietly, sweep_command
from grovetune import GroveSearch, Optimizer, Results
from grovetune.cluster.local import private_ray

SIZES = ((100, 6), (2000, 30))  # results, parameters
ASKS = 40

SOURCE = """
import math

def number(value):
    if isinstance(value, dict):
        return sum(value.values())
    return ord(value) % 7 / 7 if isinstance(value, str) else value

def trial(config):
    xs = [number(value) for value in config.values()]
    loss = sum((x - 0.3) ** 2 + 0.05 * math.sin(9 * x + i) for i, x in enumerate(xs))
    other = sum((x - 0.7) ** 2 for x in xs)
    gaps = {f"gap{i}": (xs[i] - xs[i + 1] + 0.3) ** 2 for i in range(3)}
    return {"loss": loss, "other": other, "third": xs[0], "size": xs[0] + xs[1], **gaps}
"""
SIX = ["loss", "other", "third", "gap0", "gap1", "gap2"]
scope: dict[str, Any] = {}
exec(SOURCE, scope)  # the same source serves every interface


def features(dim: int) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Each feature's space and keywords."""
    plain, half = box(dim), box(dim // 2)
    keywords: dict[str, dict[str, Any]] = {
        **{name: {"strategy": name} for name in ("auto", "treebo", "spbopt", "spbopt-axis")},
        **{name: {"acquisition": name} for name in ("ucb", "thompson", "ovr")},
        "BONSAI": {"defaults": dict.fromkeys(plain, 0.5)},
        "two objectives": {"metric": ["loss", "other"], "mode": ["min"] * 2},
        "three objectives": {"metric": ["loss", "other", "third"], "mode": ["min"] * 3},
        "six objectives": {"metric": SIX, "mode": ["min"] * 6},
        "outcome constraint": {"outcome_constraints": ["size <= 0.5"]},
        "parameter constraint": {"parameter_constraints": ["x0 + x1 <= 0.5"]},
    }
    return {name: (plain, each) for name, each in keywords.items()} | {
        "conditional": (
            {**half, "branch": tune.choice([box(dim // 4 + 1), box(dim // 4 + 2)])},
            {},
        ),
        "all categorical": ({name: tune.choice(list("abcde")) for name in plain}, {}),
    }


def history(space: dict[str, Any], keywords: dict[str, Any], results: int) -> Optimizer:
    shared = {
        key: value for key, value in keywords.items() if key not in ("strategy", "acquisition")
    }
    optimizer = Optimizer(space, **shared, strategy="random", seed=0)
    for _ in range(results):
        trial = optimizer.ask()
        optimizer.tell(trial, scope["trial"](trial.config))
    return optimizer


def through_optimizer(space: dict[str, Any], keywords: dict[str, Any], earlier: Optimizer) -> float:
    optimizer, spent = Optimizer(space, **keywords, warm_start=earlier, seed=1), []
    for _ in range(ASKS + 4):
        began = time.perf_counter()
        trial = optimizer.ask()
        optimizer.tell(trial, scope["trial"](trial.config))
        spent.append(time.perf_counter() - began)
    return 1000 * float(np.mean(spent[4:]))


def through_searcher(space: dict[str, Any], keywords: dict[str, Any], earlier: Optimizer) -> float:
    """Called as Tune calls it, one trial at a time, so each suggestion is a trip to an actor."""
    searcher, spent = GroveSearch(space, **keywords, warm_start=earlier, seed=1, actors=1), []
    searcher.set_max_concurrency(1)
    for tag in map(str, range(ASKS + 4)):
        began = time.perf_counter()
        searcher.on_trial_complete(tag, scope["trial"](searcher.suggest(tag)))
        spent.append(time.perf_counter() - began)
    searcher.close()
    return 1000 * float(np.mean(spent[4:]))


def through_cli(name: str, keywords: dict[str, Any], dim: int, earlier: Optimizer) -> float:
    """The time from one result to the next, which includes Tune's own."""
    keys = {key: value for key, value in keywords.items() if key not in ("mode", "defaults")}
    keys["metric"] = [{"name": each} for each in np.atleast_1d(keywords["metric"]).tolist()]
    ranged = {"min": 0.0, "max": 1.0}
    if name in ("BONSAI", "all categorical"):
        each = {**ranged, "default": 0.5} if name == "BONSAI" else {"values": list("abcde")}
        keys["parameters"] = {f"x{i}": dict(each) for i in range(dim)}
    with tempfile.TemporaryDirectory() as folder:
        earlier.to_dataframe().to_csv(f"{folder}/earlier.csv")
        quietly(
            sweep_command(
                folder,
                SOURCE,
                dim,
                run_cap=ASKS + 4,
                concurrency=1,
                warm_start="earlier.csv",
                **keys,
            )
        )
        ends = [trial.finished or 0 for trial in Results.open(f"{folder}/out").trials[-ASKS:]]
    return 1000 * float(np.ptp(ends)) / (ASKS - 1)


def main() -> None:
    options, rows = arguments(__doc__, ray=1), {}
    through_command = (
        "auto",
        "treebo",
        "ovr",
        "BONSAI",
        "two objectives",
        "outcome constraint",
        "all categorical",
    )
    cases = [
        (name, space, {"metric": "loss", "mode": "min", **keywords}, results, dim)
        for results, dim in SIZES
        for name, (space, keywords) in features(dim).items()
    ]
    earlier = [history(space, keywords, results) for _, space, keywords, results, _ in cases]
    for (name, space, keywords, *_), before in zip(cases, earlier, strict=True):
        rows.setdefault(name, [name]).append(through_optimizer(space, keywords, before))
    if options.ray:
        with private_ray():
            for (name, space, keywords, *_), before in zip(cases, earlier, strict=True):
                rows[name].append(through_searcher(space, keywords, before))
        for (name, _, keywords, _, dim), before in zip(cases, earlier, strict=True):
            rows[name].append(
                through_cli(name, keywords, dim, before) if name in through_command else ""
            )
    ways = ("Optimizer", "GroveSearch", "CLI")[: 3 if options.ray else 1]
    header = ["", *(f"{way}, {size}" for way in ways for size in ("small", "large"))]
    table(
        f"Wall ms a trial; small and large are (results, parameters) = {SIZES}",
        header,
        rows.values(),
    )


if __name__ == "__main__":
    main()
