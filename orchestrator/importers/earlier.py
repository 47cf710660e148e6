"""Earlier results: from a sweep, a Tune result grid, a DataFrame or a CSV file."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from grovetune.errors import InputError
from grovetune.importers.csv_table import Table
from grovetune.importers.sources import name_of, open_source
from grovetune.importers.table_rows import EarlierResult, Row, RowReader
from grovetune.importers.tune_results import cut_short
from grovetune.space.matching import complete, given_settings
from grovetune.space.space import Space
from grovetune.space.values import plain
from grovetune.study.goal import Goal, flattened
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Trial

log = logging.getLogger("grovetune")


class Evaluated(NamedTuple):
    """One result given to ``GroveSearch.add_evaluated_point``."""

    config: dict[Any, Any]
    value: Any
    stopped: bool
    curve: Sequence[Any] = ()


def read_earlier(source: Any, space: Space, goal: Goal) -> list[EarlierResult]:
    """The usable results. The others are named in a warning, with the reason."""
    if source is None:
        return []
    if isinstance(source, Evaluated):
        settings = complete(space, given_settings(space, source.config))
        metrics = None if source.value is None else goal.read(source.value).metrics
        return [EarlierResult(settings, metrics, source.stopped, source.curve)]
    if isinstance(source, list | tuple):
        return [earlier for each in source for earlier in read_earlier(each, space, goal)]
    name = name_of(source)
    usable, problems = [], []
    for label, read in _rows(source, space, goal):
        try:
            usable.append(read())
        except InputError as error:
            problems.append(f"{label}: {error}")
    if not usable:
        reasons = "".join(f"\n  {problem}" for problem in problems[:5])
        raise InputError(
            f"warm_start: {name} has no usable result; fix it or leave it out{reasons}"
        )
    if problems:
        log.warning(
            "warm_start: using %d results from %s and leaving out %d:\n  %s",
            len(usable), name, len(problems), "\n  ".join(problems),
        )  # fmt: skip
    return usable


def _rows(source: Any, space: Space, goal: Goal) -> Iterator[Row]:
    opened = open_source("warm_start", source, space, goal)
    if isinstance(opened, Study):
        whole = opened.is_full_length
        return (
            (f"trial {t.id}", partial(_from_sweep, t, whole(t), space, goal)) for t in opened.trials
        )
    if isinstance(opened, Table):
        return RowReader("warm_start", opened, space, goal).rows()
    results = enumerate(zip(opened, cut_short(opened), strict=True))
    return ((f"result {i}", partial(_from_tune, *each, space, goal)) for i, each in results)


def _from_sweep(trial: Trial, whole: bool, space: Space, goal: Goal) -> EarlierResult:
    if trial.status not in ("completed", "stopped"):
        raise InputError(f"its status is {trial.status!r}")
    if trial.superseded:
        raise InputError("it ran superseded code")
    stopped = trial.status == "stopped" and not (trial.cause == Cause.DIVERGED and whole)
    if fault := goal.fault(trial.metrics, stopped):
        raise InputError(fault)
    given = given_settings(space, plain(trial.config), by_name=True)
    return EarlierResult(complete(space, given), trial.metrics, stopped)


def _from_tune(result: Any, stopped: bool, space: Space, goal: Goal) -> EarlierResult:
    if result.error:
        raise InputError("the trial failed")
    reported = flattened(result.metrics or {})
    metrics = goal.read({name: reported[name] for name in goal.needed if name in reported}).metrics
    if fault := goal.fault(metrics, stopped):
        raise InputError(fault)
    return EarlierResult(complete(space, given_settings(space, result.config)), metrics, stopped)
