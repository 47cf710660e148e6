"""``Float``, ``Int`` and ``Choice``, with which users declare a space."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any


class Unset(Enum):
    """None may be a choice's default, so it cannot stand for having none."""

    UNSET = 0

    def __repr__(self) -> str:
        return "unset"


@dataclass(frozen=True, eq=False)
class Declared:
    """``default`` is the value in use today.

    With ``when={"optimizer": "sgd"}``, or a list of values, the parameter exists only while that
    choice takes one of them.
    """

    _: KW_ONLY
    default: Any = Unset.UNSET
    when: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Float(Declared):
    """A number from ``low`` to ``high``. With a ``step``: ``low``, ``low + step`` and so on."""

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None


@dataclass(frozen=True, eq=False)
class Int(Declared):
    """An integer from ``low`` to ``high``, both included, in steps from ``low``."""

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1


@dataclass(frozen=True, eq=False)
class Choice(Declared):
    """One of any objects. A parameter inside an option exists only when that is chosen."""

    options: Sequence[Any]
