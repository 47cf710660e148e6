"""A leaf's work, as a function of plain data, so that it runs the same anywhere."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grovetune.strategies.acquisition import hypervolume
from grovetune.strategies.acquisition.analytic import (
    ConfidenceBound,
    Feasible,
    Leaned,
    Leaning,
    LogEI,
)
from grovetune.strategies.acquisition.base import Acquisition
from grovetune.strategies.acquisition.ovr import VarianceReduction, sample_optima
from grovetune.strategies.acquisition.search import Search
from grovetune.strategies.acquisition.thompson import NegatedPaths
from grovetune.strategies.arrays import Array
from grovetune.strategies.cube import Cube
from grovetune.strategies.model.paths import Paths
from grovetune.strategies.model.priors import PriorName
from grovetune.strategies.model.surrogate import Evidence, Memory, Surrogate, fit_surrogate
from grovetune.strategies.model.warp import WarpName
from grovetune.strategies.pruning import prune
from grovetune.strategies.region import Region

# In standardised units. A point whose deviation is under KNOWN is passed over for one that could
# beat the best by AMBITION.
KNOWN, AMBITION = 0.003, 0.1


@dataclass(frozen=True)
class Recipe:
    """How a leaf models its data and picks its points. Schedules are already evaluated."""

    acquisition: str | Callable[[Any], Any] = "logei"
    warp: WarpName = "log"
    prior: PriorName = "broad"
    sobol_search: bool = False
    coarse_share: float = 0.0  # of its points, which are the best of a uniform draw, unrefined
    longest: float | None = None  # a cap on lengthscales, for a model that seems too sure
    width: float = 2.0
    paths: int = 64
    exploration: float = 0.0
    default: Array | None = None  # the point that BONSAI prunes toward
    tolerance: float = 0.2


@dataclass
class Proposal:
    points: list[Array] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # log EI in measured units, to rank leaves
    memory: Memory = field(default_factory=dict)
    fallbacks: Counter[str] = field(default_factory=Counter)
    error: str | None = None


@dataclass(frozen=True)
class LeafJob:
    """Fit, then propose ``count`` points, each as if the earlier ones were running."""

    cube: Cube
    evidence: Evidence
    region: Region
    starts: Array  # the leaf's best points, best first
    pending: Array
    taken: Array
    memory: Memory
    evaluations: int  # of the likelihood; 0 keeps the last hyperparameters
    recipe: Recipe
    count: int
    seed: int
    scored: bool = False
    leanings: tuple[Leaning, ...] = ()

    def __call__(self) -> Proposal:
        proposal = Proposal(memory=dict(self.memory))
        try:
            with np.errstate(all="ignore"):
                self._propose(proposal)
        except Exception as error:  # one failed fit must not end a sweep
            proposal.error = f"{type(error).__name__}: {error}"
            proposal.memory = dict(self.memory)
        return proposal

    def _propose(self, proposal: Proposal) -> None:
        cube, recipe, rng = self.cube, self.recipe, np.random.default_rng(self.seed)
        surrogate = fit_surrogate(
            self.evidence, cube, recipe.warp, recipe.prior, recipe.longest,
            proposal.memory, self.evaluations, proposal.fallbacks,
        )  # fmt: skip
        gp = surrogate.objectives[0]
        lengthscales = np.min([each.hyper.lengthscales for each in surrogate.objectives], axis=0)
        starts = np.vstack([self.starts, self._running_leaders(surrogate)])
        search = Search(cube, self.region, lengthscales[: cube.dim], starts, self.taken, rng)
        # One set of sampled optima serves the whole batch.
        looks_ahead = recipe.acquisition in ("ovr", "rovr")
        optima = sample_optima(gp, search, recipe.paths, rng) if looks_ahead else None
        waiting = self.pending
        for _ in range(self.count):
            surrogate = surrogate.believing(cube.features(waiting), exact=not looks_ahead)
            acquisition = self._acquisition(surrogate, optima, rng)
            if recipe.sobol_search:
                point = search.pick_from_sobol(acquisition)
            elif recipe.coarse_share and rng.random() < recipe.coarse_share:
                point = search.pick_from_uniform(acquisition)
            else:
                point = search.maximise(acquisition, optima)
            if point is None:
                return
            if self._crowds_a_running_point(point, surrogate, len(proposal.points)):
                ambitious = LogEI(surrogate.objectives[0], float(surrogate.front.min()) - AMBITION)
                acquisition = self._leaned(_feasible(ambitious, surrogate))
                point = point if (other := search.maximise(acquisition)) is None else other
            if recipe.default is not None and len(surrogate.front):
                known = np.vstack([self.evidence.points, self.pending, *proposal.points])
                baseline = float(acquisition(cube.features(known)).values.max())
                point = prune(
                    cube,
                    acquisition,
                    point,
                    recipe.default,
                    baseline,
                    recipe.tolerance,
                    search.open,
                )
            search.take(point)
            waiting = point[None]
            proposal.points.append(point)
            if self.scored:
                gain = _feasible(_improvement(surrogate), surrogate)(cube.features(waiting))
                proposal.scores.append(float(gain.values[0] + np.log(surrogate.unit)))

    def _running_leaders(self, surrogate: Surrogate) -> Array:
        """Running trials whose curves promise a new best."""
        if self.evidence.unrun is None or not len(surrogate.front):
            return self.pending[:0]
        means = surrogate.objectives[0].predict(self.cube.features(self.pending)).mean
        return self.pending[means <= surrogate.front[:, 0].min() + KNOWN][: len(self.starts)]

    def _crowds_a_running_point(self, point: Array, surrogate: Surrogate, proposed: int) -> bool:
        """Whether EI has nothing left but to refine a result that has not even arrived."""
        plain_ei = self.recipe.acquisition == "logei" and surrogate.front.shape[1:] == (1,)
        if not (plain_ei and len(surrogate.front) and len(self.pending) + proposed):
            return False
        return bool(surrogate.objectives[0].predict(self.cube.features(point[None])).sd[0] < KNOWN)

    def _acquisition(
        self, surrogate: Surrogate, optima: Array | None, rng: np.random.Generator
    ) -> Acquisition:
        recipe, gp = self.recipe, surrogate.objectives[0]
        score: Acquisition | None
        if recipe.acquisition == "logei" or not len(surrogate.front):
            score = _improvement(surrogate)
        elif optima is not None:
            exploration = recipe.exploration if recipe.acquisition == "rovr" else 0.0
            score = VarianceReduction(gp, self.cube.features(optima), exploration)
        elif callable(recipe.acquisition):
            from grovetune.strategies.acquisition.custom import BoTorchAcquisition  # loads torch

            seed, width = int(rng.integers(2**31)), len(self.cube.owner)
            score = BoTorchAcquisition(recipe.acquisition, gp, surrogate.front.min(), width, seed)
        elif recipe.acquisition == "ucb":
            score = ConfidenceBound(gp, recipe.width)
        else:
            score = NegatedPaths(Paths(gp, 1, rng))
        return self._leaned(_feasible(score, surrogate))

    def _leaned(self, score: Acquisition) -> Acquisition:
        return Leaned(score, self.leanings) if self.leanings else score


def rehearse(cube: Cube, recipe: Recipe) -> str | None:
    """The error, if any, of proposing a point from made-up results."""
    rng = np.random.default_rng(0)
    points = cube.snap(rng.random((12, cube.dim)))
    evidence = Evidence(points, np.square(points - 0.3).sum(axis=1, keepdims=True), 1)
    nothing = np.empty(0, np.uint64)
    return LeafJob(
        cube, evidence, Region(), points, points[:0], nothing, {}, 0, recipe, 1, 0
    )().error


def _improvement(surrogate: Surrogate) -> Acquisition | None:
    """Expected improvement of the best value or of the front; None while nothing is feasible."""
    if not len(surrogate.front):
        return None
    if len(surrogate.objectives) == 1:
        return LogEI(surrogate.objectives[0], float(surrogate.front.min()))
    front = hypervolume.pareto_front(surrogate.front)
    return hypervolume.LogEHVI(surrogate.objectives, front, hypervolume.reference_point(front))


def _feasible(score: Acquisition | None, surrogate: Surrogate) -> Acquisition:
    return score if score and not surrogate.limits else Feasible(score, surrogate.limits)
