"""Sweeps on other data, whose spaces and metrics need only overlap with ours."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from grovetune.errors import InputError, nearest
from grovetune.importers.columns import cell_at
from grovetune.importers.csv_table import Table
from grovetune.importers.sources import name_of, open_source
from grovetune.importers.table_rows import STOPPED, UNUSABLE, RowReader
from grovetune.importers.tune_results import cut_short
from grovetune.space.parameters import Choice
from grovetune.space.space import Slot, Space
from grovetune.space.values import branches, plain
from grovetune.stored_keys import StoredKeys
from grovetune.strategies.arrays import Array, evenly
from grovetune.study.goal import Goal, as_number, flattened
from grovetune.study.study import Study
from grovetune.study.trial import Trial

log = logging.getLogger("grovetune")

MOST_SWEEPS = 100
FEWEST_ROWS, MOST_ROWS = 2, 100  # of each; a longer one gives its best half and a sample


class RelatedSweep(NamedTuple):
    """As the journal stores it."""

    name: str
    params: list[dict[str, Any]]  # those that our space has too
    values: list[float]  # lower is better


RELATED_SWEEP_KEYS = StoredKeys(RelatedSweep, "name params values")


class _Row(NamedTuple):
    params: dict[str, Any]
    value: float
    stopped: bool


def read_related(sources: Any, space: Space, goal: Goal) -> list[RelatedSweep]:
    is_one = isinstance(sources, RelatedSweep) or not isinstance(sources, list | tuple)
    sources = [] if sources is None else [sources] if is_one else sources
    if len(sources) > MOST_SWEEPS:
        raise InputError(f"related names {len(sources)} sweeps; give at most {MOST_SWEEPS}")
    return [s if isinstance(s, RelatedSweep) else _read(s, space, goal) for s in sources]


def read_stored_related(study: Study) -> list[RelatedSweep]:
    return [RELATED_SWEEP_KEYS.decode(stored) for stored in study.runs[-1].related or ()]


def read_superseded(study: Study) -> list[RelatedSweep]:
    """The study's own results from before each change of code, where they can guide the search."""
    sweeps = []
    for run in study.runs:
        trials = [study.by_id[each] for each in run.superseded or () if each in study.by_id]
        if rows := _sort_rows(list(_of_trials(trials, study.goal, study.goal))):
            sweeps.append(_summarize("superseded trials", rows, study.space))
    return [sweep for sweep in sweeps[-MOST_SWEEPS:] if any(sweep.params)]


def points_of(sweep: RelatedSweep, space: Space) -> Array:
    """A value beyond our range counts as its end. NaN marks what has no place in our space."""
    return np.array([[_position(s, row) for s in space.slots] for row in sweep.params])


def _read(source: Any, space: Space, goal: Goal) -> RelatedSweep:
    name, opened = name_of(source), open_source("related", source, space, goal)
    if isinstance(opened, Study):
        current = [trial for trial in opened.trials if not trial.superseded]
        rows = list(_of_trials(current, opened.goal, goal))
    elif isinstance(opened, Table):
        rows = list(_of_table(name, opened, space, goal))
    else:
        rows = list(_of_tune(opened, goal))
    if not (rows := _sort_rows(rows)):
        raise InputError(
            f"related: {name} has no two different results for {goal.metrics[0]!r}; leave it out"
        )
    if not (shared := {slot.name for slot in _find_shared_slots(rows, space)}):
        raise InputError(
            f"related: {name} varies none of {', '.join(space.names[:8])}; give its parameters "
            "those names, or leave it out"
        )
    if missing := [each for each in space.names if each not in shared]:
        log.warning("related: %s has no values for %s.", name, ", ".join(missing[:8]))
    return _summarize(name, rows, space)


