"""Reading and appending JSON Lines, safely. docs/journal.md describes the events."""

import contextlib
import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import orjson

from grovetune.errors import JournalError
from grovetune.study.event_format import decode_event
from grovetune.study.events import FORMAT, Event

JOURNAL = "journal.jsonl"
_OPENING = b'{"event":"sweep"'
_writers: "weakref.WeakValueDictionary[Path, JournalFile]" = weakref.WeakValueDictionary()


def journal_path(place: str | os.PathLike[str]) -> Path:
    """A journal is named by its file, or by the folder that holds ``journal.jsonl``."""
    path = Path(place).expanduser().absolute()
    is_file = path.is_file() or (path.suffix in (".jsonl", ".json") and not path.is_dir())
    return path if is_file else path / JOURNAL


def decode(data: bytes, origin: object, first_line: int = 1) -> Iterator[Event]:
    """The events of a journal. A last line that a crash left unfinished is passed over."""
    lines = _whole(data).splitlines()
    if not lines and not _OPENING.startswith(data[: len(_OPENING)]):
        lines = [data]
    for number, line in enumerate(lines, first_line):
        try:
            event = orjson.loads(line)
            kind = event["event"]
        except (ValueError, TypeError, KeyError):
            if not line.strip():
                continue
            kind = None
        if number == 1 and kind != "sweep":
            raise JournalError(f"{origin} is not a grovetune journal; name another file or folder")
        if kind is None:
            raise JournalError(
                f"line {number} of {origin} is damaged; keep a copy, delete that line and retry"
            )
        if kind == "sweep" and event.get("format", 0) > FORMAT:
            raise JournalError(
                f"{origin} has format version {event['format']}, but this grovetune reads up to "
                f"{FORMAT}; upgrade grovetune"
            )
        try:
            typed = decode_event(event)
        except TypeError:
            raise JournalError(
                f"line {number} of {origin} lacks a field; keep a copy, delete that line and retry"
            ) from None
        if typed:
            yield typed


def lines_from(path: Path, offset: int, most: int = -1) -> bytes:
    """Of a journal that may be growing. Past ``most`` bytes, it reads to the end of the line."""
    with path.open("rb") as file:
        file.seek(offset)
        data = file.read(most) + file.readline()
    return data[: data.rfind(b"\n") + 1]


def _whole(data: bytes) -> bytes:
    """The data without a torn tail. A last event that lacks only its newline is whole."""
    end = data.rfind(b"\n") + 1
    with contextlib.suppress(ValueError):
        orjson.loads(data[end:])
        return data
    return data[:end]


