"""Stores one attempt's reports: numbers their steps, and joins them to earlier attempts' curve."""

from grovetune.errors import InputError
from grovetune.execution.lifecycle import Lifecycle
from grovetune.search.reporting import ALL_STORED
from grovetune.study.goal import as_number
from grovetune.study.scoring import find_constant_metrics
from grovetune.study.trial import Cause, Trial
from grovetune.trials.attempt import Message
from grovetune.trials.guest.relaying import SUMMARIES
from grovetune.trials.guest.reporting import EXTREMES, POSITION
from grovetune.trials.line_reader import Report
from grovetune.trials.metric_sources import Restated, Summary

MAX_UNCOUNTED_REPORTS = 2  # of the metric, before a trial first shows its step counter
ORIGIN = "grovetune_origin"  # a key in a report, until it is stored


class ReportIngestor:
    """A report's *position* is the trial's own count, such as its epoch. Its *step* is ours."""

    def __init__(self, lifecycle: Lifecycle, tag: str, trial: Trial, counter: str | None) -> None:
        self.trial = trial
        self.steps = 0
        self.resumed_after = 0.0  # seconds
        self.unjudged: list[Report] = []  # made after a call to stop
        self._lifecycle, self._tag, self._counter = lifecycle, tag, counter
        self._goal = lifecycle.optimizer.goal
        self._found_files = False
        self._pending: list[Report] | None = None  # until it is known where the trial resumes
        self._is_resumed = False
        self._next_step: float | None = None  # if it does not follow the last stored one

    def ingest(self, message: Message, node: str) -> list[tuple[int, Report]]:
        """Returns the reports that were stored, each with the count of steps."""
        for index, report in enumerate(message.reports, message.first_index):
            report[ORIGIN] = message.attempt_token and f"{message.attempt_token}:{index}"
        if message.is_opening:
            self._replay(message, node)
            return []
        reports, self.unjudged = [*self.unjudged, *message.reports], []
        cause = message.ending.cause if message.ending else None
        if self._pending is not None:
            has_ended = cause not in (None, Cause.LOST, Cause.KILLED, Cause.RULE)
            reports = self._resume(self._pending + reports, has_ended)
        # What a trial says after the step that it is stopped at counts only if it ends by itself.
        ended_itself, stored = cause in (Cause.FINISHED, Cause.FAILED), []
        for report in reports:
            if self._lifecycle.stop_wanted(self._tag) == Cause.RULE and not ended_itself:
                self.unjudged.append(report)
            else:
                self._store(report, node, self.resumed_after + message.elapsed)
                stored.append((self.steps, report))
        return stored

    @property
    def has_unstored_reports(self) -> bool:
        return bool(self.unjudged or self._pending)

    def _replay(self, message: Message, node: str) -> None:
        """Store what the previous attempt reported and the journal lacks."""
        trial, reports = self.trial, message.reports
        self._count_steps()
        self._is_resumed = bool(trial.reports)
        if (last_index := trial.report_indices.get(message.attempt_token or "")) is not None:
            reports = reports[max(last_index + 1 - message.first_index, 0) :]
        elif reports and trial.reports:
            self._found_files = message.previous_found_files
            reports = self._resume(reports, has_ended=False)
        for report in reports:
            self._store(report, node, trial.seconds)
        self._lifecycle.flush_reports(self._tag)
        self._found_files, self._next_step = message.has_files, None
        if trial.reports and not (self._found_files or self._get_marks()):
            self._rewind(None)  # now, since it may save files and be lost before it reports
        self._is_resumed = bool(trial.reports)
        self._pending = [] if trial.reports else None

    def _resume(self, reports: list[Report], has_ended: bool) -> list[Report]:
        """Undo the steps that an attempt repeats, and return the reports that are to be stored.

        Its first position shows where it has resumed. Failing that, an empty directory shows that
        it has started from scratch.
        """
        trial, marks = self.trial, self._get_marks()
        scored = [report for report in reports if self._goal.metrics[0] in report]
        counted = next(
            (report for report in scored if self._get_position(report) is not None), None
        )
        awaits_position = marks and not counted and len(scored) <= MAX_UNCOUNTED_REPORTS
        if (not scored or awaits_position) and not has_ended:
            self._pending = reports
            return []
        self._pending, position = None, self._get_position(counted or {})
        if position is not None and marks and (self._found_files or position > marks[0][1]):
            self._rewind_to_position(position)
        elif not self._found_files:
            self._rewind(None)
        self.resumed_after = trial.seconds if trial.reports else 0.0
        self._is_resumed = bool(trial.reports)
        return (
            self._drop_repeated(reports, counted if marks else None, scored)
            if trial.reports
            else reports
        )

    def _drop_repeated(
        self, reports: list[Report], counted: Report | None, scored: list[Report]
    ) -> list[Report]:
        """Drop the values that a script gives at each start, or again after its last epoch."""
        trial, first = self.trial, self._goal.metrics[0]
        if counted:
            repeated = scored[: [report is counted for report in scored].index(True)]
        else:
            is_final = len(scored) == 1 and self._get_marks() and trial.curve
            repeated = scored if is_final and trial.curve[-1][1] == scored[0][first] else []
        return [report for report in reports if not any(report is each for each in repeated)]

    def _rewind_to_position(self, position: float) -> None:
        marks = kept = self._get_marks()
        # Where a count starts again, as for each fold, only its latest round is undone.
        while kept and kept[-1][1] >= position:
            kept, undone = kept[:-1], kept[-1]
            if kept and kept[-1][1] > undone[1]:
                break
        is_thinned = len(self.trial.reports) >= ALL_STORED
        if len(kept) < len(marks):
            self._rewind(kept[-1][0] if kept else None)
        if is_thinned and len(kept) > 1 and not self._counter:
            # The steps just before ``position`` may not have been stored.
            (earlier_step, earlier), (last_step, last) = kept[0], kept[-1]
            if earlier < last < position:
                steps_per_position = (last_step - earlier_step) / (last - earlier)
                self._next_step = last_step + max(round((position - last) * steps_per_position), 1)

    def _get_marks(self) -> list[tuple[float, float]]:
        """Return the stored steps, each with its position."""
        pairs = ((r.step, r.step if self._counter else r.position) for r in self.trial.reports)
        return [(step, own) for step, own in pairs if step is not None and own is not None]

    def _rewind(self, step: float | None) -> None:
        self._lifecycle.went_back(self._tag, step)
        self._count_steps()

    def _count_steps(self) -> None:
        curve = self.trial.curve
        self.steps = len(curve) if self._counter or not curve else int(curve[-1][0])

    def _get_position(self, report: Report) -> float | None:
        position = as_number(report.get(self._counter or POSITION))
        usable = position is not None and abs(position) < 2**63
        return position if usable and self._goal.metrics[0] in report else None

    def _store(self, report: Report, node: str, seconds: float) -> None:
        position, is_restated = self._get_position(report), isinstance(report, Restated)
        step, is_scored = position if self._counter else None, self._goal.metrics[0] in report
        report.pop(POSITION, None)
        self._extend_extremes(report)
        if isinstance(report, Summary):  # repeating a constant would make it a metric of each step
            for name, value in find_constant_metrics(self.trial.reports).items():
                if report.get(name) == value:
                    del report[name]
        if self._counter and is_scored and step is None and not isinstance(report, Summary):
            if self._is_resumed and self.trial.curve:
                step = self.trial.curve[-1][0]  # it had no epoch left to run
            else:
                self._check_uncounted()
        curve = self.trial.curve
        if is_restated and step is not None and curve and curve[-1][0] != step:
            self._rewind(curve[-2][0] if len(curve) > 1 else None)  # the two sources count apart
            self.steps += 1
        if is_restated and step is None:
            step = self.steps
        elif is_scored and self._next_step:
            step, self.steps, self._next_step = self._next_step, int(self._next_step) - 1, None
        self._lifecycle.reported(
            self._tag, report, step, origin=report.pop(ORIGIN, None), node=node, seconds=seconds,
            position=None if self._counter else position,
        )  # fmt: skip
        self.steps += is_scored and not is_restated

    def _extend_extremes(self, report: Report) -> None:
        """A process knows only its own minimum and maximum, and not earlier attempts'."""
        names = report.pop(EXTREMES, None)
        for name in names if isinstance(names, list) else ():
            earlier, value = self.trial.metrics.get(name), as_number(report.get(name))
            if earlier is not None and value is not None:
                report[name] = SUMMARIES[name[-4:]](earlier, value)

    def _check_uncounted(self) -> None:
        """The first few reports may come before any counter is shown."""
        if self.steps >= MAX_UNCOUNTED_REPORTS:
            counter, metric = self._counter, self._goal.metrics[0]
            problem = (
                f"early_terminate.step is {counter!r}, but a trial reported {metric} "
                f"{self.steps + 1} times with no number of that name. Print {counter}=N "
                "with it, or leave step out to count the reports"
            )
            self._lifecycle.end("error", InputError(problem))
