"""A prior mean that rises toward the ends of the ranges, for data that clearly show it.

Random results seldom lie near any one wall, so a GP takes steep sides for noise, and then expects
the most in the corners. Summed over all parameters, the rise is plain to see.
"""

import math
from typing import Any

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.cube import Cube

FEWEST_ROWS = 30
SCATTERED = 0.25  # the deviation of the rows' positions; uniform ones have 0.29
SURE = 4.0  # standard errors


def rise(features: Any, weights: Any) -> Any:
    """For NumPy or torch. The fourth power leaves the middle of a range level."""
    squares = (2 * features[..., : len(weights)] - 1) ** 2
    return (squares * squares) @ weights


def rise_gradient(features: Array, weights: Array) -> Array:
    gradient = np.zeros(features.shape)
    gradient[:, : len(weights)] = 8 * weights * (2 * features[:, : len(weights)] - 1) ** 3
    return gradient


def fit_rim(cube: Cube, features: Array, values: Array) -> Array | None:
    """A weight for each ordered parameter, by least squares, or None if no rise is certain."""
    # An inactive parameter rests in the middle, so its parent's effect would pass for a rise.
    counted = np.array([not cube.axes[column].parent for column in cube.ordered_columns], float)
    # Results that lie on walls, or in a cluster, were put there by a model, and need no help.
    inside = (np.abs(features[:, : len(counted)] - 0.5) < 0.5).all(axis=1)
    if inside.sum() < max(FEWEST_ROWS, len(values) / 2) or not counted.any():
        return None
    if np.average(features[inside, : len(counted)].std(axis=0), weights=counted) < SCATTERED:
        return None
    x, y = rise(features[inside], counted), values[inside]
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x or 1.0)
    error = np.linalg.norm(y - slope * x) / math.sqrt((len(x) - 2) * (x @ x or 1.0))
    return slope * counted if slope > SURE * error else None
