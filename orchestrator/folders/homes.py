"""Where a sweep's trials have their folders, which depends on what each node can see."""

import contextlib
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path

from grovetune.errors import InputError
from grovetune.folders.storage import Storage
from grovetune.study.events import FolderPlaced
from grovetune.study.trial import TRIALS

WORK = ".work"  # among the trials' folders: our own files
NODE_VARIABLE = "GROVETUNE_NODE_DIR"
NODE_FOLDER = "~/grovetune-sweeps"


@dataclass(frozen=True)
class Homes:
    results: Path
    key: str  # the sweep's
    token: str  # this run's. A node that finds a file of that name shares the driver's disk.
    on_cluster: bool
    storage: Storage | None = None

    @property
    def signpost(self) -> Path:
        return self.results / TRIALS / WORK / f"run-{self.token}"

    def tidy(self) -> None:
        """At the end of a run. If trials saved nothing, no folder is left for them."""
        with contextlib.suppress(OSError):
            for signpost in self.signpost.parent.glob("run-*"):
                signpost.unlink()
            self.signpost.parent.rmdir()
            self.signpost.parent.parent.rmdir()

    def in_results(self, number: int) -> Path:
        return self.results / TRIALS / str(number)

    def place_here(self, number: int, node: str, node_id: str) -> FolderPlaced:
        """Where this node keeps a trial's folder."""
        storage, inside = self.storage, f"{TRIALS}/{number}"
        if storage and storage.is_path:
            if not os.path.isdir(storage.address()):
                raise InputError(
                    f"storage is {storage.given!r}, but {socket.gethostname()} does not see what "
                    "the driver does there; mount it on every node, or give a URI such as s3://..."
                )
            return FolderPlaced(id=number, path=storage.address(inside))
        own = os.environ.get(NODE_VARIABLE) if self.on_cluster else None
        in_results = not own and (not self.on_cluster or self.signpost.exists())
        home = self.results if in_results else Path(own or NODE_FOLDER).expanduser() / self.key
        return FolderPlaced(
            id=number, path=str(home / inside), node=node, node_id=node_id,
            in_results=in_results or None, stored=storage.address(inside) if storage else None,
        )  # fmt: skip


def is_same_folder(one: FolderPlaced, other: FolderPlaced) -> bool:
    if one.in_results and other.in_results:  # even if the results have been moved since
        return True
    return one.path == other.path and one.node == other.node


def has_files(folder: Path) -> bool:
    return folder.is_dir() and bool(os.listdir(folder))


def set_aside(folder: Path) -> None:
    """What another trial left under this one's number must be neither loaded nor lost."""
    if has_files(folder):
        moment = f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**6}"
        folder.rename(folder.with_name(f"{folder.name}-until-{moment}"))
