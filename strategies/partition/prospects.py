"""Where the default strategy might do better than it has: other options, basins, and averages."""

import numpy as np

from grovetune.strategies.arrays import Array, evenly, smallest, squared_distances
from grovetune.strategies.history import History

INFLUENTIAL = 1.5  # a choice with a longer lengthscale hardly matters
MOST_RIVALS = 4


def rival_options(history: History, best: int, lengthscales: Array) -> list[tuple[int, float]]:
    """The most promising other options of the most influential choice: a column and a position."""
    cube, point = history.cube, history.points[best]
    lengthscales = lengthscales[: cube.dim]
    lengths = np.where(cube.unordered, lengthscales, np.inf)
    # A parent's influence shows in its children's lengthscales rather than in its own.
    lengths[cube.parents] = np.minimum(lengthscales[cube.parents], INFLUENTIAL) / 4
    lengths[~cube.active(point[None])[0] | (cube.counts < 2)] = np.inf
    column = int(lengths.argmin())
    if lengths[column] > INFLUENTIAL:
        return []
    axis, rows = cube.axes[column], evenly(np.arange(len(history)), 1000)
    bests = np.full(int(axis.count), np.inf)
    np.minimum.at(
        bests, axis.multiple(history.points[rows, column]).astype(int), history.merit(rows)
    )
    bests[np.isinf(bests)] = -np.inf  # an untried option may be the best of all
    bests[int(axis.multiple(point[column]))] = np.inf
    options = smallest(bests, min(MOST_RIVALS, len(bests) - 1))
    return [(column, float(axis.cell(option))) for option in options]


def new_basin(history: History, known: list[int]) -> int:
    """A fair result that is far from any better one, and from the rows ``known``."""
    features, rows = history.features, evenly(np.arange(len(history)), 256)
    rows = rows[smallest(history.merit(rows), max(2, int(0.7 * len(rows))))]
    to_better = squared_distances(features[rows], features[rows])
    to_better[np.triu_indices(len(rows))] = np.inf
    to_known = squared_distances(features[rows], features[known])
    return int(rows[np.minimum(to_better.min(axis=1), to_known.min(axis=1)).argmax()])


def centroid(history: History, ranked: Array) -> Array:
    """The mean of some results, best first, weighted as in CMA-ES, with the best one's choices.

    On a rugged slope it cancels ripples that are too fine for a GP to model.
    """
    cube, points = history.cube, history.points[ranked]
    weights = np.log(len(ranked) + 0.5) - np.log(np.arange(1, len(ranked) + 1))
    return cube.snap(np.where(cube.unordered, points[0], weights @ points / weights.sum())[None])[0]
