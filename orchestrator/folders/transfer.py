"""Moving a trial's directory between nodes, storage and the output directory."""

import contextlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from grovetune.folders.copying import LocalFolder, Source, copy_folder
from grovetune.folders.homes import Homes, has_files
from grovetune.folders.output_spool import get_spool_name
from grovetune.folders.uploading import DirectoryUploader
from grovetune.study.events import FolderPlaced
from grovetune.study.trial import TRIALS


class NodeDirectory(Source, Protocol):
    """A trial's directory on a live node."""

    @property
    def path(self) -> Path: ...
    def read_spool(self) -> bytes: ...
    def remove(self) -> None: ...


@dataclass(frozen=True)
class DirectoryTransfer:
    homes: Homes
    find_node_directory: Callable[[FolderPlaced], NodeDirectory | None]

    def fetch(self, location: FolderPlaced, target: Path) -> bytes | None:
        """Copy an unfinished trial's directory, and return the spool that belongs to that copy.

        Returns None if no copy exists. Raises ``OSError`` if one may exist but cannot be read.
        """
        storage, spool = self.homes.storage, b""
        if on_node := self.find_node_directory(location):
            # Reading the spool waits for an attempt that is still saving.
            spool = on_node.read_spool() if on_node.path != target else b""
            if copy_folder(on_node, target):
                return spool
        if (
            location.path
            and not location.node
            and copy_folder(LocalFolder(Path(location.path)), target)
        ):
            return b""
        if storage and copy_folder(storage.folder(f"{TRIALS}/{location.id}"), target):
            return storage.get(get_spool_name(location.id))
        return None

    def collect(self, location: FolderPlaced) -> bool:
        """Copy an ended trial's directory to the output directory. False if it no longer exists."""
        if has_files(target := self.homes.in_results(location.id)):
            return True
        on_node, storage, failure = self.find_node_directory(location), self.homes.storage, None
        sources: list[Source] = [on_node] if on_node else []
        sources += [LocalFolder(Path(location.path))] if location.path and not location.node else []
        if storage and location.stored:  # otherwise the stored copy may be an earlier epoch's
            sources.append(storage.folder(f"{TRIALS}/{location.id}"))
        for source in sources:
            try:
                if copy_folder(source, target):
                    return True
            except OSError as error:
                failure = error
        if failure:
            raise failure
        return False

    def upload(self, location: FolderPlaced) -> bool:
        """Complete a pending upload from the driver. False if the directory no longer exists."""
        assert self.homes.storage
        if not self.collect(location):
            return False
        directory, name = self.homes.in_results(location.id), f"{TRIALS}/{location.id}"
        uploader = DirectoryUploader(directory, self.homes.storage, name)
        if not uploader.upload(LocalFolder(directory).listing()):
            raise OSError(f"a file in {directory} changed during its upload")
        return True

    def remove(self, location: FolderPlaced) -> None:
        """Remove every copy of a trial's directory."""
        shutil.rmtree(self.homes.in_results(location.id), ignore_errors=True)
        with contextlib.suppress(OSError):
            if not location.in_results and (on_node := self.find_node_directory(location)):
                on_node.remove()
        if storage := self.homes.storage:
            storage.folder(f"{TRIALS}/{location.id}").remove()
            storage.remove(get_spool_name(location.id))
