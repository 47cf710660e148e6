"""Requests travel as files, in a folder that only the sweep's owner can enter."""

import contextlib
import fcntl
import json
import os
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from grovetune.errors import GrovetuneError, InputError
from grovetune.study.journal_file import has_writer

FOLDER, LOCK = ".requests", "desk.lock"
LOOK_SECONDS = 0.02
LARGEST_REQUEST = 1_000_000  # bytes


@dataclass(frozen=True)
class Request:
    action: str
    details: dict[str, Any] = field(default_factory=dict)
    key: str = field(default_factory=lambda: f"{time.time_ns()}-{uuid.uuid4().hex[:8]}")


class Desk:
    """The driver's side. A request stays until it is answered, so a crash loses none."""

    def __init__(self, out: Path) -> None:
        self._folder = out / FOLDER
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self.left_over = {request.key for request in self.waiting()}
        self._lock = (self._folder / LOCK).open("a")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def waiting(self) -> Iterator[Request]:
        """Oldest first."""
        for path in sorted(self._folder.glob("*.request")):
            try:
                with path.open("rb") as file:
                    is_owners = os.fstat(file.fileno()).st_uid in (0, os.geteuid())
                    request = Request(**json.loads(file.read(LARGEST_REQUEST)))
            except (OSError, ValueError, TypeError):  # withdrawn, or not of our making
                continue
            if is_owners and request.key == path.stem:
                yield request

    def answer(self, request: Request, words: str, refused: bool = False) -> None:
        with contextlib.suppress(OSError):
            _write(self._folder / f"{request.key}.answer", {"words": words, "refused": refused})
        (self._folder / f"{request.key}.request").unlink(missing_ok=True)

    def close(self) -> None:
        self._lock.close()


def is_open(out: Path) -> bool:
    lock = out / FOLDER / LOCK
    return lock.exists() and has_writer(lock)


def check_owner(journal: Path) -> None:
    folder = journal.with_name(FOLDER)
    if os.geteuid() not in (0, owner := (folder if folder.exists() else journal).stat().st_uid):
        raise InputError(f"{journal.parent} belongs to user {owner}; only its owner can steer it")


def send(out: Path, request: Request) -> str | None:
    """The driver's answer, or None if it ended without giving one."""
    path, answer = (out / FOLDER / f"{request.key}.{kind}" for kind in ("request", "answer"))
    try:
        _write(path, asdict(request))
        while not answer.exists() and is_open(out):
            time.sleep(LOOK_SECONDS)
        said = json.loads(answer.read_bytes()) if answer.exists() else None
    except OSError as error:
        raise GrovetuneError(f"cannot write to {path.parent}: {error.strerror}") from None
    finally:
        path.unlink(missing_ok=True)
        answer.unlink(missing_ok=True)
    if said and said["refused"]:
        raise InputError(said["words"])
    return said and said["words"]


def _write(path: Path, contents: dict[str, Any]) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(json.dumps(contents))
    draft.chmod(0o644)  # the driver must be able to read one of root's; the folder keeps others out
    draft.replace(path)
