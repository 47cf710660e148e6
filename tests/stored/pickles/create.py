"""Writes this directory's pickles. Run it with the release that they are to be from."""

import math
import pickle
import sys
from pathlib import Path

from ray import tune

import grovetune
from grovetune import Choice, Float, GroveSearch, Int, Optimizer

SPACE = {
    "x": Float(0, 1, default=0.5),
    "y": tune.loguniform(0.01, 1),
    "shape": Choice([math.sin, math.cos], default=math.cos),
    "net": Choice([{"kind": "deep", "layers": Int(1, 8)}, {"kind": "flat"}]),
    "scale": Float(0, 1, step=0.25, when={"shape": "sin"}),
    "pair": (Int(1, 4), "fixed"),
    "sizes": [1, 2],
}
KEYWORDS = {
    "metric": "loss", "mode": "min", "score": "best", "seed": 3, "options": {"leaf_size": 20},
    "defaults": {"y": 0.1, "net": {"kind": "flat"}, "pair": (2, "fixed")},
    "parameter_constraints": ["x + y <= 1.5"], "outcome_constraints": ["size <= 1"],
}  # fmt: skip
COMPLETED_COUNT, REPORT_COUNT = 6, 505  # reports past the 500th are buffered


def create_optimizer():
    """Its last trial is running, with a best report that the journal lacks."""
    optimizer = Optimizer(SPACE, **KEYWORDS)
    for index in range(COMPLETED_COUNT):
        optimizer.tell(optimizer.ask(), {"loss": 10 - index, "size": 0})
    trial = optimizer.ask()
    for step in range(1, REPORT_COUNT + 1):
        optimizer.report(trial, {"loss": -1 if step == 503 else 20, "size": 0})
    return optimizer


def create_searcher():
    searcher = GroveSearch(SPACE, actors=0, **KEYWORDS)
    for index in range(COMPLETED_COUNT):
        searcher.suggest(str(index))
        searcher.on_trial_complete(str(index), {"loss": 10 - index, "size": 0})
    return searcher


if __name__ == "__main__":
    print(f"writing with {grovetune.__file__}")
    prefix, optimizer, searcher = sys.argv[1], create_optimizer(), create_searcher()
    Path(f"{prefix}-optimizer.pkl").write_bytes(pickle.dumps(optimizer))
    Path(f"{prefix}-searcher.pkl").write_bytes(pickle.dumps(searcher))
    searcher.save(f"{prefix}-searcher-state.pkl")
    configs = [trial.config for trial in optimizer.results.trials]
    Path(f"{prefix}-configs.txt").write_text("".join(f"{config!r}\n" for config in configs))
