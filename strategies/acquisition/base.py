"""What every acquisition provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from grovetune.strategies.arrays import Array


class Scores(NamedTuple):
    values: Array  # one a row; higher is better
    gradient: Callable[[], Array]  # by the features; deferred, since most rows never need it


class Acquisition(ABC):
    """A deterministic function of features, built afresh for each candidate."""

    is_log = False  # whether the values are the logarithm of a gain

    @abstractmethod
    def __call__(self, features: Array) -> Scores: ...
