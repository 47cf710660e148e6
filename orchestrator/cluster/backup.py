"""A sweep's journal and logs in ``storage``, from which it can go on with a new head."""

import contextlib
import hashlib
import logging
import zlib
from collections.abc import Iterator
from pathlib import Path

from grovetune.errors import GrovetuneError
from grovetune.folders.copying import LocalFolder, copy_folder
from grovetune.folders.lease import StorageLease
from grovetune.folders.mirrors import Mirror
from grovetune.folders.storage import Storage
from grovetune.folders.uploading import DirectoryUploader
from grovetune.study.journal_file import JOURNAL, catch_up, check_unlocked, decode, lines_from
from grovetune.study.study import Study
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.logs import LOGS, complete_logs, log_path
from grovetune.versions.snapshot import SNAPSHOTS, SOURCE, Snapshot

log = logging.getLogger("grovetune")

PARTS = "journal-parts"
SMALL = 1_000_000  # bytes, which are as quickly sent whole
MOST_PARTS = 500
INDEX = "by-out"  # beside the sweeps' folders
DRIVEN_HERE = "~/.grovetune/driven"


class JournalBackup(Mirror):
    """An object cannot be appended to, so a large journal grows by parts until the run ends.

    A part is named for all that comes before it, so it is never joined to another history.
    """

    def __init__(self, journal: Path, storage: Storage, lease: StorageLease) -> None:
        self._journal, self._storage, self._lease = journal, storage, lease
        self._size = self._checksum = 0
        with storage.first_use():
            self._parts = [entry.name for entry in storage.folder(PARTS).listing()]
            self._send_whole()
        super().__init__()

    def _update(self) -> None:
        fresh, last = lines_from(self._journal, self._size), self._finishing.is_set()
        if not (fresh or (last and self._parts)):
            return
        self._lease.verify()
        if last or self._size < SMALL or len(self._parts) >= MOST_PARTS:
            self._send_whole()
            return
        self._storage.put(fresh, f"{PARTS}/{(name := _part_name(self._size, self._checksum))}")
        self._parts.append(name)
        self._size, self._checksum = self._size + len(fresh), zlib.crc32(fresh, self._checksum)

    def _send_whole(self) -> None:
        self._storage.put(whole := lines_from(self._journal, 0), JOURNAL)
        self._size, self._checksum = len(whole), zlib.crc32(whole)
        if self._parts:
            self._storage.folder(PARTS).remove()
            self._parts = []


class LogBackup(Mirror):
    """A log goes up once its trial has ended, or the run has."""

    def __init__(self, study: Study, out: Path, storage: Storage) -> None:
        self._study, self._out, self._storage = study, out, storage
        self._changed: set[int] = set()
        super().__init__()

    def heard(self, number: int, data: bytes) -> None:
        self._changed.add(number)

    def _update(self) -> None:
        for number in self._changed.copy():
            if self._finishing.is_set() or not self._study.by_id[number].unfinished:
                self._changed.remove(number)
                try:
                    self._storage.put(log_path(self._out, number), str(log_path(Path(), number)))
                except OSError:
                    self._changed.add(number)
                    raise


@contextlib.contextmanager
def restoring(sweep: Sweep, out: Path, address: str | None) -> Iterator[StorageLease | None]:
    """Hold the lease of any sweep that ``storage`` has for ``out``, and bring ``out`` up to it."""
    storage = (
        find_storage(out, sweep.storage, sweep if address else None) if sweep.storage else None
    )
    if not storage:
        yield None
        return
    check_unlocked(out / JOURNAL)  # its writer would have the same claim to the lease
    lease = StorageLease(storage, out)
    try:
        restore(out, storage)
        yield lease
    finally:
        lease.finish()


def find_storage(out: Path, uri: str, sweep: Sweep | None = None) -> Storage | None:
    """Return the storage of the sweep in ``out``. If ``out`` is empty, ``sweep`` is looked up."""
    with Storage(uri, INDEX).first_use():
        key = _key_in(out / JOURNAL) or (sweep and _key_from_elsewhere(uri, sweep, out))
    return Storage(uri, key) if key else None


def upload_snapshot(out: Path, storage: Storage, version: str) -> None:
    directory = out / SNAPSHOTS / version
    with storage.first_use():
        uploader = DirectoryUploader(directory, storage, f"{SNAPSHOTS}/{version}")
        if entries := LocalFolder(directory).listing():
            uploader.upload(entries)


def restore(out: Path, storage: Storage) -> None:
    """Bring ``out`` up to what storage has."""
    journal = out / JOURNAL
    with storage.first_use():
        copy = _stored_journal(storage)
    before = journal.stat().st_size if journal.exists() else 0
    if copy and not catch_up(journal, copy):
        (aside := out / "journal-from-storage.jsonl").write_bytes(copy)
        raise GrovetuneError(
            f"the sweep has gone on both in {out} and in {storage.address()}. The latter's results "
            f"are in {aside}: name that file in warm_start, give another storage, and run again"
        )
    if not copy:
        return
    study = Study.open(journal)
    if len(copy) > before:
        log.warning("Going on from %s, where %d had finished.", storage.address(), study.finished)
    with storage.first_use():
        sizes = {entry.name: entry.size for entry in storage.folder(LOGS).listing()}
        complete_logs(out, sizes, storage.get)
        for version in study.versions.values():
            if (snapshot := Snapshot(out, version)).exists():
                continue
            snapshot.path.parent.mkdir(exist_ok=True)
            if copy_folder(storage.folder(f"{SNAPSHOTS}/{version['id']}"), snapshot.path):
                (snapshot.path / SOURCE).mkdir(exist_ok=True)


def register(storage: Storage, sweep: Sweep, out: Path) -> None:
    """So that the same command finds the sweep from a machine that lacks ``out``."""
    with storage.first_use():
        entry = f"{storage.key} {sweep.code}".encode()
        Storage(storage.uri, INDEX).put(entry, _entry(sweep.name, out))
        (folder := Path(DRIVEN_HERE).expanduser()).mkdir(parents=True, exist_ok=True)
        (folder / storage.key).touch()


def _key_from_elsewhere(uri: str, sweep: Sweep, out: Path) -> str | None:
    """If this machine has driven the sweep, its folder was deleted in order to start afresh."""
    key, _, code = Storage(uri, INDEX).get(_entry(sweep.name, out)).decode().partition(" ")
    if not key or Path(DRIVEN_HERE, key).expanduser().exists():
        return None
    sweep.check_is_same(sweep.name, code, Storage(uri, key).address())
    return key


def _key_in(journal: Path) -> str | None:
    study = Study()
    study.replay(decode(lines_from(journal, 0, 0) if journal.exists() else b"", journal))
    return study.key if study.runs else None


def _stored_journal(storage: Storage) -> bytes:
    whole = bytearray(storage.get(JOURNAL))
    checksum = zlib.crc32(whole)
    while part := storage.get(f"{PARTS}/{_part_name(len(whole), checksum)}"):
        whole += part
        checksum = zlib.crc32(part, checksum)
    return bytes(whole)


def _part_name(offset: int, checksum: int) -> str:
    return f"{offset:015d}-{checksum:08x}.jsonl"


def _entry(name: str, out: Path) -> str:
    return hashlib.sha256(f"{name} {out.absolute()}".encode()).hexdigest()[:16]
