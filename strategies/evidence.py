"""What a leaf is shown of the history: results, and a few points of each curve."""

from typing import NamedTuple

import numpy as np

from grovetune.strategies.arrays import Array, evenly, smallest
from grovetune.strategies.curves import MILESTONES
from grovetune.strategies.history import History
from grovetune.strategies.model.surrogate import Evidence

POSITIONS = np.array(MILESTONES, float)
# With curves a GP is rebuilt for each suggestion. Neither 100 rows nor 160 changed the regret.
FEWEST_ROWS, ROWS_FOR_A_PARAMETER = 120, 2.5
SPARE_ROWS = 24  # for curves, however many whole results there are
LINKS = 8  # trials whose earlier steps are shown, beside four for each that is not whole


class _Rows(NamedTuple):
    ids: Array
    points: Array
    outcomes: Array
    positions: Array

    def __add__(self, other: "_Rows") -> "_Rows":  # type: ignore[override]
        return _Rows(*map(np.concatenate, zip(self, other, strict=True)))

    def only(self, chosen: Array) -> "_Rows":
        return _Rows(*(column[chosen] for column in self))


def gather(history: History, rows: Array, pending: Array, most: int | None) -> Evidence:
    """The results at ``rows``, and how far the trials at the ``pending`` points have got."""
    columns = history.trial_ids, history.points, history.outcomes, history.positions
    latest = _Rows(*columns).only(rows) + _running(history, pending)
    whole = np.isinf(latest.positions)
    if whole.all():
        return Evidence(latest.points, latest.outcomes, history.objectives)
    usual = max(FEWEST_ROWS, ROWS_FOR_A_PARAMETER * history.cube.dim, whole.sum() + SPARE_ROWS)
    found = latest + _earlier(history, latest)
    found = found.only(_thinned(found.outcomes[:, : history.objectives], most or int(usual)))
    unrun = history.curves.unrun(found.ids, found.positions)
    return Evidence(found.points, found.outcomes, history.objectives, unrun=unrun)


def _running(history: History, pending: Array) -> _Rows:
    curves, cube = history.curves, history.cube
    ids = np.fromiter(history.running if curves else (), int)
    ids = ids[curves.reached[ids] >= curves.first_rung]
    points = np.array([history.running[each] for each in ids]).reshape(-1, cube.dim)
    rows = _Rows(ids, points, curves.latest[ids], POSITIONS[curves.reached[ids]])
    return rows.only(np.isin(cube.keys(points), cube.keys(pending))) if len(ids) else rows


def _earlier(history: History, latest: _Rows) -> _Rows:
    """Where the trials stood at the step where most are stopped, and halfway to their latest.

    Only good trials go far, so without these the model would credit the step with their lead.
    """
    curves = history.curves
    reached = curves.reached[latest.ids]
    partial = reached[np.isfinite(latest.positions) & (reached >= 0)]
    if not len(partial):
        return latest.only(partial)
    usual = np.bincount(partial).argmax()
    # A few curves that are still running need only a few others to be compared with.
    wanted = np.arange(len(reached))[::-1][: LINKS + 4 * len(partial)]
    past, far = wanted[reached[wanted] > usual], wanted[reached[wanted] > usual + 2]
    index, milestones = np.append(past, far), np.append(np.full(len(past), usual), reached[far] - 2)
    ids = latest.ids[index]
    rows = _Rows(ids, latest.points[index], curves.outcomes[ids, milestones], POSITIONS[milestones])
    return rows.only(~np.isnan(rows.outcomes[:, 0]))


def _thinned(values: Array, most: int) -> Array:
    """The best by any objective, and as many again spread over the rest."""
    rows = np.arange(len(values))
    if len(rows) <= most:
        return rows
    best = smallest(values.argsort(axis=0).argsort(axis=0).min(axis=1), most // 2)
    return np.append(best, evenly(np.delete(rows, best), most - len(best)))
