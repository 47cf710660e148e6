"""The methods' constants that a user may change."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

# A constant, or a function of t: how many points the models have proposed so far.
Schedule = float | Callable[[int], float]


def _decaying_exploration(turn: int) -> float:
    return 0.01 / math.log(math.e + turn)


@dataclass(frozen=True)
class Options:
    initial: int | None = None  # points chosen before any model; each strategy has its own default
    leaf_size: int | None = None  # the most results behind one GP
    batch: int = 8  # the results that make one round of SPBOpt
    width: Schedule = 2.0  # UCB: deviations of optimism
    paths: Schedule = 64  # OVR's M
    exploration: Schedule = _decaying_exploration  # ROVR's c_t
    tolerance: Schedule | Literal["decay"] = 0.2  # BONSAI's rho

    def at(self, name: str, turn: int) -> float:
        schedule = getattr(self, name)
        if schedule == "decay":  # BONSAI's regret bound needs c / (t + 1); we take c = 1, capped
            return min(0.5, 1 / (turn + 1))
        return schedule(turn) if callable(schedule) else schedule
