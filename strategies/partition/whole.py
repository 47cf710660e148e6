"""Strategies that do not divide the space."""

from typing import ClassVar

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.design import Kind
from grovetune.strategies.leaf import Recipe
from grovetune.strategies.partition.base import Leaf, Partition, Work


class GlobalGP(Partition):
    """One GP on every result, at cubic cost: the reference for TreeBO, whose recipe it shares."""

    recipe = Recipe(warp="log")

    def start(self) -> None:
        self._leaf = Leaf("0")

    def observe(self, rows: Array) -> None:
        self._leaf.unfitted += len(rows)

    def plan(self, count: int) -> list[Work]:
        if self._leaf.busy:
            return []
        rows = np.arange(len(self.history))
        return [self.propose(self._leaf, count, rows, self.best(rows))]


class Random(GlobalGP):
    """The design never ends, so the model is never reached."""

    design: ClassVar[Kind] = "random"
    initial = np.inf


class Grid(Random):
    design = "grid"
