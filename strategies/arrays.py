"""Array types shared by the mathematics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Column:
    """An array that takes one more row in amortised constant time."""

    def __init__(self, *shape: int, dtype: Any = float) -> None:
        self._rows = np.empty((64, *shape), dtype)
        self._count = 0

    def append(self, row: Any) -> None:
        if self._count == len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty_like(self._rows)])
        self._rows[self._count] = row
        self._count += 1

    @property
    def rows(self) -> Array:
        return self._rows[: self._count]


def smallest(values: Array, count: int) -> Array:
    """Indices of the ``count`` smallest values, smallest first."""
    if count >= len(values):
        return np.argsort(values, kind="stable")
    some = np.argpartition(values, count)[:count]
    return some[np.argsort(values[some], kind="stable")]


def squared_distances(a: Array, b: Array) -> Array:
    """All pairs, as one matrix product. Rounding can leave tiny negatives, hence the ``abs``."""
    out = a @ (-2.0 * b).T
    out += np.einsum("ij,ij->i", a, a)[:, None]
    out += np.einsum("ij,ij->i", b, b)
    return np.abs(out, out=out)


def evenly(rows: Array, count: int) -> Array:
    """At most ``count`` of the rows, evenly spaced."""
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]
