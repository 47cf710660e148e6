"""The default strategy: a tree that grows from the data, in which leaves earn their share.

* The **root** covers the whole space. While results are few it is one global GP; later it fits
  an even sample of them, and sees the broad shape that local models miss.
* The **lead** is a trust region around the best result, with a GP on the nearest results.
* A **rival** holds the most influential choice at another option, and tries to beat only that
  option's own best. An option's first results say little about how good it can become.
* A **scout** climbs another basin, inside the cell of points nearest to it.

A leaf's share of the trials falls while it makes no real gain. No GP sees more than a fixed
number of results, so the cost of a suggestion does not grow. The constants were chosen by regret
on tuning problems and test functions.
"""

from typing import TypeVar

import numpy as np

from grovetune.strategies.arrays import Array, evenly, smallest, squared_distances
from grovetune.strategies.partition.base import Partition, Work
from grovetune.strategies.partition.boundaries import Cell
from grovetune.strategies.partition.climber import FIRST_LENGTH, Climber, Rival
from grovetune.strategies.partition.prospects import centroid, new_basin, rival_options

LEAF_SIZE, LARGEST_LEAF = 240, 500  # results behind a GP; more only for over 96 parameters
FEWEST_ROWS = 16

# Gains, as shares of the gap between a typical early result and the best.
REAL_GAIN, TINY_GAIN = 0.01, 1e-4

# Shares of the trials, beside the lead's 1. Each halves after so many results with no real gain.
ROOT_SHARE, RIVALS_SHARE, SCOUT_SHARE = 0.15, 0.7, 0.04
PATIENCE, RIVAL_PATIENCE = 100, 20

LEAD_ROUND, SIDE_ROUND = 40, 10  # results between changes to a trust region
CENTROID_EVERY = 10  # of the lead's trials

SCOUTS = 2
SCOUT_LIFE = 40  # results with no real gain
MOST_CELLS = 16  # of climbed basins that are remembered

# A GP that is sure and wrong repeats itself. After so many results with no gain at all, half of
# a leaf's trials come from one whose lengthscales are capped.
STUCK = 8
CAPS = (0.25, 0.5, 1.0)

AnyClimber = TypeVar("AnyClimber", bound=Climber)


