"""Where a leaf may propose: a box, a trust region, and sides of learned boundaries."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.cube import Cube


class Boundary(Protocol):
    def side(self, points: Array, features: Array) -> Array:
        """True or False for each row."""


@dataclass(frozen=True)
class Region:
    """Plain data, so that it can travel to an actor.

    ``sides`` is what makes a point belong to the leaf. The box, or the trust region of ``length``
    about ``centre``, only says where the search looks.
    """

    sides: tuple[tuple[Boundary, bool], ...] = ()
    box: tuple[Array, Array] | None = None
    centre: Array | None = None
    length: float | None = None
    stretch: float = 1.0  # the power of the lengthscales that shapes the trust region

    def encloses(self, cube: Cube, points: Array) -> Array:
        rows = np.arange(len(points))
        features = cube.features(points) if self.sides else points
        # The deepest boundary is the nearest, so it leaves the least for the others to test.
        for boundary, side in reversed(self.sides):
            if len(rows):
                rows = rows[boundary.side(points[rows], features[rows]) == side]
        enclosed = np.zeros(len(points), bool)
        enclosed[rows] = True
        return enclosed

    def admits(self, cube: Cube, points: Array) -> Array:
        return cube.allows(points) & self.encloses(cube, points)

    def bounds(self, cube: Cube, lengthscales: Array) -> tuple[Array, Array]:
        """A trust region is stretched along the inputs on which the model changes slowly."""
        low, high = self.box or (np.zeros(cube.dim), np.ones(cube.dim))
        if self.centre is None or self.length is None:
            return low, high
        logs = np.log(lengthscales)
        half = self.length / 2 * np.exp(self.stretch * (logs - logs.mean()))
        # Any option of a choice, and the next value of a grid, stay within reach.
        half = np.where(cube.unordered, 1.0, np.maximum(half, 1 / cube.counts))
        return np.clip(self.centre - half, low, high), np.clip(self.centre + half, low, high)
