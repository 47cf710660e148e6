"""What a sweep wants of its results: objectives, and constraints on outcomes."""

import json
import math
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from grovetune.errors import InputError
from grovetune.masking import mask_text
from grovetune.space.values import ROUNDING, plain
from grovetune.stored_keys import StoredKeys

MOST_OBJECTIVES = 6
LONGEST_QUOTE = 100
MOST_TEXTS, LONGEST_TEXT = 20, 1024  # that are kept of one report
LONG_MODES = {"minimize": "min", "maximize": "max", "minimise": "min", "maximise": "max"}

Metrics = dict[str, float | None]  # None stands for NaN or an infinity, which JSON lacks


class Reading(NamedTuple):
    metrics: Metrics
    unread: dict[str, str]  # the text of each needed metric that is not a number
    texts: dict[str, str]  # anything else that was given as text, such as a model's path


class Bound(NamedTuple):
    metric: str
    sign: float  # 1 for "at most", -1 for "at least"
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Bound":
        parts = re.fullmatch(
            r"\s*([^<>=]+?)\s*([<>])(=?)\s*([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*", str(text), re.I
        )
        if not parts:
            raise InputError(
                f"outcome constraint {text!r} cannot be read; write it like 'latency <= 50'"
            )
        sign, limit = 1.0 if parts[2] == "<" else -1.0, float(parts[4])
        # A measured 0.1 + 0.2 is 0.3: it meets "<= 0.3", and does not meet "> 0.3".
        slack = sign * min(ROUNDING * abs(limit), 0.25)
        strict = math.nextafter(limit - slack, -sign * math.inf)
        return cls(parts[1], sign, limit + slack if parts[3] else strict)


