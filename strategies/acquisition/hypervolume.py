"""Expected hypervolume improvement, in closed form over boxes that the front does not dominate."""

import numpy as np

from grovetune.strategies.acquisition.analytic import log_improvement
from grovetune.strategies.acquisition.base import Acquisition, Scores
from grovetune.strategies.arrays import Array
from grovetune.strategies.model.gp import GP

# Boxes multiply with the objectives, so a longer front is thinned evenly to this many points.
FRONT_POINTS = {2: 128, 3: 32, 4: 12, 5: 8, 6: 6}
MARGIN = 0.4
UNREACHED = -1e3  # deviations; it stands for minus infinity


def pareto_front(values: Array) -> Array:
    """The rows that no other beats, once each, in order of the first objective."""
    values = np.unique(values, axis=0)
    no_worse = np.logical_and.reduce([column[:, None] >= column for column in values.T])
    return values[no_worse.sum(axis=1) == 1]


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """The lower and upper corners of boxes that tile the undominated space below ``reference``.

    A point cuts each box that it reaches into a piece for each objective: the part for which that
    is the first one on which the point is beaten.
    """
    count = len(reference)
    lower, upper = np.full((1, count), UNREACHED), reference[None]
    before, own = np.tri(count, k=-1, dtype=bool), np.eye(count, dtype=bool)
    for point in front:
        cut = (upper > point).all(axis=1)
        lows = np.maximum(lower[cut, None], np.where(before, point, -np.inf))
        highs = np.minimum(upper[cut, None], np.where(own, point, np.inf))
        solid = (lows < highs).all(axis=2)
        lower = np.concatenate([lower[~cut], lows[solid]])
        upper = np.concatenate([upper[~cut], highs[solid]])
    return lower, upper


def reference_point(front: Array) -> Array:
    """A little beyond the front's worst corner, so that extending its ends counts as a gain."""
    return front.max(axis=0) + MARGIN * np.maximum(np.ptp(front, axis=0), 1.0)


class LogEHVI(Acquisition):
    """For independent outputs, a box [l, u] gains the product of EI(u) - EI(l) over them."""

    is_log = True

    def __init__(self, gps: list[GP], front: Array, reference: Array) -> None:
        self._gps = gps
        keep = np.unique(np.linspace(0, len(front) - 1, FRONT_POINTS[len(gps)]).astype(int))
        corners = np.array(open_boxes(front[np.argsort(front[:, 0])[keep]], reference))
        distinct = (np.unique(corners[..., m], return_inverse=True) for m in range(len(gps)))
        self._edges = [(edges, at.reshape(2, -1)) for edges, at in distinct]  # NumPy 1 flattens

    def __call__(self, features: Array) -> Scores:
        parts, log_boxes = [], np.zeros((len(features), 1))
        for gp, (edges, (lower, upper)) in zip(self._gps, self._edges, strict=True):
            where = gp.predict(features)
            z = (edges - where.mean[:, None]) / where.sd[:, None]
            log_h, slope = log_improvement(z)
            share = np.minimum(np.exp(log_h[:, lower] - log_h[:, upper]), 1 - 1e-12)
            log_boxes = log_boxes + log_h[:, upper] + np.log1p(-share) + np.log(where.sd)[:, None]
            parts.append((where, z, slope, share, upper, lower))
        top = log_boxes.max(axis=1, keepdims=True)
        boxes = np.exp(log_boxes - top)
        total = boxes.sum(axis=1, keepdims=True)

        def gradient() -> Array:
            result = np.zeros(features.shape)
            for where, z, slope, share, upper, lower in parts:
                weight = boxes / total / (1 - share) / where.sd[:, None]
                by_mean, by_sd = (
                    (weight * (term[:, upper] - share * term[:, lower])).sum(axis=1)
                    for term in (-slope, 1 - slope * z)
                )
                result += where.gradient(by_mean, by_sd)
            return result

        return Scores((top + np.log(total))[:, 0], gradient)
