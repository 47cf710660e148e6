"""TreeBO's six test functions, on the unit cube, with their optima moved off the centre."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from botorch import test_functions

NAMES = ("ackley", "hartmann", "levy", "michalewicz", "rastrigin", "schwefel")


@dataclass(frozen=True)
class Problem:
    """Call it with a config to get the gap to the optimum. Inputs past ``active`` are inert."""

    dim: int
    active: int
    gap: Callable[[Any], float]

    @property
    def space(self) -> dict[str, Any]:
        from ray import tune

        return {f"x{i}": tune.uniform(0, 1) for i in range(self.dim)}

    def __call__(self, config: dict[str, float]) -> float:
        return self.gap(np.array([config[f"x{i}"] for i in range(self.active)]))


def problem(name: str, dim: int = 6, inert: int = 0, seed: int = 0) -> Problem:
    """Hartmann needs 3 or 6 inputs, and Michalewicz's optimum is known for 2, 5 and 10."""
    if name == "schwefel":  # BoTorch lacks it. Its optimum is near a corner already.
        return Problem(dim + inert, dim, _schwefel)
    function = getattr(test_functions, name.title())(dim=dim)
    low, high = function.bounds.numpy()
    centred = name in ("ackley", "levy", "rastrigin")
    shift = np.random.default_rng(seed).uniform(0.1, 0.3, dim) * (-1) ** np.arange(dim) * centred
    best = function.optimal_value
    # The shift takes points outside the usual bounds, which a newer BoTorch's public method checks.
    evaluate = getattr(function, "_evaluate_true", function.evaluate_true)

    def gap(point: Any) -> float:
        return float(evaluate(torch.tensor(low + (point - shift) * (high - low)))) - best

    return Problem(dim + inert, dim, gap)


def _schwefel(point: Any) -> float:
    x = 1000 * point - 500
    return float((418.9828872724338 - x * np.sin(np.sqrt(np.abs(x)))).sum())
