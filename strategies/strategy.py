"""A strategy: a design to start with, then a partition, an acquisition and optional pruning."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from grovetune.strategies.arrays import Array
from grovetune.strategies.candidates import Candidate
from grovetune.strategies.cost import CostModel
from grovetune.strategies.history import History
from grovetune.strategies.options import Options
from grovetune.strategies.partition.base import Partition, Work
from grovetune.strategies.related import MOST_STARTS, Related, Source

# Errors in so many jobs running are a fault to report, and not bad luck with one fit.
MOST_ERRORS_IN_A_ROW = 5
# A partition may need a few calls to settle on a leaf, but not this many.
MOST_EMPTY_PLANS = 100


class Exhausted(Exception):
    """No unseen point is left."""


class Broken(Exception):
    """The strategy cannot propose points."""


class Strategy:
    """Call ``plan``, run the work that it returns anywhere, and ``take`` the candidates."""

    def __init__(
        self,
        history: History,
        kind: type[Partition],
        acquisition: str | Callable[[Any], Any] | None,
        default: Array | None,
        options: Options,
        budget: int | None,
        seed: int,
        sources: list[Source],
    ) -> None:
        self.history = history
        self.costs, self.related = CostModel(history), Related(history, sources)
        self.partition = partition = kind(history, options, budget, np.random.default_rng(seed))
        recipe = partition.recipe
        if history.objectives > 1:  # hypervolume is measured on the objectives' own scales
            recipe = replace(recipe, acquisition="logei", warp="linear")
        if default is not None:
            recipe = replace(recipe, default=default, prior="sparse")
        partition.recipe = replace(recipe, acquisition=acquisition or recipe.acquisition)
        self._candidates = partition.candidates
        self._outstanding: list[Work] = []
        self._design_is_given = bool(options.initial)
        self._observed = 0
        self._empty_plans = 0

    @property
    def design_size(self) -> float:
        """How many trials need no model."""
        size = self.partition.design_size
        return min(size, MOST_STARTS) if self.related and not self._design_is_given else size

    @property
    def fallbacks(self) -> Counter[str]:
        return self._candidates.fallbacks

    @property
    def in_stock(self) -> int:
        """How many candidates are ready or under way."""
        return len(self._candidates) + sum(work.promised for work in self._outstanding)

    def plan(self, count: int) -> list[Work]:
        """Work that brings the candidates ready or under way up to ``count``."""
        partition, history, candidates = self.partition, self.history, self._candidates
        if self.in_stock >= count:
            return []
        partition.in_time = candidates.design.wanted = self.costs.in_time()
        while self.in_stock < count and (start := self.related.next_start()) is not None:
            candidates.add(Candidate(start, "related"))
        while self.in_stock < count and self._in_design() and candidates.add_from_design():
            pass
        if self.in_stock >= count or candidates.exhausted:
            return []
        if len(partition.errors_in_a_row) >= MOST_ERRORS_IN_A_ROW:
            raise Broken(
                f"its model failed {len(partition.errors_in_a_row)} times in a row, the last "
                f"with {partition.errors_in_a_row[-1]}"
            )
        if self._observed < len(history):
            partition.observe(np.arange(self._observed, len(history)))
            self._observed = len(history)
        leanings, partition.hunch = self.related.guidance()
        partition.leanings = (*self.costs.leaning(), *leanings)
        planned = partition.plan(count - self.in_stock)
        if not (isinstance(planned, list) and all(isinstance(each, Work) for each in planned)):
            raise Broken(f"its plan() returned {planned!r:.80}, and not a list of propose()'s jobs")
        work = list(map(self._track, planned))
        self._empty_plans = 0 if self._outstanding or candidates else self._empty_plans + 1
        if self._empty_plans > MOST_EMPTY_PLANS:
            raise Broken("its plan() returns no work, although none is under way")
        return work

    def has_more(self) -> bool:
        """Whether any point is left to take."""
        return bool(self.in_stock) or self._candidates.design.has_more()

    def finish_a_job(self) -> None:
        """Run the oldest planned job here, if any. It may be one that its caller has dropped."""
        for work in self._outstanding[:1]:
            work.done(work.job())

    def improvise(self) -> None:
        """Make a candidate ready without a model, because the leaves are late."""
        self._candidates.fall_back("sampled while a fit was late")

    def take(self) -> Candidate | None:
        """A candidate, or None until more work is done. Raises ``Exhausted``."""
        candidate = self._candidates.pop()
        if candidate is None and self._candidates.exhausted:
            raise Exhausted
        return candidate

    def _in_design(self) -> bool:
        """However many trials run at once, a model waits for half of the design's results.

        It also waits while most results tie for best: on a plateau a GP only visits corners.
        """
        history, size = self.history, self.design_size
        enough = len(history) >= size / 2 and history.successes >= 2
        flat = history.ties > max(history.successes / 2, 1)
        return len(history.taken) < size or not enough or flat

    def _track(self, work: Work) -> Work:
        def done(result: Any) -> None:
            others = [each for each in self._outstanding if each.done is not done]
            if len(others) < len(self._outstanding):  # else someone else has finished it
                self._outstanding = others
                work.done(result)

        self._outstanding.append(work._replace(done=done))
        return self._outstanding[-1]
