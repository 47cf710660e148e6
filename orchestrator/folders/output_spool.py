"""A trial's recent output, kept beside its directory until the driver has stored the reports.

If the driver or the worker dies, the next attempt replays the spool, so no report is lost. The
file's lock keeps that attempt from starting while this one may still be saving.
"""

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from grovetune.folders.homes import WORK
from grovetune.study.trial import TRIALS

HEADER_PREFIX = b"\0[grovetune-reader]"  # of the first line, which holds JSON
RECEIVED_MARKER = b"\0[grovetune-received]"  # the driver has logged the output before it
# Allocated in advance, so that a disk that fills up during the trial loses no output.
RESERVED_BYTES = 256 << 10
COMPACTION_BYTES = RESERVED_BYTES // 2


class SpoolContents(NamedTuple):
    header: dict[str, Any]
    output: bytes
    unlogged_output: bytes  # a suffix of ``output``


def get_spool_path(directory: Path) -> Path:
    return directory.parent / WORK / f"{directory.name}.out"


def get_spool_name(trial_id: int) -> str:
    """Return the spool's path relative to the sweep's directory in storage."""
    return get_spool_path(Path(TRIALS, str(trial_id))).as_posix()


def read_spool(directory: Path) -> bytes:
    """Return the raw spool of a trial directory, once no attempt is writing to it."""
    with contextlib.closing(OutputSpool(directory)) as spool:
        return spool.read()


def read_spool_owner(directory: Path) -> str | None:
    """Return the directory token in the spool's header, without waiting for its lock."""
    with contextlib.suppress(OSError, ValueError), get_spool_path(directory).open("rb") as file:
        return json.loads(file.readline().removeprefix(HEADER_PREFIX)).get("owner")
    return None


def mark_spool_received(path: Path) -> None:
    """For a closed spool. One that the trial's next attempt has already opened is left alone."""
    with contextlib.suppress(OSError), path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.seek(len(file.read().rstrip(b"\0")))
        file.write(RECEIVED_MARKER)


class OutputSpool:
    """The file offset stays at the end of the output, where the process guard continues."""

    def __init__(self, directory: Path) -> None:
        self.path = get_spool_path(directory)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.file = os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)
        with contextlib.suppress(OSError):  # some shared file systems have no locks
            fcntl.flock(self.file, fcntl.LOCK_EX)
        self.file.seek(len(self.read()))
        self._has_unlogged_output = True

    @property
    def needs_compaction(self) -> bool:
        return self.file.tell() > COMPACTION_BYTES

    def read(self) -> bytes:
        descriptor = self.file.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).rstrip(b"\0")

    def parse(self) -> SpoolContents:
        header: dict[str, Any] = {}
        data = self.read()
        if data.startswith(HEADER_PREFIX):
            line, newline, data = data.partition(b"\n")
            header = json.loads(line.removeprefix(HEADER_PREFIX)) if newline else {}
        parts = data.split(RECEIVED_MARKER)
        return SpoolContents(header, b"".join(parts), parts[-1])

    def append(self, output: bytes) -> None:
        self._has_unlogged_output = True
        with contextlib.suppress(OSError):  # the driver still receives it in the next message
            self.file.write(output)

    def mark_received(self) -> None:
        if self._has_unlogged_output:
            self.append(RECEIVED_MARKER)
            self._has_unlogged_output = False

    def reset(self, header: dict[str, Any]) -> None:
        """Discard the output. Raises ``OSError`` if the reserved space cannot be allocated."""
        self.replace(HEADER_PREFIX + json.dumps(header).encode() + b"\n")
        self._has_unlogged_output = False

    def replace(self, contents: bytes) -> None:
        descriptor, padded = self.file.fileno(), contents.ljust(RESERVED_BYTES, b"\0")
        # Allocating first leaves the old contents intact if the disk is full.
        while (size := os.fstat(descriptor).st_size) < len(padded):
            os.pwrite(descriptor, bytes(len(padded) - size), size)
        os.pwrite(descriptor, padded, 0)
        self.file.truncate(len(padded))
        self.file.seek(len(contents))

    def release_reserved_space(self) -> None:
        with contextlib.suppress(OSError):
            self.file.truncate()

    def close(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            fcntl.flock(self.file, fcntl.LOCK_UN)  # the guard has a copy of the descriptor
        self.file.close()
