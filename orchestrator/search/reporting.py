"""Numbering a running trial's reports, and keeping a flood of them out of the journal."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from grovetune.errors import InputError
from grovetune.stored_keys import StoredKeys
from grovetune.study.event_format import decode_event, encode_event
from grovetune.study.events import Reported
from grovetune.study.goal import Goal, as_number
from grovetune.study.journal import Journal
from grovetune.study.scoring import essential
from grovetune.study.trial import Trial

ALL_STORED = 500  # of a trial's reports
# Later ones are gathered into runs of this share of the count so far, and a few of each are stored.
RUN_SHARE = 0.02


@dataclass
class _Backlog:
    count: int = ALL_STORED
    reports: list[Reported] = field(default_factory=list)
    last_point: tuple[float, float | None] | None = None


_BACKLOG_KEYS = StoredKeys(_Backlog, "count reports last_point")


class ReportWriter:
    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._backlogs: dict[int, _Backlog] = {}

    def export_state(self) -> dict[int, dict[str, Any]]:
        """Return each trial's buffered reports, as journal lines."""
        return {
            trial_id: _BACKLOG_KEYS.encode(backlog)
            | {"reports": list(map(encode_event, backlog.reports))}
            for trial_id, backlog in self._backlogs.items()
        }

    def import_state(self, state: dict[int, dict[str, Any]]) -> None:
        for trial_id, stored in state.items():
            reports = [decode_event(orjson.loads(line)) for line in stored["reports"]]
            self._backlogs[trial_id] = _BACKLOG_KEYS.decode(stored | {"reports": reports})

    def last_point(self, trial: Trial) -> tuple[float, float | None] | None:
        """The trial's latest step, and its first objective there."""
        backlog = self._backlogs.get(trial.id)
        return (backlog and backlog.last_point) or (trial.curve[-1] if trial.curve else None)

    def read(
        self, trial: Trial, value: Any, step: Any, node: str | None, seconds: float | None
    ) -> Reported:
        """Unless they are given, steps count the reports of the first objective."""
        metrics, unread, texts = self._goal.read(value)
        if step is None and self._goal.metrics[0] in metrics:
            step = (self.last_point(trial) or [0])[0] + 1
        elif step is not None:
            number = as_number(step)
            if number is None or not abs(number) < 2**63:
                raise InputError(f"step is {step!r}; give a number, such as the epoch")
            step = int(number) if number.is_integer() else number
        # A start is placed by this machine's clock, as other nodes' clocks may disagree.
        report = Reported(id=trial.id, step=step, metrics=metrics, unread=unread or None, node=node)
        report.texts = texts or None
        if seconds is not None:
            number = as_number(seconds)
            if number is None or not 0 <= number < 2**63:
                raise InputError(f"seconds is {seconds!r}; give the trial's time so far, 0 or more")
            report.began = round(report.time - round(number, 3), 3)
        return report

    def write(self, journal: Journal, trial: Trial, report: Reported) -> None:
        if len(trial.reports) < ALL_STORED and trial.id not in self._backlogs:
            journal.write(report)
            return
        backlog = self._backlogs.setdefault(trial.id, _Backlog())
        backlog.count += 1
        backlog.reports.append(report)
        if report.step is not None and self._goal.metrics[0] in report.metrics:
            backlog.last_point = report.step, report.metrics[self._goal.metrics[0]]
        if len(backlog.reports) >= RUN_SHARE * backlog.count:
            self.flush(journal, trial)

    def flush(self, journal: Journal, trial: Trial) -> None:
        if (backlog := self._backlogs.get(trial.id)) and backlog.reports:
            backlog.reports = essential(trial.reports, backlog.reports, self._goal)
            while backlog.reports:
                journal.write(backlog.reports[0])
                del backlog.reports[0]

    def flush_all(self, journal: Journal) -> None:
        for trial_id in self._backlogs:
            self.flush(journal, journal.study.by_id[trial_id])

    def forget(self, trial: Trial) -> None:
        self._backlogs.pop(trial.id, None)
