"""Maximising an acquisition over floats, integers and choices, inside a region."""

import math

import numpy as np

from grovetune.strategies.acquisition.base import Acquisition
from grovetune.strategies.arrays import Array, smallest
from grovetune.strategies.cube import Cube
from grovetune.strategies.region import Region

# Twice this effort gave no lower regret.
NEARBY, UNIFORM, SECOND, COARSE = 192, 64, 64, 300  # points scored
CLIMBERS, STEPS = 4, 10
SMALL, LARGE = 0.01, 0.5  # perturbations, as shares of the region


class Search:
    """Scores points scattered about ``starts`` and over the region, then refines the best few.

    Every point that it returns is real (snapped), admitted by the region, and not ``taken``.
    """

    def __init__(
        self,
        cube: Cube,
        region: Region,
        lengthscales: Array,
        starts: Array,
        taken: Array,
        rng: np.random.Generator,
    ) -> None:
        self.cube = cube
        self.starts = starts
        self.low, self.high = region.bounds(cube, lengthscales)
        self._region = region
        self._taken = np.sort(taken)
        self._rng = rng
        # Steps follow the model's own metric, up to the size of the region.
        self._reach = np.minimum(lengthscales, 2 * (self.high - self.low))[cube.ordered_columns]

    def take(self, point: Array) -> None:
        self._taken = np.sort(np.append(self._taken, self.cube.keys(point[None])))

    def admits(self, points: Array) -> Array:
        return self._region.admits(self.cube, points)

    def open(self, points: Array) -> Array:
        """Which points may be proposed."""
        if not len(self._taken):
            return self.admits(points)
        keys = self.cube.keys(points)
        nearest = self._taken.take(np.searchsorted(self._taken, keys), mode="clip")
        return self.admits(points) & (nearest != keys)

    def maximise(self, acquisition: Acquisition, hints: Array | None = None) -> Array | None:
        """The best point found, or None if the region seems to have none left."""
        pool = self.scatter(NEARBY, UNIFORM)
        pool = pool if hints is None else np.vstack([pool, hints])
        leaders = self.best(acquisition, self._inside(pool), CLIMBERS)
        if not len(leaders):
            return None
        if self.cube.stepped.any():  # gradients cannot change a choice, so look around once more
            pool = np.vstack([leaders, self._perturb(leaders, SECOND)])
            leaders = self.best(acquisition, pool, CLIMBERS)
        if len(self.cube.ordered_columns):
            leaders = np.vstack([leaders, self.climb(acquisition, leaders, STEPS)])
        return self.best(acquisition, leaders, 1)[0]

    def pick_from_uniform(self, acquisition: Acquisition) -> Array | None:
        """Unlike an acquisition's peaks, such points crowd neither the best one nor the corners."""
        best = self.best(acquisition, self.scatter(0, COARSE), 1)
        return best[0] if len(best) else self.maximise(acquisition)

    def pick_from_sobol(self, acquisition: Acquisition) -> Array | None:
        """TuRBO's search: the centre with about 20 inputs redrawn, and no refinement."""
        from scipy.stats import qmc  # slow to import, and only SPBOpt needs it

        dim, rng = self.cube.dim, self._rng
        count = min(100 * dim, 5000)
        draws = qmc.Sobol(dim, seed=rng).random_base2(math.ceil(math.log2(count)))[:count]
        moved = rng.random((count, dim)) < 20 / dim
        moved[np.arange(count), rng.integers(dim, size=count)] = True
        pool = np.where(moved, self.low + draws * (self.high - self.low), self.starts[0])
        best = self.best(acquisition, self._inside(self.cube.snap(pool)), 1)
        return best[0] if len(best) else None

    def best(self, acquisition: Acquisition, points: Array, count: int) -> Array:
        points = points[self.open(points)]
        if not len(points):
            return points
        return points[smallest(-acquisition(self.cube.features(points)).values, count)]

    def scatter(self, nearby: int, uniform: int) -> Array:
        spread = self.low + self._rng.random((uniform, self.cube.dim)) * (self.high - self.low)
        return np.vstack([self._perturb(self.starts, nearby), self.cube.snap(spread)])

    def climb(self, acquisition: Acquisition, points: Array, steps: int) -> Array:
        """Projected gradient ascent on the ordered inputs, of all rows at once.

        Each row has its own Barzilai-Borwein step, which shrinks when a move is worse or leaves
        the region. SciPy's L-BFGS-B spends longer on its set-up than these steps take in all.
        """
        columns, reach = self.cube.ordered_columns, self._reach
        low, high = self.low[columns], self.high[columns]
        features, points = self.cube.features(points).copy(), points.copy()
        fenced = bool(self._region.sides or self.cube.violation)
        free = self.cube.active(points)[:, columns] * reach if self.cube.conditional else reach
        at, (value, gradient) = points[:, columns], acquisition(features)
        value, slope = value.copy(), gradient()[:, : len(columns)] * free
        rate = 0.1 / (np.sqrt(np.einsum("ij,ij->i", slope, slope)) + 1e-100)
        for _ in range(steps):
            trial = np.minimum(np.maximum(at + rate[:, None] * slope * reach, low), high)
            features[:, : len(columns)] = trial
            new_value, gradient = acquisition(features)
            new_slope = gradient()[:, : len(columns)] * free
            better = new_value > value
            if fenced:
                points[:, columns] = trial
                better &= self.admits(self.cube.snap(points))
            move = (trial - at) / reach
            length = np.einsum("ij,ij->i", move, move)
            bend = np.einsum("ij,ij->i", move, slope - new_slope)
            ideal = length / np.maximum(bend, length / (8 * rate) + 1e-300)
            rate = np.where(better, ideal, np.minimum(ideal, rate / 3)) + 1e-100
            at[better], value[better] = trial[better], new_value[better]
            slope[better] = new_slope[better]
        points[:, columns] = at
        return self.cube.snap(points)

    def _perturb(self, centres: Array, count: int) -> Array:
        """Move one, three or many inputs of each centre, by steps of widely varied size."""
        cube, rng = self.cube, self._rng
        rows = np.arange(count)
        points = centres[rng.integers(len(centres), size=count)]
        chance = np.array([0.0, 2 / cube.dim, min(1.0, 20 / cube.dim)])[rows % 3, None]
        draws = rng.random((count, cube.dim))
        moved = draws < chance
        moved[rows, rng.integers(cube.dim, size=count)] = True
        size = SMALL * (LARGE / SMALL) ** rng.random((count, 1)) * (self.high - self.low)
        steps = rng.standard_normal((count, cube.dim))
        if cube.stepped.any():
            size = np.maximum(size, 0.8 / cube.counts)
            # Redrawing every choice at once would throw the centre away.
            redrawn = cube.unordered & moved & ((chance < 1) | (draws < 0.2))
            points[redrawn] = rng.random(redrawn.sum())
            moved &= ~cube.unordered
        return cube.snap(np.minimum(np.maximum(points + moved * size * steps, self.low), self.high))

    def _inside(self, pool: Array) -> Array:
        """A pool that has mostly missed a narrow region is drawn in toward the best start."""
        if not (self._region.sides or self.cube.violation):
            return pool
        admitted = self.admits(pool)
        if admitted.sum() >= 32:
            return pool[admitted]
        homes = np.vstack([self.starts, pool[admitted], self.cube.anchors])
        home = homes[self.admits(homes)][:1]
        if not len(home):
            return home
        return self.cube.pull_inside(pool, np.repeat(home, len(pool), axis=0), self.admits)
