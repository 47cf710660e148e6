"""One run of a sweep on its driver, apart from Ray: the journal, directories and their copies."""

import contextlib
import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from grovetune.cluster import backup
from grovetune.cluster.code_versions import pin_version, resolve_version
from grovetune.cluster.outbox import Outbox
from grovetune.cluster.reloading import check_new_parameters, revised
from grovetune.errors import GrovetuneError
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import Lifecycle, Limits
from grovetune.execution.retention import CheckpointRetention
from grovetune.folders.homes import Homes
from grovetune.folders.lease import StorageLease
from grovetune.folders.mirrors import TIMEOUT_ERROR, Mirror
from grovetune.folders.storage import Storage
from grovetune.folders.transfer import DirectoryTransfer, NodeDirectory
from grovetune.search.optimizer import Optimizer, Run
from grovetune.study.events import FolderPlaced
from grovetune.study.journal_file import JOURNAL
from grovetune.study.study import Study
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.launch import ENTRY_KEYS, HYDRA_PREFIXES
from grovetune.trials.logs import Logs

log = logging.getLogger("grovetune")

# Trials continue through an outage of storage, until it has lasted for the timeout.
OUTAGE_WARNING_SECONDS, OUTAGE_TIMEOUT_SECONDS = 10.0, 120.0
FINAL_UPLOAD_TIMEOUT_SECONDS, RETRY_SECONDS = 30.0, 2.0
ABORT_REASONS = ("error", "interrupted")  # after which a run does not wait for storage


def open_sweep(sweep: Sweep, out: Path, address: str | None = None) -> tuple[Optimizer, Sweep]:
    """Take the journal and begin a run. The returned sweep runs that run's version of the code."""

    def create_notes(study: Study) -> dict[str, Any]:
        version = _get_version_fields(study) if sweep.origin else resolve_version(sweep, out, study)
        return _describe_run(sweep, address, study, version)

    keywords = sweep.keywords.but(journal=out / JOURNAL)
    optimizer = Optimizer.for_run(sweep.space, keywords, Run(rungs=sweep.rungs, notes=create_notes))
    return optimizer, pin_version(sweep, out, optimizer.results)


@contextlib.contextmanager
def open_session(sweep: Sweep, out: Path, address: str | None) -> Iterator["SweepSession"]:
    with contextlib.ExitStack() as stack:
        lease = stack.enter_context(backup.restoring(sweep, out, address))
        optimizer, sweep = open_sweep(sweep, out, address)
        stack.callback(optimizer.close)
        session = SweepSession(sweep, optimizer, out, address)
        stack.callback(session.close)
        session.start_mirrors(lease)
        yield session


def _get_version_fields(study: Study) -> dict[str, Any]:
    run = study.runs[-1]
    return {"version": run.version and {"id": run.version["id"]}, "code": run.code}


def _describe_run(
    sweep: Sweep, address: str | None, study: Study, version: dict[str, Any]
) -> dict[str, Any]:
    stored = (
        version["version"] and study.versions.get(version["version"]["id"], {}) | version["version"]
    )
    launch = replace(sweep.launch, **ENTRY_KEYS.to_attributes((stored or {}).get("entry", {})))
    file = str(sweep.path.absolute()) if sweep.caller == "command" else None
    own = {"file": file, "address": address, "keep_best": sweep.file.keep_best}
    return version | {
        "name": sweep.name,
        "dots_nest": bool(launch.macros & HYDRA_PREFIXES.keys()),
        "launch": sweep.origin or launch.to_store() | own,
    }


