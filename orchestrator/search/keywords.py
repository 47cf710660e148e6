"""The keywords that ``Optimizer``, ``GroveSearch`` and the sweep file share, checked once."""

import numbers
import pkgutil
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from grovetune.errors import InputError, nearest, pydantics_remedy
from grovetune.strategies.names import PARTITIONS
from grovetune.strategies.options import Options
from grovetune.study.goal import Goal, as_number

ACQUISITIONS = ("logei", "ucb", "thompson", "ovr", "rovr")
SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def in_seconds(value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    parts = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", str(value))
    if not parts or parts[2] not in SECONDS_IN:
        raise ValueError("write a time such as 90s, 30m, 12h or 2d")
    return float(parts[1]) * SECONDS_IN[parts[2]]


def _quantity(value: Any) -> float | None:
    return None if isinstance(value, bool) else as_number(value)


def _whole(least: int, most: int) -> Any:
    def exact(value: Any) -> Any:
        whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        return int(value) if whole else value

    wanted = f"a whole number from {least} to {most}"
    return Annotated[
        int, Field(strict=True, ge=least, le=most), BeforeValidator(exact), _asking_for(wanted)
    ]


def _asking_for(wanted: str) -> WrapValidator:
    """Puts the remedy in our words, and in one error however many forms a value may take."""

    def check(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"give {wanted}") from None

    return WrapValidator(check)


def _schedule(least: float, most: float, whole: bool = False) -> Any:
    """A number, or a function of t whose first value is checked."""

    def check(value: Any) -> Any:
        first = value(0) if callable(value) else value
        kind, words = (numbers.Integral, "whole number") if whole else (numbers.Real, "number")
        if not (isinstance(first, kind) and least <= float(first) <= most):
            raise ValueError(f"give a {words} from {least:g} to {most:g}")
        return value

    return Annotated[Any, AfterValidator(check)]


def _strategy(value: Any) -> Any:
    if isinstance(value, str) and ":" not in value:
        if value not in PARTITIONS:
            raise ValueError(nearest(value, PARTITIONS))
        return value
    from grovetune.strategies.partition.base import Partition  # loads SciPy

    try:
        kind = pkgutil.resolve_name(value) if isinstance(value, str) else value
    except Exception as error:
        raise ValueError(f"it cannot be loaded ({error!r}); write it like module:Class") from None
    if not (isinstance(kind, type) and issubclass(kind, Partition)):
        raise ValueError("give a strategy's name, or a subclass of Partition")
    if missing := sorted(kind.__abstractmethods__):
        raise ValueError(f"give it the methods {', '.join(missing)}")
    return kind


def _acquisition(value: Any) -> Any:
    if not callable(value) and value not in ACQUISITIONS:
        raise ValueError(nearest(value, ACQUISITIONS))
    return value


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


_POSITIVE: Any = Annotated[float, BeforeValidator(_quantity), Field(gt=0, lt=2**63)]
Initial: Any = _whole(2, 10_000)
LeafSize: Any = _whole(10, 2000)
Batch: Any = _whole(1, 10_000)
Seed: Any = _whole(0, 2**128 - 1)
MOST_REPEATS = 100
Repeats: Any = _whole(1, MOST_REPEATS)
Budget: Any = _whole(1, 2**63 - 1)
Steps: Any = Annotated[_POSITIVE, _asking_for("the number of steps in a whole trial")]
Seconds: Any = Annotated[
    _POSITIVE,
    BeforeValidator(in_seconds),
    _asking_for("a positive number of seconds, or a time such as '2h'"),
]
Width: Any = _schedule(0, 100)
Paths: Any = _schedule(1, 4096, whole=True)
Exploration: Any = _schedule(0, 1e9)
Tolerance: Any = Annotated[
    Literal["decay"] | _schedule(0, 0.999), _asking_for("a number from 0 to 0.999, or 'decay'")
]
Texts = Annotated[list[str], _asking_for("a list of strings")]


class GivenOptions(_Checked):
    initial: Initial = None
    leaf_size: LeafSize = None
    batch: Batch = None
    width: Width = None
    paths: Paths = None
    exploration: Exploration = None
    tolerance: Tolerance = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class Keywords(_Checked):
    """docs/optimizer.md describes each. ``Goal`` checks the metric, the mode and the score."""

    metric: Any = None
    mode: Any = None
    score: Any = "last"
    noisy: Annotated[bool, _asking_for("True or False")] = False
    strategy: Annotated[Any, AfterValidator(_strategy)] = "auto"
    acquisition: Annotated[str | Callable[[Any], Any] | None, BeforeValidator(_acquisition)] = None
    options: GivenOptions = GivenOptions()
    defaults: Annotated[Mapping[Any, Any] | None, _asking_for("a config, as a dict")] = None
    points_to_evaluate: Annotated[list[Mapping[Any, Any]], _asking_for("a list of configs")] = []
    outcome_constraints: Texts = []
    parameter_constraints: Texts = []
    warm_start: Any = None
    related: Any = None
    seed: Seed = None
    budget: Budget = None
    max_steps: Steps = None
    budget_seconds: Seconds = None
    patience: Budget = None
    repeats: Repeats = None
    journal: Annotated[Path | None, _asking_for("a folder or a .jsonl file")] = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as failure:
            raise InputError(_explain(failure.errors()[0])) from None

    def but(self, **changes: Any) -> Self:
        return self.of({**dict(self), **changes})

    def to_dict(self) -> dict[str, Any]:
        """Return the keywords as a user gives them."""
        return dict(self) | {"options": self.options.given}

    def without_sources(self) -> Self:
        """Reading them is slow, and what they give is in the journal once a run has begun."""
        return self.but(warm_start=None, related=None)

    @property
    def goal(self) -> Goal:
        return Goal.of(self.metric, self.mode, self.outcome_constraints, self.score)

    @property
    def constants(self) -> Options:
        return Options(**self.options.given)

    @property
    def partition(self) -> type[Any]:
        kind = self.strategy
        return pkgutil.resolve_name(PARTITIONS[kind]) if isinstance(kind, str) else kind

    @property
    def has_model(self) -> bool:
        return self.strategy not in ("random", "grid")

    @property
    def strategy_name(self) -> str:
        kind = self.strategy
        return kind if isinstance(kind, str) else f"{kind.__module__}:{kind.__qualname__}"

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        acquisition, objectives = self.acquisition, len(self.goal.metrics)
        modelled, own = self.has_model, self.strategy not in PARTITIONS
        if acquisition is not None and not modelled:
            raise InputError(
                f"acquisition is {acquisition!r}, but strategy {self.strategy!r} has no model to "
                "apply it to; leave it out, or use strategy 'auto'"
            )
        if not modelled and not (
            self.related is None or (isinstance(self.related, list) and not self.related)
        ):
            raise InputError(
                f"related would have no effect on strategy {self.strategy!r}; leave it out, or use "
                "strategy 'auto'"
            )
        if objectives > 1 and acquisition not in (None, "logei"):
            raise InputError(
                f"acquisition {acquisition!r} scores one objective, and there are {objectives}; "
                "leave it out to use hypervolume improvement"
            )
        conditions = {
            "initial": (modelled, "a strategy with a model"),
            "leaf_size": (modelled and self.strategy != "gp", "a strategy with leaves"),
            "batch": (own or "spbopt" in self.strategy, "strategy 'spbopt' or 'spbopt-axis'"),
            "width": (acquisition == "ucb", "acquisition 'ucb'"),
            "paths": (acquisition in ("ovr", "rovr"), "acquisition 'ovr' or 'rovr'"),
            "exploration": (acquisition == "rovr", "acquisition 'rovr'"),
            "tolerance": (modelled, "defaults and a model"),
        }
        for name in self.options.given:
            applies, needs = conditions[name]
            if not applies:
                raise InputError(
                    f"options.{name} would have no effect without {needs}; leave it out"
                )
        return self


def _explain(error: Any) -> str:
    keys, remedy = error["loc"], pydantics_remedy(error["msg"])
    name = ".".join(map(str, keys))
    if error["type"] == "extra_forbidden":
        model, kind = (GivenOptions, "an option") if keys[1:] else (Keywords, "a keyword")
        return f"{name} is not {kind}; {nearest(keys[-1], model.model_fields)}"
    if error["type"] == "model_type":
        remedy = "give a dict, such as {'initial': 16}"
    return f"{name} is {repr(error['input'])[:200]}; {remedy}" if keys else remedy
