"""A leaf's model of everything it has seen: objectives, constraints and crashes."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.cube import Cube
from grovetune.strategies.model.fit import COLD_EVALUATIONS, fit
from grovetune.strategies.model.gp import GP, Hyperparameters
from grovetune.strategies.model.priors import Hunch, PriorName, prior
from grovetune.strategies.model.rim import fit_rim
from grovetune.strategies.model.warp import WarpName, fit_warp, knee_of, normal_scores, penalties


@dataclass(frozen=True)
class Fitted:
    """What a leaf keeps of a model. The GP only saves time, and is not worth sending."""

    hyper: Hyperparameters
    gp: GP | None = None

    def __reduce__(self) -> tuple[type, tuple[Hyperparameters]]:
        return Fitted, (self.hyper,)


# By outcome column; the model of crashes has the one after the last.
Memory = dict[int, Fitted]

# Crashes are labelled 1 and successes -1. Where trials crash nothing is known, so EI is high there
# and keeps going back unless the model must be very sure of a label well below 0.
CRASH_MARGIN, CRASH_CAUTION = -0.5, 100.0


@dataclass(frozen=True)
class Evidence:
    """What a leaf's models are fitted to."""

    points: Array
    outcomes: Array  # objectives, then constraints; all NaN for a failed trial
    objectives: int
    front: Array | None = None  # objective values to beat, if not the best of these points
    anchor: tuple[float, float] | None = None  # a warp's floor and knee, if leaves must share it
    unrun: Array | None = None  # of each row's curve, if some are not at the last step
    hunch: Hunch | None = None  # about the first objective
    noisy: bool = False  # whether that is known


@dataclass(frozen=True)
class Limit:
    """A modelled outcome that must stay at or under a threshold."""

    gp: GP
    threshold: float
    caution: float = 1.0  # the power to which the chance of staying under is raised
    noise: float = 0.0  # added to the variance, if it is the measured value that must comply


@dataclass(frozen=True)
class Surrogate:
    objectives: list[GP]
    limits: list[Limit]
    front: Array  # (k, objectives), in the GPs' units; empty while nothing is feasible
    unit: float  # the measured size of one GP unit near the best value, to compare leaves by

    def believing(self, features: Array, exact: bool) -> "Surrogate":
        """The surrogate if these pending points came out exactly as predicted.

        Taking them as ``exact`` stops a batch from piling up where little but noise is left.
        """
        if not len(features):
            return self
        objectives = [
            gp.condition(features, noise=1e-6 if exact else None) for gp in self.objectives
        ]
        believed = np.column_stack([gp.values[-len(features) :] for gp in objectives])
        limits = [replace(limit, gp=limit.gp.condition(features)) for limit in self.limits]
        for limit in limits:
            believed[limit.gp.values[-len(features) :] > limit.threshold] = np.inf
        front = np.vstack([self.front, believed[np.isfinite(believed[:, 0])]])
        return Surrogate(objectives, limits, front, self.unit)


def fit_surrogate(
    evidence: Evidence,
    cube: Cube,
    warp_name: WarpName,
    prior_name: PriorName,
    longest: float | None,
    memory: Memory,
    evaluations: int,
    fallbacks: Counter[str],
) -> Surrogate:
    """Fit every model of a leaf, starting from ``memory`` and updating it."""
    features = cube.features(evidence.points)
    if evidence.unrun is not None:
        features = np.column_stack([features, evidence.unrun])

    def fitted(
        column: int, inputs: Array, values: Array, start: Hyperparameters | None, effort: int
    ) -> GP:
        owner = np.append(cube.owner, cube.dim)[: inputs.shape[1]]
        beliefs = prior(prior_name, int(owner.max()) + 1, len(cube.ordered_columns))
        if evidence.noisy and column < evidence.objectives:
            beliefs = beliefs.expecting_noise()
        if evidence.hunch and column == 0:
            beliefs = beliefs.with_hunch(evidence.hunch, cube.dim)
        if start and len(start.lengthscales) != beliefs.dim:  # the step has come or gone
            lengthscales = np.append(start.lengthscales, 1.0)[: beliefs.dim]
            start = replace(start, lengthscales=lengthscales)
        rim = None if prior_name == "turbo" else fit_rim(cube, inputs, values)
        return fit(inputs, values, owner, beliefs, start, effort, fallbacks, rim)

    def model(column: int, inputs: Array, values: Array) -> GP:
        last = memory.get(column)
        gp = last.gp.updated(inputs, values) if last and last.gp and not evaluations else None
        start, effort = (last.hyper, evaluations) if last else (None, COLD_EVALUATIONS)
        gp = gp or fitted(column, inputs, values, start, effort)
        memory[column] = Fitted(gp.hyper, gp)
        return gp

    failed = np.isnan(evidence.outcomes[:, 0]) | penalties(evidence.outcomes[:, 0])
    outcomes, finished = evidence.outcomes[~failed], features[~failed]
    whole: Any = ~np.isnan(outcomes).any(axis=1)
    feasible: Array = whole & (outcomes[:, evidence.objectives :] <= 0).all(axis=1)

    def measured(column: int) -> tuple[Array, Array]:
        """The rows that have an outcome, which stopped trials may lack, and its values."""
        known = ~np.isnan(outcomes[:, column])
        return (known, outcomes[known, column]) if known.any() else (~known, np.zeros(len(known)))

    objectives, fronts, unit = [], [], 1.0
    for column in range(evidence.objectives):
        known, values = measured(column)
        if warp_name == "rank":
            values = normal_scores(values)
        floor, knee = float(values.min()), np.inf
        if warp_name == "log":
            floor, knee = evidence.anchor or (floor, knee_of(values))
        warp = fit_warp(values, floor, knee)
        gp = model(column, finished[known], warp(values))
        if longest:
            capped = replace(gp.hyper, lengthscales=np.minimum(gp.hyper.lengthscales, longest))
            gp = fitted(column, gp.features, gp.values, capped, 0)
        front = gp.values[feasible[known]]
        if evidence.front is not None and len(evidence.front):
            front = warp(evidence.front[:, column])
        elif evidence.unrun is not None and len(front):  # unfinished trials will gain more
            front = np.minimum(front, gp.predict(finished[known][feasible[known], :-1]).mean)
        fronts.append(front)
        # A crash says nothing of the value, but the place should no longer look unexplored.
        objectives.append(gp.condition(features[failed]) if failed.any() else gp)
        unit = warp.spread

    limits = []
    for column in range(evidence.objectives, outcomes.shape[1]):
        # asinh keeps the sign, and the detail near the limit, whatever the size of the excesses.
        known, excess = measured(column)
        excess = np.arcsinh(excess / (np.median(np.abs(excess)) or 1.0))
        centre, spread = excess.mean(), excess.std() or 1.0
        gp = model(column, finished[known], (excess - centre) / spread)
        limits.append(Limit(gp, -centre / spread, noise=gp.hyper.noise))
    if failed.sum() > 1:  # one crash may be bad luck
        gp = model(outcomes.shape[1], features, np.where(failed, 1.0, -1.0))
        # Crashes that follow no pattern end up as noise, and must not count against any place.
        limits.append(Limit(gp, CRASH_MARGIN + 0.7 * gp.hyper.noise, CRASH_CAUTION))
    return Surrogate(objectives, limits, np.column_stack(fronts), unit)
