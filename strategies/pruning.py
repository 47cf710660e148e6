"""BONSAI (Daulton et al., arXiv 2602.07144): reset what matters little to its default."""

from collections.abc import Callable

import numpy as np

from grovetune.strategies.acquisition.base import Acquisition
from grovetune.strategies.arrays import Array
from grovetune.strategies.cube import Cube

# With more changes than this, the cheapest resets are first tried many at a time.
FEW_CHANGES = 8


def changes(cube: Cube, points: Array, default: Array) -> Array:
    """Which parameters differ from their defaults. Inactive ones never do, nor a NaN default."""
    return (np.abs(points - default) > 1e-9) & cube.active(points)


def prune(
    cube: Cube,
    acquisition: Acquisition,
    point: Array,
    default: Array,
    baseline: float,
    tolerance: float,
    is_open: Callable[[Array], Array],
) -> Array:
    """Greedily reset parameters while the loss is at most ``tolerance`` of the gain.

    The gain is the point's score above ``baseline``. The loss is always counted from the
    original point. Resets that ``is_open`` refuses are skipped, and one change always remains.
    """
    top = float(acquisition(cube.features(point[None])).values[0])
    if not top > baseline:
        return point
    # Log scores are compared as ratios to the top one: exp() of either alone can underflow.
    gain = -np.expm1(baseline - top) if acquisition.is_log else top - baseline

    def try_resets(resets: Array) -> tuple[Array, Array]:
        # A branch that a reset switches back on returns at its own defaults.
        resting = ~cube.active(point[None]) & ~np.isnan(default)
        trials = cube.snap(np.where(resets | resting, default, point))
        gap = acquisition(cube.features(trials)).values - top
        losses = -(np.expm1(np.minimum(gap, 50)) if acquisition.is_log else gap) / gain
        return trials, np.where(is_open(trials), losses, np.inf)

    in_bulk = True
    while len(changed := np.flatnonzero(changes(cube, point[None], default)[0])) > 1:
        singles = changed[:, None] == np.arange(cube.dim)
        trials, losses = try_resets(singles)
        best = int(losses.argmin())
        if not losses[best] <= tolerance + 1e-12:
            break
        if in_bulk and len(changed) > FEW_CHANGES:
            # Our departure from the paper, whose one reset a round is quadratic in the changes:
            # take the longest run of the cheapest resets that still fits in the tolerance.
            order = np.argsort(losses, kind="stable")[:-1]
            runs, run_losses = try_resets(np.logical_or.accumulate(singles[order])[1:])
            fits = np.flatnonzero(run_losses <= tolerance + 1e-12)
            if in_bulk := bool(len(fits)):
                trials, best = runs, fits[-1]
        point = trials[best]
    return point
