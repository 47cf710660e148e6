"""The axis-tree retelling of SPBOpt: boxes with quotas, the best one refined, laggards rested."""

import math
from dataclasses import dataclass

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.partition.base import Leaf, Partition, Work
from grovetune.strategies.partition.boundaries import Cut
from grovetune.strategies.region import Region

LAG = 0.2  # of the range of all results
ROUNDS_TO_DORMANCY = 3
DORMANT_PERIOD = 5


@dataclass(eq=False)
class Box(Leaf):
    score: float = 0.0  # its best result's place between the best (0) and worst (1) of all
    last_for: int = 0  # rounds running in which it came last
    dormant: bool = False
    spent: bool = False  # sampling finds no unseen point in it


class AxisTree(Partition):
    design = "latin"

    def start(self) -> None:
        whole = Box("0", Region(box=(np.zeros(self.cube.dim), np.ones(self.cube.dim))))
        self.boxes = [quarter for half in self._cut(whole) for quarter in self._cut(half)]
        self._rounds = 0  # of slots dealt
        self._judged = 0  # results that belong to finished rounds
        self._since_cut = 0
        self._cursor = 0  # where dealing resumes

    @property
    def initial(self) -> float:
        return self.options.batch

    def observe(self, rows: Array) -> None:
        for box in self.boxes:
            self._adopt(box, rows)
        rounds = (len(self.history) - self._judged) // self.options.batch
        if rounds:
            self._judged += rounds * self.options.batch
            self._end_round(rounds)

    def plan(self, count: int) -> list[Work]:
        work = []
        for box, slots in self.share_slots(count, self.deal).items():
            if box.members:
                members = np.array(box.members)
                rows = self.thin(members, self.options.leaf_size or max(128, self.cube.dim + 1))
                rows = self.borrow(rows, max(self.cube.dim + 1, 2))
                work.append(self.propose(box, slots, rows, self.best(members)))
            else:
                for _ in range(slots):
                    self.sample(box)
        return work

    def sample(self, leaf: Leaf, fallback: str | None = None) -> bool:
        assert isinstance(leaf, Box)
        leaf.spent = not super().sample(leaf, fallback)
        return not leaf.spent

    def deal(self) -> list[Box]:
        """One round of slots: empty boxes, the best box's quota, then the others in turn."""
        batch = self.options.batch
        self._rounds += 1
        boxes = [box for box in self.boxes if not box.spent] or self.boxes
        awake = [box for box in boxes if not box.dormant] or boxes
        best = min(awake, key=lambda box: box.score if box.members else math.inf)
        slots = [box for box in awake if not box.members and box is not best]
        slots += [best] * max(2, math.ceil(batch / len(awake)))
        dormant = [box for box in boxes if box.dormant]
        if dormant and self._rounds % DORMANT_PERIOD == 0:
            slots.append(dormant[self._rounds // DORMANT_PERIOD % len(dormant)])
        others = [box for box in awake if box is not best] or [best]
        while len(slots) < batch:
            slots.append(others[self._cursor % len(others)])
            self._cursor += 1
        return slots[:batch]

    def _end_round(self, rounds: int) -> None:
        ranked = self._rank()
        awake = [box for box in ranked if not box.dormant]
        for box in ranked:
            box.last_for = box.last_for + 1 if awake and box is awake[-1] else 0
            box.dormant = box.score > LAG and (box.dormant or box.last_for >= ROUNDS_TO_DORMANCY)
        self._since_cut += rounds
        # More than one cut is due only when a stored history arrives all at once.
        while self._since_cut >= 2 and len(ranked[0].members) >= 2 * self.cube.dim:
            best, self._since_cut = ranked[0], self._since_cut - 2 if rounds > 1 else 0
            at = self.boxes.index(best)
            self.boxes[at : at + 1] = halves = self._cut(best)
            if len(halves) == 1:
                break
            ranked = self._rank()
            self._slots.clear()

    def _rank(self) -> list[Box]:
        merit = self.history.merit(np.arange(len(self.history)))
        best, span = merit.min(), np.ptp(merit) or 1.0
        ranked = [box for box in self.boxes if box.members]
        for box in ranked:
            box.score = float((merit[box.members].min() - best) / span)
        return sorted(ranked, key=lambda box: box.score)

    def _cut(self, box: Box) -> list[Box]:
        """Halve a box on a random input, among those with room for a value on each side."""
        assert box.region.box
        low, high = box.region.box
        roomy = np.flatnonzero(high - low > np.maximum(1.5 / self.cube.counts, 1e-6))
        if not len(roomy):
            return [box]
        column = int(self.rng.choice(roomy))
        cut = Cut(column, float(low[column] + high[column]) / 2)
        halves = []
        for side in (False, True):
            corners = low.copy(), high.copy()
            corners[not side][column] = cut.threshold
            region = Region((*box.region.sides, (cut, side)), corners)
            halves.append(Box(f"{box.name}.{side:d}", region, memory=box.memory))
            self._adopt(halves[-1], np.array(box.members, int))
        return halves

    def _adopt(self, box: Box, rows: Array) -> None:
        rows = rows[box.region.encloses(self.cube, self.history.points[rows])]
        box.members += rows.tolist()
        box.unfitted += len(rows)
