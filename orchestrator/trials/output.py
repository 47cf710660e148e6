"""A trial's reports, from all that it prints."""

import re
from collections.abc import Iterator
from typing import Any

from grovetune.trials.guest import ranks
from grovetune.trials.guest.reporting import CLAIMED, LIBRARY_STEP, POSITION, PROVISIONAL, RESTATED
from grovetune.trials.line_reader import LineReader, Report
from grovetune.trials.metric_sources import Restated, Source, SourceFilter
from grovetune.trials.screen import Screen

_MARKER = re.compile(r"\[(tune|lightning|trainer|wandb)-metric\]")
_OTHER_RANK = re.compile(ranks.MARK + rb"\[rank \d+\] [^\n]*\n")
USUAL_COUNTER = "epoch"
MAX_QUEUED_REPORTS = 100
LONGEST_REST = 10_000  # bytes of a line under way


class MetricReader:
    """Reads marked lines, and the declared names in ``name=value`` pairs and in stock forms.

    A trial that prints a ``[tune-metric]`` line is taken at its word: nothing else is read.
    A progress bar's figures are rounded and come at no fixed step, so they are not reports.
    Each report of the first metric gets the latest value of ``counter``, wherever that was shown.
    With no counter it gets the epoch as its ``POSITION``, which shows where a trial has resumed.
    ``state`` is another reader's, from which this one continues.
    """

    def __init__(
        self,
        names: list[str],
        patterns: dict[str, str],
        counter: str | None = None,
        state: dict[str, Any] | None = None,
    ) -> None:
        state = state or {}
        self.uses_wandb = False
        self._names, self._patterns, self._counter = names, patterns, counter
        self._lines = LineReader(names, patterns, counter or USUAL_COUNTER)
        self.seen = self._lines.seen
        self._count: Any = state.get("count")
        self._screen = Screen()
        self._sources = SourceFilter(names, state)
        self._is_resuming = self._count is None and self._sources.has_value(names[0])
        self._marked: bool = state.get("marked", False)
        self._drawn: Report = state.get("drawn", {})
        self._provisional: Report | None = state.get("provisional")
        self._queued: list[Report] = state.get("queued", [])  # made after the provisional report
        # Not yet given to the screen: perhaps another rank's line.
        self._torn: bytes = state.get("rest", "").encode("latin-1")

    @property
    def state(self) -> dict[str, Any]:
        """As JSON, all that is needed to continue from here."""
        rest = self._screen.unfinished[-LONGEST_REST:] + self._torn
        count = self._count if isinstance(self._count, int | float) else None
        own = {"count": count, "provisional": self._provisional, "rest": rest.decode("latin-1")}
        return self.resumption_state | own | {"queued": self._queued}

    @property
    def resumption_state(self) -> dict[str, Any]:
        """The part of ``state`` that still holds for a process that resumes from a checkpoint."""
        return self._sources.state | {"marked": self._marked, "drawn": self._drawn}

    def feed(self, data: bytes) -> Iterator[Report]:
        for text, drawn, line in self._screen.feed(self._first_ranks(data)):
            marker = _MARKER.search(text)
            if not (marker or self._marked) and (count := self._lines.count(text)) is not None:
                self._count = count
            if marker:
                yield from self._hear_marked(Source[marker[1].upper()], text[marker.end() :])
            elif self._marked:
                continue
            elif drawn:
                self._drawn |= self._lines.pairs(text)
            else:
                yield from self._hear_printed(text, line)

    def finish(self, cut_short: bool) -> Iterator[Report]:
        """The last line and any summary, unless cut short; then any metric only a bar showed."""
        if not cut_short:
            yield from self.feed(b"\n")
        yield from self.flush_provisional()
        if not cut_short and (summary := self._sources.take_summary()):
            yield summary
        drawn = {k: v for k, v in self._drawn.items() if not self._sources.has_value(k)}
        if drawn:
            yield self._counted(
                {k: float(v) if isinstance(v, float) else v for k, v in drawn.items()}
            )

    def flush_provisional(self) -> Iterator[Report]:
        """For a process that ended before it could send its provisional report again."""
        report, self._provisional = self._provisional, None
        if report:
            yield from self._filter(report, dict.fromkeys(self._names, Source.WANDB))
        queued, self._queued = self._queued, []
        yield from queued

    def _first_ranks(self, data: bytes) -> bytes:
        data, self._torn = _OTHER_RANK.sub(b"", self._torn + data), b""
        if (cut := data.find(ranks.MARK, data.rfind(b"\n") + 1)) >= 0 and len(data) - cut < 5000:
            data, self._torn = data[:cut], data[cut:]
        return data

    def _hear_marked(self, source: Source, text: str) -> Iterator[Report]:
        self.uses_wandb |= source == Source.WANDB
        report = self._lines.marked(text.lstrip(": "))
        wanted = [report[name] for name in self._names if name in report]
        if isinstance(claimed := report.pop(CLAIMED, None), str):
            self._sources.claim_metric(claimed, source)
        elif report.pop(PROVISIONAL, None):
            count = {} if self._count is None else {self._counter or USUAL_COUNTER: self._count}
            self._provisional = None if self._marked else count | report
        elif self._provisional and source == Source.WANDB and wanted:
            self._provisional |= report  # it keeps the count of its own time, unless it has one
            latest_count = report.get(self._counter or USUAL_COUNTER, self._count)
            yield from self.flush_provisional()
            self._count = latest_count
        elif source == Source.TUNE or (wanted and not self._marked):
            yield from self._filter(report, dict.fromkeys(self._names, source))
        self._marked |= source == Source.TUNE and any(not isinstance(v, str) for v in wanted)

    def _hear_printed(self, text: str, line: str) -> Iterator[Report]:
        lines = self._lines
        stock, pairs = lines.keras(line) | lines.flat_dict(text), lines.pairs(text)
        sources = {k: Source.OWN_PATTERN if k in self._patterns else Source.PAIR for k in pairs}
        yield from self._filter(stock | pairs, dict.fromkeys(stock, Source.STOCK_FORM) | sources)

    def _filter(self, report: Report, sources: dict[str, Source]) -> Iterator[Report]:
        is_restated = report.pop(RESTATED, None)
        if not (accepted := self._sources.filter(report, sources)):
            return
        has_objective = self._names[0] in accepted
        if self._provisional and not has_objective and len(self._queued) < MAX_QUEUED_REPORTS:
            self._queued.append(accepted)  # its order says which step it belongs to
            return
        is_untrained = sources.get(self._names[0]) == Source.LIGHTNING and report.get("step") == 0
        if has_objective and self._is_resuming and is_untrained:
            # It precedes the loading of the checkpoint, so it is not where the trial resumes.
            yield {k: v for k, v in accepted.items() if k not in ("epoch", "step", POSITION)}
            return
        self._is_resuming &= not has_objective
        yield self._counted(Restated(accepted) if is_restated and has_objective else accepted)

    def _counted(self, report: Report) -> Report:
        counter, library_step = self._counter or USUAL_COUNTER, report.pop(LIBRARY_STEP, None)
        count = self._count = report.get(counter, self._count)
        if count is None:
            count = library_step if self._counter else report.get("step", library_step)
        if count is not None and self._names[0] in report:
            report.setdefault(self._counter or POSITION, count)
        return report
