"""What every partition shares: leaves, and turning a leaf into a job and its result into points."""

import logging
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from grovetune.strategies.acquisition.analytic import Leaning
from grovetune.strategies.arrays import Array, smallest, squared_distances
from grovetune.strategies.candidates import Candidate, Candidates
from grovetune.strategies.design import Design, Kind
from grovetune.strategies.evidence import gather
from grovetune.strategies.history import History
from grovetune.strategies.leaf import LeafJob, Proposal, Recipe
from grovetune.strategies.model.fit import WARM_EVALUATIONS
from grovetune.strategies.model.priors import Hunch
from grovetune.strategies.model.surrogate import Memory
from grovetune.strategies.options import Options
from grovetune.strategies.region import Boundary, Region

log = logging.getLogger("grovetune")

STARTS = 5  # the search begins around this many of a leaf's best points
MOST_PENDING = 96  # only the nearest running points enter a leaf's model
ALWAYS_REFIT = 100  # up to this many results, hyperparameters are refitted after every one
# Where poor trials are stopped a long shot is cheap, and a near copy of the best costs a whole run.
# So only this share of points is refined, and less for each that has merely equalled the best.
REFINED_SHARE = 0.5

MODEL_FAILED = "sampled at random"
NOTHING_NEW = "sampled because a leaf found nothing new"


class Work(NamedTuple):
    """A picklable ``job`` to run anywhere, and what to do at home with its result."""

    job: Callable[[], Any]
    done: Callable[[Any], None]
    promised: int = 0  # candidates that it will make ready


