"""Everything a strategy knows: finished points, running ones, and the best so far."""

import numpy as np

from grovetune.strategies.arrays import Array, Column
from grovetune.strategies.cube import Cube
from grovetune.strategies.curves import Curves


class History:
    """Results by row. An outcome is the objectives, then the constraints (met when <= 0).

    A row belongs to a trial, and several may share a point. It also has the position that a
    stopped trial reached (infinite for a whole one). A failed trial's outcome is all NaN.
    ``front`` holds the rows of the feasible results that no other beats: one row for one
    objective, the Pareto front for several.
    """

    def __init__(self, cube: Cube, objectives: list[str], constraints: list[str]) -> None:
        self.cube = cube
        self.outcome_names = [*objectives, *constraints]
        self.objectives = len(objectives)
        self.constraints = len(constraints)
        self.front = np.empty(0, int)
        self.curves = Curves(len(self.outcome_names))
        self.running: dict[int, Array] = {}  # points, by trial id
        self.noisy = False  # whether a point is known to give other values each time
        self.successes = 0
        self.stopped = 0
        self.ties = 0  # results equal to the best
        self._points = Column(cube.dim)
        self._features = Column(len(cube.owner))
        self._outcomes = Column(len(self.outcome_names))
        self._trial_ids = Column(dtype=int)
        self._positions = Column()
        self._times = Column(2)  # seconds so far, and for each further position
        self._promised: dict[int, Array] = {}  # by key: ready, and with no trial yet
        self._keys = Column(dtype=np.uint64)
        self._seen: set[int] = set()

    def __len__(self) -> int:
        return len(self.points)

    @property
    def points(self) -> Array:
        return self._points.rows

    @property
    def features(self) -> Array:
        if not len(self.cube.choice_columns):
            return self.points
        for row in self.cube.features(self.points[len(self._features.rows) :]):
            self._features.append(row)
        return self._features.rows

    @property
    def outcomes(self) -> Array:
        return self._outcomes.rows

    @property
    def trial_ids(self) -> Array:
        return self._trial_ids.rows

    @property
    def positions(self) -> Array:
        return self._positions.rows

    def whole_seconds(self) -> Array:
        """How long each trial took, or would have taken to its end. NaN where unknown."""
        seconds, pace = self._times.rows.T
        lengths = self.curves.lengths_of(self.trial_ids, self.curves.length)
        short_by = np.maximum(lengths - self.positions, 0)
        return seconds + np.where(short_by == 0, 0, pace * short_by)

    @property
    def taken(self) -> Array:
        """The keys of every point that must not be proposed again."""
        return self._keys.rows

    @property
    def pending_points(self) -> Array:
        pending = [*self.running.values(), *self._promised.values()]
        return np.array(pending).reshape(-1, self.cube.dim)

    def has(self, point: Array) -> bool:
        return self.cube.key(point) in self._seen

    def unseen(self, points: Array) -> Array:
        return points[[key not in self._seen for key in self.cube.keys(points).tolist()]]

    def promise(self, point: Array) -> None:
        """Count a point as running before it has a trial."""
        self._promised[self._take(point)] = point

    def exclude(self, point: Array) -> None:
        """Never propose a point, and expect no result for it."""
        self._promised.pop(self._take(point), None)

    def begin(self, trial_id: int, point: Array) -> None:
        self.exclude(point)
        self.running[trial_id] = point
        self.curves.make_room(trial_id)

    def abandon(self, trial_id: int) -> None:
        """Expect no result from a trial."""
        del self.running[trial_id]

    def record(
        self, trial_id: int, outcome: Array, position: float, times: tuple[float, float]
    ) -> None:
        """Add a running trial's result. Only a whole one can join the front."""
        row = len(self)
        self._points.append(self.running.pop(trial_id))
        self._outcomes.append(outcome)
        self._trial_ids.append(trial_id)
        self._positions.append(position)
        self._times.append(times)
        if not np.isnan(outcome[0]):
            self.successes += 1
            self.stopped += position != np.inf
            if position == np.inf and (outcome[self.objectives :] <= 0).all():
                self._challenge_front(row)

    @property
    def front_values(self) -> Array:
        return self.outcomes[self.front, : self.objectives]

    def merit(self, rows: Array) -> Array:
        """One number a result, lower being better: feasible, then infeasible, then failed."""
        outcomes = self.outcomes[rows]
        merit = outcomes[:, 0].copy() if self.objectives == 1 else self._behind_front(outcomes)
        finished = ~np.isnan(merit)
        if not finished.any():
            return np.zeros(len(rows))
        worst = merit[finished].max()
        spread = (worst - merit[finished].min()) or max(abs(worst), 1.0)
        if self.constraints:
            excess = np.fmax(outcomes[:, self.objectives :], 0)  # an unmeasured one counts as met
            excess = (excess / np.maximum(excess.max(axis=0), 1e-300)).mean(axis=1)
            merit = np.where(excess > 0, worst + spread * excess / 2, merit)
        return np.where(finished, merit, worst + spread)

    def _behind_front(self, outcomes: Array) -> Array:
        """How much all objectives must improve to reach the front, in units of their spread."""
        values = outcomes[:, : self.objectives]
        if not len(self.front):
            return values.sum(axis=1)
        front = self.outcomes[self.front[:: 1 + len(self.front) // 32], : self.objectives]
        spread = np.ptp(front, axis=0)
        spread = np.where(spread > 0, spread, np.maximum(np.abs(front[0]), 1e-12))
        return np.maximum(((values[:, None] - front) / spread).min(axis=2).max(axis=1), 0)

    def _challenge_front(self, row: int) -> None:
        values = self.outcomes[row, : self.objectives]
        rivals = self.front_values
        if (rivals <= values).all(axis=1).any():
            self.ties += bool((rivals == values).all())
        else:
            self.ties = 1
            self.front = np.append(self.front[~(values <= rivals).all(axis=1)], row)

    def _take(self, point: Array) -> int:
        key = self.cube.key(point)
        if key not in self._seen:
            self._seen.add(key)
            self._keys.append(key)
        return key
