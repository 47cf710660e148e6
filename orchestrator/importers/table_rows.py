"""A table's rows as earlier results, whichever program wrote its columns."""

import contextlib
import json
import logging
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from grovetune.errors import InputError, nearest
from grovetune.importers.columns import Columns, cell_at, container_in
from grovetune.importers.csv_table import Table
from grovetune.space.parameters import Choice, varies
from grovetune.space.space import Settings, Slot, Space
from grovetune.space.values import branches, plain, same
from grovetune.study.goal import Goal, Metrics

log = logging.getLogger("grovetune")

# What our export, Optuna, W&B and MLflow call a trial that did not complete.
STOPPED = {"stopped", "pruned"}
UNUSABLE = {
    "running", "lost", "waiting", "pending", "scheduled", "fail", "failed", "crashed", "killed",
    "error", "preempted", "preempting", "infeasible",
}  # fmt: skip
# Tune and scikit-learn's halving give no status, but only how far each trial got.
LENGTHS = ("training_iteration", "n_resources")


class EarlierResult(NamedTuple):
    settings: Settings
    metrics: Metrics | None
    stopped: bool
    curve: Sequence[Any] = ()


Row = tuple[str, Callable[[], EarlierResult]]  # what to call it, and how to read it


class RowReader:
    def __init__(self, keyword: str, table: Table, space: Space, goal: Goal) -> None:
        self._table, self._space, self._goal = table, space, goal
        columns = Columns(keyword, table, space, goal)
        self._column_of = cache(columns.parameter)
        self.metrics = {name: columns.metric(name) for name in goal.needed}
        taken = (None, *map(self._column_of, space.names))
        self._status = next(
            (i for i in map(columns.find, ("status", "state")) if i not in taken), None
        )
        self._length = next((i for i in map(columns.find, LENGTHS) if i is not None), None)
        trials = (
            cells for _, cells in table.rows if self._length is not None and self._fits(cells)
        )
        self._longest = max((self._number_at(cells, self._length) for cells in trials), default=0)
        # A column for what is now a constant shows that it once varied.
        fixed = ((columns.find(s.name, "parameter"), s) for s in _constants(space.template, ""))
        self._fixed = [(i, slot) for i, slot in fixed if i not in (None, *self.metrics.values())]
        self._applies = columns.find("applies")

    def rows(self) -> Iterator[Row]:
        missing = [s.name for s in self._space.slots if not (s.parent or self._shows(s))]
        for name in missing + [name for name, column in self.metrics.items() if column is None]:
            raise InputError(
                f"warm_start has no column for {name!r}; rename either. Of its columns, "
                f"{nearest(name, self._table.header)}"
            )
        if short := sum(self._is_short(cells) for _, cells in self._table.rows):
            log.warning(
                "warm_start: %d rows with less than the greatest %s count as stopped early. If "
                "they were whole, drop that column.",
                short, self._table.header[self._length or 0],
            )  # fmt: skip
        return ((label, partial(self._read, cells)) for label, cells in self._table.rows)

    def state(self, cells: list[Any]) -> str:
        if self._is_short(cells):
            return "stopped"
        return str(cell_at(cells, self._status)).strip().casefold()

    def label(self, slot: Slot, cells: list[Any]) -> Any:
        """A parameter's number, in its range or not, or one of its options."""
        parameter = slot.parameter
        if isinstance(parameter, Choice) and not parameter.ordered:
            return parameter.labels[self._setting(slot, cells)]
        return plain(self._table.number(slot.name, self.cell(slot, cells)))

    def cell(self, slot: Slot, cells: list[Any]) -> Any:
        return cell_at(cells, self._column_of(slot.name))

    def _is_spread(self, slot: Slot) -> bool:
        """Whether a choice of dicts has no column, but only columns for what is in them."""
        options = slot.parameter.options if isinstance(slot.parameter, Choice) else ()
        nested = any(isinstance(option, dict) or varies(option) for option in options)
        return nested and self._column_of(slot.name) is None

    def _shows(self, slot: Slot) -> bool:
        return self._is_spread(slot) or self._column_of(slot.name) is not None

    def _fits(self, cells: list[Any]) -> bool:
        """A row of totals, say, does not."""
        try:
            return bool(self._space.choose(lambda slot: self._setting(slot, cells)))
        except InputError:
            return False

    def _is_short(self, cells: list[Any]) -> bool:
        if self._status is not None or self._length is None:
            return False
        length = self._number_at(cells, self._length)
        own = (self._number_at(cells, self._column_of(name)) for name in self._space.names)
        return length < self._longest and not is_asked_for(length, own)

    def _number_at(self, cells: list[Any], column: int | None) -> float:
        with contextlib.suppress(InputError):
            return self._table.number("", cell_at(cells, column))
        return 0

    def _read(self, cells: list[Any]) -> EarlierResult:
        table, goal = self._table, self._goal
        if any(cells[len(table.header) :]):
            raise InputError("it has more cells than the header; quote any that hold the separator")
        cell, state = partial(cell_at, cells), self.state(cells)
        if state in UNUSABLE:
            raise InputError(f"its status is {state!r}")
        if str(cell(self._applies)).casefold() == "false":
            raise InputError("its own sweep had excluded it")
        for column, constant in self._fixed:
            _setting_in(constant, cell(column), table)
        stopped = state in STOPPED
        present = {k: i for k, i in self.metrics.items() if not stopped or cell(i) is not None}
        metrics = goal.read({k: table.number(k, cell(i)) for k, i in present.items()}).metrics
        if fault := goal.fault(metrics, stopped):
            raise InputError(fault)
        settings = self._space.choose(lambda slot: self._setting(slot, cells))
        return EarlierResult(settings, metrics, stopped)

    def _setting(self, slot: Slot, cells: list[Any]) -> Any:
        parameter, cell = slot.parameter, self.cell(slot, cells)
        inside = container_in(cell) is not None and varies(getattr(parameter, "options", None))
        if not (isinstance(parameter, Choice) and (inside or self._is_spread(slot))):
            return _setting_in(slot, cell, self._table)
        marks = [self._agreement(slot, index, cells) for index in range(len(parameter.options))]
        if max(marks) <= 0 or marks.count(max(marks)) > 1:
            raise InputError(
                f"its cells do not show which option {slot.name} had; add a column of that name"
            )
        return marks.index(max(marks))

    def _agreement(self, slot: Slot, index: int, cells: list[Any]) -> int:
        """How many of a row's cells speak for an option, or 0 if any speaks against it."""
        assert isinstance(slot.parameter, Choice)
        constants = _constants(slot.parameter.options[index], f"{slot.name}.")
        own = [each for each in self._space.slots if each.parent == (slot.column, (index,))]
        shown = [each for each in constants if self._column_of(each.name) is not None] + own
        try:
            for each in shown:
                self._setting(each, cells)
        except InputError:
            return 0
        return len(shown)


