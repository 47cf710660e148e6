"""Keeping a study up to date with a journal that another process is writing."""

from pathlib import Path

from grovetune.errors import JournalError
from grovetune.study.events import RunBegan
from grovetune.study.journal_file import decode, lines_from
from grovetune.study.study import Study


class Follower:
    """A version is a place in the journal: the number of its lines that have been read."""

    study: Study
    version: int
    _offset: int
    _changed: dict[int, int]  # each trial's latest version

    def __init__(self, path: Path) -> None:
        self._path = path
        self._forget()

    def catch_up(self) -> None:
        try:
            # The last line is read again, to see that the journal has not been replaced.
            data = lines_from(self._path, self._offset - len(self._last_line))
        except OSError as error:
            raise JournalError(
                f"cannot read {self._path}: {error.strerror}; name a sweep's folder"
            ) from None
        if not data.startswith(self._last_line):
            self._forget()
            return self.catch_up()
        if fresh := data[len(self._last_line) :]:
            self._take(fresh)
        if not self.study.runs:
            raise JournalError(f"{self._path} is empty; run the sweep first")

    def changed_since(self, version: int) -> list[int] | None:
        """Trials' ids, or None if any may have changed."""
        if not self._run_began <= version <= self.version:
            return None
        return [number for number, at in self._changed.items() if at > version]

    def _take(self, data: bytes) -> None:
        events = list(decode(data, self._path, self.version + 1))
        self.version, self._offset = self.version + data.count(b"\n"), self._offset + len(data)
        self._last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
        if any(isinstance(event, RunBegan) for event in events):
            self.study.replay(events)
            self._run_began, self._changed = self.version, {}
            return
        for event in events:
            self.study.apply(event)
            if trial := self.study.by_id.get(getattr(event, "id", -1)):
                for each in (trial, *self.study.groups.members(trial)):  # whose mean has changed
                    self._changed[each.id] = self.version

    def _forget(self) -> None:
        self.study = Study()
        self.study.path = self._path
        self.version = self._offset = self._run_began = 0
        self._last_line = b""
        self._changed = {}
