"""Digests of a function and of the variables that it refers to, stable across processes."""

import argparse
import dis
import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from grovetune.versions.snapshot import hash_bytes
from grovetune.versions.sources import split_words

MAX_MENTION_LENGTH = 1000  # of a string that may name a file
_ATOMS = (type(None), bool, int, float, complex, type(...), range)
# Set by Python, and not by the user's code.
_CLASS_METADATA = {
    "__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl",
    "__annotations__", "__dataclass_fields__", "__dataclass_params__",
}  # fmt: skip


class FunctionDigest(NamedTuple):
    digests: dict[str, str]  # by a description of each part, such as "the variable X"
    words: frozenset[str]  # the names of modules and files that it may use


def digest_function(function: Any) -> FunctionDigest:
    """Importable functions and classes count by name, since their files are tracked instead."""
    words: set[str] = set()
    parts = {"the function": function}
    if isinstance(function, types.FunctionType) and not _is_importable(function):
        parts = {"the function's code": function.__code__}
        parts |= {f"the variable {name}": value for name, value in _get_variables(function)}
    digests = {name: _Hasher(words).digest(value) for name, value in parts.items()}
    return FunctionDigest(digests, frozenset(words))


def _is_importable(value: Any) -> bool:
    found: Any = sys.modules.get(getattr(value, "__module__", None) or "")
    if found is None or value.__module__ == "__main__":
        return False
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _get_variables(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():  # it is not empty
            yield from _select_used_options(code, name, cell.cell_contents)
    for name in sorted(set(_get_global_names(code)) & function.__globals__.keys() - {"__file__"}):
        yield from _select_used_options(code, name, function.__globals__[name])
    defaults = function.__defaults__ or ()
    yield from zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults, strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _select_used_options(code: types.CodeType, name: str, value: Any) -> list[tuple[str, Any]]:
    """Of parsed arguments, only those that are read count: another may be the number of trials."""
    if type(value) in (argparse.Namespace, types.SimpleNamespace):
        attributes = set(_get_attribute_names(code, name))
        if attributes <= vars(value).keys():
            return [(f"{name}.{each}", getattr(value, each)) for each in sorted(attributes)]
    return [(name, value)]


def _get_attribute_names(code: types.CodeType, name: str) -> Iterator[str]:
    """Yield the attribute that each use of the variable reads, or "" for any other use."""
    for load, use in itertools.pairwise(dis.get_instructions(code)):
        if load.opname.startswith("LOAD_") and load.opname != "LOAD_CONST" and load.argval == name:
            yield use.argval if use.opname == "LOAD_ATTR" else ""
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _get_attribute_names(constant, name)


def _get_global_names(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _get_global_names(constant)


class _Hasher:
    """Hashes what pickle would store, less addresses, line numbers and the order of sets."""

    def __init__(self, words: set[str]) -> None:
        self._words = words
        self._digests: dict[int, tuple[Any, str]] = {}  # holding each object keeps its id unique

    def digest(self, value: Any) -> str:
        if type(value) in _ATOMS:
            return repr(value)
        if type(value) is str:
            self._words |= split_words(value) if len(value) < MAX_MENTION_LENGTH else set()
        elif id(value) in self._digests:
            return self._digests[id(value)][1]
        if type(value) in (str, bytes, bytearray):
            return hash_bytes(value.encode(errors="replace") if isinstance(value, str) else value)
        self._digests[id(value)] = value, "cycle"
        if isinstance(value, set | frozenset):
            parts = sorted(map(self.digest, value))
        else:
            parts = list(map(self.digest, self._get_parts(value)))
        digest = hash_bytes(" ".join([type(value).__name__, *parts]).encode())
        self._digests[id(value)] = value, digest
        return digest

    def _get_parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return [part for item in value.items() for part in item]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, types.CodeType):
            imported = (i.argval for i in dis.get_instructions(value) if "IMPORT_" in i.opname)
            self._words.update(word for name in imported for word in split_words(str(name)))
            return value.co_code, [name.encode() for name in value.co_names], value.co_consts
        if isinstance(value, type | types.FunctionType) and _is_importable(value):
            return value.__module__, value.__qualname__.encode()
        if isinstance(value, types.FunctionType):
            return value.__code__, [variable for _, variable in _get_variables(value)]
        if isinstance(value, type):
            members = [(k.encode(), v) for k, v in vars(value).items() if k not in _CLASS_METADATA]
            return value.__name__.encode(), value.__bases__, members
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return value.fget, value.fset
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            dense = value.detach().cpu().to_dense().contiguous()  # its pickle holds an address
            return str(value.dtype), tuple(value.shape), dense.reshape(-1).view(torch.uint8).numpy()
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # cloudpickle has its own way to send it
            return [type(value)]
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
