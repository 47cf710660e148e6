"""Trials for the page: a row for each in its table, and all about one when it is opened."""

import json
import statistics
from collections.abc import Sequence
from typing import Any

from grovetune.analysis.overview import evenly
from grovetune.errors import GrovetuneError
from grovetune.space.values import plain
from grovetune.study.journal_file import JOURNAL
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.trials.logs import log_end
from grovetune.views.rerun import rerun_command
from grovetune.views.table import LAST, columns
from grovetune.views.versions import describe_version, format_version
from grovetune.views.words import duration, number, shortened

MOST_CELLS = 450_000  # of the table; about 7 MB
FEWEST_COLUMNS, LONGEST_CELL = 12, 200
LARGEST_EXACT = 2**53  # integer that JavaScript's numbers hold
MEAN = "mean over seeds"
LOG_BYTES, CURVE_POINTS = 8000, 500  # of a trial that is opened


def rows(study: Study, trials: list[Trial], leading: Sequence[str] = ()) -> dict[str, Any]:
    """``leading`` names the parameters to put first."""
    table, goal = columns(study, trials), study.goal
    del table["started"], table["finished"]
    table["status"] = list(map(standing, trials))
    if study.groups.in_use:
        means = (study.groups.mean(t) if t.source != "confirm" else None for t in trials)
        table[MEAN] = [mean and mean.metrics[goal.metrics[0]] for mean in means]
    metrics = [f"metric.{name}" if f"metric.{name}" in table else name for name in goal.needed]
    first = ["id", "status", MEAN, *metrics, "seconds", *leading]
    order = [name for name in dict.fromkeys([*first, *table]) if name in table and name not in LAST]
    room = max(MOST_CELLS // max(len(study.by_id), 1) - len(LAST), FEWEST_COLUMNS)
    names = [*order[:room], *LAST]
    for name in set(names) & set(study.space.names) - {"id", "status", "seconds", *metrics, *LAST}:
        # Empty means that the trial has no such parameter.
        given = zip(table[name], trials, strict=True)
        table[name] = ["None" if v is None and name in t.params else v for v, t in given]
    cells = (map(_cell, table[name]) for name in names)
    return {
        "columns": names,
        "rows": list(zip(*cells, strict=True)),
        "answers": [trial.feasible and study.is_full_length(trial) for trial in trials],
        "objectives": {MEAN: goal.signs[0], **dict(zip(metrics, goal.signs, strict=False))},
        "left_out": max(len(order) - room, 0),
    }


def standing(trial: Trial) -> str:
    if trial.superseded:
        return f"{trial.status}, superseded"
    if not trial.applies:
        return f"{trial.status}, outside the space"
    if trial.status == "stopped" and trial.curve:
        return f"stopped at step {number(trial.curve[-1][0])}"
    return "infeasible" if trial.status == "completed" and not trial.feasible else trial.status


def details(study: Study, trial: Trial, share: float = 1.0) -> dict[str, Any]:
    """``share`` shortens its log and curve, for a file that holds very many."""
    mean = study.groups.mean(trial) if trial.source != "confirm" else None
    repeats, seconds = (mean or trial).repeats, trial.seconds
    facts = {
        "status": standing(trial),
        "why": trial.stop_reason,
        "time": duration(seconds) if seconds >= 60 else f"{seconds:g}s" if seconds else None,
        "source": trial.source,
        "seed": trial.seed,
        "version": format_version(version) if (version := describe_version(study, trial)) else None,
        "attempts": trial.attempts if trial.attempts > 1 else None,
        "node": trial.node,
        "over seeds": _spread(repeats) if len(repeats) > 1 else None,
    }
    # Beside a journal with a name of its own, a folder called logs is not the sweep's.
    folder = study.path.parent if study.path and study.path.name == JOURNAL else None
    related = [t.id for t in study.groups.members(trial)] + [trial.repeat_of]
    return {
        "id": trial.id,
        "facts": {name: str(value) for name, value in facts.items() if value not in (None, "")},
        "params": {name: str(value) for name, value in trial.params.items()},
        "metrics": {name: str(value) for name, value in (trial.metrics | trial.texts).items()},
        "same_config": sorted({each for each in related if each not in (None, trial.id)}),
        "config": json.dumps(plain(trial.config), indent=2, ensure_ascii=False),
        "command": _command(study, trial),
        "folder": trial.whereabouts,
        "error": trial.error,
        "log": log_end(folder, trial.id, round(share * LOG_BYTES)) if folder else None,
        "curve": evenly(trial.curve[:-1], round(share * CURVE_POINTS)) + trial.curve[-1:],
    }


def _spread(values: list[float]) -> str:
    mean, deviation = statistics.mean(values), statistics.stdev(values)
    return f"mean {number(mean)}, standard deviation {number(deviation)}: {number(values)}"


def _command(study: Study, trial: Trial) -> str | None:
    try:
        return rerun_command(study, trial) if study.runs[-1].launch else None
    except GrovetuneError:
        return None


def _cell(value: Any) -> Any:
    if value is None or type(value) is float:
        return value
    if type(value) is int:
        return value if abs(value) <= LARGEST_EXACT else {"integer": str(value)}
    return shortened(str(value), LONGEST_CELL)