def _sort_rows(rows: list[_Row]) -> list[_Row]:
    """Best first. Empty if there are too few distinct values to rank."""
    rows = [row for row in rows if math.isfinite(row.value)]
    if len({row.value for row in rows}) < FEWEST_ROWS:
        return []
    # One that was cut short is behind the whole ones, even if its metric would have worsened.
    best = min((row.value for row in rows if not row.stopped), default=-math.inf)
    rows = [row._replace(value=max(row.value, best)) for row in rows]
    return sorted(rows, key=lambda row: (row.value, row.stopped))


def _find_shared_slots(rows: list[_Row], space: Space) -> list[Slot]:
    return [s for s in space.slots if not all(math.isnan(_position(s, r.params)) for r in rows)]


def _summarize(name: str, rows: list[_Row], space: Space) -> RelatedSweep:
    slots = _find_shared_slots(rows, space)
    shared = {slot.name for slot in slots}
    rows = [row for row in rows if not _has_foreign_option(row.params, slots)] or rows
    half = MOST_ROWS // 2
    rows = rows[:half] + [rows[i] for i in evenly(np.arange(half, len(rows)), half)]
    params = [{k: v for k, v in row.params.items() if k in shared} for row in rows]
    return RelatedSweep(name, params, [row.value for row in rows])


def _of_trials(trials: list[Trial], theirs: Goal, goal: Goal) -> Iterator[_Row]:
    """By our metric if it was one of that sweep's objectives, and otherwise by its own first."""
    ours = goal.metrics[0]
    index = theirs.metrics.index(ours) if ours in theirs.metrics else 0
    for trial in trials:
        if (
            trial.value is not None
            and (value := trial.metrics.get(theirs.metrics[index])) is not None
        ):
            behind = trial.status != "completed" or bool(theirs.excess(trial.metrics))
            yield _Row(trial.params, theirs.signs[index] * value, behind)


def _of_table(name: str, table: Table, space: Space, goal: Goal) -> Iterator[_Row]:
    reader, metric = RowReader("related", table, space, goal), goal.metrics[0]
    if reader.metrics[metric] is None:
        others = [heading for heading in table.header if heading not in space.names]
        raise InputError(
            f"related: {name} has no column for {metric!r}; give its metric that name. Of those "
            f"there, {nearest(metric, others or table.header)}"
        )
    for _, cells in table.rows:
        state, params = reader.state(cells), {}
        with contextlib.suppress(InputError):
            for slot in space.slots:
                if reader.cell(slot, cells) is not None:
                    params[slot.name] = reader.label(slot, cells)
            value = as_number(table.number(metric, cell_at(cells, reader.metrics[metric])))
            if state not in UNUSABLE and value is not None:
                yield _Row(params, goal.signs[0] * value, state in STOPPED)


def _of_tune(grid: Any, goal: Goal) -> Iterator[_Row]:
    for result, stopped in zip(grid, cut_short(grid), strict=True):
        value = as_number(flattened(result.metrics or {}).get(goal.metrics[0]))
        if not result.error and value is not None:
            yield _Row(dict(_dotted(result.config, "")), goal.signs[0] * value, stopped)


def _dotted(config: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, item in branches(config):
        yield f"{prefix}{key}", plain(item)
        yield from _dotted(item, f"{prefix}{key}.")


def _has_foreign_option(params: dict[str, Any], slots: list[Slot]) -> bool:
    placed = {slot.name for slot in slots if not math.isnan(_position(slot, params))}
    return any(slot.name in params and slot.name not in placed for slot in slots)


def _position(slot: Slot, params: dict[str, Any]) -> float:
    parameter, value = slot.parameter, params.get(slot.name, math.nan)
    number = value if type(value) in (int, float) and math.isfinite(value) else None
    if not isinstance(parameter, Choice):
        return math.nan if number is None else parameter.position_of(number)
    if parameter.ordered and number is not None:
        return parameter.position_of(int(np.abs(np.array(parameter.labels) - number).argmin()))
    if slot.name in params and value in parameter.labels:
        return parameter.position_of(parameter.labels.index(value))
    return math.nan
