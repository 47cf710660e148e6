"""TreeBO (Schneider and Welch, arXiv 2605.00237), with our own constants."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.leaf import Proposal
from grovetune.strategies.model.warp import knee_of
from grovetune.strategies.partition.base import (
    MODEL_FAILED,
    NOTHING_NEW,
    Leaf,
    Partition,
    Work,
    or_none,
)
from grovetune.strategies.partition.boundaries import learn_split
from grovetune.strategies.partition.whole import GlobalGP
from grovetune.strategies.region import Boundary, Region

RETRY_SPLIT_AFTER = 5
MOST_RESCORES = 3


@dataclass(eq=False)
class Node(Leaf):
    boundary: Boundary | None = None
    children: list["Node"] = field(default_factory=list)
    offers: list[tuple[float, Array]] = field(default_factory=list)  # (log EI, point), in order
    stale: bool = True  # whether it must propose again before it can be compared
    scored_against: int = -1  # the incumbent's row when it made its offers
    next_split: int = 0  # its size at the next attempt, after one has failed


class TreeBO(Partition):
    """Every leaf keeps its best offers; the leaf whose offer promises most gets the trial."""

    design = "latin"
    recipe = GlobalGP.recipe

    def start(self) -> None:
        self.capacity = self.options.leaf_size or max(100, 2 * (self.cube.dim + 1))
        self.root = Node("0")
        self.leaves = [self.root]
        self._answered = False  # whether leaves have answered since the last pick
        self._rescores = 0

    @property
    def initial(self) -> float:
        return max(min(10 * self.cube.dim, 60), self.cube.dim + 1)

    def observe(self, rows: Array) -> None:
        self._route(self.root, rows)

    def plan(self, count: int) -> list[Work]:
        if any(leaf.busy for leaf in self.leaves):
            return []
        # Results may arrive faster than leaves answer, so an answer is always used once.
        if self._answered or not any(leaf.stale for leaf in self.leaves):
            count -= self._pick(count)
        if not count:
            return []
        stale = [leaf for leaf in self.leaves if leaf.stale]
        full = [leaf for leaf in stale if len(leaf.members) >= max(self.capacity, leaf.next_split)]
        if full:
            return [self._split(leaf) for leaf in full]
        # Leaves are compared by score, so they share one incumbent and one warp.
        history = self.history
        values = history.outcomes[~np.isnan(history.outcomes[:, 0]), 0]
        anchor = (float(values.min()), knee_of(values))
        return [self._refresh(leaf, count, anchor) for leaf in stale]

    def _pick(self, count: int) -> int:
        self._answered = False
        for picked in range(count):
            leaf = max(
                self.leaves, key=lambda leaf: leaf.offers[0][0] if leaf.offers else -math.inf
            )
            if not leaf.offers:
                self.candidates.fall_back(MODEL_FAILED if self.errors_in_a_row else NOTHING_NEW)
                return picked + 1
            # A better incumbent can only lower EI, so an old score is an upper bound.
            if leaf.scored_against != self._incumbent and self._rescores < MOST_RESCORES:
                self._rescores += 1
                leaf.stale = True
                return picked
            self._rescores = 0
            accepted = self.offer(leaf, leaf.offers.pop(0)[1])
            if not accepted or not leaf.offers:
                leaf.stale = True
                return picked + accepted
        return count

    @property
    def _incumbent(self) -> int:
        return int(self.history.front[-1]) if len(self.history.front) else -1

    def _refresh(self, leaf: Node, count: int, anchor: tuple[float, float]) -> Work:
        members = np.array(leaf.members)
        if leaf is not self.root:
            points = self.history.points[members]
            margin = 0.1 * np.ptp(points, axis=0) + np.maximum(
                1 / self.cube.counts, self.cube.unordered
            )
            box = np.maximum(points.min(0) - margin, 0), np.minimum(points.max(0) + margin, 1)
            leaf.region = replace(leaf.region, box=box)
        leaf.stale, leaf.scored_against = False, self._incumbent

        def receive(proposal: Proposal) -> None:
            leaf.offers = list(zip(proposal.scores, proposal.points, strict=False))
            # A failed model is tried again next time; a leaf with no points left is not.
            leaf.stale |= proposal.error is not None
            self._answered = True

        rows = self.borrow(self.thin(members, self.capacity), self.capacity)
        return self.propose(
            leaf, count, rows, self.best(members), self.history.front_values, anchor, receive
        )

    def _split(self, leaf: Node) -> Work:
        members = np.array(leaf.members)
        points = self.history.points[members]
        job = partial(
            or_none,
            learn_split,
            points,
            self.cube.features(points),
            self.history.merit(members),
            smallest_child=max(5, math.ceil(self.capacity / 10)),
            forced=len(members) >= 1.5 * self.capacity,
        )
        leaf.busy = True

        def done(boundary: Boundary | None) -> None:
            leaf.busy, leaf.next_split = False, len(leaf.members) + RETRY_SPLIT_AFTER
            if boundary is None:
                return
            leaf.boundary = boundary
            for side in (False, True):
                region = Region(sides=(*leaf.region.sides, (boundary, side)))
                leaf.children.append(Node(f"{leaf.name}.{side:d}", region, memory=leaf.memory))
            self.leaves.remove(leaf)
            self.leaves.extend(leaf.children)
            self._route(leaf, np.array(leaf.members))

        return Work(job, done)

    def _route(self, top: Node, rows: Array) -> None:
        waiting = [(top, rows)]
        while waiting:
            node, rows = waiting.pop()
            if node.boundary is None:
                node.members += rows.tolist()
                node.unfitted += len(rows)
                node.stale = True
                continue
            points = self.history.points[rows]
            side = node.boundary.side(points, self.cube.features(points))
            parts = zip(node.children, (rows[~side], rows[side]), strict=True)
            waiting += [(child, part) for child, part in parts if len(part)]
