"""Earlier sweeps on other data. They say where to start, and pull on the search while trusted."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grovetune.strategies.acquisition.analytic import Leaning
from grovetune.strategies.arrays import Array, evenly, smallest
from grovetune.strategies.cube import INACTIVE, Cube
from grovetune.strategies.history import History
from grovetune.strategies.model.fit import COLD_EVALUATIONS, fit
from grovetune.strategies.model.gp import GP
from grovetune.strategies.model.priors import Hunch, prior
from grovetune.strategies.model.warp import fit_warp, knee_of, normal_scores
from grovetune.strategies.threads import one_thread

MOST_STARTS = 5  # trials that are those sweeps' best configs; they take the design's place
LEADERS = 3  # of each sweep, among which starts are chosen
MOST_PULLING = 5
FIRST_AGREEMENT, FIRST_WEIGHT = 0.7, 4  # what is assumed of a sweep, worth so many results
# The pull on log EI, for each deviation of a trusted sweep. It has halved after so many results,
# and ends after so many, when it would only cost time.
PULL, HALVED_AFTER, ENDS_AFTER = 4.0, 10, 100
HUNCH = 8.0  # the precision of a trusted sweep's log lengthscales
LONGEST = 20.0  # a lengthscale; an unvaried parameter's must not swamp an average


class Source(NamedTuple):
    points: Array  # NaN for a parameter that it did not have
    values: Array  # on any scale; lower is better


class Related:
    def __init__(self, history: History, sources: list[Source]) -> None:
        self._history, cube = history, history.cube
        self._models = [_model(cube, source) for source in sources]
        leaders = [each.points[smallest(each.values, LEADERS)] for each in sources]
        points = _filled(cube, np.vstack([history.points[:0], *leaders]))
        self._leaders = points[cube.allows(points)] if sources else points
        self._starts = 0

    def __bool__(self) -> bool:
        return bool(self._models)

    def next_start(self) -> Array | None:
        """The leader that most improves, over the trusted sweeps, on what has been tried."""
        history = self._history
        if self._starts >= min(len(self._models), MOST_STARTS) or len(history) >= MOST_STARTS:
            return None
        fresh, trust = history.unseen(self._leaders), self.trust()
        if not (len(fresh) and trust.any()):
            return None
        self._starts += 1
        tried = self._opinions(np.vstack([history.points, history.pending_points]))
        opinions = self._opinions(fresh)
        reached = np.minimum(opinions, tried.min(axis=1, initial=np.inf)[:, None])
        return fresh[(trust @ (reached + 0.05 * opinions)).argmin()]  # the last term breaks ties

    def trust(self) -> Array:
        """For each sweep, from 0 to 1: how well it has ordered this one's results."""
        history = self._history
        rows = evenly(np.arange(len(history)), 64)
        agreement = np.full(len(self._models), FIRST_AGREEMENT)
        if len(rows) > 2:
            ours, opinions = _standard(history.merit(rows)), self._opinions(history.points[rows])
            seen = np.array([_standard(each) @ ours for each in opinions])
            agreement += (seen - agreement) * len(rows) / (len(rows) + FIRST_WEIGHT)
        return np.maximum(agreement, 0) ** 2

    def guidance(self) -> tuple[list[Leaning], Hunch | None]:
        young = self._models and len(self._history) <= ENDS_AFTER
        if not (young and (trust := self.trust()).any()):
            return [], None
        return self._leanings(trust), self._hunch(trust)

    def _leanings(self, trust: Array) -> list[Leaning]:
        count, top = len(self._history), smallest(-trust, MOST_PULLING)
        weights = trust / trust[top].sum() * trust.max() * PULL / (1 + count / HALVED_AFTER)
        return [Leaning(self._models[k], weights[k]) for k in top if weights[k] > 0.02]

    def _hunch(self, trust: Array) -> Hunch:
        """Which parameters mattered in the trusted sweeps. A few results cannot show that."""
        logs = np.minimum([gp.hyper.to_logs()[:-2] for gp in self._models], math.log(LONGEST))
        return Hunch(np.average(logs, axis=0, weights=trust), HUNCH * float(trust.max()))

    def _opinions(self, points: Array) -> Array:
        features = self._history.cube.features(points)
        return np.array([gp.predict(features).mean for gp in self._models])


def _standard(values: Array) -> Array:
    """Ranks, such that the product of two sets is their correlation."""
    values = normal_scores(values)
    values = values - values.mean()
    return values / (np.linalg.norm(values) or 1.0)


def _filled(cube: Cube, points: Array) -> Array:
    return cube.snap(np.nan_to_num(points, nan=INACTIVE))


@one_thread()
def _model(cube: Cube, source: Source) -> GP:
    values = source.values
    # Its broad shape carries over, and not the fine detail round its own best.
    values = fit_warp(values, float(values.min()), knee_of(values, share=0.5))(values)
    features = cube.features(_filled(cube, source.points))
    beliefs = prior("broad", cube.dim, len(cube.ordered_columns))
    hyper = fit(features, values, cube.owner, beliefs, None, COLD_EVALUATIONS, Counter()).hyper
    # It has no opinion on a parameter that it never varied.
    lengthscales = np.where(np.isnan(source.points).all(axis=0), 1e6, hyper.lengthscales)
    return GP(features, values, replace(hyper, lengthscales=lengthscales), cube.owner)
