"""A leaf of the default strategy: its best result, its trust region, and how well it is doing."""

from dataclasses import dataclass

from grovetune.strategies.arrays import Array
from grovetune.strategies.partition.base import Leaf
from grovetune.strategies.region import Boundary, Region

# Sides of a trust region, in the unit cube.
FIRST_LENGTH = 0.4
SHORTEST_LENGTH = 0.01
# Lengthscales fitted to local data are unsteady, so they shape the region only by their roots.
STRETCH = 0.5


@dataclass(eq=False)
class Climber(Leaf):
    best: int = -1  # a row of the history
    best_at_last_gain: int = -1
    since_gain: int = 0  # results since a real gain
    since_tiny_gain: int = 0
    resting_until: int = 0  # a length of the history: it found no unseen point
    rests: int = 0
    credit: float = 0.0  # how far it is behind its share of the slots
    length: float = FIRST_LENGTH
    round: int = 0
    tried: int = 0  # results of this round
    wins: int = 0

    def adapt(self, won: bool, round_size: int) -> None:
        """Halve the region after a round with no win, and start afresh once it is tiny."""
        self.tried, self.wins = self.tried + 1, self.wins + won
        if self.tried >= round_size:
            self.length *= 0.5 if not self.wins else 1.5 if self.wins >= 3 else 1
            self.length = min(self.length, 1.0) if self.length > SHORTEST_LENGTH else FIRST_LENGTH
            self.round, self.tried, self.wins = self.round + 1, 0, 0

    def trust(
        self,
        centre: Array | None,
        sides: tuple[tuple[Boundary, bool], ...] = (),
        box: tuple[Array, Array] | None = None,
    ) -> None:
        self.region = Region(sides, box, centre, self.length, STRETCH)


@dataclass(eq=False)
class Rival(Climber):
    column: int = 0
    position: float = 0.0  # of the option that it holds
