"""What a sweep on a cluster has added to its journal and logs, in batches for its launcher.

Ray's dashboard serves a file whole, or its last so many lines. So a batch is one line, and is
followed by a short one that numbers it.
"""

import base64
import fcntl
import json
import os
import uuid
import zlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from grovetune.folders.mirrors import Mirror
from grovetune.study.journal_file import JOURNAL, lines_from
from grovetune.study.skimming import mapped

FILE = ".outbox"
LARGEST_BATCH = 8 << 20  # bytes of journal, and as many of logs
OVERLAP = (
    200  # bytes of journal that are sent again, to show that the two copies are of one history
)


class Stamp(NamedTuple):
    outbox: str  # which no other head's has
    number: int
    journal_size: int

    @classmethod
    def read(cls, line: bytes) -> "Stamp | None":
        return cls(*json.loads(line)) if line.startswith(b"[") and line.endswith(b"]") else None


class Batch(NamedTuple):
    offset: int
    journal: bytes
    logs: dict[int, bytes]

    def encode(self) -> bytes:
        sizes = [[number, len(data)] for number, data in self.logs.items()]
        heading = json.dumps([self.offset, len(self.journal), sizes]).encode() + b"\n"
        whole = b"".join([heading, self.journal, *self.logs.values()])
        return base64.b64encode(zlib.compress(whole, 1))

    @classmethod
    def decode(cls, line: bytes) -> "Batch":
        heading, _, rest = zlib.decompress(base64.b64decode(line)).partition(b"\n")
        offset, journal_size, sizes = json.loads(heading)
        logs, start = {}, journal_size
        for number, size in sizes:
            logs[int(number)], start = rest[start : start + size], start + size
        return cls(offset, rest[:journal_size], logs)


def stamped(lines: Iterable[bytes]) -> Iterator[tuple[Stamp, bytes]]:
    """The batches that are there whole."""
    before = b""
    for line in lines:
        if (stamp := Stamp.read(line)) and before:
            yield stamp, before
        before = line or before


class Outbox(Mirror):
    def __init__(self, out: Path) -> None:
        self._out = out
        self._heard: deque[tuple[int, bytes]] = deque()
        post(out, {})
        super().__init__()

    def heard(self, number: int, data: bytes) -> None:
        self._heard.append((number, data))

    def _update(self) -> None:
        while True:
            logs: dict[int, bytes] = defaultdict(bytearray)  # type: ignore[arg-type]
            size = 0
            while self._heard and size < LARGEST_BATCH:
                number, data = self._heard.popleft()
                logs[number] += data
                size += len(data)
            post(self._out, logs)
            if size < LARGEST_BATCH:
                return


def post(out: Path, logs: dict[int, bytes]) -> None:
    """Add these, and whatever is new in the journal. Any process may."""
    journal = out / JOURNAL
    with (out / FILE).open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        # The first batch says only where the journal ends, since the launcher mostly has it all.
        last = _mend(file, out) or Stamp(uuid.uuid4().hex, 0, journal.stat().st_size)
        while True:
            offset = max(last.journal_size - OVERLAP, 0)
            piece = lines_from(journal, offset, LARGEST_BATCH)
            if last.number and not logs and offset + len(piece) <= last.journal_size:
                return
            last = Stamp(last.outbox, last.number + 1, offset + len(piece))
            file.write(
                b"%s\n%s\n" % (Batch(offset, piece, logs).encode(), json.dumps(last).encode())
            )
            logs = {}


def _mend(file: IO[bytes], out: Path) -> Stamp | None:
    """The last stamp, once anything that a crash left after it has been cut off."""
    if not os.fstat(file.fileno()).st_size:
        return None
    with mapped(out / FILE) as data:
        end = data.rfind(b"]\n")
        stamp = Stamp.read(data[data.rfind(b"\n", 0, end) + 1 : end + 1]) if end >= 0 else None
        size = len(data)
    if (whole := end + 2 if stamp else 0) < size:
        file.truncate(whole)
    return stamp
