"""How many trials a cluster can run."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

# Tune's own loop sets the pace of shorter trials, and more nodes would not help them.
SHORT_TRIAL = 0.25
MOST_GROWTH = 32  # places asked for beyond those that exist, if no concurrency is set


@dataclass(frozen=True)
class Capacity:
    nodes: int = 0
    room: int = 0  # trials that fit at once
    needs: tuple[tuple[str, float], ...] = ()  # of one trial
    largest: tuple[tuple[str, float], ...] = ()  # the most of each needed resource on one node
    taken: int = 0  # of that room, by other jobs
    booting: int = 0  # nodes that an autoscaler is trying to add

    @classmethod
    def of(cls, supplies: list[dict[str, float]], bundles: list[dict[str, float]]) -> "Capacity":
        """``supplies`` are the nodes' resources. Each of a trial's ``bundles`` needs one node."""
        total: Counter[str] = Counter()
        for bundle in bundles:
            total.update(bundle)
        needs, pools = dict(+total), supplies
        if sum(map(bool, bundles)) > 1:  # they may be spread, so the nodes count as one
            pools = [{name: sum(each.get(name, 0) for each in supplies) for name in needs}]
        fits = (
            min((each.get(name, 0) / need + 1e-9 for name, need in needs.items()), default=1)
            for each in pools
        )
        largest = {k: max((each.get(k, 0) for each in supplies), default=0) for k in needs}
        room = sum(map(int, fits))
        return cls(len(supplies), room, tuple(needs.items()), tuple(largest.items()))

    def slots(self, concurrency: int | None) -> int:
        return min(self.room - self.taken, concurrency or self.room)

    def places_to_ask_for(self, concurrency: int | None, seconds: float | None) -> int:
        """When a typical trial takes ``seconds``. An autoscaler adds nodes for those that wait."""
        if self.room and seconds is not None and seconds < SHORT_TRIAL:
            return min(self.room, concurrency or self.room)
        return concurrency or self.room + min(max(self.room, 1), MOST_GROWTH)

    def shortage(self) -> str:
        def listed(amounts: Any) -> str:
            return ", ".join(f"{amount:g} {name}" for name, amount in amounts)

        both = list(zip(self.needs, self.largest, strict=True))
        lacking = [(need, most) for need, most in both if need[1] > most[1]]
        needs, largest = zip(*(lacking or both), strict=True)
        return (
            f"resources: a trial needs {listed(needs)} on one node, but the most that any "
            f"node has is {listed(largest)}; lower resources, or add such a node"
        )
