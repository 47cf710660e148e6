"""The write side of a study: every event is stored first and takes effect second."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from grovetune.errors import JournalError
from grovetune.space.space import Space
from grovetune.study.event_format import encode_event
from grovetune.study.events import Event, Requested, RunBegan, RunChanged, TrialEnded
from grovetune.study.goal import GOAL_KEYS
from grovetune.study.journal_file import JournalFile, decode, journal_path
from grovetune.study.study import Study

DURABLE = TrialEnded, RunBegan, RunChanged, Requested


class Journal:
    """Kept in a file if given a place, and otherwise in memory.

    It begins with ``earlier``, another journal's contents, unless the file has its own.
    """

    def __init__(
        self, study: Study, place: str | os.PathLike[str] | None, earlier: bytes = b""
    ) -> None:
        self.study = study
        self._file = None if place is None else JournalFile(journal_path(place))
        self._memory = bytearray(b"" if self._file else earlier)
        self._in_bulk = False
        if self._file:
            study.path = self._file.path
            if earlier and not self._file.read():
                self._file.append(earlier, durable=True)
        try:
            study.replay(decode(self.contents(), study.path or "the stored search"))
        except JournalError:
            self.close()
            raise

    @classmethod
    def copied(
        cls, study: Study, place: os.PathLike[str] | None, contents: bytes, space: Space
    ) -> "Journal":
        """A copy of a journal. It takes the file at its first write, if that is unchanged."""
        journal = cls(study, None, contents)
        study.replay([], space)
        if place:
            study.path = journal_path(place)
            journal._file = JournalFile(study.path, known=contents)
            journal._memory.clear()
        return journal

    def contents(self) -> bytes:
        return self._file.read() if self._file else bytes(self._memory)

    def begin_run(self, event: RunBegan, space: Space) -> None:
        study, goal = self.study, GOAL_KEYS.decode(event.goal)
        # With no value stored there is nothing to mix up, and a misspelt metric can be corrected.
        if any(t.value is not None for t in study.trials) and str(study.goal) != str(goal):
            self.close()
            raise JournalError(
                f"{study.path} holds a sweep for '{study.goal}', but this one is for '{goal}'; "
                "restore that metric and goal, or use another place, with this one as a warm_start"
            )
        self._store(event)
        study.replay([event], space)

    def write(self, event: Event) -> None:
        self.study.check(event)
        self._store(event)
        self.study.apply(event)

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """Sync once for many results, before any of them is used."""
        self._in_bulk = True
        try:
            yield
        finally:
            self._in_bulk = False
        if self._file:
            self._file.append(b"", durable=True)

    def close(self) -> None:
        """Let go of the file. A later write takes it again, if nobody else has written to it."""
        if self._file:
            self._file.close()

    def _store(self, event: Event) -> None:
        if self._file:
            durable = isinstance(event, DURABLE) and not self._in_bulk
            self._file.append(encode_event(event), durable)
        else:
            self._memory += encode_event(event)
