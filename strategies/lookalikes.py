"""A trial whose curve follows another's will end like it, if other such pairs have.

A search that has converged proposes near copies of its best config. Each ranks as well as the best
at every step, so no test of rank would ever stop one, and together they can take most of the time.
"""

import numpy as np

from grovetune.strategies.arrays import Array, smallest
from grovetune.strategies.history import History

NEIGHBOURS = 16  # whole trials, among which pairs are sought
FEWEST_PAIRS = 3  # unless the curves are identical, which chance does not explain


def followed_in_vain(history: History, trial_id: int) -> int | None:
    """The trial that a running one follows too closely to gain anything, if any."""
    curves, count = history.curves, history.objectives
    rows, ahead = _most_alike(history, trial_id)
    if len(rows) < 2:
        return None
    # Index 0 is the trial, then come the whole ones, and last any running one.
    ids = np.concatenate([[trial_id], history.trial_ids[rows], ahead])
    apart = _widest_gaps(curves.outcomes[ids, : curves.reached[trial_id] + 1, :count])
    model, whole = 1 + apart[0, 1:, 0].argmin(), slice(1, 1 + len(rows))
    gap = apart[0, model]
    pairs = np.triu((apart[whole, whole] <= gap).all(axis=2), 1)
    if np.isinf(gap).any() or pairs.sum() < (FEWEST_PAIRS if gap.any() else 1):
        return None
    points = [history.running[trial_id], *history.points[rows], *map(history.running.get, ahead)]
    changes = _differences(history.cube.features(np.array(points)))
    stretch = _stretch(changes[0, model], changes[whole, whole][pairs].max(axis=0))
    if stretch is None:
        return None
    ends = history.outcomes[rows]
    margin = stretch * _differences(ends)[pairs].max(axis=0)
    if model > len(rows):  # it may yet break a constraint, so the pairs must agree on those too
        return None if margin.any() else int(ids[model])
    beaten = (history.front_values <= (ends[model - 1] - margin)[:count]).all(axis=1).any()
    return int(ids[model]) if beaten else None


def _most_alike(history: History, trial_id: int) -> tuple[Array, Array]:
    """The rows of the whole trials that were nearest here, and the id of any twin still running."""
    curves = history.curves
    reached = curves.reached[trial_id]
    values = curves.outcomes[:, reached, 0]
    rows = np.flatnonzero(curves.whole[history.trial_ids])
    rows = rows[smallest(np.abs(values[history.trial_ids[rows]] - values[trial_id]), NEIGHBOURS)]
    running = np.fromiter(history.running, int)
    twins = running[(curves.reached[running] > reached) & (values[running] == values[trial_id])]
    return rows, twins[:1]


def _widest_gaps(curves: Array) -> Array:
    """Between each two curves, by objective, over the milestones that the first has."""
    gaps = _differences(curves[:, ~np.isnan(curves[0]).all(axis=1)]).max(axis=2, initial=0)
    return np.where(np.isnan(gaps), np.inf, gaps)


def _stretch(change: Array, seen: Array) -> float | None:
    """A parameter may act only late, so pairs vouch for it only as far as they differed in it."""
    if (change[seen == 0] > 0).any():
        return None
    return float((change[seen > 0] / seen[seen > 0]).max(initial=1))


def _differences(values: Array) -> Array:
    return np.abs(values[:, None] - values)
