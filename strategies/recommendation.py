"""Seeing through noise: which evaluated point is really best, and how good it is."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from grovetune.strategies.arrays import Array, smallest
from grovetune.strategies.cube import Cube
from grovetune.strategies.model.fit import fit
from grovetune.strategies.model.priors import prior
from grovetune.strategies.model.warp import fit_warp, knee_of

FEWEST, MOST = 12, 200  # results behind the model
# This share of a result's departure from the model is taken to be real. Ranking by the model's
# mean alone lost to the best measured trial on rugged functions.
RUGGED = 0.35


@dataclass(frozen=True)
class Estimates:
    """True values at ``rows``, with 95% intervals."""

    rows: Array
    mean: Array
    low: Array
    high: Array
    order: Array  # lower is better


def estimate(cube: Cube, points: Array, values: Array, leaders: Array) -> Estimates | None:
    """Model the noisy rows ``leaders`` and their neighbours. None if they are too few."""
    if len(values) < FEWEST or values.min() == values.max():
        return None
    features = cube.features(points)
    # Neighbours are chosen by place alone: choosing them by value would keep only the lucky.
    centre = np.median(features[leaders], axis=0)
    rows = smallest(((features - centre) ** 2).sum(axis=1), MOST - len(leaders))
    rows = np.union1d(rows, leaders)
    features, values = features[rows], values[rows]
    # A knee well above the best keeps the noise there even, and still tames the worst results.
    warp = fit_warp(values, float(values.min()), 4 * knee_of(values))
    beliefs = prior("broad", cube.dim, 0)
    loose = replace(beliefs, centre=np.append(beliefs.centre[:-1], -3.0))
    gp = fit(features, warp(values), cube.owner, loose, None, 25, Counter())
    at = gp.predict(features)
    order = at.mean + at.sd / 2 + RUGGED * (gp.values - at.mean)
    mean, low, high = (warp.invert(at.mean + z * at.sd) for z in (0, -1.96, 1.96))
    return Estimates(rows, mean, low, high, order)
