"""SPBOpt (Sazanovich et al., arXiv 2012.10335): a trust region inside a learned good region."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from grovetune.strategies.arrays import Array, smallest, squared_distances
from grovetune.strategies.leaf import Recipe
from grovetune.strategies.partition.base import Leaf, Partition, Work, or_none
from grovetune.strategies.partition.boundaries import SupportVectors, learn_path
from grovetune.strategies.region import Region

REBUILD_EVERY = 4  # rounds
RESTART_AFTER = 8  # rounds with no gain
DECAY = 0.4994


@dataclass
class TrustRegion:
    """The side of TuRBO's box: doubled by three good rounds, halved by a run of bad ones."""

    patience: int
    decays: bool
    length: float = 0.8
    successes: int = 0
    failures: int = 0

    def update(self, success: bool) -> None:
        self.successes, self.failures = (
            (self.successes + 1, 0) if success else (0, self.failures + 1)
        )
        if self.successes == 3:
            self.length, self.successes = min(2 * self.length, 2.0), 0
        if self.failures == self.patience:
            self.length, self.failures = self.length / 2, 0
        self.length = max(self.length * (DECAY if self.decays else 1), 1e-6)


class SPBOpt(Partition):
    """A round is ``batch`` finished results, so the method also runs asynchronously."""

    design = "even-latin"
    recipe = Recipe("thompson", warp="rank", prior="turbo", sobol_search=True)

    def start(self) -> None:
        self.leaf = Leaf("0")
        self.trust: TrustRegion | None = None  # None when the path must be built again
        self._opening = 0  # the results from before the first model, which a restart keeps
        self._restart = 0  # the first row since the last restart
        self._judged = 0  # the rows that belong to finished rounds
        self._age = 0  # rounds since the path was built
        self._builds = 0

    @property
    def initial(self) -> float:
        return max(self.options.batch, 24)

    def working_rows(self) -> Array:
        return np.r_[: self._opening, self._restart : len(self.history)]

    def observe(self, rows: Array) -> None:
        self.leaf.unfitted += len(rows)
        if not self._builds:
            self._opening = self._restart = self._judged = len(self.history)
            return
        self.leaf.members += self._inside(rows)
        while self._judged + self.options.batch <= len(self.history):
            self._judged += self.options.batch
            self._end_round()

    def plan(self, count: int) -> list[Work]:
        leaf = self.leaf
        if leaf.busy:
            return []
        if self.trust is None:
            return [self._rebuild()]
        members = np.array(leaf.members)
        best = self.best(members, 1)
        centre = self.history.points[best]
        leaf.region = Region(leaf.region.sides, centre=centre[0], length=self.trust.length)
        # The paper's runs end at 128 results; beyond that we keep the fit's cost bounded.
        gaps = squared_distances(self.history.points[members], centre)[:, 0]
        rows = members[smallest(gaps, self.options.leaf_size or 200)]
        return [self.propose(leaf, count, rows, best)]

    def _end_round(self) -> None:
        batch, end = self.options.batch, self._judged
        if self.trust:
            earlier = np.array([row for row in self.leaf.members if row < end - batch], int)
            self.trust.update(self._beats(np.arange(end - batch, end), earlier, 0.001))
        self._age += 1
        window = end - RESTART_AFTER * batch
        if window >= self._restart:
            earlier = np.r_[: self._opening, self._restart : window]
            if not self._beats(np.arange(window, end), earlier, 0.0):
                self._restart, self.trust = end, None
        # As published, an empty path is rebuilt every round, which also resets the trust region.
        if self._age >= REBUILD_EVERY or not self.leaf.region.sides:
            self.trust = None

    def _beats(self, recent: Array, earlier: Array, margin: float) -> bool:
        if self.history.objectives > 1 or not len(earlier):
            return bool(np.isin(recent, self.history.front).any())
        merit = self.history.merit(np.concatenate([recent, earlier]))
        best = merit[len(recent) :].min()
        return bool(merit[: len(recent)].min() < best - margin * abs(best))

    def _rebuild(self) -> Work:
        leaf, rows = self.leaf, self.working_rows()
        spent = len(rows)
        rows = rows[~np.isnan(self.history.outcomes[rows, 0])]
        features = self.history.features[rows]
        leaf.busy = True

        def done(path: tuple[SupportVectors, ...] | None) -> None:
            leaf.busy, leaf.name = False, f"0.{self._builds}"
            leaf.region = Region(tuple((boundary, True) for boundary in path or ()))
            leaf.members = self._inside(self.working_rows())
            patience = math.ceil(max(4, self.cube.dim) / self.options.batch)
            self.trust = TrustRegion(patience, decays=spent > (self.budget or math.inf) / 2)
            self._age, self._builds = 0, self._builds + 1

        fewest = int(self.design_size)
        return Work(partial(or_none, learn_path, features, self.history.merit(rows), fewest), done)

    def _inside(self, rows: Array) -> list[int]:
        return rows[self.leaf.region.encloses(self.cube, self.history.points[rows])].tolist()