@dataclass(frozen=True)
class Goal:
    metrics: list[str]
    modes: list[str]
    constraints: list[str]
    score: str  # whether a trial counts by its "last" report or its "best"

    @classmethod
    def of(cls, metric: Any, mode: Any, constraints: Sequence[str], score: str) -> "Goal":
        """Check the keywords of the same names."""
        listed = isinstance(metric, list | tuple)
        modes = (
            list(mode)
            if isinstance(mode, list | tuple)
            else [mode or "min"] * (len(metric) if listed else 1)
        )
        modes = [LONG_MODES.get(str(each), each) for each in modes]
        if metric is None:
            metric = ["value"] if len(modes) == 1 else [f"value_{i}" for i in range(len(modes))]
        metrics = list(metric) if isinstance(metric, list | tuple) else [metric]
        if len(metrics) != len(modes) or len(set(metrics)) < len(metrics):
            raise InputError(
                f"metric is {metric!r} and mode is {mode!r}; give one mode for each distinct metric"
            )
        for each in modes:
            if each not in ("min", "max", "obs"):
                raise InputError(f"mode is {each!r}; use 'min' or 'max'")
        if score not in ("last", "best"):
            raise InputError(f"score is {score!r}; use 'last' or 'best'")
        # Tune's "obs" marks a metric that is only recorded, as every other one already is.
        kept = [i for i, each in enumerate(modes) if each != "obs"]
        if not 1 <= len(kept) <= MOST_OBJECTIVES:
            raise InputError(
                f"mode is {mode!r}; minimise or maximise 1 to {MOST_OBJECTIVES} metrics"
            )
        for text in constraints:
            Bound.parse(text)
        return cls([metrics[i] for i in kept], [modes[i] for i in kept], list(constraints), score)

    @cached_property
    def signs(self) -> list[float]:
        return [1.0 if mode == "min" else -1.0 for mode in self.modes]

    @cached_property
    def bounds(self) -> list[Bound]:
        return [Bound.parse(text) for text in self.constraints]

    @cached_property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.metrics, *(bound.metric for bound in self.bounds)]))

    def read(self, result: Any) -> Reading:
        """A number, a number for each objective, or a dict, as metrics by name."""
        if isinstance(result, Mapping):
            reading = Reading({}, {}, {})
            for key, value in result.items():
                name = str(key).encode(errors="replace").decode()
                number = math.nan if value is None else _to_metric(value)
                if name in self.needed and (value is None or number is None):
                    reading.unread[name] = mask_text(str(value))[:LONGEST_QUOTE]
                elif number is not None:
                    reading.metrics[name] = number if math.isfinite(number) else None
                elif len(reading.texts) < MOST_TEXTS:
                    reading.texts[name] = mask_text(_format_text(value))[:LONGEST_TEXT]
            return reading
        if result is None:
            return Reading({}, {}, {})
        values = list(result) if len(self.metrics) > 1 and hasattr(result, "__len__") else [result]
        if len(values) == 1 and isinstance(result, list | tuple):
            values = list(result)
        parsed = [math.nan if value is None else _to_metric(value) for value in values]
        if len(parsed) == 1 and parsed[0] is not None and not math.isfinite(parsed[0]):
            return Reading({self.metrics[0]: None}, {}, {})
        if None in parsed or len(parsed) != len(self.metrics) or self.needed != self.metrics:
            raise InputError(
                f"the result is {result!r}; give a number for each of {self.needed}, in a dict if "
                "there are constraints"
            )
        return self.read(dict(zip(self.metrics, parsed, strict=True)))

    def fault(self, metrics: Metrics, stopped: bool = False) -> str | None:
        """Why these metrics make a failed trial, if they do.

        A trial that was ``stopped`` may not have reached what is measured only at the end.
        """
        for name in self.needed[:1] if stopped else self.needed:
            if name not in metrics:
                seen = f"; it reported {', '.join(list(metrics)[:30])}" if metrics else ""
                return f"the trial did not report {name!r}{seen}"
            if metrics[name] is None:
                return f"{name} was NaN or infinite"
        return None

    def outcome(self, metrics: Mapping[str, Any]) -> list[float]:
        """Objectives to minimise, then each constraint's excess. NaN where unmeasured."""
        metrics = {
            name: math.nan if metrics.get(name) is None else metrics[name] for name in self.needed
        }
        values = [sign * metrics[name] for name, sign in zip(self.metrics, self.signs, strict=True)]
        return values + [b.sign * (metrics[b.metric] - b.limit) for b in self.bounds]

    def first(self, metrics: Mapping[str, Any]) -> float:
        """The first objective, to be minimised."""
        return self.signs[0] * metrics[self.metrics[0]]

    def excess(self, metrics: Mapping[str, Any]) -> float:
        """The sum of the measured excesses over the limits, relative to each: 0 if none."""
        return sum(
            max(b.sign * (metrics[b.metric] - b.limit), 0)
            / (abs(b.limit) if abs(b.limit) > 1e-300 else 1)
            for b in self.bounds
            if metrics.get(b.metric) is not None
        )

    def rank(self, metrics: Mapping[str, Any]) -> tuple[float, float]:
        """Lower is better: the nearer to feasible, and then by the first objective."""
        return self.excess(metrics), self.first(metrics)

    def __str__(self) -> str:
        aims = ", ".join(
            f"{mode} {name}" for mode, name in zip(self.modes, self.metrics, strict=True)
        )
        return aims + (" (best report)" if self.score == "best" else "")


def as_number(value: Any) -> float | None:
    """Python and NumPy numbers, and tensors of one element. Text is not a number."""
    while isinstance(value, list | tuple) and len(value) == 1:  # as JSON shows such a tensor
        value = value[0]
    if isinstance(value, str | bytes):
        return None
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None


def _to_metric(value: Any) -> float | None:
    """Like ``as_number``, but an integer that fits in 64 bits stays an integer."""
    if type(value) is float:
        return value
    if (number := as_number(value)) is None or not abs(number) < 2**63:
        return number
    scalar = value.item() if hasattr(value, "item") else value
    return int(scalar) if isinstance(scalar, numbers.Integral) else number


def _format_text(value: Any) -> str:
    """Text as it is, and any other value that is not a number as JSON."""
    if isinstance(value, str | os.PathLike):
        return str(value)
    if hasattr(value, "tolist") and getattr(value, "shape", None):
        value = value.flatten()[:LONGEST_TEXT] if math.prod(value.shape) > LONGEST_TEXT else value
        value = value.tolist()
    simple = plain(value[:LONGEST_TEXT] if isinstance(value, list | tuple) else value)
    return simple if isinstance(simple, str) else json.dumps(simple, ensure_ascii=False)


def flattened(metrics: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested names are joined with "/", as Tune joins them."""
    flat: dict[str, Any] = {}
    for name, value in metrics.items():
        inner = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{name}/") if inner else {f"{prefix}{name}": value}
    return flat


GOAL_KEYS = StoredKeys(Goal, "metrics modes constraints score")
