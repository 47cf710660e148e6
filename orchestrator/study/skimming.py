"""Finding a few trials in a huge journal without reading the others' events.

It relies on how events are written, and only to choose lines: the study that replays them judges.
"""

import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

SMALL = 1_000_000  # bytes, which are as quickly replayed
_RUN = b'{"event":"sweep"'
_RESULT = (
    rb'\{"event":"result","time":[^,]*,"id":(\d+),"status":"(?:completed|stopped(?=","cause":'
    rb'"(?:time_limit|diverged)"))",(?:"cause":"(\w+)",)?"metrics":(?:\{|[^\n]*?,)NAME:([-\d.e+]+)'
)
_REPEAT = re.compile(rb'"id":(\d+),"params":[^\n]*,"repeat_of":(\d+)')


@contextmanager
def mapped(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def latest_event(data: Any, trial_id: int, start: int = 0) -> str | None:
    """The kind of a trial's latest start, loss or result after ``start``."""
    end = data.rfind(b"\n") + 1
    while (at := data.rfind(b',"id":%d' % trial_id, start, end)) >= 0:
        end = data.rfind(b"\n", 0, at) + 1
        event = orjson.loads(_line_at(data, end))
        if event.get("id") == trial_id and event["event"] in ("start", "lost", "result"):
            return event["event"]
    return None


class Skimmed:
    """``ranked`` has the value and id of each result that may be an answer, best first."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._runs = [at for at in _found(data, _RUN) if not at or data[at - 1] == ord("\n")]
        self.runs = [orjson.loads(_line_at(data, at)) for at in self._runs]
        self.ranked: list[tuple[float, int]] = []
        self.causes: Counter[str | None] = Counter()
        self._results: dict[int, int] = {}  # where each is
        self._groups: dict[int, list[int]] = {}
        if self.runs:
            self._read_results(self.runs[-1]["goal"])

    def excerpt(self, count: int) -> bytes:
        """A journal of every run, and of so many of the best trials with their repeats."""
        data, places = self._data, list(self._runs)
        best = (number for _, number in self.ranked[:count])
        for number in {each for one in best for each in self._groups.get(one, [one])}:
            if (result := self._results.get(number)) is not None:
                start = data.rfind(b',"id":%d,"params":' % number, 0, result)
                places += [data.rfind(b"\n", 0, start) + 1, result]
        return b"".join(_line_at(data, at) for at in sorted(places))

    def _read_results(self, goal: dict[str, Any]) -> None:
        data, sign = self._data, 1 if goal["modes"][0] == "min" else -1
        pattern = re.compile(_RESULT.replace(b"NAME", re.escape(orjson.dumps(goal["metrics"][0]))))
        end = data.rfind(b"\n") + 1
        found: list[Any] = [
            (*each.groups(), each.start()) for each in pattern.finditer(data, 0, end)
        ]
        self._results = {int(number): at for number, _, _, at in found}
        self.ranked = sorted((sign * float(value), int(number)) for number, _, value, _ in found)
        for cause, count in Counter(each[1] for each in found).items():
            self.causes[cause.decode() if cause else "finished"] += count
        if any((run.get("repeats") or 1) > 1 for run in self.runs):
            groups = defaultdict(list)
            for number, first in _REPEAT.findall(data):
                groups[int(first)].append(int(number))
            whole = ([first, *others] for first, others in groups.items())
            self._groups = {number: group for group in whole for number in group}


def _found(data: Any, text: bytes) -> Iterator[int]:
    return (each.start() for each in re.finditer(re.escape(text), data))


def _line_at(data: Any, start: int) -> bytes:
    return data[start : data.find(b"\n", start) + 1]
