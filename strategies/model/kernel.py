"""The Matern-5/2 kernel, on inputs that each have a lengthscale and may be stretched at the ends.

``library`` is NumPy, or torch for the BoTorch adapter.
"""

import math
from typing import Any, NamedTuple

import numpy as np

# Inputs are multiplied by ROOT_5 / lengthscale, which leaves no constant in the formulas.
ROOT_5 = math.sqrt(5.0)
# The share of a range, at each end, in which the edge warp does most of its stretching.
EDGE = 0.01


def matern(squared: Any, library: Any = np) -> tuple[Any, Any]:
    """Correlation at squared scaled distances, and its slope.

    The gradient with respect to a scaled input z is ``-slope * (z - other)``.
    """
    distance = library.sqrt(squared)
    decay = library.exp(-distance)
    # In place: on a leaf's matrices, allocating a temporary costs more than the arithmetic.
    slope = distance + 1.0
    slope *= decay
    correlation = squared * (1 / 3)
    correlation *= decay
    correlation += slope
    slope *= 1 / 3
    return correlation, slope


class Scaling(NamedTuple):
    """The map from features x to the kernel's inputs, one weight of each kind a feature:

        z = linear x + low log(EDGE + x) - high log(EDGE + 1 - x) - origin

    The logs are for a parameter given on a linear scale that acts on a log one near an end of
    its range, as weight decay does near 0 and momentum near 1.
    """

    linear: Any
    low: Any
    high: Any
    origin: Any = 0.0

    def __call__(self, features: Any, library: Any = np) -> Any:
        inputs = self.linear * features - self.origin
        if self.low is None:
            return inputs
        return (
            inputs
            + self.low * library.log(EDGE + features)
            - self.high * library.log(EDGE + 1 - features)
        )

    def rate(self, features: Any) -> Any:
        """dz / dx."""
        if self.low is None:
            return self.linear
        return self.linear + self.low / (EDGE + features) + self.high / (EDGE + 1 - features)
