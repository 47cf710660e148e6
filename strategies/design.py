"""Points chosen without a model: the initial design, random and grid search, and fallbacks."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np

from grovetune.strategies.arrays import Array, squared_distances
from grovetune.strategies.history import History
from grovetune.strategies.region import Boundary

Kind = Literal["sobol", "latin", "even-latin", "random", "grid"]

# A larger space is never walked: there, 256 random misses show that constraints leave no more.
LARGEST_WALK = 5_000_000


class Design:
    """An endless stream of unseen points, which ends only when the space does."""

    def __init__(self, history: History, kind: Kind, size: int, rng: np.random.Generator) -> None:
        self.wanted: Boundary | None = None
        self._put_off: deque[Array] = deque()
        self._history = history
        self._cube = history.cube
        self._rng = rng
        self._walk = (point for block in self._cube.enumerate() for point in block)
        self._stream = self._walk if kind == "grid" else self._points(kind, size)
        # A resumed search has already seen the start of the stream, in one long run of repeats.
        self._patience = 256

    def next(self) -> Array | None:
        """A point that is not ``wanted`` is given only if no other can be found."""
        while self._put_off and self.wanted is None:
            if not self._history.has(point := self._put_off.popleft()):
                return point
        for _, point in zip(range(self._patience + len(self._history)), self._stream, strict=False):
            if not self._history.has(point):
                if self._is_wanted(point):
                    return point
                self._put_off.append(point)
        while self._put_off:
            if not self._history.has(point := self._put_off.popleft()):
                return point
        if self._cube.size() > LARGEST_WALK:
            return None
        self._stream = self._walk  # so few are left that drawing at random wastes time
        return next((point for point in self._walk if not self._history.has(point)), None)

    def has_more(self) -> bool:
        if self._cube.size() > LARGEST_WALK or not all(map(self._history.has, self._put_off)):
            return True
        if (point := self.next()) is not None:
            self._put_off.appendleft(point)
        return point is not None

    def _is_wanted(self, point: Array) -> bool:
        wanted, points = self.wanted, point[None]
        return wanted is None or bool(wanted.side(points, self._cube.features(points))[0])

    def _points(self, kind: Kind, size: int) -> Iterator[Array]:
        cube, rng = self._cube, self._rng
        if kind == "sobol":
            yield from cube.place(np.full((1, cube.dim), 0.5), rng)
        if kind in ("latin", "even-latin"):
            tries = 100 if kind == "even-latin" and size > 1 else 1
            designs = [latin_hypercube(size, cube.dim, rng) for _ in range(tries)]
            yield from cube.place(min(designs, key=_unevenness) if tries > 1 else designs[0], rng)
        if kind == "random":
            while True:
                yield from cube.place(rng.random((64, cube.dim)), rng)
        from scipy.stats import qmc  # slow to import, and leaf actors never need it

        sobol = qmc.Sobol(cube.dim, seed=rng)  # its other name, rng, needs SciPy 1.15
        while True:
            yield from cube.place(sobol.random(64), rng)


def latin_hypercube(count: int, dim: int, rng: np.random.Generator) -> Array:
    strata = rng.permuted(np.tile(np.arange(count), (dim, 1)), axis=1).T
    return (strata + rng.random((count, dim))) / count


def _unevenness(points: Array) -> float:
    """The ratio of the largest distance between two points to the smallest."""
    distances = squared_distances(points, points)[np.triu_indices(len(points), 1)]
    return math.sqrt(distances.max() / max(distances.min(), 1e-300))
