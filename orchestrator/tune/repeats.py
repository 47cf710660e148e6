"""The trials of Tune's ``Repeater``, of which each group is one result."""

import statistics
from collections import defaultdict
from itertools import takewhile
from typing import Any

from grovetune.study.events import Reported
from grovetune.study.goal import Goal
from grovetune.study.scoring import score
from grovetune.study.trial import Cause, Ending


class Repeats:
    """A group is named by the tag of its first trial."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._reports: dict[str, list[Reported]] = defaultdict(list)
        self._ended: dict[str, dict[str, tuple[Ending, dict[str, Any]]]] = defaultdict(dict)

    def report(self, tag: str, metrics: dict[str, Any], step: float | None) -> None:
        numbers, unread, _ = self._goal.read(metrics)
        self._reports[tag].append(Reported(id=-1, step=step, metrics=numbers, unread=unread))

    def rewind(self, tag: str, checkpoint: float | None) -> None:
        if (reports := self._reports.pop(tag, None)) and checkpoint is not None:
            self._reports[tag] = list(takewhile(lambda r: (r.step or 0) <= checkpoint, reports))

    def end(self, group: str, tag: str, ending: Ending) -> int:
        """Score one repeat. Returns how many of its group have ended."""
        reports = self._reports.pop(tag, [])
        metrics, fault = score(reports, self._goal, cut_short=ending.cause != Cause.FINISHED)
        error = ending.error or fault
        self._ended[group][tag] = Ending(Cause.FAILED, error) if error else ending, metrics
        return len(self._ended[group])

    def open_groups(self) -> list[tuple[str, int]]:
        return [(group, len(ended)) for group, ended in self._ended.items()]

    def combine(self, group: str) -> tuple[Ending, dict[str, float] | None, list[float] | None]:
        """The group's ending, and the means and first objectives of the repeats that worked."""
        repeats = list(self._ended.pop(group).values())
        worked = [(ending, metrics) for ending, metrics in repeats if not ending.error]
        if not worked:
            return repeats[-1][0], None, None
        values = [metrics for _, metrics in worked]
        shared = [name for name in values[0] if all(each.get(name) is not None for each in values)]
        means = {name: statistics.fmean(each[name] for each in values) for name in shared}
        whole = all(ending.cause == Cause.FINISHED for ending, _ in worked)
        firsts = [each[self._goal.metrics[0]] for each in values]
        return Ending(Cause.FINISHED if whole else Cause.RULE), means, firsts
