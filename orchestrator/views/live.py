"""The trials that are on workers now. The driver keeps a file of them, for other commands."""

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from grovetune.study.journal_file import has_writer
from grovetune.study.trial import Trial

FILE = "running.json"


class Running(NamedTuple):
    id: int
    step: float | None
    value: float | None
    node: str
    started: float
    params: dict[str, Any]

    @classmethod
    def of(cls, trial: Trial, node: str) -> "Running":
        step, value = trial.curve[-1] if trial.curve else (None, None)
        return cls(trial.id, step, value, node, round(trial.started), trial.params)


def publish(journal: Path, trials: list[Running] | None) -> None:
    """None once the run is over."""
    path, draft = journal.with_name(FILE), journal.with_name(f".{FILE}")
    with contextlib.suppress(OSError):
        if trials is None:
            path.unlink()
        else:
            draft.write_text(json.dumps([trial._asdict() for trial in trials]))
            draft.replace(path)


def published(journal: Path | None) -> list[Running] | None:
    """None unless one of our drivers is running the sweep."""
    with contextlib.suppress(FileNotFoundError):
        if journal and has_writer(journal):
            return [Running(**each) for each in json.loads(journal.with_name(FILE).read_bytes())]
    return None
