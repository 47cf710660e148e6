"""The points that are ready to run, and the count of those that no model chose."""

from collections import Counter, deque
from typing import NamedTuple

from grovetune.strategies.arrays import Array
from grovetune.strategies.design import Design
from grovetune.strategies.history import History


class Candidate(NamedTuple):
    point: Array
    source: str  # "design", "related", "model" or "fallback"
    region: str = ""


class Candidates:
    """A ready point already counts as running, so later ones keep away from it."""

    def __init__(self, history: History, design: Design) -> None:
        self.exhausted = False  # whether the space has no unseen point left
        self.fallbacks: Counter[str] = Counter()
        self._history, self.design = history, design
        self._ready: deque[Candidate] = deque()

    def __len__(self) -> int:
        return len(self._ready)

    def add(self, candidate: Candidate) -> bool:
        """Make a point ready, unless it has been seen."""
        if self._history.has(candidate.point):
            return False
        self._history.promise(candidate.point)
        self._ready.append(candidate)
        return True

    def add_from_design(self, source: str = "design") -> bool:
        point = None if self.exhausted else self.design.next()
        self.exhausted = point is None
        return point is not None and self.add(Candidate(point, source))

    def fall_back(self, reason: str) -> None:
        """Make a space-filling point ready in place of a model's."""
        if self.add_from_design("fallback"):
            self.fallbacks[reason] += 1

    def pop(self) -> Candidate | None:
        return self._ready.popleft() if self._ready else None
