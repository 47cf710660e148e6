"""A sweep's part of ``storage``: a shared path, or a URI of one of pyarrow's file systems."""

import contextlib
import io
import json
import os
import re
import shutil
import socket
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from grovetune.errors import InputError
from grovetune.folders.copying import CHUNK, Entry

# Object stores keep neither modes nor modification times, so each directory has this file.
METADATA_SUFFIX = ".metadata.json"
GCS_RETRY_SECONDS = 15  # pyarrow's default blocks a request for 15 minutes


def storage_uri(given: str, beside: Path) -> str:
    """A URI, or an absolute path."""
    given = given.removeprefix("file://")
    return given if "://" in given else os.path.abspath(beside / os.path.expanduser(given))


@dataclass(frozen=True)
class Storage:
    uri: str  # which may hold keys, and so is never shown or stored
    key: str  # the sweep's

    @property
    def is_path(self) -> bool:
        return "://" not in self.uri

    @property
    def given(self) -> str:
        return self.uri if self.is_path else re.sub(r"(?<=://).*@|\?.*", "", self.uri)

    def address(self, inside: str = "") -> str:
        return f"{self.given.rstrip('/')}/{self.key}/{inside}".rstrip("/")

    @contextlib.contextmanager
    def first_use(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except OSError as reason:
            raise InputError(
                f"storage is {self.given!r}, which cannot be used ({reason}); check that it "
                f"exists, and that {socket.gethostname()} may read and write there"
            ) from None

    def check_access(self) -> None:
        """Raise ``InputError`` unless this node can write, read and delete the sweep's files."""
        name = f".probe-{uuid.uuid4().hex}"
        with self.first_use():
            if self.is_path and not os.path.isdir(self.address()):
                raise OSError("the driver's files are not visible there; mount it on every node")
            self.put(name.encode(), name)
            if self.get(name) != name.encode():
                raise OSError("a file that was written there could not be read back")
            self.remove(name)

    def put(self, contents: Path | bytes, name: str) -> None:
        """A reader gets the old contents or the new, and never a part."""
        with self.access(name) as (system, target):
            # An object is replaced atomically, and a file by renaming.
            temporary = f"{target}.{uuid.uuid4().hex[:8]}.new" if self.is_path else target
            if self.is_path:
                system.create_dir(os.path.dirname(target))
            source = contents.open("rb") if isinstance(contents, Path) else io.BytesIO(contents)
            with source as ours, system.open_output_stream(temporary, compression=None) as theirs:
                shutil.copyfileobj(ours, theirs, CHUNK)
            if self.is_path:
                system.move(temporary, target)

    def get(self, name: str) -> bytes:
        """Nothing, if there is no such file."""
        with (
            self.access(name) as (system, source),
            contextlib.suppress(FileNotFoundError),
            system.open_input_file(source) as file,
        ):
            return file.read()
        return b""

    def remove(self, name: str) -> None:
        with self.access(name) as (system, target), contextlib.suppress(FileNotFoundError):
            system.delete_file(target)

    def folder(self, inside: str) -> "StoredFolder":
        return StoredFolder(self, inside)

    @contextlib.contextmanager
    def access(self, inside: str) -> Iterator[tuple[Any, str]]:
        """Yield the file system and a path. Any failure is an ``OSError`` without the keys."""
        from pyarrow import ArrowException

        try:
            system, root = open_file_system(self.uri)
            yield system, f"{root.rstrip('/')}/{self.key}/{inside}"
        except (OSError, ValueError, ArrowException) as error:
            raise OSError(
                re.sub(r"(?<=://)\S*@", "", str(error).replace(self.uri, self.given))
            ) from None


@dataclass(frozen=True)
class StoredFolder:
    storage: Storage
    name: str

    def listing(self) -> list[Entry]:
        from pyarrow.fs import FileSelector

        with self.storage.access(self.name) as (system, path):
            found = system.get_file_info(FileSelector(path, True, recursive=True))
        entries = [Entry(f.path[len(path) + 1 :], f.size, f.mtime_ns) for f in found if f.is_file]
        stored = self.storage.get(self._metadata_name) if entries else b""
        uploaded = {entry.name: entry for entry in map(Entry._make, json.loads(stored or "[]"))}
        return [
            original if (original := uploaded.get(e.name)) and original.size == e.size else e
            for e in entries
        ]

    def read(self, name: str, offset: int, length: int) -> bytes:
        with (
            self.storage.access(f"{self.name}/{name}") as (system, path),
            system.open_input_file(path) as file,
        ):
            return file.read_at(length, offset)

    def write_metadata(self, entries: list[Entry]) -> None:
        self.storage.put(json.dumps(entries).encode(), self._metadata_name)

    def remove(self) -> None:
        with (
            self.storage.access(self.name) as (system, path),
            contextlib.suppress(FileNotFoundError),
        ):
            system.delete_dir(path)
        self.storage.remove(self._metadata_name)

    @property
    def _metadata_name(self) -> str:
        parent, _, name = self.name.rpartition("/")
        return f"{parent}/.{name}{METADATA_SUFFIX}".lstrip("/")


@cache
def open_file_system(uri: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem, LocalFileSystem

    if uri.startswith(("gs://", "gcs://")) and "retry_limit_seconds=" not in uri:
        uri += f"{'&' if '?' in uri else '?'}retry_limit_seconds={GCS_RETRY_SECONDS}"
    return FileSystem.from_uri(uri) if "://" in uri else (LocalFileSystem(), uri)
