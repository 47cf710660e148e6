"""How a metric depends on each parameter, over the whole space and not where trials bunched.

A GP is fitted to results that are spread as widely as possible, and then asked about points that
are spread evenly. Shares are its total Sobol indices, by Jansen's estimator, scaled to sum to 1.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from grovetune.strategies.arrays import Array, smallest
from grovetune.strategies.cube import Cube
from grovetune.strategies.model.anova import AnovaGP, fit_anova

MOST_ROWS, MOST_COLUMNS = 200, 24  # that the GP is given
# A Korobov lattice: SciPy's Sobol points take longer to import than all this takes to run. Of
# the generators for that size, this one's worst pair among 48 columns is the most even.
DRAWS, GENERATOR = 1021, 498
DRAWS_FOR_EFFECTS = 128
# Beside a cliff a GP overshoots. It may pass the best and the worst by these shares of their gap.
BELOW, ABOVE = 0.05, 0.5
# One GP may follow the results exactly, and so be bent by the fine detail where they bunch. The
# other takes that for noise. Shares are the mean of the two, which errs less than either.
LEAST_NOISES = -13, -6
SPREAD_ROWS = 32  # so many of the first rows stand for the whole space
# A value counts as at most this many times as far from the best as a poor one is.
WILD = 10
FAR = 0.1  # of the range of the values


class Surface:
    """``values`` are minimised. ``stages`` are 1 for a final value, and less for an earlier one."""

    def __init__(self, cube: Cube, points: Array, values: Array, stages: Array) -> None:
        rows = _spread_out(np.column_stack([cube.features(points), stages]), int(values.argmin()))
        points, values, stages = points[rows], _tamed(values[rows]), stages[rows]
        self._cube, self.points = cube, points
        self._centre, self._scale = values.mean(), values.std() or 1.0
        values = (values - self._centre) / self._scale
        self.columns = _screened(cube, points, values)
        inputs, unordered = (
            self._inputs(points, stages),
            np.append(cube.unordered[self.columns], False),
        )
        self._gp, self._loose = (fit_anova(inputs, values, unordered, n) for n in LEAST_NOISES)
        self._stages = stages

    def skill(self, rows: int = MOST_ROWS) -> float:
        """The share of the variation that it predicts unseen, in the most isolated rows."""
        values, stages = self._gp.values[:rows], self._stages[:rows]
        errors = min(np.sum((values - gp.left_out[:rows]) ** 2) for gp in (self._gp, self._loose))
        # What the stage alone explains is no credit to the parameters.
        trend = np.column_stack([np.ones(len(stages)), stages])
        rest = values - trend @ np.linalg.lstsq(trend, values, rcond=None)[0]
        return float(1 - errors / max(rest @ rest, 1e-9)) if values.any() else 0.0

    @property
    def error_near_best(self) -> float:
        """How far off it typically is, unseen, for the best third of the final values."""
        rows = np.flatnonzero(self._stages == 1)
        rows = rows[smallest(self._gp.values[rows], max(len(rows) // 3, 3))]
        errors = (self._gp.values - self._gp.left_out)[rows]
        return float(self._scale * np.quantile(np.abs(errors), 0.68))

    @property
    def rows_far_from_best(self) -> int:
        values = self._gp.values
        return int((values > values.min() + FAR * np.ptp(values)).sum())

    @cached_property
    def shares(self) -> Array:
        return (self._shares_by(self._gp) + self._shares_by(self._loose)) / 2

    def _shares_by(self, gp: AnovaGP) -> Array:
        cube, (first, second) = self._cube, self._draws
        mixed = [cube.snap(np.where(np.arange(cube.dim) == j, second, first)) for j in self.columns]
        base = cube.snap(first)
        before, *after = self._varied(gp, base, [base, *mixed])
        totals = np.zeros(cube.dim)
        for column, points, values in zip(self.columns, mixed, after, strict=True):
            changes = (values - before)[cube.allows(points)] / self._scale
            totals[column] = changes @ changes / max(len(changes), 1)
        return totals / (totals.sum() or 1)

    def effect(self, column: int, positions: Array, point: Array | None = None) -> Array:
        """The value along a parameter: with the others as in ``point``, or else on average."""
        cube = self._cube
        others = self._draws[0] if point is None else point[None]
        others = others[cube.active(others)[:, column]][:DRAWS_FOR_EFFECTS]
        varied = [cube.snap(np.where(np.arange(cube.dim) == column, p, others)) for p in positions]
        allowed = map(cube.allows, varied)
        found = zip(self._varied(self._gp, cube.snap(others), varied), allowed, strict=True)
        return np.array([values[ok].mean() if ok.any() else np.nan for values, ok in found])

    @cached_property
    def _draws(self) -> list[Array]:
        """An inactive parameter keeps its draw, which a change to its parent brings into play."""
        cube, rng = self._cube, np.random.default_rng(0)
        steps = [pow(GENERATOR, j, DRAWS) for j in range(2 * len(self.columns))]
        lattice = (np.outer(rng.permutation(DRAWS), steps) % DRAWS + 0.5) / DRAWS
        draws = rng.random((2, DRAWS, cube.dim))
        draws[:, :, self.columns] = np.hsplit(lattice, 2)
        pairs = ((cube.place(uniform, rng), uniform) for uniform in draws)
        return [np.where(cube.active(placed), placed, uniform) for placed, uniform in pairs]

    def _varied(self, gp: AnovaGP, points: Array, variants: Iterable[Array]) -> list[Array]:
        means = gp.means_of_variants(self._inputs(points), map(self._inputs, variants))
        best, worst = self._gp.values.min(), self._gp.values.max()
        limits = best - BELOW * (worst - best), worst + ABOVE * (worst - best)
        return [self._centre + self._scale * each.clip(*limits) for each in means]

    def _inputs(self, points: Array, stages: Array | float = 1.0) -> Array:
        return np.column_stack([points[:, self.columns], np.broadcast_to(stages, len(points))])


def _spread_out(features: Array, first: int) -> Array:
    """Rows, each as far as can be from those before it."""
    rows, gaps = [first], np.full(len(features), np.inf)
    squares = np.einsum("ij,ij->i", features, features)
    while len(rows) < MOST_ROWS:
        gaps = np.minimum(gaps, squares + squares[rows[-1]] - 2 * features @ features[rows[-1]])
        if gaps.max() < 1e-10:
            break
        rows.append(int(gaps.argmax()))
    return np.array(rows)


def _tamed(values: Array) -> Array:
    """A few runs that diverged, or a penalty of 1e9, would leave nothing else to be seen."""
    values = values.clip(-1e150, 1e150)  # their squares must not overflow
    best, poor = values.min(), np.quantile(values[:SPREAD_ROWS], 0.75, method="lower")
    return np.minimum(values, best + WILD * (poor - best)) if poor > best else values


def _screened(cube: Cube, points: Array, values: Array) -> Array:
    if cube.dim <= MOST_COLUMNS:
        return np.arange(cube.dim)
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(32, min_samples_leaf=3, random_state=0).fit(points, values)
    return np.sort(smallest(-forest.feature_importances_, MOST_COLUMNS))
