"""Uploading a trial's directory to ``storage``."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from grovetune.folders.copying import Entry, LocalFolder
from grovetune.folders.mirrors import Mirror
from grovetune.folders.output_spool import OutputSpool, get_spool_name
from grovetune.folders.storage import Storage
from grovetune.study.trial import TRIALS


class DirectoryUploader:
    """Files are uploaded oldest first, and one that changes meanwhile is skipped."""

    def __init__(self, directory: Path, storage: Storage, name: str) -> None:
        self._directory, self._storage, self._name = LocalFolder(directory), storage, name
        self._stored_directory = storage.folder(name)
        self._uploaded: dict[str, Entry] | None = None
        self._has_stale_metadata = False

    def upload(
        self, entries: list[Entry], is_being_written: Callable[[Path], bool] = lambda _: False
    ) -> bool:
        """Make the stored copy hold exactly ``entries``. Returns whether it now does."""
        if self._uploaded is None:
            self._uploaded = {entry.name: entry for entry in self._stored_directory.listing()}
        uploaded, is_complete = self._uploaded, True
        for entry in entries:
            if uploaded.get(entry.name) == entry:
                continue
            if is_being_written(self._directory.path / entry.name) or not self._upload_file(entry):
                is_complete = False
            else:
                uploaded[entry.name], self._has_stale_metadata = entry, True
        # An old checkpoint may have been removed for the sake of one that could not be sent.
        for name in uploaded.keys() - {entry.name for entry in entries} if is_complete else ():
            self._storage.remove(f"{self._name}/{name}")
            del uploaded[name]
        if self._has_stale_metadata:
            self._stored_directory.write_metadata(list(uploaded.values()))
            self._has_stale_metadata = False
        return is_complete

    def _upload_file(self, entry: Entry) -> bool:
        """From a copy, since a stream that is cut short would replace the stored object."""
        path = self._directory.path / entry.name
        with tempfile.NamedTemporaryFile(dir=self._directory.path.parent, prefix=".") as copy:
            try:
                shutil.copyfile(path, copy.name)
                status = path.stat()
            except FileNotFoundError:
                return False
            if (status.st_size, status.st_mtime_ns) != (entry.size, entry.modified):
                return False
            self._storage.put(Path(copy.name), f"{self._name}/{entry.name}")
        return True


class TrialProcess(Protocol):
    def being_written(self) -> set[Path]: ...
    def has_unread_output(self) -> bool: ...


class TrialMirror(Mirror):
    """Uploads the spool before the files, so no stored checkpoint is ahead of the stored reports.

    With ``is_new``, whatever another trial stored under the same id is deleted first.
    """

    def __init__(
        self,
        trial_id: int,
        directory: Path,
        storage: Storage,
        spool: OutputSpool,
        process: TrialProcess,
        is_new: bool,
    ) -> None:
        self._trial_id, self._directory, self._storage = trial_id, LocalFolder(directory), storage
        self._spool, self._process, self._is_new = spool, process, is_new
        self._uploader = DirectoryUploader(directory, storage, f"{TRIALS}/{trial_id}")
        self._uploaded_entries: list[Entry] = []
        super().__init__()

    def _update(self) -> None:
        if self._is_new:
            self._uploader.upload([])
            self._is_new = False
        entries, is_final = self._directory.listing(), self._finishing.is_set()
        if not (entries != self._uploaded_entries or (is_final and entries)):
            return
        if not is_final and self._process.has_unread_output():
            return
        self._storage.put(self._spool.read(), get_spool_name(self._trial_id))
        open_paths = set() if is_final else self._process.being_written()
        if self._uploader.upload(entries, lambda path: path.resolve() in open_paths):
            self._uploaded_entries = entries
        elif is_final:
            raise OSError("a file changed during its upload")