def is_journal(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING
    return False


def has_writer(path: Path) -> bool:
    with path.open("rb") as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def check_unlocked(path: Path) -> None:
    """Raise ``JournalError`` if another process is writing to the journal."""
    if path.exists():
        JournalFile(path).close()


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _release(file: IO[bytes], owner: int) -> None:
    if os.getpid() == owner:  # a forked child shares the lock, and must leave it alone
        fcntl.flock(file, fcntl.LOCK_UN)
    file.close()


def _disown_after_fork() -> None:
    """A child that kept the files open would keep them locked after its parent had gone."""
    for writer in list(_writers.values()):
        writer.close()


os.register_at_fork(after_in_child=_disown_after_fork)


def catch_up(path: Path, copy: bytes) -> bool:
    """Append what another copy of a journal has beyond this one. False if the two have diverged."""
    stored = JournalFile(path)
    try:
        ours, copy = (data[: data.rfind(b"\n") + 1] for data in (stored.read(), copy))
        if copy.startswith(ours) and copy != ours:
            stored.append(b"", durable=False)  # mends a torn tail
            stored.append(copy[path.stat().st_size :], durable=True)
        return copy.startswith(ours) or ours.startswith(copy)
    finally:
        stored.close()


def extend(path: Path, offset: int, piece: bytes) -> bool:
    """``catch_up`` from the part of a copy that starts at ``offset``, and overlaps this one."""
    with path.open("r+b") as file:
        if not _lock_soon(file):
            raise _taken(path)
        file.seek(offset)
        ours = file.read(len(piece))
        if not (ours and piece.startswith(ours)):
            return False
        file.write(piece[len(ours) :])
    return True


def _lock_soon(file: IO[bytes]) -> bool:
    deadline = time.monotonic() + 0.3  # a reader holds the lock for an instant to test it
    while not _try_lock(file, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _taken(path: Path) -> JournalError:
    return JournalError(
        f"another process is already running the sweep in {path}; stop it, or use another place"
    )


class JournalFile:
    """The one writer of a journal. Another process is refused; this process may take over.

    Given what is ``known`` to be in the file, it starts closed.
    """

    def __init__(self, path: Path, known: bytes | None = None) -> None:
        self.path = path
        self._owner = os.getpid()
        self._file: IO[bytes] | None = None
        self._mended = False
        self._known = known
        self._size = len(known or b"")  # of the whole lines that this writer knows
        self._inode = 0
        if known is None:
            self._open()
            self._size = len(_whole(path.read_bytes()))

    def read(self) -> bytes:
        if self._known is not None:
            return self._known
        data = self.path.read_bytes()
        return data if self._file else data[: self._size]

    def append(self, lines: bytes, durable: bool) -> None:
        """Write whole lines or none. Durable ones are on the disk when this returns."""
        file = self._file or self._reopen()
        try:
            file = self._verify_identity(file)
            if not self._mended:
                self._mend(file)
            written = 0
            while written < len(lines):
                written += file.write(lines[written:])
            if durable:
                os.fsync(file.fileno())
        except OSError as error:
            with contextlib.suppress(OSError, ValueError):
                file.truncate(self._size)
            self._mended = False
            raise JournalError(
                f"cannot write to {self.path}: {error.strerror}. Earlier results are safe; "
                "free some space and run again to continue"
            ) from error
        self._size += len(lines)

    def close(self) -> None:
        if self._file:
            self._file = None
            self._release()

    def _open(self) -> IO[bytes]:
        path = self.path
        if earlier := _writers.get(path.resolve()):  # a notebook cell run again, say
            earlier.close()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("a+b", buffering=0)
        except OSError as error:
            raise JournalError(f"cannot open {path}: {error.strerror}; use another place") from None
        self._release = weakref.finalize(self, _release, file, os.getpid())
        if not _lock_soon(file):
            self._release()
            raise _taken(path)
        _writers[path.resolve()], self._file = self, file
        self._inode = os.fstat(file.fileno()).st_ino
        return file

    def _verify_identity(self, file: IO[bytes]) -> IO[bytes]:
        """Return the file to append to. An editor, rsync or git may have replaced the open one."""
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            status = None
        if status and status.st_ino == self._inode:
            if self._mended and status.st_size != self._size:
                raise JournalError(
                    f"{self.path} was overwritten while the sweep was running: it has "
                    f"{status.st_size} bytes, and {self._size} were written. Restore the complete "
                    "file if you have it, and run again"
                )
            return file
        if not self.path.parent.is_dir():
            raise JournalError(
                f"{self.path.parent} was moved or deleted while the sweep was running; run again "
                "with its new path"
            )
        file.seek(0)
        contents = file.read()[: self._size]
        if status and not contents.startswith(self.path.read_bytes()):
            backup_path = self.path.with_name(f"{self.path.stem}-before-replacement.jsonl")
            backup_path.write_bytes(contents)
            raise JournalError(
                f"{self.path} was replaced with other contents while the sweep was running. All "
                f"results are in {backup_path}; move that file back, and run again"
            )
        temporary_path = self.path.with_name(f"{self.path.name}.new")
        with temporary_path.open("wb") as copy:
            copy.write(contents)
            copy.flush()
            os.fsync(copy.fileno())
        if status and has_writer(self.path):
            temporary_path.unlink()
            raise _taken(self.path)
        temporary_path.replace(self.path)
        self.close()
        self._mended = False
        return self._open()

    def _reopen(self) -> IO[bytes]:
        if os.getpid() != self._owner:
            raise JournalError(
                f"{self.path} belongs to the process that this one was forked from; ask and tell "
                "there, and send the workers only their configs"
            )
        if not self.path.exists() or self.path.stat().st_size != self._size:
            raise JournalError(
                f"{self.path} has changed since this optimizer last had it; use the newer "
                "optimizer, or make one with this journal"
            )
        file, self._known = self._open(), None
        return file

    def _mend(self, file: IO[bytes]) -> None:
        """Cut off a torn tail, and make sure that the file's name survives a power cut."""
        file.truncate(self._size)
        if self._size and os.pread(file.fileno(), 1, self._size - 1) != b"\n":
            self._size += file.write(b"\n")
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        self._mended = True
