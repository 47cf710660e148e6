"""The two kinds of parameter. A *template* is a config with some of these in place of values.

A parameter's *setting* is its number, or the index of its option.
"""

import json
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from grovetune.errors import InputError, nearest
from grovetune.space.values import branches, fingerprint, plain, same
from grovetune.strategies.axis import Axis, Scale

LARGEST_INTEGER = 2**63 - 1  # that a journal can hold
WIDEST_RATIO = 1e300  # of a log scale's ends; their quotient must be a float
NARROWEST_RANGE = 1e-10  # as a share of its ends; values are kept to 14 digits
NEAR_END = 1e-6  # of a range: how close a value comes to a low end that is excluded

# A parameter with a condition exists only while the named choice takes one of these values.
Condition = tuple[str, list[Any]]


@dataclass(eq=False)
class Number:
    """A number on a scale (see ``Axis`` for ``a`` and ``b``), between ``low`` and ``high``."""

    scale: Scale
    a: float
    b: float
    low: float = -math.inf
    high: float = math.inf
    step: float | None = None
    integer: bool = False
    excludes_high: bool = False  # as Tune's floats do
    when: Condition | None = None
    excludes_low: bool = False
    origin: float | None = None  # that steps are counted from, if not 0
    knots: list[float] | None = None
    default: float | None = None  # a setting

    @classmethod
    def between(
        cls, name: str, low: float, high: float, log: bool = False, **more: Any
    ) -> "Number | float":
        """A linear or log range, checked. A range of one value is that constant."""
        if not (math.isfinite(low) and math.isfinite(high) and math.isfinite(high - low)):
            raise InputError(f"{name} runs from {low} to {high}; give finite bounds")
        if low > high:
            raise InputError(f"{name} has lower bound {low} above upper bound {high}; swap them")
        if log and low <= 0:
            raise InputError(
                f"{name} has lower bound {low}, but a log scale needs a positive one; "
                f"try {1 if more.get('integer') else 1e-6}, or a linear scale"
            )
        if low == high:
            return low
        if log and high / low > WIDEST_RATIO:
            raise InputError(
                f"{name} runs from {low} to {high}, a ratio of over {WIDEST_RATIO:g}; narrow it, "
                "or search its exponent"
            )
        if high - low < NARROWEST_RANGE * max(abs(low), abs(high)):
            raise InputError(
                f"{name} runs from {low!r} to {high!r}, which differ only in their last digits; "
                "search the offset from one of them"
            )
        return cls("log" if log else "linear", low, high, low, high, **more)

    @classmethod
    def integers(cls, name: str, low: int, high: int, log: bool = False, step: int = 1) -> Any:
        """The multiples of ``step`` from ``low`` to ``high``, each with a whole cell."""
        _check_storable(name, low, high)
        first, last = -(-low // step) * step, high // step * step
        if low <= high and first > last:
            raise InputError(f"{name} holds no multiple of {step} from {low} to {high}; widen it")
        number = cls.between(
            name, *((first, last) if low <= high else (low, high)), log, integer=True
        )
        if isinstance(number, Number):
            number.step, number.a, number.b = step, first - step / 2, last + step / 2
        return number

    @classmethod
    def steps_from(cls, name: str, low: float, high: float, step: float, log: bool = False) -> Any:
        """``low``, ``low + step`` and so on up to ``high``. Integers if those two are."""
        integer = isinstance(low, int) and isinstance(step, int)
        if integer:
            _check_storable(name, low, high)
        # As written in decimals, so that 0.3 is a multiple of 0.1.
        start, end, gap = (
            Fraction(str(each if integer else _tidy(each))) for each in (low, high, step)
        )
        kind = int if integer else float
        top = kind(start + (end - start) // gap * gap) if low <= high else high
        number = cls.between(name, low, top, log, step=step, integer=integer)
        if isinstance(number, Number):
            number.origin = kind(start % gap) or None
            number.a, number.b = max(low - step / 2, low / 2 if log else -math.inf), top + step / 2
        return number

    @cached_property
    def axis(self) -> Axis:
        axis = Axis(self.scale, self.a, self.b, knots=tuple(self.knots or ()))
        if self.step is None:
            return axis
        ends = max(self.low, axis.number(0.0)), min(self.high, axis.number(1.0))
        if isinstance(self.low, int) and isinstance(self.high, int) and self.scale != "beta":
            ends = self.low, self.high  # floats would round large ones
        first, last = map(self._multiple, ends)
        return replace(axis, step=self.step, first=first, last=last, origin=self.origin or 0)

    def setting_at(self, position: float) -> float:
        number = float(self.axis.number(position))
        if self.step is not None:
            axis = self.axis
            number = axis.on_grid(min(max(self._multiple(number), axis.first), axis.last))
            return round(number) if self.integer else _tidy(number)
        high = math.nextafter(self.high, -math.inf) if self.excludes_high else self.high
        low = self.low + NEAR_END * (self.high - self.low) if self.excludes_low else self.low
        return float(min(max(_tidy(number), low), high))

    def position_of(self, setting: float) -> float:
        if self.step is not None:
            return float(self.axis.cell(self._multiple(setting)))
        return min(max(float(self.axis.position(setting)), 0.0), 1.0)

    def check(self, name: str, value: Any) -> float:
        """A user's value as a setting. Only a float's rounding error is forgiven."""
        number = plain(value)
        if isinstance(value, numbers.Real) and type(number) in (int, float):
            if self.step is None:
                if same(number, inside := min(max(number, self.low), self.high)):
                    return number if inside == number else inside
            elif abs(number / self.step) < math.inf:
                multiple = self._multiple(number)
                steps = (number - self.axis.origin) / self.step
                on_grid = math.isclose(multiple, steps, rel_tol=1e-13, abs_tol=1e-7)
                if on_grid and self.axis.first <= multiple <= self.axis.last:
                    return round(number) if self.integer else float(number)
        raise InputError(f"{name} is {value!r}, but it must be {self}; change it or the space")

    def _multiple(self, number: float) -> int:
        assert self.step
        number -= self.origin or 0
        exact = isinstance(number, int) and isinstance(self.step, int) and not number % self.step
        return int(number // self.step) if exact else round(number / self.step)

    def __str__(self) -> str:
        if self.step is None:
            return f"a number from {self.low:g} to {self.high:g}"
        if self.origin:
            return f"from {self.low:g} to {self.high:g} in steps of {self.step:g}"
        kind = "an integer" if self.step == 1 else f"a multiple of {self.step:g}"
        return f"{kind} from {self.axis.first * self.step:g} to {self.axis.last * self.step:g}"


@dataclass(eq=False)
class Choice:
    """One of several options, each of which may be a template with parameters of its own."""

    options: list[Any]
    weights: list[float] | None = None
    when: Condition | None = None
    labels: list[Any] = field(default_factory=list)  # a distinct JSON value for each option
    # Objects with no name of their own are labelled by order, and recognised by their contents.
    fingerprints: dict[str, str] | None = None  # by the option's index
    default: float | None = None  # a setting

    def __post_init__(self) -> None:
        if self.labels:
            return
        # A repeated option is one option, drawn more often.
        options: list[Any] = []
        weights: list[float] = []
        places: dict[str, list[int]] = {}
        for option, weight in zip(
            self.options, self.weights or [1] * len(self.options), strict=True
        ):
            label = _label(option)
            rivals = places.setdefault(json.dumps(label), [])
            twin = next((i for i in rivals if same(options[i], option)), None)
            if twin is not None:
                weights[twin] += weight
            elif weight:
                self.labels.append(f"{label} #{len(rivals) + 1}" if rivals else label)
                rivals.append(len(options))
                options.append(option)
                weights.append(weight)
        self.options, self.weights = options, weights if len(set(weights)) > 1 else None
        if self.ordered:  # so that 32 is modelled as lying between 16 and 64
            order = sorted(range(len(options)), key=options.__getitem__)
            self.options, self.labels = [options[i] for i in order], [self.labels[i] for i in order]
            self.weights = self.weights and [weights[i] for i in order]
        self.fingerprints = {
            str(i): fingerprint(options[i])
            for name, rivals in places.items()
            for i in rivals
            if (len(rivals) > 1 or "<lambda>" in name or " object>" in name)
            and not varies(options[i])
        } or None

    @property
    def ordered(self) -> bool:
        return all(type(plain(option)) in (int, float) for option in self.options)

    @cached_property
    def axis(self) -> Axis:
        weights = tuple(self.weights) if self.weights else None
        return Axis.of_options(len(self.options), unordered=not self.ordered, weights=weights)

    def setting_at(self, position: float) -> int:
        return min(int(position * len(self.options)), len(self.options) - 1)

    def position_of(self, setting: float) -> float:
        return (setting + 0.5) / len(self.options)

    def check(self, name: str, label: Any) -> int:
        found = [index for index, known in enumerate(self.labels) if same(known, label)]
        if found:
            return next((index for index in found if self.labels[index] == label), found[0])
        raise InputError(
            f"{name} is {label!r}, which is not an option; {nearest(label, self.labels)}"
        )


Parameter = Number | Choice


def varies(template: Any) -> bool:
    return isinstance(template, Parameter) or any(varies(item) for _, item in branches(template))


def conditional(parameter: Any, when: Mapping[str, Any]) -> Parameter:
    """The parameter, or a constant, existing only while a choice has one of some values."""
    parameter = parameter if isinstance(parameter, Parameter) else Choice([parameter])
    ((parent, values),) = when.items()
    parameter.when = (
        parent,
        list(values) if isinstance(values, list | tuple | set | range) else [values],
    )
    return parameter


def _check_storable(name: str, low: float, high: float) -> None:
    if max(abs(low), abs(high)) > LARGEST_INTEGER:
        raise InputError(
            f"{name} runs from {low} to {high}; keep integers under 2**63, or search floats"
        )


def _label(option: Any) -> Any:
    """A branch is named for its constants, such as "adam" in {"name": "adam", "lr": ...}."""
    if not varies(option):
        return plain(option)
    constants = [str(plain(item)) for _, item in branches(option) if not varies(item)]
    return " ".join(constants) or "varied"


def _tidy(number: float) -> float:
    """Drop the last digits, which hold only the rounding error of the scale."""
    return float(f"{number:.14g}")
