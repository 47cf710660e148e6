"""The values in a config, which may be any objects: naming them, and telling them apart."""

import functools
import hashlib
import math
import numbers
import re
import types
from collections.abc import Iterator
from typing import Any

# Floats that differ by less than this share are one number, reached by different sums.
ROUNDING = 1e-13
# Tune's stand-ins, each the first of a pair with a hash of its place in the space.
HIDDEN_OBJECT, DRAWN_LATER = "__ref_ph", "__fn_ph"
DEEPEST_CONTENTS = 6  # of an object's attributes that its fingerprint covers


def branches(template: Any) -> Iterator[tuple[Any, Any]]:
    """The keys and items of a dict, list or tuple; nothing for anything else."""
    if isinstance(template, dict):
        yield from template.items()
    elif isinstance(template, list | tuple):
        yield from enumerate(template)


def rebuilt(container: Any, items: dict[Any, Any]) -> Any:
    """A container of the same kind, with these items."""
    if isinstance(container, dict):
        return items
    return getattr(container, "_make", type(container))(items.values())


def plain(value: Any) -> Any:
    """A value as JSON can hold it. An object becomes a name that is the same in the next run."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) < 2**63 else str(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(value))[:200]


def same(a: Any, b: Any) -> bool:
    """Equality that neither arrays nor rounding can break, and for which True is not 1."""
    if a is b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, bool) != isinstance(b, bool):
        return False
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=ROUNDING)
    simple = isinstance(a, numbers.Number | str) and isinstance(b, numbers.Number | str)
    return bool(a == b) if simple else type(a) is type(b) and (a == b) is True


def stand_in_kind(value: Any) -> str | None:
    pair = isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str)
    return value[0] if pair and value[0] in (HIDDEN_OBJECT, DRAWN_LATER) else None


def is_drawn_later(value: Any) -> bool:
    """Whether this is a ``sample_from``, which Tune evaluates once the rest is chosen."""
    return stand_in_kind(value) == DRAWN_LATER


def filled(value: Any, kind: str, by_hash: dict[str, Any]) -> Any:
    """A config, with values in place of the stand-ins of one kind."""
    if stand_in_kind(value) == kind:
        return by_hash.get(value[1], value)
    items = {key: filled(item, kind, by_hash) for key, item in branches(value)}
    return rebuilt(value, items) if any(items[k] is not v for k, v in branches(value)) else value


def fingerprint(value: Any) -> str:
    """A digest of an object's contents that depends on neither its address nor its line."""
    return hashlib.sha256(repr(_contents(value, DEEPEST_CONTENTS)).encode()).hexdigest()[:16]


def _contents(value: Any, depth: int) -> Any:
    parts: Any = ()
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = value.__module__, value.__code__, value.__defaults__, value.__kwdefaults__, cells
    elif isinstance(value, types.CodeType):
        parts = value.co_code.hex(), value.co_names, value.co_consts
    elif isinstance(value, types.MethodType):
        parts = value.__func__, value.__self__
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, type | types.ModuleType | types.BuiltinFunctionType):
        return getattr(value, "__module__", None), plain(value)
    elif isinstance(value, dict):
        parts = [part for pair in value.items() for part in pair]
    elif isinstance(value, list | tuple):
        parts = value
    elif hasattr(value, "tolist"):
        return value.tolist()
    elif hasattr(value, "__dict__"):
        parts = type(value), vars(value)
    return [_contents(part, depth - 1) for part in parts] if parts and depth else plain(value)
