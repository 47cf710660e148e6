"""Constraints between parameters, such as ``batch * steps <= 512``: parsed, never executed."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from grovetune.errors import InputError, nearest
from grovetune.space.parameters import Choice
from grovetune.space.values import ROUNDING
from grovetune.strategies.arrays import Array

if TYPE_CHECKING:
    from grovetune.space.space import Settings, Slot

LONGEST = 10_000  # characters
DEEPEST = 250  # a sum nests one level a term


def _difference(a: Array, b: Array) -> Array:
    """``a - b``, and 0 where that is only the rounding error of fractions, as in 0.1 * 3 - 0.3."""
    with np.errstate(invalid="ignore"):
        gap = np.where(a == b, 0.0, a - b)
        return np.where(np.abs(gap) < np.minimum(ROUNDING * np.abs(a), 0.5), 0.0, gap)


def _quotient(a: Array, b: Array) -> Array:
    nearest = np.rint(a / b)
    return np.where(_difference(a, b * nearest) == 0, nearest, np.floor_divide(a, b))


ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: lambda a, b: _difference(a, -b), ast.Sub: _difference, ast.Mult: np.multiply,
    ast.Div: np.divide, ast.FloorDiv: _quotient, ast.Pow: np.power,
    ast.Mod: lambda a, b: _difference(a, b * _quotient(a, b)),
    ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
FUNCTIONS: dict[str, Any] = {
    "abs": np.abs, "log": np.log, "sqrt": np.sqrt, "min": np.minimum, "max": np.maximum,
}  # fmt: skip
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip

# A term's value at each point, and whether every parameter in it is active there.
Term = tuple[Any, Any]


class ParameterConstraints:
    """A comparison that names an inactive parameter is met."""

    def __init__(self, texts: Sequence[str], slots: list["Slot"]) -> None:
        self.texts = list(texts)
        self._slots = slots if texts else []
        self._trees = [self._parse(text) for text in texts]
        for text, tree in zip(self.texts, self._trees, strict=True):
            try:
                self._gap(tree, self._terms_at(np.random.default_rng(0).random((2048, len(slots)))))
            except (InputError, TypeError) as error:
                problem = error if isinstance(error, InputError) else "it does sums with text"
                raise InputError(f"parameter constraint {text!r}: {problem}") from None

    @property
    def names(self) -> set[str]:
        return {name for tree in self._trees for name in _names_in(tree)}

    def violation(self, points: Array) -> Array:
        terms = self._terms_at(points)
        return sum((self._gap(tree, terms) for tree in self._trees), np.zeros(len(points)))

    def broken_by(self, settings: "Settings") -> str | None:
        """The first constraint that these exact settings break."""

        def read(slot: "Slot") -> Term:
            setting = np.array([settings.get(slot.column, 0)])
            return _values(slot, setting), np.array([slot.column in settings])

        gaps = (self._gap(tree, self._by_name(read)) for tree in self._trees)
        return next((text for text, gap in zip(self.texts, gaps, strict=True) if np.any(gap)), None)

    def refuse_continuous_equalities(self) -> None:
        continuous = {slot.name for slot in self._slots if slot.parameter.axis.step is None}
        for text, tree in zip(self.texts, self._trees, strict=True):
            for name in sorted(continuous.intersection(_names_held_equal(tree))):
                raise InputError(
                    f"parameter_constraints has {text!r}, but {name} is continuous, so next to no "
                    "value meets it; give the parameters a step, or leave one out, compute it in "
                    "the trial, and use <= here"
                )

    def _terms_at(self, points: Array) -> Callable[[str], Term]:
        def read(slot: "Slot") -> Term:
            axis, positions = slot.parameter.axis, points[:, slot.column]
            setting = (
                axis.on_grid(axis.multiple(positions)) if axis.step else axis.number(positions)
            )
            active = np.ones(len(points), bool)
            link = slot.parent
            while link:
                parent, options, link = self._slots[link[0]], link[1], self._slots[link[0]].parent
                chosen = parent.parameter.axis.multiple(points[:, parent.column, None])
                active &= (chosen == options).any(axis=1)
            return _values(slot, setting), active

        return self._by_name(read)

    def _by_name(self, read: Callable[["Slot"], Term]) -> Callable[[str], Term]:
        def term(name: str) -> Term:
            found = [read(slot) for slot in self._slots if slot.name == name]
            if not found:
                names = (slot.name for slot in self._slots)
                raise InputError(f"{name!r} is not a searched parameter; {nearest(name, names)}")
            value, active = found[0]
            for other, other_active in found[1:]:  # the same name under another option
                value, active = np.where(other_active, other, value), active | other_active
            return value, active

        return term

    def _gap(self, node: ast.expr, term: Callable[[str], Term]) -> Any:
        """0 where a condition holds; elsewhere positive, and smaller the nearer it comes."""
        match node:
            case ast.BoolOp(op=joint, values=parts):
                gaps = np.broadcast_arrays(*(self._gap(part, term) for part in parts))
                return np.sum(gaps, axis=0) if isinstance(joint, ast.And) else np.min(gaps, axis=0)
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(
                type(op) in COMPARISONS for op in ops
            ):
                terms, total = [self._value(each, term) for each in (left, *rest)], np.zeros(1)
                for op, *pair in zip(ops, terms, terms[1:], strict=False):
                    (a, has_a), (b, has_b) = (
                        pair if isinstance(op, ast.Eq | ast.NotEq) else map(_numeric, pair)
                    )
                    gap: Any = 1.0
                    if a.dtype != object and b.dtype != object:
                        a, b = _difference(a, b), 0.0
                        gap = np.nan_to_num(np.abs(a), nan=1.0, posinf=1e100)
                    broken = ~COMPARISONS[type(op)](a, b) & has_a & has_b
                    total = total + np.where(broken, gap + 1e-12, 0.0)
                return total
        raise InputError("write comparisons (<, <=, ==, !=, >=, >), joined by 'and' or 'or'")

    def _value(self, node: ast.expr, term: Callable[[str], Term]) -> Term:
        match node:
            case ast.Constant(value=value):
                return np.array([value], float if isinstance(value, int | float) else object), True
            case ast.Name() | ast.Attribute():
                return term(ast.unparse(node))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
                function, parts = ARITHMETIC[type(op)], [left, right]
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in ARITHMETIC:
                function, parts = ARITHMETIC[type(sign)], [operand]
            case ast.Call(func=ast.Name(id=name), args=parts, keywords=[]) if (
                name in FUNCTIONS and len(parts) == FUNCTIONS[name].nin
            ):
                function = FUNCTIONS[name]
            case _:
                raise InputError(
                    f"{ast.unparse(node)!r} is not allowed; use parameters, numbers, quoted "
                    "options, + - * / // % **, abs, log, sqrt, and min or max of two"
                )
        terms = [_numeric(self._value(part, term)) for part in parts]
        with np.errstate(all="ignore"):
            return function(*(value for value, _ in terms)), terms[0][1] & terms[-1][1]

    @staticmethod
    def _parse(text: str) -> ast.expr:
        quoted = re.findall(r"`([^`]+)`", text)  # names such as `batch-size`
        source = re.sub(r"`([^`]+)`", lambda name: f"_quoted_{quoted.index(name[1])}", text)
        try:
            tree = ast.parse(source.strip()[: LONGEST + 1], mode="eval").body
        except (SyntaxError, RecursionError, MemoryError, ValueError):
            tree = None
        level = [tree] if tree else []
        for _ in range(DEEPEST):
            for node in level:
                if isinstance(node, ast.Name) and node.id.startswith("_quoted_"):
                    node.id = quoted[int(node.id.removeprefix("_quoted_"))]
            level = [
                c for node in level for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)
            ]
        if tree is None or level or len(source) > LONGEST:
            raise InputError(
                f"parameter constraint {text[:200]!r} cannot be read; write it like "
                f"'a + b <= 1', in at most {LONGEST} characters and {DEEPEST} terms"
            )
        return tree


def _names_in(node: ast.expr) -> Iterator[str]:
    return (ast.unparse(p) for p in ast.walk(node) if isinstance(p, ast.Name | ast.Attribute))


def _names_held_equal(node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for part in node.values:
            yield from _names_held_equal(part)
    elif isinstance(node, ast.Compare) and all(isinstance(op, ast.Eq) for op in node.ops):
        may_be_flat = any(isinstance(part, ast.FloorDiv | ast.Call) for part in ast.walk(node))
        yield from () if may_be_flat else _names_in(node)


def _numeric(term: Term) -> Term:
    """An option of None counts as an inactive parameter. Raises ``TypeError`` for text."""
    values, active = term
    if values.dtype != object:
        return term
    if not all(isinstance(value, int | float | None) for value in values):
        raise TypeError
    numbers = values.astype(float)
    return numbers, active & ~np.isnan(numbers)


def _values(slot: "Slot", settings: Array) -> Array:
    if not isinstance(slot.parameter, Choice):
        return settings.astype(float)
    labels = slot.parameter.labels
    numeric = all(isinstance(label, int | float) for label in labels)
    return np.fromiter(labels, float if numeric else object)[settings.astype(int)]
