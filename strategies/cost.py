"""How long configs take, and what that means when time is short."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grovetune.strategies.acquisition.analytic import Leaning
from grovetune.strategies.arrays import Array, evenly
from grovetune.strategies.history import History
from grovetune.strategies.model.fit import COLD_EVALUATIONS, WARM_EVALUATIONS, fit
from grovetune.strategies.model.gp import GP
from grovetune.strategies.model.priors import prior
from grovetune.strategies.threads import one_thread

FEWEST, RECENT, OLDER = 2, 64, 32  # results behind the model
REFIT_GROWTH = 1.15
NEGLIGIBLE = 0.05  # a spread of log costs
MARGIN = 0.5  # deviations by which a config must be expected to finish in time
WITH_STOPPING = 0.5  # of the power, since most trials never pay their whole cost
FAR_OFF = 2.0  # a limit of so many times the longest trial yet is ignored


class TimeLeft(NamedTuple):
    share: float  # of all the time that there was
    in_all: float  # seconds, summed over trials
    for_one: float  # seconds that a new trial can have
    trials: float  # that may still start


@dataclass(frozen=True)
class InTime:
    """The boundary between the configs that would finish in time and the others."""

    gp: GP
    limit: float  # in the GP's units

    def side(self, points: Array, features: Array) -> Array:
        where = self.gp.predict(features)
        return where.mean + MARGIN * np.sqrt(where.sd**2 + self.gp.hyper.noise) <= self.limit


class CostModel:
    """A GP of the log of a whole trial's seconds. It costs nothing while time is unlimited."""

    def __init__(self, history: History) -> None:
        self.left: TimeLeft | None = None
        self._history = history
        self._gp: GP | None = None
        self._seen = self._seen_at_refit = 0
        self._seconds = np.empty(0)
        self._centre, self._spread, self._quickest = 0.0, 1.0, 0.0

    def leaning(self) -> list[Leaning]:
        """Gains are divided by a power of the cost, which falls to 0 as the time is spent.

        That is cost cooling (Lee et al., arXiv 2003.10870). Time is not scarce if the trials
        that may still start would fit in it anyway.
        """
        gp, left = self._fitted(), self.left
        if not (gp and left) or left.trials * self._seconds.mean() < left.in_all:
            return []
        power = left.share * (WITH_STOPPING if self._history.stopped else 1)
        return [Leaning(gp, power * self._spread)] if power * self._spread > NEGLIGIBLE else []

    def in_time(self) -> InTime | None:
        """None if time rules out no config, or every one."""
        gp, left = self._fitted(), self.left
        if not (gp and left) or left.for_one > FAR_OFF * self._seconds.max() or self.out_of_time:
            return None
        return InTime(gp, (math.log(left.for_one) - self._centre) / self._spread)

    @property
    def out_of_time(self) -> bool:
        """Whether even the quickest configs known would not finish."""
        self._fitted()
        return bool(self.left and self.left.for_one < max(self._quickest, 1e-9))

    def _fitted(self) -> GP | None:
        if self.left and self._seen < len(self._history):
            with one_thread():
                self._fit()
        return self._gp

    def _fit(self) -> None:
        history = self._history
        self._seen, cube = len(history), history.cube
        seconds = history.whole_seconds()
        rows = np.flatnonzero(seconds > 0)
        if len(rows) < FEWEST:
            return
        rows = np.append(evenly(rows[:-RECENT], OLDER), rows[-RECENT:])
        self._seconds, logs = seconds[rows], np.log(seconds[rows])
        self._centre, self._spread = logs.mean(), logs.std()
        if self._spread < NEGLIGIBLE:
            self._gp, self._quickest = None, float(np.median(self._seconds))
            return
        due = self._seen >= REFIT_GROWTH * self._seen_at_refit
        self._seen_at_refit = self._seen if due else self._seen_at_refit
        start = self._gp.hyper if self._gp else None
        self._gp = gp = fit(
            history.features[rows], (logs - self._centre) / self._spread, cube.owner,
            prior("broad", cube.dim, len(cube.ordered_columns)), start,
            WARM_EVALUATIONS * due if start else COLD_EVALUATIONS, Counter(),
        )  # fmt: skip
        known = gp.predict(gp.features)
        bounds = known.mean + 2 * MARGIN * np.sqrt(known.sd**2 + gp.hyper.noise)
        self._quickest = math.exp(self._centre + self._spread * bounds.min())
