"""Copying a folder whole or not at all, from wherever it can be listed and read."""

import contextlib
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

CHUNK = 16 << 20


class Entry(NamedTuple):
    name: str  # relative to the folder
    size: int
    modified: int  # in nanoseconds
    mode: int | None = None  # permission bits, if the source knows them


class Source(Protocol):
    def listing(self) -> list[Entry]: ...
    def read(self, name: str, offset: int, length: int) -> bytes: ...


class LocalFolder(NamedTuple):
    path: Path

    def listing(self) -> list[Entry]:
        """Oldest first. A link, such as last.ckpt, is given as what it leads to."""
        return sorted(self._inside(self.path, ()), key=lambda entry: (entry.modified, entry.name))

    def read(self, name: str, offset: int, length: int) -> bytes:
        with (self.path / name).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def holds(self, entries: list[Entry]) -> bool:
        """Whether it has these files, as far as sizes and times to the second show."""
        own, given = (
            {(entry.name, entry.size, entry.modified // 10**9) for entry in each}
            for each in (self.listing(), entries)
        )
        return given <= own

    def _inside(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Entry]:
        real = folder.resolve()
        # A link to a folder elsewhere is to data, and not to anything that the trial made.
        if real in above or not real.is_relative_to(self.path.resolve()):
            return
        with contextlib.suppress(FileNotFoundError):  # a running trial removes files as we look
            for path in folder.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    found = path.stat()
                    if stat.S_ISDIR(found.st_mode):
                        yield from self._inside(path, (*above, real))
                    elif stat.S_ISREG(found.st_mode):
                        name = path.relative_to(self.path).as_posix()
                        yield Entry(name, found.st_size, found.st_mtime_ns, found.st_mode & 0o777)


def copy_folder(source: Source, target: Path) -> bool:
    """Replace ``target``, an older copy if it is there. False if there was nothing to copy."""
    if not (entries := source.listing()):
        return False
    draft = target.with_name(f".{target.name}-{uuid.uuid4().hex[:8]}")
    try:
        for entry in entries:
            _copy_file(source, entry, draft)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


def _copy_file(source: Source, entry: Entry, folder: Path) -> None:
    path = folder / entry.name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise OSError(f"{entry.name!r} lies outside its folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if entry.mode is not None:  # before the contents, which may be private
            os.fchmod(file.fileno(), entry.mode & 0o777)
        for offset in range(0, entry.size, CHUNK):
            file.write(source.read(entry.name, offset, min(CHUNK, entry.size - offset)))
    if path.stat().st_size != entry.size:
        raise OSError(f"{entry.name} changed while it was being copied")
    os.utime(path, ns=(entry.modified, entry.modified))  # by which scripts find their latest
