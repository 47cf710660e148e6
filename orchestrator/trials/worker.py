"""One worker's trials, one after another: finding each one's directory, then running an attempt."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from grovetune.errors import GrovetuneError, InputError
from grovetune.folders.homes import has_files, is_same_folder, set_aside
from grovetune.folders.output_spool import OutputSpool, mark_spool_received
from grovetune.folders.transfer import DirectoryTransfer
from grovetune.study.events import FolderPlaced
from grovetune.study.trial import NEXT_STATUSES, UNFINISHED, Cause, Ending
from grovetune.trials.attempt import Attempt, Message, create_disk_fault
from grovetune.trials.launch import Launch, Order
from grovetune.trials.runner import Runner

FETCH_RETRY_SECONDS = 2.0
FETCH_TIMEOUT_SECONDS = 120.0


class TrialHistory(NamedTuple):
    """What the journal knows of a trial's earlier attempts."""

    directory_token: str
    is_first_attempt: bool
    owns_directory: bool
    location: FolderPlaced | None
    discarded_attempts: frozenset[str]  # whose checkpoints no longer match the stored curve


class Node(NamedTuple):
    address: str
    id: str


class TrialWorker:
    """Never raises for a fault of the trial's own: its last message says how it ended.

    The driver's calls run between steps, in the order in which they were made.
    """

    def __init__(
        self, runner: Runner, launch: Launch, transfer: DirectoryTransfer, node: Node
    ) -> None:
        self._runner, self._launch, self._transfer, self._node = runner, launch, transfer, node
        self._homes = transfer.homes
        self._spool: OutputSpool | None = None

    def assign(self, trial_id: int, config: dict[str, Any], seed: int) -> None:
        self._runner.stop()
        if self._spool:
            self._spool.close()
        self._trial_id, self._config, self._seed = trial_id, config, seed
        self._attempt: Attempt | None = None
        self._history: TrialHistory | None = None
        self._cancelled: Cause | None = None
        self._fetch_deadline: float | None = None
        self._is_deferred = False

    def step(self, is_interrupted: Callable[[], bool]) -> Message:
        """Block until there is something to tell, or ``is_interrupted`` returns True."""
        if self._is_deferred and not self._cancelled:
            time.sleep(FETCH_RETRY_SECONDS)
            message = Message()
        elif self._attempt:
            message = self._attempt.listen(is_interrupted)
        elif self._cancelled or not self._history:
            message = Message(ending=Ending(self._cancelled or Cause.LOST))
        else:
            message = self._begin(self._history, is_interrupted)
        if self._attempt and message.has_files:
            is_pending = message.upload_error is not None
            location = self._location
            message.place = (
                replace(location, stored=None, upload_pending=True) if is_pending else location
            )
        message.node_id = self._node.id if self._homes.on_cluster else None
        return message

    def set_history(self, history: TrialHistory) -> None:
        self._history = history

    def set_deferred(self, is_deferred: bool) -> None:
        self._is_deferred = is_deferred

    def stop_attempt(self, cause: Cause, within: float) -> None:
        self._cancelled = cause
        if self._attempt:
            self._attempt.stop(cause, within)

    def count_time(self, seconds: float) -> None:
        if self._attempt:
            self._attempt.count_time(seconds)

    def compact_spool(self) -> None:
        if self._attempt:
            self._attempt.compact_spool()

    def acknowledge_ending(self, status: str) -> None:
        """Delete the spool, unless a later attempt may read it.

        A trial with files needs it if it can be retried, since the header says which source its
        metric comes from, or if storage's copy of the journal may still lack its result.
        """
        if not (self._attempt and self._spool):
            return
        may_resume = bool(self._homes.storage or NEXT_STATUSES[status])
        if status in UNFINISHED or (may_resume and has_files(Path(str(self._location.path)))):
            mark_spool_received(self._spool.path)
        else:
            self._spool.path.unlink(missing_ok=True)

    def close(self) -> None:
        self._runner.close()

    def _begin(self, history: TrialHistory, is_interrupted: Callable[[], bool]) -> Message:
        try:
            self._location = location = self._homes.place_here(self._trial_id, *self._node)
        except InputError as error:
            return Message(ending=Ending(Cause.LOST), fault=error)
        order = Order(self._trial_id, self._config, self._seed, Path(str(location.path)))
        try:
            self._spool = spool = OutputSpool(order.folder)
        except OSError as error:
            return Message(ending=Ending(Cause.LOST), fault=create_disk_fault(order, error))
        try:
            was_found = self._fetch(history.location, order.folder, spool)
            # The spool names the owner of the directory, and without one the journal does.
            header = spool.parse().header
            owner = header.get("owner")
            is_own = owner == history.directory_token if owner else history.owns_directory
            is_own &= header.get("token") not in history.discarded_attempts
            if not is_own:
                set_aside(order.folder)
                spool.file.truncate(0)
                spool.file.seek(0)
        except OSError as error:  # to start from scratch now would overwrite its stored files
            spool.close()
            return self._retry_fetch(error)
        self._attempt = Attempt(
            self._runner, self._launch, order, spool, self._homes.storage, history.directory_token,
            is_new=not is_own,
        )  # fmt: skip
        if history.is_first_attempt and not is_own:
            return self._attempt.listen(is_interrupted)
        opening = self._attempt.opening()
        note = b"" if opening.has_files else b", from scratch"
        opening.log += b"\n[it runs again%s]\n" % (
            note if was_found else b", but its directory is lost"
        )
        return opening

    def _fetch(self, earlier: FolderPlaced | None, directory: Path, spool: OutputSpool) -> bool:
        """Copy the trial's directory and spool here. Returns False if the directory is lost."""
        if not earlier or (is_same_folder(earlier, self._location) and has_files(directory)):
            return True
        contents = self._transfer.fetch(earlier, directory)
        if contents or not is_same_folder(earlier, self._location):
            spool.replace(contents or b"")
        if contents is None and not is_same_folder(earlier, self._location):
            set_aside(directory)  # from an attempt before the one whose directory is lost
        return contents is not None

    def _retry_fetch(self, error: OSError) -> Message:
        is_first_failure = self._fetch_deadline is None
        self._fetch_deadline = self._fetch_deadline or time.monotonic() + FETCH_TIMEOUT_SECONDS
        if time.monotonic() > self._fetch_deadline:
            fault = GrovetuneError(
                f"trial {self._trial_id}'s directory could not be fetched for "
                f"{FETCH_TIMEOUT_SECONDS:g} s: {error}. Fix that, and run the same command again"
            )
            return Message(ending=Ending(Cause.LOST), fault=fault)
        time.sleep(FETCH_RETRY_SECONDS)
        note = f"\n[its directory could not be fetched: {error}]\n" if is_first_failure else ""
        return Message(log=bytearray(note.encode()))
