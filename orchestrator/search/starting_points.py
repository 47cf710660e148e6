"""What a user brings to a search: defaults, starting points and earlier results."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from grovetune.errors import InputError
from grovetune.importers.earlier import read_earlier
from grovetune.importers.related import read_related
from grovetune.importers.table_rows import EarlierResult
from grovetune.search.keywords import Keywords
from grovetune.space.description import template_from
from grovetune.space.matching import complete, given_settings
from grovetune.space.space import Settings, Space
from grovetune.space.values import plain
from grovetune.strategies.arrays import Array
from grovetune.study.goal import as_number
from grovetune.study.journal_file import is_journal, journal_path
from grovetune.study.study import Study
from grovetune.study.trial import Trial

log = logging.getLogger("grovetune")


class StartingPoints:
    """Checks all of it against the space, before any trial runs."""

    def __init__(self, space: Space, keywords: Keywords) -> None:
        self._space = space
        self._goal = keywords.goal
        self._defaults: Settings = {  # including any for parameters that start inactive
            s.column: s.parameter.default for s in space.slots if s.parameter.default is not None
        }
        self.missing_default: str | None = None
        self.default_point: Array | None = None
        self.default_params: dict[str, Any] | None = None
        # They give earlier trials a value for a new parameter, and do not guide the search.
        self.partial_defaults: dict[str, Any] | None = None
        self._first: list[tuple[Settings, str]] = []
        space.check_searchable()
        if callable(keywords.acquisition):
            _try_out(keywords.acquisition, space)
        continuous = [slot.name for slot in space.slots if not space.cube.stepped[slot.column]]
        if keywords.strategy == "grid" and continuous:
            raise InputError(
                f"{continuous[0]} is continuous, so a grid cannot cover it; list its values or "
                "give it a step"
            )
        has_defaults = keywords.defaults is not None or bool(self._defaults)
        if has_defaults and self._find_missing_default(keywords.defaults or {}):
            self.partial_defaults, has_defaults = space.params(self._defaults), False
        if has_defaults:
            self._add_first("defaults", keywords.defaults or {}, "default")
            self._defaults |= self._first[0][0]
            self.default_point = space.point(self._defaults, missing=np.nan)
            self.default_params = space.params(self._defaults)
        elif keywords.options.tolerance is not None:
            raise InputError(
                "options.tolerance would have no effect without defaults and a model; leave it out"
            )
        for index, config in enumerate(keywords.points_to_evaluate):
            self._add_first(f"points_to_evaluate[{index}]", config, "given")
        sources = (
            keywords.warm_start if isinstance(keywords.warm_start, list) else [keywords.warm_start]
        )
        places = [journal_path(each) for each in sources if isinstance(each, str | os.PathLike)]
        if keywords.journal and journal_path(keywords.journal).resolve() in map(
            Path.resolve, places
        ):
            raise InputError(f"warm_start names {keywords.journal}, its own journal; leave it out")
        self.related = read_related(keywords.related, space, self._goal)
        try:
            self._earlier = read_earlier(keywords.warm_start, space, self._goal)
        except InputError as error:
            if not (keywords.journal and _has_older_warm_start(keywords.journal, space)):
                raise
            log.warning("Keeping the stored warm start, which predates a parameter: %s", error)
            self._earlier = []

    def _find_missing_default(self, defaults: Any) -> str | None:
        """Take in ``defaults``. Return why they are not a complete config, if they are not."""
        try:
            self._defaults |= given_settings(self._space, defaults)
        except InputError as error:
            raise InputError(f"defaults: {error}") from None
        try:
            complete(self._space, {}, self._defaults)
        except InputError as error:
            self.missing_default = str(error)
        return self.missing_default

    def read(self, label: str, config: Any) -> Settings:
        """A config as settings. Parameters that it leaves out take their defaults."""
        try:
            return complete(self._space, given_settings(self._space, config), self._defaults)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None

    def read_allowed(self, label: str, config: Any) -> Settings:
        settings = self.read(label, config)
        if broken := self._space.constraints.broken_by(settings):
            raise InputError(f"{label} breaks the parameter constraint {broken!r}; change either")
        return settings

    @property
    def known_defaults(self) -> dict[str, Any]:
        return self.default_params or self.partial_defaults or {}

    def read_params(self, params: dict[str, Any]) -> Settings | None:
        """Stored ones, if today's space holds them."""
        try:
            settings = self._space.settings_of(self.known_defaults | params)
        except InputError:
            return None
        return None if self._space.constraints.broken_by(settings) else settings

    def with_exact_defaults(self, settings: Settings, point: Array) -> Settings:
        """A parameter at its default gets the user's own number, not one decoded from the cube."""
        if self.default_point is not None:
            for column in np.flatnonzero(np.abs(point - self.default_point) < 1e-9).tolist():
                if column in settings:
                    settings[column] = self._defaults[column]
        return settings

    def check_partial_defaults(self, study: Study) -> None:
        """Incomplete defaults have no effect unless stored trials lack one of their parameters."""
        names = (self.partial_defaults or {}).keys()
        if not self.missing_default or any(run.partial_defaults for run in study.runs):
            return
        if all(names <= trial.params.keys() for trial in study.trials):
            raise InputError(
                f"defaults: {self.missing_default}. If one parameter has a default, all need one, "
                "unless that parameter was added to a stored sweep"
            )

    def not_yet_run(self, trials: list[Trial]) -> Iterator[tuple[Settings, str]]:
        """The defaults and starting points, as often as listed, less the trials that had them."""
        own = (trial for trial in trials if self._first and trial.repeat_of is None)
        had = Counter(_identity(trial.params) for trial in own)
        listed: Counter[str] = Counter()
        for settings, source in self._first:
            identity = _identity(self._space.params(settings))
            listed[identity] += source == "given"  # a run of the defaults is a run of that point
            if had[identity] < max(listed[identity], 1):
                had[identity] += 1
                yield settings, source

    def failed_points(self, trials: list[Trial]) -> list[Trial]:
        """A trial for each of ``points_to_evaluate`` that has been run, and has only failed."""
        named = {_identity(self._space.params(s)) for s, source in self._first if source == "given"}
        failed: dict[str, Trial] = {}
        for trial in trials if named else ():
            if trial.applies and (identity := _identity(trial.params)) in named:
                failed[identity] = trial
                if trial.status != "failed":
                    named.remove(identity)
        return [t for key, t in failed.items() if key in named and t.source != "added"]

    def earlier_results(self, trials: list[Trial]) -> Iterator[EarlierResult]:
        """The warm start, less what a run that is being resumed has already added."""

        def identity(params: dict[str, Any], metrics: dict[str, Any]) -> str:
            values = [as_number(metrics.get(name)) for name in self._goal.metrics]
            return f"{_identity(params)} {values}"

        added = (t for t in trials if self._earlier and t.source == "added" and not t.superseded)
        stored = Counter(identity(t.params, t.metrics) for t in added if not t.unfinished)
        for earlier in self._earlier:
            metrics = earlier.metrics or self._goal.read(earlier.curve[-1:] or None).metrics
            key = identity(self._space.params(earlier.settings), metrics)
            stored[key] -= 1
            if stored[key] < 0:
                yield earlier

    def _add_first(self, label: str, config: Any, source: str) -> None:
        self._first.append((self.read_allowed(label, config), source))


def _has_older_warm_start(journal: Any, space: Space) -> bool:
    """Whether the journal holds added results, and a parameter is newer than its first run."""
    if not is_journal(path := journal_path(journal)):
        return False
    study = Study.open(path)
    first_names = Space(template_from(study.runs[0].space)).names
    has_new_parameter = not set(space.names) <= set(first_names)
    return has_new_parameter and any(trial.source == "added" for trial in study.trials)


def _try_out(acquisition: Callable[[Any], Any], space: Space) -> None:
    from grovetune.strategies.leaf import Recipe, rehearse  # loads SciPy

    if error := rehearse(space.cube, Recipe(acquisition)):
        raise InputError(
            f"acquisition is {plain(acquisition)}, which failed on made-up results with {error}; "
            "give a function from a model to an acquisition that scores single points from the "
            "posterior alone, as LogExpectedImprovement does"
        )


def _identity(params: dict[str, Any]) -> str:
    """The same for 1 and 1.0, and for floats that differ only by rounding."""

    def shown(value: Any) -> str:
        small = type(value) is float or (type(value) is int and abs(value) < 1e12)
        return f"{value:.12g}" if small else repr(value)

    return str(sorted((name, shown(value)) for name, value in params.items()))
