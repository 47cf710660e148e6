"""The encoded search space: which points exist, which are the same, and what a model sees."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from grovetune.strategies.arrays import Array, smallest
from grovetune.strategies.axis import Axis

# An inactive parameter always sits here, so it adds nothing to a distance or an identity.
INACTIVE = 0.5


class Cube:
    """Axes, parents before their children, and the constraints between them.

    ``violation`` gives, for each point, how far it is from meeting every constraint.
    """

    def __init__(
        self, axes: Sequence[Axis], violation: Callable[[Array], Array] | None = None
    ) -> None:
        self.axes = list(axes)
        self.dim = len(axes)
        self.violation = violation
        self.unordered = np.array([axis.unordered for axis in axes], bool)
        self.stepped = np.array([axis.step is not None for axis in axes], bool)
        self.counts = np.array([axis.count for axis in axes], float)
        self.ordered_columns = np.flatnonzero(~self.unordered)
        self.choice_columns = np.flatnonzero(self.unordered)
        widths = self.counts[self.choice_columns].astype(int)
        # The parameter behind each feature: ordered ones first, then the one-hot blocks.
        self.owner = np.concatenate([self.ordered_columns, np.repeat(self.choice_columns, widths)])
        self._block_starts = len(self.ordered_columns) + np.cumsum(widths) - widths
        self._children = [(j, axis.parent) for j, axis in enumerate(axes) if axis.parent]
        self._roots = [j for j, axis in enumerate(axes) if not axis.parent]
        self._branches: dict[int, dict[int, list[int]]] = {}  # parent, option: children
        for child, (parent, options) in self._children:
            for option in options:
                self._branches.setdefault(parent, {}).setdefault(option, []).append(child)
        self._grids = []
        scales = {j: (axis.scale, axis.knots) for j, axis in enumerate(axes) if axis.step}
        for scale in sorted(set(scales.values())):
            columns = [j for j in scales if scales[j] == scale]
            self._grids.append((np.array(columns), Axis.stack([axes[j] for j in columns])))
        self._mixers = np.random.default_rng(0).integers(2**64, size=self.dim, dtype=np.uint64) | 1
        self.anchors = self._find_allowed() if violation else np.empty((0, self.dim))

    @property
    def conditional(self) -> bool:
        return bool(self._children)

    @property
    def parents(self) -> list[int]:
        """The columns on which other parameters depend."""
        return list(self._branches)

    def snap(self, points: Array) -> Array:
        """The real points nearest to these: in bounds, on each grid, inactive axes at rest."""
        points = np.minimum(np.maximum(points, 0.0), 1.0)
        for columns, grid in self._grids:
            points[:, columns] = grid.cell(grid.multiple(points[:, columns]))
        if self._children:
            points[~self.active(points)] = INACTIVE
        return points

    def active(self, points: Array) -> Array:
        active = np.ones(points.shape, bool)
        chosen = {j: self.axes[j].multiple(points[:, j, None]) for j in self._branches}
        for child, (parent, options) in self._children:
            active[:, child] = active[:, parent] & (chosen[parent] == options).any(axis=1)
        return active

    def allows(self, points: Array) -> Array:
        return self.violation(points) <= 0 if self.violation else np.ones(len(points), bool)

    def keys(self, points: Array) -> Array:
        """A 64-bit identity for each snapped point, to about nine digits an axis."""
        return np.rint(points * 2.0**30).astype(np.uint64) @ self._mixers

    def key(self, point: Array) -> int:
        return int(self.keys(point[None])[0])

    def features(self, points: Array) -> Array:
        """Ordered axes as they are, then one-hot blocks whose options lie 1 apart."""
        if not len(self.choice_columns):
            return points
        features = np.zeros((len(points), len(self.owner)))
        features[:, : len(self.ordered_columns)] = points[:, self.ordered_columns]
        counts = self.counts[self.choice_columns]
        options = np.minimum(points[:, self.choice_columns] * counts, counts - 1).astype(int)
        features[np.arange(len(points))[:, None], self._block_starts + options] = math.sqrt(0.5)
        return features

    def place(self, uniform: Array, rng: np.random.Generator) -> Array:
        """Turn uniform draws into allowed points, honouring the weights of choices."""
        points = uniform.copy()
        for j, axis in enumerate(self.axes):
            if axis.weights:
                edges = np.cumsum(axis.weights) / sum(axis.weights)
                points[:, j] = axis.cell(np.searchsorted(edges[:-1], uniform[:, j], "right"))
        points = self.snap(points)
        if not self.violation:
            return points
        # Fresh draws keep the sample uniform; a sliver of a space needs a walk from inside it.
        outside = np.flatnonzero(~self.allows(points))
        spare = self.snap(rng.random((min(64 * len(outside), 4096), self.dim)))
        spare = spare[self.allows(spare)][: len(outside)]
        points[outside[: len(spare)]] = spare
        return self.pull_inside(points, rng.choice(self.anchors, len(points)), self.allows)

    def pull_inside(self, points: Array, targets: Array, admits: Callable[[Array], Array]) -> Array:
        """Move each point that is not admitted toward its admitted target until it is."""
        points, moving = points.copy(), points.copy()
        outside = np.flatnonzero(~admits(points))
        for _ in range(12):
            if not len(outside):
                break
            moving[outside] = (moving[outside] + targets[outside]) / 2
            points[outside] = self.snap(moving[outside])
            outside = outside[~admits(points[outside])]
        points[outside] = targets[outside]
        return points

    def has_room(self) -> bool:
        """False if the constraints leave only a surface, which no float can be steered along."""
        rng = np.random.default_rng(0)
        points = np.repeat(self.anchors, 16, axis=0)
        moved = np.abs(points + 1e-9 * rng.normal(size=points.shape) * ~self.stepped)
        return bool(self.allows(self.snap(1 - np.abs(1 - moved))).mean() > 0.01)

    def size(self) -> float:
        """How many points exist before constraints; infinite with any continuous axis."""
        return math.prod(map(self._ways, self._roots))

    def enumerate(self) -> Iterator[Array]:
        """Every allowed point of a finite cube, in blocks, the last axis varying fastest."""
        cells = self._walk(self._roots, np.full(self.dim, INACTIVE))
        while block := list(itertools.islice(cells, 512)):
            points = np.array(block)
            yield points[self.allows(points)]

    def _ways(self, column: int) -> float:
        branches = self._branches.get(column, {}).values()
        extra = sum(math.prod(map(self._ways, children)) - 1 for children in branches)
        return float(self.counts[column]) + extra

    def _walk(self, columns: list[int], point: Array) -> Iterator[Array]:
        if not columns:
            yield point.copy()
            return
        column, axis = columns[0], self.axes[columns[0]]
        for multiple in range(axis.first, axis.last + 1):
            point[column] = axis.cell(multiple)
            children = self._branches.get(column, {}).get(multiple, [])
            yield from self._walk(children + columns[1:], point)
        point[column] = INACTIVE

    def _find_allowed(self) -> Array:
        """Some allowed points, bred from the least violating ones; none if the search fails."""
        assert self.violation
        rng = np.random.default_rng(0)
        points = self.snap(rng.random((2048, self.dim)))
        for _ in range(200):
            violation = self.violation(points)
            if (violation <= 0).sum() >= 64:
                break
            parents = points[smallest(violation, 32)]
            steps = rng.normal(size=(224, self.dim)) * 10 ** rng.uniform(-3, 0, (224, 1))
            moved = rng.random(steps.shape) < rng.uniform(1 / self.dim, 1, (224, 1))
            points = np.vstack([parents, self.snap(np.tile(parents, (7, 1)) + steps * moved)])
        return points[self.allows(points)][:64]
