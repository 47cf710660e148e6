"""Stores a version's source files, and finds what has changed since."""

import hashlib
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from grovetune.errors import JournalError
from grovetune.masking import mask_text
from grovetune.trials.guest.snapshot_overlay import PARENT, WRITTEN_FILES
from grovetune.versions.sources import find_repository

SNAPSHOTS = "snapshots"  # in the output directory
SOURCE, DIFF = "source", "uncommitted.diff"
MAX_DIFF_BYTES = 10 << 20
GIT_TIMEOUT_SECONDS = 60


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Snapshot:
    """The directory ``snapshots/ID``. ``files`` maps relative paths to their hashes."""

    def __init__(self, output_directory: Path, version: dict[str, Any]) -> None:
        self.path = output_directory.absolute() / SNAPSHOTS / version["id"]
        self.source = self.path / SOURCE
        self.files: dict[str, str] = version.get("files", {})

    def exists(self) -> bool:
        return self.source.is_dir()

    def get_copy_path(self, name: str) -> Path:
        return self.source / _escape_parents(name)

    def find_outputs(self) -> list[str]:
        """Return the files that trials have written, whose copies they discarded."""
        names = self.files if self.exists() else ()
        return [name for name in names if not self.get_copy_path(name).exists()]

    def read_written_files(self) -> set[str]:
        """Return the config files outside the snapshot that trials have written from Python."""
        path = self.path / WRITTEN_FILES
        return set(os.fsdecode(path.read_bytes()).splitlines()) if path.exists() else set()

    def find_changes(self, directory: Path) -> list[str]:
        """Return the files that have been edited or deleted in ``directory``."""
        names = sorted(self.files.keys() - set(self.find_outputs()))
        paths = {name: Path(os.path.normpath(directory.resolve() / name)) for name in names}
        return [
            name if path.is_file() else f"{name} (deleted)"
            for name, path in paths.items()
            if not path.is_file() or hash_bytes(path.read_bytes()) != self.files[name]
        ]

    def write(self, directory: Path, sources: dict[str, bytes], extras: dict[str, Path]) -> None:
        """Store ``sources`` with their modes, ``extras`` by name, and git's uncommitted diff."""
        staging = self.path.with_name(f".{uuid.uuid4().hex[:8]}")
        try:
            (staging / SOURCE).mkdir(parents=True)
            for name, data in sources.items():
                copy = staging / SOURCE / _escape_parents(name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data)
                shutil.copymode(os.path.normpath(directory.resolve() / name), copy)
            for name, path in extras.items():
                (staging / name).touch(0o600)  # a pickled closure may hold credentials
                shutil.copyfile(path, staging / name)
            if diff := run_git(directory, "diff", "HEAD", "--no-ext-diff", "--no-color"):
                (staging / DIFF).write_text(mask_text(diff[:MAX_DIFF_BYTES]))
            staging.rename(self.path)
        except OSError as error:
            raise JournalError(
                f"cannot write the snapshot {self.path}: {error.strerror}; free some space, or "
                "use another output directory"
            ) from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _escape_parents(name: str) -> Path:
    return Path(*(PARENT if part == ".." else part for part in Path(name).parts))


def run_git(directory: Path, *arguments: str) -> str | None:
    """Return git's output, or None if ``directory`` is in no repository that git can read."""
    if not (find_repository(directory.resolve()) and shutil.which("git")):
        return None
    try:
        result = subprocess.run(
            ["git", "--no-optional-locks", *arguments], cwd=directory, capture_output=True,
            text=True, errors="replace", timeout=GIT_TIMEOUT_SECONDS,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return None
    return None if result.returncode else result.stdout


def list_packages(interpreter: str) -> dict[str, str]:
    """Return the versions of Python and its packages. Empty if it is not on this host."""
    version, paths = sys.version.split()[0], sys.path
    if interpreter != sys.executable:
        code = "import sys; print('\\n'.join([sys.version.split()[0]] + sys.path))"
        try:
            version, *paths = subprocess.check_output(
                [interpreter, "-c", code], text=True
            ).splitlines()
        except (OSError, ValueError, subprocess.CalledProcessError):
            return {}
    # Reading each package's metadata would take a hundred times as long as these names.
    names = (name for path in reversed(paths) if os.path.isdir(path) for name in os.listdir(path))
    stems = (name.removesuffix(".dist-info") for name in names if name.endswith(".dist-info"))
    return dict(sorted(stem.partition("-")[::2] for stem in stems)) | {"python": version}