def or_none(job: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Learning a boundary is optional, so a failure to learn one must not end the search."""
    try:
        return job(*arguments, **keywords)
    except ValueError:  # libsvm's coefficients can overflow
        return None


@dataclass(eq=False)
class Leaf:
    name: str  # its path: "0.1" is the second child of "0"
    region: Region = field(default_factory=Region)
    members: list[int] = field(default_factory=list)
    memory: Memory = field(default_factory=dict)
    unfitted: float = 0  # results since its hyperparameters were fitted
    busy: bool = False
    longest: float | None = None  # see Recipe

    def refit_is_due(self, size: int, has_curves: bool = False) -> bool:
        """Each result says less about the hyperparameters, and costs more, as the data grows.

        A refit costs as much again for each outcome, so many outcomes wait longer.
        """
        gap = size / 30 if has_curves else 1 if size <= ALWAYS_REFIT else size / 15
        return not self.memory or self.unfitted >= max(gap, len(self.memory) - 2)


AnyLeaf = TypeVar("AnyLeaf", bound=Leaf)


class Partition(ABC):
    """Subclasses route results in ``observe`` and ask leaves for points in ``plan``."""

    design: ClassVar[Kind] = "sobol"
    recipe = Recipe()

    def __init__(
        self, history: History, options: Options, budget: int | None, rng: np.random.Generator
    ) -> None:
        self.history = history
        self.cube = history.cube
        self.options = options
        self.budget = budget
        design_rng, self.rng = rng.spawn(2)
        size = int(min(self.design_size, 10_000))
        self.candidates = Candidates(history, Design(history, self.design, size, design_rng))
        self.errors_in_a_row: list[str] = []  # of the latest jobs
        self.leanings: tuple[Leaning, ...] = ()  # the strategy keeps these three up to date
        self.hunch: Hunch | None = None
        self.in_time: Boundary | None = None
        self._slots: deque[Any] = deque()
        self._turn = 0
        self._logged_errors: set[str] = set()
        self.start()

    @property
    def initial(self) -> float:
        """How many points come from the design, unless the user says otherwise."""
        return 8

    @property
    def design_size(self) -> float:
        return self.options.initial or self.initial

    @abstractmethod
    def start(self) -> None:
        """Make the first leaves."""

    def offered(self, leaf: Any, point: Array) -> None:  # noqa: B027
        """Called for each point that a leaf has made ready."""

    def retire(self, leaf: Any) -> bool:
        """Called when a leaf finds no unseen point. True if other leaves will take its slots."""
        return False

    @abstractmethod
    def observe(self, rows: Array) -> None:
        """Take in the results that have arrived since the last call."""

    @abstractmethod
    def plan(self, count: int) -> list[Work]:
        """Work toward ``count`` more candidates. A busy leaf is left for a later call."""

    def propose(
        self,
        leaf: Leaf,
        count: int,
        rows: Array,
        starts: Array,
        front: Array | None = None,
        anchor: tuple[float, float] | None = None,
        receive: Callable[[Proposal], None] | None = None,
        pending: Array | None = None,
    ) -> Work:
        """Have a leaf fit ``rows`` and propose near the rows ``starts``.

        ``front`` is what it must beat, if not the best of its rows. Its points become ready,
        unless ``receive`` takes them, with scores, instead.
        """
        history = self.history
        rows = self._with_successes(rows)
        if front is None and history.objectives > 1:
            front = history.front_values
        pending = self._nearest(
            history.pending_points if pending is None else pending, history.points[starts]
        )
        evidence = replace(
            gather(history, rows, pending, self.options.leaf_size),
            front=front, anchor=anchor, hunch=self.hunch, noisy=history.noisy,
        )  # fmt: skip
        refit = leaf.refit_is_due(len(evidence.points), evidence.unrun is not None)
        job = LeafJob(
            self.cube,
            evidence,
            self._open_part(leaf.region),
            history.points[starts],
            pending,
            history.taken,
            leaf.memory,
            WARM_EVALUATIONS if refit else 0,
            self._recipe_now(leaf),
            count,
            seed=int(self.rng.integers(2**63)),
            scored=receive is not None,
            leanings=self.leanings,
        )
        leaf.busy, leaf.unfitted = True, 0 if refit else leaf.unfitted

        def done(proposal: Proposal) -> None:
            leaf.busy, leaf.memory = False, proposal.memory
            self._note_trouble(proposal)
            if receive:
                receive(proposal)
                return
            for point in proposal.points:
                self.offer(leaf, point)
            if len(proposal.points) < count and (proposal.error or not self.retire(leaf)):
                for _ in range(count - len(proposal.points)):
                    self.sample(leaf, MODEL_FAILED if proposal.error else NOTHING_NEW)

        return Work(job, done, 0 if receive else count)

    def share_slots(self, count: int, deal: Callable[[], list[AnyLeaf]]) -> Counter[AnyLeaf]:
        """Whose the next slots are, from rounds that ``deal`` makes. A busy leaf keeps its own."""
        while len(self._slots) < count:
            self._slots.extend(deal())
        leaves = [self._slots.popleft() for _ in range(count)]
        self._slots.extendleft(reversed([leaf for leaf in leaves if leaf.busy]))
        return Counter(leaf for leaf in leaves if not leaf.busy)

    def offer(self, leaf: Leaf, point: Array, source: str = "model") -> bool:
        """Make a point ready, unless another leaf has got there first."""
        if not self.candidates.add(Candidate(point, source, leaf.name)):
            return False
        self._turn += source == "model"
        self.offered(leaf, point)
        return True

    def sample(self, leaf: Leaf, fallback: str | None = None) -> bool:
        """Make a random point of the leaf ready, or failing that one from anywhere.

        ``fallback`` is the reason to count, if a model should have chosen the point.
        """
        low, high = leaf.region.bounds(self.cube, np.ones(self.cube.dim))
        points = self.cube.snap(low + self.rng.random((256, self.cube.dim)) * (high - low))
        points = self.history.unseen(points[self._open_part(leaf.region).admits(self.cube, points)])
        if not len(points):
            self.candidates.fall_back(fallback or NOTHING_NEW)
            return False
        if fallback:
            self.candidates.fallbacks[fallback] += 1
        return self.offer(leaf, points[0], "fallback" if fallback else "design")

    def best(self, rows: Array, count: int = STARTS) -> Array:
        merit = self.history.merit(rows)
        if self.history.objectives > 1:  # the whole front ties, and all of it deserves a turn
            merit = merit + 1e-9 * self.rng.random(len(rows))
            count *= 4 if count > 1 else 1
        return rows[smallest(merit, count)]

    def borrow(self, members: Array, total: int) -> Array:
        """Top up a leaf's rows with the outside points nearest to any of its members."""
        if len(members) >= total:
            return members
        features = self.history.features
        outside = np.setdiff1d(np.arange(len(features)), members, assume_unique=True)
        if len(outside) > 8 * total:  # a cheap first cut keeps a long history from slowing this
            middle = features[members].mean(axis=0, keepdims=True)
            outside = outside[
                smallest(squared_distances(features[outside], middle)[:, 0], 8 * total)
            ]
        gaps = squared_distances(features[outside], features[members]).min(axis=1)
        return np.concatenate([members, outside[smallest(gaps, total - len(members))]])

    def thin(self, members: Array, total: int) -> Array:
        """An over-full leaf trains on its best half and its most recent others."""
        if len(members) <= total:
            return members
        best = members[smallest(self.history.merit(members), total // 2)]
        return np.concatenate([best, np.setdiff1d(members, best)[len(best) - total :]])

    def _open_part(self, region: Region) -> Region:
        if self.in_time is None:
            return region
        return replace(region, sides=((self.in_time, True), *region.sides))

    def _with_successes(self, rows: Array) -> Array:
        """A leaf that has seen nothing but crashes still needs two values to model."""
        failed = np.isnan(self.history.outcomes[rows, 0])
        if len(rows) - failed.sum() >= 2:
            return rows
        best = self.best(np.arange(len(self.history)))[:2]
        return np.union1d(rows[: max(len(rows) - 2, 1)], best)

    def _nearest(self, pending: Array, starts: Array) -> Array:
        if len(pending) <= MOST_PENDING:
            return pending
        return pending[smallest(squared_distances(pending, starts).min(axis=1), MOST_PENDING)]

    def _recipe_now(self, leaf: Leaf) -> Recipe:
        at, turn = self.options.at, self._turn
        refined = REFINED_SHARE / max(self.history.ties, 1)
        return replace(
            self.recipe,
            longest=leaf.longest,
            coarse_share=1 - refined if self.history.stopped else 0.0,
            width=at("width", turn),
            paths=int(at("paths", turn)),
            exploration=at("exploration", turn),
            tolerance=at("tolerance", turn),
        )

    def _note_trouble(self, proposal: Proposal) -> None:
        self.candidates.fallbacks.update(proposal.fallbacks)
        error = proposal.error
        self.errors_in_a_row = [*self.errors_in_a_row, error] if error else []
        if error and error not in self._logged_errors and len(self._logged_errors) < 10:
            self._logged_errors.add(error)
            log.warning("A leaf's model failed, so it was sampled at random: %s", error)
