"""Collects the best trials' directories, completes failed uploads, and applies ``keep_best``."""

import contextlib
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from grovetune.analysis.standings import BEST_FEW, answers, select_retained_ids, worth_keeping
from grovetune.execution.lifecycle import Lifecycle
from grovetune.folders.homes import has_files
from grovetune.folders.transfer import DirectoryTransfer
from grovetune.study.events import FolderPlaced
from grovetune.study.study import Study
from grovetune.study.trial import TRIALS, Trial

log = logging.getLogger("grovetune")

MIN_REVIEW_INTERVAL_SECONDS = 2.0
REVIEW_INTERVAL_RATIO = 50  # to the duration of a review


def find_pending_uploads(study: Study) -> list[FolderPlaced]:
    ended = (trial for trial in study.trials if not trial.unfinished)
    return [trial.place for trial in ended if trial.place and trial.place.upload_pending]


class CheckpointRetention:
    """Copies are made during the run, on one thread, since a node may not stay to the end."""

    def __init__(
        self, lifecycle: Lifecycle, transfer: DirectoryTransfer, keep_best: int | None
    ) -> None:
        self._lifecycle, self._transfer, self._keep_best = lifecycle, transfer, keep_best
        self._study, self._homes = lifecycle.optimizer.results, transfer.homes
        self._executor = ThreadPoolExecutor(1)
        self._collections: dict[int, Future[bool]] = {}
        self._uploads: dict[int, Future[bool]] = {}
        self._removed: set[tuple[int, int]] = set()  # trial ids with their attempt counts
        self._next_review_time, self._reviewed_state = 0.0, (-1, -1)

    def review(self) -> None:
        """Call this often."""
        start_time, study = time.monotonic(), self._study
        state = study.finished, len(study.by_id)
        if start_time >= self._next_review_time and (
            state != self._reviewed_state or self._uploads
        ):
            self._review(is_final=False)
            now = time.monotonic()
            interval = max(MIN_REVIEW_INTERVAL_SECONDS, REVIEW_INTERVAL_RATIO * (now - start_time))
            self._next_review_time, self._reviewed_state = now + interval, state

    def finish(self) -> str | None:
        """Complete all copies and removals. Returns why an upload failed, if one did."""
        for future in [*self._uploads.values()]:
            future.exception()
        self._collections.clear()  # any that failed is retried
        self._review(is_final=True)
        self._executor.submit(bool).result()
        for trial_id, future in self._collections.items():
            if not has_files(self._homes.in_results(trial_id)):
                reason = future.exception() or "it has gone with its node"
                log.warning("warning: trial %d's folder could not be fetched: %s", trial_id, reason)
        return self._record_uploads()

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _review(self, is_final: bool) -> None:
        study = self._study
        if self._homes.storage:
            self._record_uploads()
            for location in find_pending_uploads(study):
                if location.id not in self._uploads:
                    self._uploads[location.id] = self._executor.submit(
                        self._transfer.upload, location
                    )
        if self._homes.on_cluster:
            best = worth_keeping(study, self._keep_best or BEST_FEW)
            for trial in [*best, *(answers(study) if is_final else ())]:
                self._collect(trial)
        if self._keep_best:
            self._remove_all_except(select_retained_ids(study, self._keep_best))

    def _collect(self, trial: Trial) -> None:
        location = None if trial.unfinished else trial.checkpoint_location
        if location and location.path and location.id not in self._collections:
            self._collections[location.id] = self._executor.submit(self._transfer.collect, location)

    def _record_uploads(self) -> str | None:
        failure, storage = None, self._homes.storage
        for trial_id in [each for each, future in self._uploads.items() if future.done()]:
            future, trial = self._uploads.pop(trial_id), self._study.by_id[trial_id]
            if trial.unfinished or not (storage and trial.place and trial.place.upload_pending):
                continue
            if error := future.exception():
                failure = f"trial {trial_id}'s directory could not be uploaded: {error}"
                continue
            uri = storage.address(f"{TRIALS}/{trial_id}") if future.result() else None
            if not uri:
                log.warning("warning: trial %d's directory has gone with its node", trial_id)
            now = round(time.time(), 3)
            self._lifecycle.record(replace(trial.place, stored=uri, upload_pending=None, time=now))
        return failure

    def _remove_all_except(self, retained_ids: set[int]) -> None:
        """Spares what may yet count: by other seeds, a wider space or a retry."""
        backlog, removals = self._lifecycle.optimizer.backlog, []
        for trial in self._study.trials:
            is_ours = trial.applies and trial.owns_directory and trial.source != "added"
            if (
                not is_ours
                or trial.id in retained_ids
                or (trial.id, trial.attempts) in self._removed
            ):
                continue
            if backlog.may_gain_results(trial):
                continue
            location = trial.place or FolderPlaced(id=trial.id, in_results=True)
            if trial.place or (trial.trial_dir and not trial.directory_removed):
                self._lifecycle.record(FolderPlaced(id=trial.id))
            if trial.directory_removed:  # it is recorded first, so no answer names a missing one
                self._removed.add((trial.id, trial.attempts))
                removals.append((trial, trial.attempts, location))
        if removals:
            self._executor.submit(self._remove, removals)

    def _remove(self, removals: list[tuple[Trial, int, FolderPlaced]]) -> None:
        """Remove nothing until storage has the journal. The next review retries any failure."""
        pending = {(trial.id, attempts) for trial, attempts, _ in removals}
        for trial, attempts, location in [] if self._lifecycle.back_up_journal(None) else removals:
            with contextlib.suppress(OSError):
                if trial.attempts == attempts:  # it has not been retried meanwhile
                    self._transfer.remove(location)
                pending.remove((trial.id, attempts))
        for key in pending:
            self._removed.discard(key)
