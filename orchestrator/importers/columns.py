"""Which column of a table is which, as Tune, Optuna, W&B, MLflow and scikit-learn head them."""

import ast
import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from grovetune.errors import InputError
from grovetune.importers.csv_table import Table
from grovetune.space.space import Space
from grovetune.space.values import branches
from grovetune.study.goal import Goal

Role = Literal["parameter", "metric"]

PREFIXES: dict[Role, re.Pattern[str]] = {
    "parameter": re.compile(r"'?(config[./ ]|params?[._ ])", re.I),
    "metric": re.compile(r"'?(metrics?[./ ]|summary[./ ]|user[_ ]attrs[_ ])", re.I),
}
HOLDERS = ("config", "params", "summary")  # columns whose every cell is a dict of others
MOST_ITEMS, DEEPEST = 2000, 8  # of such a cell
LONGEST_LITERAL = 1_000_000


def simple(name: str) -> str:
    """Without its case or its separators."""
    return re.sub(r"[\s_./-]+", " ", name.strip().removeprefix("'").casefold())


def could_be_wanted(heading: str, names: set[str]) -> bool:
    """``names`` are ``simple``."""
    bare = (prefix.sub("", heading.strip(), 1) for prefix in PREFIXES.values())
    return not names.isdisjoint(map(simple, (heading, *bare))) or simple(heading) in HOLDERS


def cell_at(cells: list[Any], column: int | None) -> Any:
    value = cells[column] if column is not None and column < len(cells) else None
    return None if isinstance(value, str) and not value.strip() else value


def container_in(cell: Any) -> Any:
    """A list, tuple or dict, even as JSON or Python wrote it out. Otherwise None."""
    if isinstance(cell, str) and re.match(r"\s*[\[({]", cell) and len(cell) < LONGEST_LITERAL:
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(
                ValueError, TypeError, SyntaxError, RecursionError, MemoryError
            ):
                cell = parse(cell.strip())
                break
    return cell if isinstance(cell, dict | list | tuple) else None


def spread_out(table: Table) -> Table:
    """The table, with one more column for each item of the cells that hold several."""
    header, width = list(table.header), len(table.header)
    places: dict[str, int] = {}
    rows = []
    for label, cells in table.rows:
        items: dict[str, Any] = {}
        for heading, cell in zip(table.header, cells, strict=False):
            items |= dict(_items(container_in(cell), heading, DEEPEST))
        for heading in items.keys() - places.keys():
            if len(places) < MOST_ITEMS:
                places[heading] = len(places)
        rows.append((label, cells, items))
    # scikit-learn gives each parameter both ways.
    taken = {_bare(heading) for heading in header}
    added = [heading for heading in places if _bare(heading) not in taken]
    padded = [
        (
            label,
            [
                *cells[:width],
                *[None] * (width - len(cells)),
                *map(items.get, added),
                *cells[width:],
            ],
        )
        for label, cells, items in rows
    ]
    return Table(header + added, padded, table.decimal)


def _items(value: Any, heading: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, item in branches(value) if depth else ():
        yield f"{heading}.{key}", item
        yield from _items(item, f"{heading}.{key}", depth - 1)


def _bare(heading: str) -> tuple[Role | None, str]:
    for role, prefix in PREFIXES.items():
        if found := prefix.match(heading):
            return role, heading[found.end() :]
    return None, heading


@dataclass(frozen=True)
class Columns:
    keyword: str  # that gave the table
    table: Table
    space: Space
    goal: Goal

    def find(self, name: str, role: Role | None = None) -> int | None:
        """A heading that says what it holds comes first: a trial may report its decayed ``lr``."""
        marked, whole = self._marked(name, role), self._whole(name)
        found = marked or whole
        if marked and role and not all(map(self._has_sure_prefix, marked)):
            found = {True: marked, False: whole, None: marked + whole}[self._prefixes_parameters]
        if len(found) > 1:
            raise InputError(f"{self.keyword}: several columns could be {name!r}; keep only one")
        return found[0] if found else None

    def parameter(self, name: str) -> int | None:
        """Optuna's names are flat, so the last part of a nested one will do if it is unique."""
        if (column := self.find(name, "parameter")) is not None or "." not in name:
            return column
        last, names = name.rpartition(".")[2], {name, *self.space.names, *self.goal.needed}
        sharing = Counter(each.rpartition(".")[2] for each in names)[last]
        column = self.find(last, "parameter") if sharing == 1 else None
        return column if column is not None and _bare(self.table.header[column])[0] else None

    def metric(self, name: str) -> int | None:
        column, objectives = self.find(name, "metric"), self.goal.metrics
        # Only in Optuna's tables does value_loss mean loss. Elsewhere it is a metric of its own.
        if column is None and any(each.startswith("params_") for each in self.table.header):
            column = self.find(f"value_{name}" if len(objectives) == 1 else f"values_{name}")
        if column is None and name in objectives and self.find("state") is not None:  # Optuna's
            return self.find(
                "value" if len(objectives) == 1 else f"values_{objectives.index(name)}"
            )
        if column is None and self.find("params") is not None:  # scikit-learn's
            column = self.find(f"mean_test_{'score' if name == 'value' else name}")
            if column is not None and (name, "min") in zip(
                objectives, self.goal.modes, strict=True
            ):
                raise InputError(
                    f"{self.keyword} has scikit-learn's scores, of which the highest is best, but "
                    f"{name} is to be minimised; give mode='max'"
                )
        return column

    @cached_property
    def _prefixes_parameters(self) -> bool | None:
        """None if the table does not show it. In one that does not, ``param_count`` is a name."""
        names = self.space.names
        if any(self._whole(name) and not self._marked(name, "parameter") for name in names):
            return False
        tools_own = self._whole("state") or self._whole("params")  # Optuna's, scikit-learn's
        return True if tools_own or not all(map(self._whole, names)) else None

    def _has_sure_prefix(self, column: int) -> bool:
        heading = self.table.header[column]
        return heading.removesuffix(_bare(heading)[1]).endswith((".", "/"))

    def _marked(self, name: str, role: Role | None) -> list[int]:
        headings = enumerate(map(_bare, self.table.header))
        marked = [(i, rest) for i, (kind, rest) in headings if kind == role]
        exact = [i for i, rest in marked if rest in (name, name.replace(".", "/"))]
        return exact or [i for i, rest in marked if role and simple(rest) == simple(name)]

    def _whole(self, name: str) -> list[int]:
        header = self.table.header
        exact = [i for i, heading in enumerate(header) if heading == name]
        return exact or [i for i, heading in enumerate(header) if simple(heading) == simple(name)]
