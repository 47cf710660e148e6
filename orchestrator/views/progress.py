"""The terminal while a sweep runs: a live panel, or plain lines when output is not a terminal."""

import contextlib
import logging
import os
import re
import shlex
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from grovetune.analysis.best import trials_since
from grovetune.analysis.savings import seconds_saved
from grovetune.analysis.standings import BEST_FEW, leaders
from grovetune.study.study import Study
from grovetune.study.trial import ENDED, UNFINISHED
from grovetune.views import answer, top
from grovetune.views.live import Running, publish
from grovetune.views.words import REASONS, Caller, counted, duration, number, printable, saving

PANEL_SECONDS = 0.25
PUBLISH_SECONDS = 0.5
LINE_SECONDS = 10.0  # between plain lines, unless there is a new best
LINE = re.compile(r"\[[^\]]+\] ([\d,]+)(?:/([\d,]+))? trials?, ")  # a plain one, with its counts
BARS = "▁▂▃▄▅▆▇█"


class Activity(NamedTuple):
    nodes: int = 0
    slots: int = 0
    working: int = 0
    queued: int = 0
    awaits_suggestion: bool = False
    taken: int = 0  # slots that other jobs hold
    booting: int = 0  # nodes


class Progress(logging.Handler):
    """Writes to its own copy of standard output, which stays put while Ray's goes to a file."""

    def __init__(self, study: Study, folder: str, caller: Caller = "command") -> None:
        super().__init__()
        self._study, self._folder, self._caller = study, folder, caller
        self._stream = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
        self._console = Console(
            file=self._stream, markup=False, highlight=False, emoji=False, soft_wrap=True,
            force_terminal=None if self._stream.isatty() else False,  # Jupyter sets FORCE_COLOR
        )  # fmt: skip
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._activity = Activity()
        self._began = self._measured = time.monotonic()
        self._shown = -LINE_SECONDS
        self._done_before = self._done
        self._trend: list[tuple[int, float]] = []  # trials finished, and the best value then
        self._load: deque[tuple[float, float]] = deque(maxlen=120)  # busy and total slot-seconds
        self._news = False
        self._running: list[Running] = []
        self._published = self._next_ranking = 0.0
        self._best_lines: list[str] = []

    def __enter__(self) -> "Progress":
        continuing = f", continuing after {counted(self._done, 'trial')}" if self._done else ""
        self._say(f"Results go to {self._folder}{continuing}")
        logging.getLogger("grovetune").addHandler(self)
        self._publish([])
        if self._console.is_interactive:
            self._live.start()
            self._live.update(self._panel(), refresh=True)
        return self

    def __exit__(self, *_: Any) -> None:
        logging.getLogger("grovetune").removeHandler(self)
        with contextlib.suppress(OSError):
            self._live.stop()
            self._stream.close()

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())

    def show(self, activity: Activity, running: Callable[[], list[Running]]) -> None:
        now, last = time.monotonic(), self._activity
        if not self._load or self._load[-1][1] > last.slots:  # a new bucket about once a second
            self._load.append((0.0, 0.0))
        span, (busy, total) = now - self._measured, self._load[-1]
        self._load[-1] = busy + span * min(last.working, last.slots), total + span * last.slots
        self._activity, self._measured = activity, now
        self._news |= activity.booting > last.booting or bool(activity.taken and not last.taken)
        if now - self._published >= PUBLISH_SECONDS:
            self._published, earlier, self._running = now, self._running, running()
            if self._running != earlier:
                self._publish(self._running)
        if best := self._study.leader:
            value = self._study.goal.first(best.metrics)
            if self._trend and value > self._trend[-1][1]:  # a reload, or a mean, has undone it
                self._trend = []
            if not self._trend or value < self._trend[-1][1]:
                # The first may be an earlier run's.
                since = 0 if self._trend else trials_since(self._study, best)
                self._trend.append((self._done - since, value))
                self._news = True
        if self._console.is_interactive:
            if now - self._shown >= PANEL_SECONDS:
                self._shown = now
                self._live.update(self._panel(), refresh=True)
        elif now - self._shown >= (
            1
            if self._news or self._caller == "notebook"
            else max(LINE_SECONDS, (now - self._began) / 50)
        ):
            self._shown, self._news = now, False
            self._say(self._line([self._count(), self._best(), self._workers()]))

    def finish(self, reason: str, show_answer: bool, by: str | None = None) -> None:
        self._live.stop()
        self._publish(None)
        if self._caller == "notebook":  # so that its bar ends full
            self._activity = Activity()
            self._say(self._line([self._count(), self._best()]))
        counts, folder = self._study.counts, shlex.quote(self._folder)
        kinds = {k: counts[k] for k in ENDED} | {"unfinished": sum(counts[k] for k in UNFINISHED)}
        tally = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        self._say(
            f"\nSweep {REASONS[reason]}{f' by {by}' if by else ''} after "
            f"{duration(time.monotonic() - self._began)}. Trials: {tally or 'none'}."
        )
        if saved := seconds_saved(self._study):
            self._say(f"{saving(len(saved), sum(saved.values()), self._study.seconds_spent)}.")
        if show_answer and self._caller == "command" and reason != "requests":
            self._say(f"\n{answer.text(answer.facts(self._study))}\n")
            lasting = reason in ("run_cap", "budget_seconds", "patience")
            more = f"raise {reason} and " if lasting else ""
            self._say(f"Next: grovetune report {folder}")
            if reason not in ("exhausted", "target"):
                self._say(f"To go on, {more}run again with --out {folder}")

    @property
    def _done(self) -> int:
        return self._study.finished

    @property
    def _is_full(self) -> bool:
        return self._activity.working >= self._activity.slots > 0

    def _publish(self, running: list[Running] | None) -> None:
        if self._study.path:
            publish(self._study.path, running)

    def _lists(self) -> list[str]:
        """The running trials and the best few, in as many lines as the terminal has."""
        began, metrics = time.monotonic(), self._study.goal.needed
        if began >= self._next_ranking:
            best = map(top.best_facts, leaders(self._study, BEST_FEW))
            self._best_lines = top.best_lines(list(best), metrics)
            self._next_ranking = began + 100 * (time.monotonic() - began)
        room = max(self._console.height - len(self._best_lines) - 9, 1)
        lines = top.running_lines(self._running[:room], metrics[0])
        if (more := len(self._running) - room) > 0:
            lines.append(f"and {more:,} more, which grovetune top lists")
        return [line for part in (lines, self._best_lines) if part for line in ("", *part)]

    def _line(self, parts: list[str]) -> str:
        return f"[{duration(time.monotonic() - self._began):>7}] {' | '.join(parts)}"

    def _panel(self) -> Group:
        head = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._study.runs[-1].budget, self._done, width=24)
        head.add_row(bar, Text(self._count()))
        return Group(
            head,
            Text(f"{printable(self._best())}  {self._sparkline()}", "bold"),
            Text(self._workers()),
            *(Text(line, no_wrap=True, overflow="ellipsis") for line in self._lists()),
        )

    def _count(self) -> str:
        budget, counts = self._study.runs[-1].budget, self._study.counts
        words = f"{self._done:,}/{budget:,} trials" if budget else counted(self._done, "trial")
        words += f", {self._activity.working} running, {counts['failed']} failed"
        if waiting := len(self._study.requests.queue):
            words += f", {waiting} requested"
        if budget and self._done_before < self._done < budget:
            pace = (time.monotonic() - self._began) / (self._done - self._done_before)
            words += f", {duration(pace * (budget - self._done))} left"
        return words

    def _best(self) -> str:
        best, names = self._study.leader, ", ".join(self._study.goal.metrics)
        if not (best and self._trend):
            judged = self._study.counts["completed"] and self._study.goal.constraints
            return "none feasible yet" if judged else "no result yet"
        return (
            f"best {names} {number(best.value)} "
            f"({counted(self._done - self._trend[-1][0], 'trial')} ago)"
        )

    def _sparkline(self) -> str:
        """The best value over the trials so far, with height by rank, as gains shrink quickly."""
        if len(self._trend) < 2:
            return ""
        marks = (self._trend[0][0] + (self._done - self._trend[0][0]) * i / 19 for i in range(20))
        gains = [
            sum(at <= mark for at, _ in self._trend[1:]) / (len(self._trend) - 1) for mark in marks
        ]
        rising = self._study.goal.signs[0] < 0
        return "".join(BARS[round(7 * (gain if rising else 1 - gain))] for gain in gains)

    def _workers(self) -> str:
        now = self._activity
        if not now.nodes:
            return "starting up"
        busy, total = (sum(part) for part in zip(*self._load, strict=True))
        words = (
            f"{counted(now.nodes, 'node')}, {min(now.working, now.slots)}/{now.slots} workers busy"
        )
        words += f" ({busy / total:.0%} lately)" if total and self._done > self._done_before else ""
        words += f", {now.taken} held by other jobs" if now.taken else ""
        if now.booting:
            return f"{words}: waiting for {counted(now.booting, 'node')} to boot"
        if self._is_full:
            return words
        if not now.slots:
            return f"{words}: waiting for resources"
        if now.queued:
            return f"{words}: starting up"
        return f"{words}: waiting for a suggestion" if now.awaits_suggestion else words

    def _say(self, words: str) -> None:
        # A terminal that has gone away must not end the sweep.
        with contextlib.suppress(OSError):
            if self._live.is_started:
                self._console.print(printable(words))
            else:
                print(printable(words), file=self._stream, flush=True)
