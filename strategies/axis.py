"""One parameter's map between its own numbers and [0, 1]."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from grovetune.strategies.arrays import Array

Scale = Literal["linear", "log", "normal", "log_normal", "beta", "quantiles"]

# A normal is searched to 4.75 standard deviations: its quantile function has no ends.
TAIL = 1e-6


@dataclass(frozen=True)
class Axis:
    """A scale, optionally rounded to a grid. Fields may be arrays, to map many axes at once.

    ``a`` and ``b`` are the ends of a linear or log scale, a normal's mean and deviation, or a
    beta's two shapes. ``knots`` are evenly spaced quantiles. A grid holds ``origin`` plus the
    multiples of ``step`` from ``first`` to ``last``.
    """

    scale: Scale
    a: Any
    b: Any
    step: Any = None
    first: Any = 0
    last: Any = 0
    origin: Any = 0
    knots: tuple[float, ...] = ()
    unordered: bool = False
    weights: tuple[float, ...] | None = None
    parent: tuple[int, tuple[int, ...]] | None = None  # a column, and its options that need this

    @classmethod
    def of_options(cls, count: int, **more: Any) -> "Axis":
        return cls("linear", -0.5, count - 0.5, 1, 0, count - 1, **more)

    @classmethod
    def stack(cls, axes: list["Axis"]) -> "Axis":
        names = ("a", "b", "step", "first", "last", "origin")
        columns: dict[str, Any] = {
            name: np.array([getattr(axis, name) for axis in axes], float) for name in names
        }
        return replace(axes[0], **columns)

    @property
    def count(self) -> float:
        return np.inf if self.step is None else self.last - self.first + 1

    def number(self, position: Any) -> Any:
        """The unrounded number at a position."""
        if self.scale == "linear":
            return self.a + position * (self.b - self.a)
        if self.scale == "log":
            return self.a * (self.b / self.a) ** position
        if self.scale == "quantiles":
            return np.interp(position, np.linspace(0, 1, len(self.knots)), self.knots)
        from scipy import special  # slow to import, and most spaces never get here

        if self.scale == "beta":
            return special.betaincinv(self.a, self.b, position)
        normal = self.a + self.b * special.ndtri(np.clip(position, TAIL, 1 - TAIL))
        return normal if self.scale == "normal" else np.exp(normal)

    def position(self, number: Any) -> Any:
        """Where a number lies. A grid's outermost values may lie outside [0, 1]."""
        if self.scale == "linear":
            return (number - self.a) / (self.b - self.a)
        if self.scale == "log":
            return np.log(np.maximum(number / self.a, 1e-300)) / np.log(self.b / self.a)
        if self.scale == "quantiles":
            return np.interp(number, self.knots, np.linspace(0, 1, len(self.knots)))
        from scipy import special

        if self.scale == "beta":
            return special.betainc(self.a, self.b, np.clip(number, 0, 1))
        normal = number if self.scale == "normal" else np.log(np.maximum(number, 1e-300))
        return special.ndtr((normal - self.a) / self.b)

    def multiple(self, position: Any) -> Any:
        """Which multiple of ``step`` a position rounds to."""
        nearest = np.rint((self.number(position) - self.origin) / self.step)
        return np.minimum(np.maximum(nearest, self.first), self.last)

    def on_grid(self, multiple: Any) -> Any:
        return self.origin + multiple * self.step

    def cell(self, multiple: Any) -> Array:
        """The one position that stands for a grid value."""
        return np.minimum(np.maximum(self.position(self.on_grid(multiple)), 0.0), 1.0)