class Grove(Partition):
    @property
    def initial(self) -> float:
        return 12 if self.history.stopped else 8  # stopped trials cost less, and say less

    def start(self) -> None:
        self.capacity = self.options.leaf_size or int(
            np.clip(2.5 * self.cube.dim, LEAF_SIZE, LARGEST_LEAF)
        )
        self.root = self.lead = Climber("0")
        self.scouts: list[Climber] = []
        self.rivals: dict[tuple[int, float], Rival] = {}
        self._climbed: list[int] = []  # the best row of each basin that has been left
        self._proposers: dict[int, tuple[Climber, int]] = {}  # by key: the leaf, and its round then
        self._named = 0
        self._lead_turns = 0

    def observe(self, rows: Array) -> None:
        history, root = self.history, self.root
        for row, key in zip(
            rows.tolist(), self.cube.keys(history.points[rows]).tolist(), strict=True
        ):
            if proposer := self._proposers.pop(key, None):
                self._judge(row, *proposer)
        if self.lead is root and len(history) > min(self.capacity, LEAF_SIZE):
            self.lead = self._sprout(Climber(""), root.best)
        root.unfitted += len(rows) * min(self.capacity / len(history), 1)
        self.lead.unfitted += len(rows) * (self.lead is not root)
        root.best = self.lead.best = int(self.best(np.append(max(root.best, 0), rows), 1)[0])

    def plan(self, count: int) -> list[Work]:
        work = []
        for leaf, slots in self.share_slots(count, self._deal).items():
            may_doubt = leaf.since_tiny_gain >= STUCK and (
                leaf is self.root or isinstance(leaf, Rival)
            )
            doubts = may_doubt and self.rng.random() < 0.5
            leaf.longest = float(self.rng.choice(CAPS)) if doubts else None
            if leaf is self.root:
                work.append(self._survey(slots))
            elif leaf is self.lead:
                work += self._refine(slots)
            else:
                work.append(
                    self._contest(leaf, slots)
                    if isinstance(leaf, Rival)
                    else self._scout(leaf, slots)
                )
        return work

    def offered(self, leaf: Climber, point: Array) -> None:
        self._proposers[self.cube.key(point)] = leaf, leaf.round

    def retire(self, leaf: Climber) -> bool:
        """A region may gain new points as it moves, so a leaf is tried again, ever more rarely."""
        if leaf is self.root:
            return False
        leaf.rests += 1
        leaf.resting_until = len(self.history) + 2**leaf.rests
        leaf.length = min(2 * leaf.length, 1.0)
        return True

    def _deal(self) -> list[Climber]:
        """The next slot goes to the leaf that is furthest behind its share."""
        root, lead, cube = self.root, self.lead, self.cube
        shares = {
            root: ROOT_SHARE / (1 + root.since_gain / PATIENCE),
            lead: 1 / (1 + lead.since_gain / PATIENCE),
        }
        single = self.history.objectives == 1  # a front has no one basin to look beyond
        if single and 0 in root.memory and (len(cube.choice_columns) or cube.conditional):
            options = rival_options(self.history, lead.best, root.memory[0].hyper.lengthscales)
            for option in options:
                if option not in self.rivals:
                    self.rivals[option] = self._sprout(
                        Rival("", column=option[0], position=option[1]), lead.best
                    )
                rival = self.rivals[option]
                shares[rival] = (
                    RIVALS_SHARE
                    / len(options)
                    / (1 + rival.since_gain / RIVAL_PATIENCE + (rival.since_tiny_gain / STUCK) ** 2)
                )
        while single and lead is not root and len(self.scouts) < SCOUTS:
            self.scouts.append(self._sprout(Climber(""), new_basin(self.history, self._basins())))
        shares |= dict.fromkeys(self.scouts, SCOUT_SHARE)
        shares = {k: v for k, v in shares.items() if k.resting_until <= len(self.history)}
        total = sum(shares.values())
        for leaf, share in shares.items():
            leaf.credit += share / total
        chosen = max(shares, key=lambda leaf: leaf.credit)
        chosen.credit -= 1
        return [chosen]

    def _survey(self, count: int) -> Work:
        rows = np.arange(len(self.history))
        starts = self.best(rows)
        if len(rows) > self.capacity:
            best = self.best(rows, self.capacity // 8)[: self.capacity // 8]
            rows = np.union1d(evenly(rows, self.capacity - len(best)), best)
        return self.propose(self.root, count, rows, starts)

    def _refine(self, count: int) -> list[Work]:
        lead, history = self.lead, self.history
        if history.objectives > 1 and len(history.front):
            lead.best, lead.members = int(self.rng.choice(history.front)), []
        lead.trust(history.points[lead.best])
        # Between refits its data only grows, so that its GP is extended rather than rebuilt.
        kept = lead.best in lead.members and len(lead.members) <= self.capacity
        if not kept or lead.refit_is_due(len(lead.members)):
            lead.members = self._around(lead.best, self.capacity * 15 // 16).tolist()
        rows = np.array(lead.members)
        before, self._lead_turns = self._lead_turns, self._lead_turns + count
        number = self._lead_turns // CENTROID_EVERY
        # An average cannot be pruned or weighed against a front, so it has no place in those.
        plain = self.recipe.default is None and history.objectives == 1
        if plain and number > before // CENTROID_EVERY:
            mean = centroid(history, self.best(rows, 8 * (1 + number % 3)))
            count -= bool(self.cube.allows(mean[None])[0]) and self.offer(lead, mean)
        return [self.propose(lead, count, rows, self.best(rows))] if count else []

    def _contest(self, rival: Rival, count: int) -> Work:
        history, column = self.history, rival.column
        own = np.flatnonzero(history.points[:, column] == rival.position)
        own = own[self.cube.active(history.points[own])[:, column]]
        starts = self.best(own) if len(own) else np.array([self.lead.best])
        rival.best = int(starts[0])
        low, high = np.zeros(self.cube.dim), np.ones(self.cube.dim)
        low[column] = high[column] = rival.position
        rival.trust(
            history.points[rival.best] if len(own) > self.capacity else None, box=(low, high)
        )
        rows = self._around(rival.best, self.capacity, own) if len(own) else starts
        outcome, pending = history.outcomes[rival.best], history.pending_points
        feasible = not np.isnan(outcome[0]) and (outcome[1:] <= 0).all()
        return self.propose(
            rival, count, self.borrow(rows, min(FEWEST_ROWS, self.capacity)), starts,
            front=outcome[None, :1] if feasible else None,
            pending=pending[pending[:, column] == rival.position],
        )  # fmt: skip

    def _scout(self, scout: Climber, count: int) -> Work:
        history = self.history
        others = [row for row in self._basins() if row != scout.best]
        cell = Cell(history.features[[scout.best, *others]])
        scout.trust(history.points[scout.best], sides=((cell, True),))
        # Better results, even inside its cell, would only draw it toward a known basin.
        rows = np.append(scout.best, self._around(scout.best, 4 * self.capacity))
        merit = history.merit(rows)
        rows = rows[(merit > merit[0]) | (np.arange(len(rows)) == 0)]
        inside = scout.region.encloses(self.cube, history.points[rows])
        own, pending = (
            np.union1d(rows[inside][: self.capacity - 1], scout.best),
            history.pending_points,
        )
        rows = own if len(own) >= FEWEST_ROWS else rows[: min(FEWEST_ROWS, self.capacity)]
        pending = pending[scout.region.encloses(self.cube, pending)]
        return self.propose(scout, count, rows, self.best(own), pending=pending)

    def _judge(self, row: int, leaf: Climber, round_then: int) -> None:
        """Update a leaf's record with a result that it proposed."""
        history = self.history
        if history.objectives > 1:
            won = gained = moved = row in history.front
        else:
            leaf.best_at_last_gain = (
                leaf.best if leaf.best_at_last_gain < 0 else leaf.best_at_last_gain
            )
            new, best, record, lead = history.merit(
                np.array([row, leaf.best, leaf.best_at_last_gain, self.lead.best])
            )
            scale = abs(self._typical() - lead)
            # A scout's gain must be real beside the distance that it has yet to make up.
            real = 0.1 * (record - lead) if leaf in self.scouts else REAL_GAIN * scale
            won, gained, moved = new < best, new < record - real, new < best - TINY_GAIN * scale
            if new < lead and leaf in self.scouts:
                self._dismiss(leaf, self.lead.best)
                self.lead = leaf
            elif new < lead and leaf is not self.lead:
                self.lead.length, self.lead.since_gain = max(self.lead.length, FIRST_LENGTH), 0
        leaf.best, leaf.rests = row if won else leaf.best, 0
        leaf.best_at_last_gain, leaf.since_gain = (
            (row, 0) if gained else (leaf.best_at_last_gain, leaf.since_gain + 1)
        )
        # Most stopped trials were long shots, whose loss does not show the model to be wrong.
        whole = bool(history.positions[row] == np.inf)
        leaf.since_tiny_gain = 0 if moved else leaf.since_tiny_gain + whole
        if leaf is self.root:
            return
        if leaf is self.lead:
            leaf.members.append(row)
        else:
            leaf.unfitted += 1
        # With many workers, results go on arriving from regions that have since been resized.
        if round_then == leaf.round:
            leaf.adapt(won, LEAD_ROUND if leaf is self.lead else SIDE_ROUND)
        if leaf in self.scouts and leaf.since_gain >= SCOUT_LIFE:
            self._dismiss(leaf, leaf.best)

    def _typical(self) -> float:
        values = self.history.outcomes[:LEAF_SIZE, 0]
        values = np.sort(values[~np.isnan(values)])
        return float(values[len(values) // 2]) if len(values) else 0.0

    def _basins(self) -> list[int]:
        return [self.lead.best, *(scout.best for scout in self.scouts), *self._climbed]

    def _around(self, row: int, count: int, among: Array | None = None) -> Array:
        features = self.history.features
        others = features if among is None else features[among]
        nearest = smallest(squared_distances(others, features[row, None])[:, 0], count)
        return nearest if among is None else among[nearest]

    def _sprout(self, leaf: AnyClimber, best: int) -> AnyClimber:
        self._named += 1
        leaf.name, leaf.best = f"0.{self._named}", best
        leaf.memory, leaf.unfitted = self.root.memory, self.capacity
        return leaf

    def _dismiss(self, scout: Climber, basin: int) -> None:
        self.scouts.remove(scout)
        self._climbed = [*self._climbed[1 - MOST_CELLS :], basin]
