"""Reconciles the sources of a metric: a script often gives one number in several ways."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

from grovetune.study.goal import as_number
from grovetune.trials.line_reader import Report

FLOAT32_RELATIVE_ERROR = 1e-6


class Restated(Report):
    """The step that was last reported, again: from a more trusted source, or overwritten."""


class Summary(Report):
    """A value that a script gave after its last step, such as the mean of its folds."""


class Source(IntEnum):
    """In order of trust. The values are stored in spools."""

    STOCK_FORM = 0
    PAIR = 1
    WANDB = 2
    LIGHTNING = TRAINER = 3
    OWN_PATTERN = 4
    TUNE = 5


class _Value(NamedTuple):
    source: int
    number: float
    rounding_error: float
    step: float | None = None  # the library's own count, if the report had one

    def matches(self, other: "_Value") -> bool:
        """Whether one may be a rounding of the other."""
        if not (math.isfinite(self.number) and math.isfinite(other.number)):
            return math.isfinite(self.number) == math.isfinite(other.number)
        tolerance = max(self.rounding_error, other.rounding_error)
        return abs(self.number - other.number) <= tolerance + FLOAT32_RELATIVE_ERROR * abs(
            self.number
        )

    def continues(self, earlier: "_Value") -> bool:
        """Whether both are of one training run. The step starts again for each fold."""
        return self.step is None or earlier.step is None or self.step > earlier.step


class SourceFilter:
    """Passes each metric from the most trusted source so far.

    A value from a less trusted source is dropped if it repeats the last one, or if that source has
    given other values between the trusted ones of one training run. Otherwise it is the trial's
    summary, unless a trusted value follows. ``report`` and ``metric.regex`` are explicit, so
    nothing overrides them.
    """

    def __init__(self, names: list[str], state: dict[str, Any]) -> None:
        self._names = names
        self._latest = {name: _Value(*value) for name, value in state.get("latest", {}).items()}
        self._deferred = {name: _Value(*value) for name, value in state.get("deferred", {}).items()}
        # Pairs of a name and a source that uses the name for another quantity.
        self._unrelated = {(name, source) for name, source in state.get("unrelated", ())}
        self._claims: dict[str, int] = dict(state.get("claims", {}))

    @property
    def state(self) -> dict[str, Any]:
        return {
            "latest": dict(self._latest),
            "deferred": dict(self._deferred),
            "unrelated": [*self._unrelated],
            "claims": dict(self._claims),
        }

    def claim_metric(self, name: str, source: Source) -> None:
        """``source`` is going to report ``name``, so less trusted values are already deferred."""
        self._claims[name] = source

    def has_value(self, name: str) -> bool:
        return name in self._latest

    def filter(self, report: Report, sources: dict[str, Source]) -> Report | None:
        given, first = report.keys() & sources.keys(), self._names[0]
        previous, step = self._latest.get(first), as_number(report.get("step"))
        dropped = {
            name for name in given if not self._accept(name, report[name], sources[name], step)
        }
        if not report or (given and dropped == given):
            return None
        kept = {
            name: float(value) if isinstance(value, float) else value
            for name, value in report.items()
            if name not in dropped
        }
        latest = self._latest.get(first)
        is_restated = (
            previous and latest and latest.source > previous.source and latest.matches(previous)
        )
        return Restated(kept) if is_restated else kept

    def take_summary(self) -> Summary | None:
        """Call this once the script has ended by itself."""
        deferred, self._deferred = self._deferred, {}
        values = self._latest | deferred if self._names[0] in deferred else deferred
        return Summary({name: value.number for name, value in values.items()}) or None

    def _accept(self, name: str, given: Any, source: Source, step: float | None) -> bool:
        latest, number = self._latest.get(name), as_number(given)
        if number is None:
            return latest is None or source >= latest.source
        value = _Value(source, number, getattr(given, "rounding_error", 0.0), step)
        if not latest and source < self._claims.get(name, source):
            self._deferred[name] = value
            return False
        if latest and source < latest.source:
            is_open = latest.source < Source.OWN_PATTERN and (name, source) not in self._unrelated
            if is_open and not value.matches(latest):
                self._deferred[name] = value
            return False
        if latest and latest.source < source < Source.OWN_PATTERN and value.matches(latest):
            if value.rounding_error > latest.rounding_error:
                return False
        elif latest and latest.source < source:
            self._unrelated.add((name, latest.source))
        deferred = self._deferred.pop(name, None)
        if deferred and latest and value.continues(latest) and not deferred.matches(value):
            self._unrelated.add((name, deferred.source))
        self._latest[name] = value
        return True