class SweepSession:
    def __init__(self, sweep: Sweep, optimizer: Optimizer, out: Path, address: str | None) -> None:
        self.sweep, self.optimizer, self.address = sweep, optimizer, address
        key = optimizer.results.key
        storage = Storage(sweep.storage, key) if sweep.storage else None
        self.homes = Homes(
            out.expanduser().absolute(), key, secrets.token_hex(8), bool(address), storage
        )
        self._mirrors: list[Mirror] = []
        self._lease: StorageLease | None = None
        self._journal_backup: backup.JournalBackup | None = None
        self._retention: CheckpointRetention | None = None
        self._has_warned = False

    def start_mirrors(self, lease: StorageLease | None) -> None:
        """``lease`` is None unless the sweep was already in storage."""
        study, storage, out = self.optimizer.results, self.homes.storage, self.homes.results
        try:
            self.homes.signpost.parent.mkdir(parents=True, exist_ok=True)
            self.homes.signpost.touch()
            listeners: list[Any] = [Outbox(out)] if self.sweep.origin else []
            listeners += [backup.LogBackup(study, out, storage)] if storage else []
            self._mirrors += listeners
            self.logs = Logs(out, [mirror.heard for mirror in listeners])
        except OSError as error:
            raise GrovetuneError(
                f"cannot write to {out}: {error.strerror}; free some space, and run again"
            ) from None
        if storage:
            self._lease = lease or StorageLease(storage, out)
            if self.sweep.launch.version:
                backup.upload_snapshot(out, storage, self.sweep.launch.version)
            self._journal_backup = backup.JournalBackup(out / JOURNAL, storage, self._lease)
            self._mirrors.append(self._journal_backup)
            if self.address and not self.sweep.origin:
                backup.register(storage, self.sweep, out)

    def start_lifecycle(
        self,
        pool: Pool,
        node_wait_timeout: float,
        find_node_directory: Callable[[FolderPlaced], NodeDirectory | None],
    ) -> Lifecycle:
        sweep, file = self.sweep, self.sweep.file
        limits = Limits(
            trials=file.run_cap or math.inf, concurrency=file.concurrency,
            seconds=file.time_limit or math.inf, target=sweep.target,
            wait_for_room=node_wait_timeout if self.address else 0, stops_if_failing=True,
            stops_early=bool(file.early_terminate), requests_only=sweep.requests_only,
        )  # fmt: skip
        self.lifecycle = Lifecycle(self.optimizer, limits, pool, time.monotonic)
        transfer = DirectoryTransfer(self.homes, find_node_directory)
        self.lifecycle.back_up_journal = self._back_up_journal
        self._retention = CheckpointRetention(self.lifecycle, transfer, file.keep_best)
        return self.lifecycle

    def _back_up_journal(self, timeout: float | None = None) -> str | None:
        return self._journal_backup.update(timeout) if self._journal_backup else None

    def reload(
        self, other_file: Path | None, key: str, default_concurrency: int | None
    ) -> list[str]:
        """Apply the edited sweep file, and return the keys that have changed."""
        study, (sweep, changed) = self.optimizer.results, revised(self.sweep, other_file)
        if changed:
            check_new_parameters(study, self.sweep, sweep)
            notes = _describe_run(sweep, self.address, study, _get_version_fields(study))
            self.optimizer.revise(sweep.space, sweep.keywords, notes | {"request": key})
            self.sweep, file = sweep, sweep.file
            concurrency = file.concurrency or default_concurrency
            self.lifecycle.revise(
                replace(
                    self.lifecycle.limits, trials=file.run_cap or math.inf, concurrency=concurrency
                )
            )
        return changed

    def poll(self) -> None:
        """Call this often."""
        assert self._retention
        self._retention.review()
        if not (self._lease and self._journal_backup):
            return
        failing = max(self._lease, self._journal_backup, key=lambda mirror: mirror.failing_seconds)
        # An update that has not failed may be a large upload, unless it is the lease's.
        seconds = failing.failing_seconds if failing.error else self._lease.failing_seconds
        cause = failing.error or TIMEOUT_ERROR
        if self._lease.lost_to or seconds > OUTAGE_TIMEOUT_SECONDS:
            self.lifecycle.end("error", self._create_storage_error(cause))
        elif seconds > OUTAGE_WARNING_SECONDS and not self._has_warned:
            log.warning(
                "warning: storage is unavailable (%s). Uploads are retried for %g s.",
                cause, OUTAGE_TIMEOUT_SECONDS,
            )  # fmt: skip
        self._has_warned = seconds > OUTAGE_WARNING_SECONDS

    def finish_directories(self) -> None:
        """Collect, upload and remove trials' directories, while their nodes are reachable."""
        assert self._retention
        self._require_upload(self._retention.finish)

    def finish_run(self) -> None:
        """Record why the run ended, and upload the journal and the logs for the last time."""
        self._require_upload(self._back_up_journal)
        self.lifecycle.close()
        self._require_upload(self._finish_mirrors)

    def close(self) -> None:
        if self._retention:
            self._retention.close()
        self._finish_mirrors()
        self._mirrors = []
        if self._lease:
            self._lease.finish()
        self.homes.tidy()

    def _finish_mirrors(self) -> str | None:
        errors = {mirror: mirror.finish() for mirror in reversed(self._mirrors)}
        self._mirrors = [mirror for mirror in self._mirrors if errors[mirror]]
        return next(filter(None, errors.values()), None)

    def _require_upload(self, upload: Callable[[], str | None]) -> None:
        """Retry ``upload`` for a while. If it still fails, so does the run."""
        lifecycle, deadline = self.lifecycle, time.monotonic() + FINAL_UPLOAD_TIMEOUT_SECONDS
        while error := upload():
            if lifecycle.reason in ABORT_REASONS:
                log.warning("warning: storage is not up to date: %s", error)
                return
            if time.monotonic() > deadline or (self._lease and self._lease.lost_to):
                lifecycle.fail(self._create_storage_error(error))
                return
            time.sleep(RETRY_SECONDS)

    def _create_storage_error(self, cause: str) -> GrovetuneError:
        storage, holder = self.homes.storage, self._lease and self._lease.lost_to
        location = f"storage {storage.given}" if storage else f"{self.homes.results}"
        if holder:
            return GrovetuneError(f"the driver of {holder} has taken over this sweep in {location}")
        return GrovetuneError(
            f"{location} cannot be written: {cause}\nThe results are safe in {self.homes.results}. "
            "Once that is repaired, run the same command again to upload them and continue"
        )
