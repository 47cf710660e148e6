"""The search's memory and models. All of it is worked out from a study, and can be again."""

import math
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from grovetune.errors import GrovetuneError, SpaceExhausted
from grovetune.importers.related import points_of, read_stored_related, read_superseded
from grovetune.search.keywords import Keywords
from grovetune.search.milestones import Milestones, outcome_of
from grovetune.search.starting_points import StartingPoints
from grovetune.space.matching import complete, given_settings
from grovetune.space.space import Settings
from grovetune.strategies.arrays import Array
from grovetune.strategies.history import History
from grovetune.strategies.partition.base import Work
from grovetune.strategies.related import Source
from grovetune.strategies.strategy import Broken, Exhausted, Strategy
from grovetune.study.requests import Wanted
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Trial

UNTIMED = math.nan, math.nan


class Suggestion(NamedTuple):
    settings: Settings
    point: Array
    source: str
    region: str | None = None
    repeat_of: int | None = None
    request: str | None = None


class Proposer:
    def __init__(self, study: Study, keywords: Keywords, starts: StartingPoints, seed: int) -> None:
        self._space, self._goal, self._starts = study.space, study.goal, starts
        self._study, self._name = study, keywords.strategy_name
        self._history = History(study.space.cube, study.goal.metrics, study.goal.constraints)
        self._history.noisy = keywords.noisy or (keywords.repeats or 1) > 1
        sources = _sources(study) if keywords.has_model else []
        self.strategy = Strategy(
            self._history, keywords.partition, keywords.acquisition, starts.default_point,
            keywords.constants, keywords.budget, seed, sources,
        )  # fmt: skip
        self.milestones = Milestones(self._history.curves, study.goal, keywords.max_steps)
        self._fallbacks_told: Counter[str] = Counter()
        # A resumed search grows a new tree, whose regions need names of their own.
        self._root = str(len({trial.region.partition(".")[0] for trial in study.trials} - {""}))
        self._given: deque[Suggestion] = deque()
        kept = [trial for trial in study.trials if trial.applies]
        for trial in sorted(kept, key=lambda trial: trial.finished or math.inf):
            self.begin(trial, self._space.point(self._space.settings_of(trial.params)))
            if trial.unfinished:
                self.milestones.follow(trial)
            else:
                self.learn(trial)
        for settings, source in starts.not_yet_run(kept):
            self._given.append(Suggestion(settings, self._space.point(settings), source))
            self._history.promise(self._given[-1].point)

    def for_request(self, wanted: Wanted) -> Suggestion | None:
        """None if today's space does not hold it. It waits in the journal for one that does."""
        request, confirms = wanted
        earlier = None if confirms is None else self._study.by_id[confirms]
        settings = self._starts.read_params(earlier.params if earlier else request.params or {})
        if settings is None or (earlier and not earlier.applies):
            return None
        point, source = self._space.point(settings), "confirm" if earlier else "given"
        self._history.promise(point)
        return Suggestion(settings, point, source, repeat_of=confirms, request=request.key)

    def repeat_of(self, first: Trial) -> Suggestion:
        settings = self._space.settings_of(first.params)
        key = self._study.requests.get_add_key(first)
        return Suggestion(settings, self._space.point(settings), "repeat", None, first.id, key)

    def begin(self, trial: Trial, point: Array) -> None:
        self._history.begin(trial.id, point)

    def learn(self, trial: Trial) -> None:
        history = self._history
        if trial.source == "added" and self._given:  # it need no longer be run
            params = self._space.params
            self._given = deque(s for s in self._given if params(s.settings) != trial.params)
        if trial.status == "failed":
            history.curves.forget(trial.id)
            nothing = np.full(len(history.outcome_names), np.nan)
            history.record(trial.id, nothing, math.inf, UNTIMED)
        elif trial.value is None:
            history.abandon(trial.id)
        else:
            self._learn_result(trial)

    def plan(self, count: int) -> list[Work]:
        try:
            return self.strategy.plan(count - len(self._given))
        except Broken as error:
            raise GrovetuneError(
                f"strategy {self._name} cannot go on: {error}. No result is lost; mend that, or "
                "use another strategy or acquisition"
            ) from None

    def take(self) -> Suggestion | None:
        """A suggestion if one is ready."""
        if self._given:
            return self._given.popleft()
        try:
            while candidate := self.strategy.take():
                if settings := self._usable(candidate.point):
                    region = self._root + candidate.region[1:] if candidate.region else None
                    return Suggestion(settings, candidate.point, candidate.source, region)
                self._history.exclude(candidate.point)
        except Exhausted:
            raise SpaceExhausted(
                "every config of the space has been tried or is running; widen it to go on"
            ) from None
        return None

    @property
    def exhausted(self) -> bool:
        return not (self._given or self.strategy.has_more())

    def new_fallbacks(self) -> dict[str, int]:
        new = self.strategy.fallbacks - self._fallbacks_told
        self._fallbacks_told += new
        return dict(new)

    def _learn_result(self, trial: Trial) -> None:
        history, milestones = self._history, self.milestones
        milestones.follow(trial)
        outcome = outcome_of(self._goal, trial.metrics)
        position = milestones.last_position(trial)
        # What a config reaches within the time limit is all that it will ever give.
        final = trial.cause == Cause.TIME_LIMIT or self._study.is_full_length(trial)
        times = trial.seconds, trial.pace * milestones.stride
        if final and not np.isnan(outcome).any():
            history.curves.conclude(trial.id, outcome)
            position = math.inf
        timed = trial.source != "added" and trial.cause != Cause.DIVERGED
        history.record(trial.id, outcome, position, times if timed else UNTIMED)

    def _usable(self, point: Array) -> Settings | None:
        """A candidate's settings, unless they turn out to be forbidden or a repeat."""
        space = self._space
        settings = self._starts.with_exact_defaults(space.settings_at(point), point)
        if space.constraints.broken_by(settings):  # by rounding in the last digit
            return None
        if space.cube.conditional:  # two branches can give one config; the first owns it
            owner = space.point(complete(space, given_settings(space, space.config(settings))))
            if not np.allclose(owner, point, rtol=0, atol=1e-7):
                if self._history.has(owner):
                    return None
                self._history.exclude(owner)
        return settings


def _sources(study: Study) -> list[Source]:
    sweeps = read_stored_related(study)
    sweeps += read_superseded(study)
    return [Source(points_of(sweep, study.space), np.array(sweep.values)) for sweep in sweeps]
