"""Bringing a remote sweep's journal, logs and best folders to its folder here."""

import contextlib
import fcntl
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grovetune.cluster import on_head, outbox
from grovetune.cluster.dashboard import Dashboard
from grovetune.errors import GrovetuneError
from grovetune.folders.copying import Entry, LocalFolder, copy_folder
from grovetune.folders.homes import has_files, set_aside
from grovetune.study.journal_file import JOURNAL, catch_up, extend
from grovetune.trials.logs import complete_logs, log_path

TAKEN = ".fetched"  # how many batches are here, of each head's outbox
SPARE_LINES = 6  # for batches that are posted between two requests
RAY_LOG_LINES = 10_000


class Fetcher:
    def __init__(self, dashboard: Dashboard, node_id: str, folder: str, out: Path) -> None:
        self._dashboard, self._node_id, self._out = dashboard, node_id, out
        self._served_as = on_head.served_as(Path(folder))

    def news(self) -> None:
        """Whatever the journal and the logs have gained since the last time."""
        with self._turn(), contextlib.suppress(FileNotFoundError):  # none is posted yet
            self._take_batches()

    def everything(self) -> None:
        from grovetune.study.trial import TRIALS

        with self._turn():
            self._take_batches()
            with contextlib.suppress(FileNotFoundError):
                (self._out / "ray.log").write_bytes(self.file("ray.log", RAY_LOG_LINES).content)
            offer = self.file(on_head.OFFER).json()
            complete_logs(self._out, offer["logs"], lambda name: self.file(name).content)
            for number, listed in offer["folders"].items():
                name = f"{TRIALS}/{int(number)}"
                self._take_folder(name, [Entry(*each) for each in listed])
        for number, stored in offer["absent"].items():
            if not has_files(self._out / TRIALS / number):
                where = f"is only in {stored}" if stored else "has gone with its node"
                print(f"warning: trial {number}'s folder {where}", file=sys.stderr)

    def file(self, name: str, last_lines: int = -1) -> Any:
        return self._dashboard.file(self._node_id, f"{self._served_as}/{name}", last_lines)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """An attached launcher and ``fetch`` may both be at work."""
        with (self._out / f"{TAKEN}.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _take_batches(self) -> None:
        path, name = self._out / TAKEN, f"{self._served_as}/{outbox.FILE}"
        taken = Counter(json.loads(path.read_bytes()) if path.exists() else {})
        ending = list(self._dashboard.lines(self._node_id, name, 1))
        latest = outbox.Stamp.read(ending[-1]) if ending else None
        if latest and latest.number == taken[latest.outbox]:
            return
        lines = SPARE_LINES + (2 * (latest.number - taken[latest.outbox]) if latest else 0)
        for stamp, line in outbox.stamped(self._dashboard.lines(self._node_id, name, lines)):
            if stamp.number > taken[stamp.outbox] + 1:  # more were posted than we allowed for
                return self._take_batches()
            if stamp.number > taken[stamp.outbox]:
                self._apply(outbox.Batch.decode(line))
                taken[stamp.outbox] = stamp.number
                (draft := path.with_suffix(".new")).write_text(json.dumps(taken))
                draft.replace(path)

    def _apply(self, batch: outbox.Batch) -> None:
        journal = self._out / JOURNAL
        if not (journal.exists() and extend(journal, batch.offset, batch.journal)):
            self._take_whole_journal(journal)
        for number, data in batch.logs.items():
            (path := log_path(self._out, number)).parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.write(data)

    def _take_whole_journal(self, journal: Path) -> None:
        if not catch_up(journal, theirs := self.file(journal.name).content):
            (aside := self._out / "journal-from-cluster.jsonl").write_bytes(theirs)
            raise GrovetuneError(
                f"the sweep has gone on both here and on the cluster. The cluster's results are "
                f"in {aside}: name that file in warm_start, delete remote.json, and run again"
            )

    def _take_folder(self, name: str, entries: list[Entry]) -> None:
        if LocalFolder(target := self._out / name).holds(entries):
            return
        try:
            set_aside(target)  # it may be from an attempt on this machine
            copy_folder(_ServedFolder(self, name, entries), target)
        except OSError as error:
            raise GrovetuneError(f"{name} could not be fetched: {error}; fetch again") from None


class _ServedFolder:
    """Each file must be read from its start to its end."""

    def __init__(self, fetcher: Fetcher, name: str, entries: list[Entry]) -> None:
        self._fetcher, self._name, self._entries = fetcher, name, entries
        self._chunks: Iterator[bytes] = iter(())
        self._buffer = bytearray()

    def listing(self) -> list[Entry]:
        return self._entries

    def read(self, name: str, offset: int, length: int) -> bytes:
        if not offset:
            self._chunks = self._fetcher.file(f"{self._name}/{name}").iter_content(1 << 20)
            self._buffer.clear()
        while len(self._buffer) < length and (chunk := next(self._chunks, b"")):
            self._buffer += chunk
        data = bytes(self._buffer[:length])
        del self._buffer[:length]
        return data