def is_asked_for(length: float, numbers: Iterator[Any]) -> bool:
    """Whether a trial's length is that of one of its parameters, such as ``epochs``."""
    return any(same(float(length), number) for number in numbers)


def _constants(template: Any, prefix: str) -> Iterator[Slot]:
    """Each plain constant, as a choice with one option."""
    for key, item in branches(template):
        if isinstance(item, int | float | str):
            yield Slot(f"{prefix}{key}", Choice([item]))
        elif isinstance(item, dict):
            yield from _constants(item, f"{prefix}{key}.")


def _setting_in(slot: Slot, cell: Any, table: Table) -> Any:
    parameter = slot.parameter
    if not isinstance(parameter, Choice) or parameter.ordered:
        return parameter.check(slot.name, table.number(slot.name, cell))
    text = _text(plain(cell))
    # A spreadsheet changes the case of TRUE and pads cells, and our export guards formulas with '.
    for tidy in (str, _folded):
        found = [i for i, label in enumerate(parameter.labels) if tidy(_text(label)) == tidy(text)]
        if len(found) == 1:
            return found[0]
    if text.strip().casefold() in ("none", "null", "") and None in parameter.labels:
        return parameter.labels.index(None)
    if (container := container_in(cell)) is not None:
        return parameter.check(slot.name, plain(container))
    with contextlib.suppress(InputError):
        cell = table.number(slot.name, cell)
    return parameter.check(slot.name, cell)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().removeprefix("'").casefold()


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
