"""Thompson sampling: minimise one function drawn from the posterior."""

import numpy as np

from grovetune.strategies.acquisition.base import Acquisition, Scores
from grovetune.strategies.arrays import Array
from grovetune.strategies.model.paths import Paths


class NegatedPaths(Acquisition):
    """Minus the only path at every row, or minus path i at row i."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def __call__(self, features: Array) -> Scores:
        where = self._paths.gp.predict(features)
        values = np.negative(self._paths.paired(where))
        return Scores(values, lambda: -self._paths.paired_gradient(where))
