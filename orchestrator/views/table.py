"""Every trial as a row: for ``grovetune export``, pandas and the page."""

import csv
import json
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING, Any

from grovetune.analysis.savings import seconds_saved
from grovetune.study.study import Study
from grovetune.study.trial import Trial

if TYPE_CHECKING:
    import pandas as pd

FIRST = ("id", "status", "started", "finished", "seconds")
LAST = ("source", "region", "node", "failure")
OF_RUNS = {
    "trial_seed": "seed",
    "repeat_of": "repeat_of",
    "trial_dir": "whereabouts",
    "code_version": "version",
}
OPTIONAL = ("feasible", "applies", "stop_reason", "seconds_saved", *OF_RUNS)
# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def columns(study: Study, trials: list[Trial] | None = None) -> dict[str, list[Any]]:
    """A parameter or metric whose name is taken gets the prefix ``config.`` or ``metric.``."""
    trials = study.trials if trials is None else trials
    names = dict.fromkeys(study.space.names) | {
        k: None for t in trials if not t.applies for k in t.params
    }
    metrics = dict.fromkeys(study.goal.needed) | {k: None for t in trials for k in t.metrics}
    metrics |= {k: None for t in trials for k in t.texts}
    table: dict[str, list[Any]] = {key: [getattr(t, key) for t in trials] for key in FIRST[:4]}
    table["seconds"] = [t.finished and t.seconds for t in trials]
    for name in names:
        taken = name in (*FIRST, *LAST, *OPTIONAL, *study.goal.needed)
        table[f"config.{name}" if taken else name] = [_given(t, name) for t in trials]
    for name in metrics:
        taken = name in (*FIRST, *LAST, *OPTIONAL, *names)
        table[f"metric.{name}" if taken else name] = [
            t.metrics.get(name, t.texts.get(name)) for t in trials
        ]
    if not all(t.applies for t in trials):
        table["applies"] = [t.applies for t in trials]
    if study.goal.constraints:
        table["feasible"] = [t.feasible for t in trials]
    if any(t.stop_reason for t in trials):
        saved = seconds_saved(study)
        table["stop_reason"] = [t.stop_reason for t in trials]
        table["seconds_saved"] = [saved.get(t.id) for t in trials]
    for key, member in OF_RUNS.items():
        column = [getattr(t, member) for t in trials]
        if any(each is not None for each in column):
            table[key] = column
    table |= {key: [getattr(t, key) for t in trials] for key in LAST[:3]}
    return table | {"failure": [t.error for t in trials]}


def to_dataframe(study: Study) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(columns(study))
    for key in ("started", "finished"):
        frame[key] = pd.to_datetime(frame[key], unit="s", utc=True).dt.round("ms")
    return frame


def write_csv(study: Study, stream: IO[str]) -> None:
    table = columns(study)
    for key in ("started", "finished"):
        table[key] = [
            at and datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
            for at in table[key]
        ]
    # With \r among the terminators, the writer quotes a cell that holds one.
    writer = csv.writer(stream)
    writer.writerow(map(_cell, table))
    writer.writerows(zip(*(map(_cell, column) for column in table.values()), strict=True))


def _given(trial: Trial, name: str) -> Any:
    reseeded = trial.fresh_seed is not None and name == trial.space.seed_name
    return trial.seed if reseeded and name in trial.params else trial.params.get(name)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        risky = value.startswith(FORMULA_STARTS) or value.lstrip().startswith(FORMULA_STARTS)
        return f"'{value}" if risky else value
    return json.dumps(value) if isinstance(value, list | dict) else value
