"""The driver's side of each attempt: it reads workers' messages, and tells workers when to stop."""

import logging
import math
import time
from dataclasses import replace
from typing import Any, Protocol

from grovetune.errors import GrovetuneError, InputError
from grovetune.execution.lifecycle import Lifecycle
from grovetune.execution.report_ingestor import ReportIngestor
from grovetune.folders.homes import Homes, has_files, set_aside
from grovetune.folders.output_spool import read_spool_owner
from grovetune.study.events import FolderPlaced
from grovetune.study.trial import Cause, Ending, Trial
from grovetune.trials.attempt import UNREACHED, Message
from grovetune.trials.failures import find_error_line, is_gpu_out_of_memory, mentions_disk_error
from grovetune.trials.launch import Launch
from grovetune.trials.line_reader import Report
from grovetune.trials.logs import Logs
from grovetune.trials.worker import TrialHistory
from grovetune.views.words import counted, shortened

log = logging.getLogger("grovetune")

MAX_ERROR_LINE_LENGTH = 1000
# A report on a rung may be a trial's last. If that is likely, it gets this long to save and exit.
EXIT_SECONDS = 10.0
# Beyond stop_grace, for trials to hear that the run is over and answer; and to reach storage.
SHUTDOWN_SECONDS, UPLOAD_SECONDS = 3.0, 300.0
LOG_NOTES = {Cause.KILLED: "it was killed", Cause.TIME_LIMIT: "it reached trial_time_limit"}


class Workers(Protocol):
    def call_worker(self, tag: str, method: str, *arguments: Any) -> None:
        """Call a method of the ``TrialWorker`` before its next step."""

    def interrupt_worker(self, trial_id: int) -> None:
        """End the worker's blocking step, so that queued calls can run."""

    def locate_on_driver(self, trial_id: int) -> FolderPlaced:
        """Return a directory in the results, as other nodes can reach it."""


def get_shutdown_timeout(launch: Launch, homes: Homes) -> float:
    uploads = homes.storage and not homes.storage.is_path
    return launch.stop_grace + (UPLOAD_SECONDS if uploads else SHUTDOWN_SECONDS)


class AttemptCoordinator:
    def __init__(
        self,
        lifecycle: Lifecycle,
        workers: Workers,
        launch: Launch,
        homes: Homes,
        logs: Logs,
        shares_gpus: bool = False,
    ) -> None:
        self.ingestors: dict[str, ReportIngestor] = {}  # of the attempts on workers, by tag
        self._lifecycle, self._workers, self._launch = lifecycle, workers, launch
        self._homes, self._logs, self._shares_gpus = homes, logs, shares_gpus
        self._requested_stops: dict[str, Cause] = {}
        self._evicted: set[str] = set()  # the tags of attempts whose nodes are about to go
        self._deferred: set[str] = set()  # those that wait for storage before they resume
        self._max_step_count = 0
        self._completed_step_counts: set[int] = set()
        self._shutdown_deadline = self._notice_time = math.inf

    def on_attempt_started(self, tag: str) -> None:
        lifecycle = self._lifecycle
        if lifecycle.reason or not (trial := lifecycle.trial(tag)):
            self._workers.call_worker(tag, "stop_attempt", Cause.LOST, 0)
            return
        self.ingestors[tag] = ReportIngestor(lifecycle, tag, trial, self._launch.counter)
        is_first, directory = trial.attempts == 1, self._homes.in_results(trial.id)
        # Its worker may keep its files elsewhere, and so never see another trial's here.
        is_foreign = not trial.owns_directory and has_files(directory)
        if is_foreign and read_spool_owner(directory) != trial.directory_token:
            set_aside(directory)
        location = None if is_first else self.locate_directory(trial)
        history = TrialHistory(
            trial.directory_token,
            is_first,
            trial.owns_directory,
            location,
            trial.discarded_attempts,
        )
        self._workers.call_worker(tag, "set_history", history)
        self._request_stop(tag, interrupt=False)

    def on_message(self, tag: str, message: Message, node: str) -> list[tuple[int, Report]]:
        """Returns the reports that were stored, each with the count of steps."""
        lifecycle, ingestor = self._lifecycle, self.ingestors[tag]
        if message.fault:
            lifecycle.end("error", message.fault)
        earlier_seconds = ingestor.resumed_after
        lifecycle.runs_on(tag, node, message.node_id)
        self._logs.add(ingestor.trial.id, bytes(message.log))
        self._record_location(ingestor.trial, message.place)
        stored = ingestor.ingest(message, node)
        self._max_step_count = max(self._max_step_count, ingestor.steps)
        if message.ending:
            self._end_attempt(tag, message.ending, node, ingestor.resumed_after + message.elapsed)
            return stored
        if (message.is_opening and message.has_files) or tag in self._deferred:
            self._defer_until_persisted(tag)
        if ingestor.resumed_after != earlier_seconds:
            self._workers.call_worker(tag, "count_time", ingestor.resumed_after)
        may_compact = message.needs_compaction and not ingestor.has_unstored_reports
        if may_compact and lifecycle.persist_reports(tag):
            self._workers.call_worker(tag, "compact_spool")
        self._request_stop(tag, interrupt=False)
        return stored

    def on_worker_lost(self, tag: str, error: str | None) -> bool:
        """Returns whether the trial is to run again under the same tag."""
        self._forget(tag)
        if error and mentions_disk_error(error):  # such as that of its temporary files
            problem = (
                f"a worker could not write its files: {find_error_line(error)}\nFree some space or "
                "repair the disk, and run the same command again"
            )
            self._lifecycle.end("error", GrovetuneError(problem))
        if trial := self._lifecycle.trial(tag):
            self._logs.note(trial.id, "its worker was lost")
        return self._lifecycle.lost(tag, error)

    def poll(self) -> bool:
        """Call this often. Returns True once the run is over and no attempt is left to wait for."""
        self._lifecycle.tick()
        for tag in self._lifecycle.take_new_stops():
            self._request_stop(tag, interrupt=True)
        return bool(self._lifecycle.reason) and self._shut_down()

    def evict(self, tag: str) -> None:
        self._evicted.add(tag)
        self._request_stop(tag, interrupt=True)

    def locate_directory(self, trial: Trial) -> FolderPlaced | None:
        """The results may have moved, and a run on one machine records no location."""
        in_results = not trial.place or trial.place.in_results
        if in_results and has_files(self._homes.in_results(trial.id)):
            return self._workers.locate_on_driver(trial.id)
        return trial.place

    def _defer_until_persisted(self, tag: str) -> None:
        """A resumed attempt replaces the stored spool, so the stored journal needs its reports."""
        must_defer = not self._lifecycle.persist_reports(tag)
        if must_defer != (tag in self._deferred):
            self._deferred ^= {tag}
            self._workers.call_worker(tag, "set_deferred", must_defer)

    def _shut_down(self) -> bool:
        """Running trials get their time to save, and what they report meanwhile is stored."""
        now = time.monotonic()
        if self._shutdown_deadline == math.inf:
            self._shutdown_deadline = now + get_shutdown_timeout(self._launch, self._homes)
            self._notice_time = now + SHUTDOWN_SECONDS
            self._requested_stops.clear()  # any that was left a while to finish no longer is
            for tag in self.ingestors:
                self._request_stop(tag, interrupt=True)
        if self.ingestors and now > self._notice_time:
            self._notice_time, saving = math.inf, counted(len(self.ingestors), "trial")
            log.warning("Giving %s up to %g s to save.", saving, self._launch.stop_grace)
        return not self.ingestors or now > self._shutdown_deadline

    def _request_stop(self, tag: str, interrupt: bool) -> None:
        """Tell the worker to stop its attempt, if there is a reason that it has not been told."""
        lifecycle, ingestor = self._lifecycle, self.ingestors.get(tag)
        must_leave = lifecycle.reason or tag in self._evicted
        cause = lifecycle.stop_wanted(tag) or (Cause.LOST if must_leave else None)
        if ingestor and cause and cause != self._requested_stops.get(tag):
            self._requested_stops[tag] = cause
            may_complete = (
                cause == Cause.RULE and not lifecycle.reason and self._may_complete(ingestor)
            )
            self._workers.call_worker(tag, "stop_attempt", cause, EXIT_SECONDS * may_complete)
            if interrupt:
                self._workers.interrupt_worker(ingestor.trial.id)

    def _may_complete(self, ingestor: ReportIngestor) -> bool:
        steps = ingestor.steps
        is_usual_length = steps in self._completed_step_counts or steps >= self._max_step_count
        return is_usual_length and not ingestor.unjudged

    def _record_location(self, trial: Trial, location: FolderPlaced | None) -> None:
        homes, stored = self._homes, trial.place
        if not (location and (homes.on_cluster or homes.storage or stored)):
            return
        if not (stored and replace(location, time=stored.time) == stored):
            if not location.in_results:  # what is there is from before it moved
                set_aside(homes.in_results(trial.id))
            self._lifecycle.record(replace(location, time=round(time.time(), 3)))

    def _end_attempt(self, tag: str, ending: Ending, node: str, seconds: float) -> None:
        lifecycle, ingestor = self._lifecycle, self.ingestors[tag]
        trial = ingestor.trial
        if ending.cause == Cause.FINISHED:
            self._completed_step_counts.add(ingestor.steps)
        if ending.cause == Cause.LOST:
            outside = (
                "its node is leaving" if tag in self._evicted else "it received an external signal"
            )
            self._logs.note(trial.id, "the run ended" if lifecycle.reason else outside)
        is_unreached = ending.error == UNREACHED
        ending = self._describe(ending, ingestor, self._logs.finish(trial.id))
        lifecycle.ended(tag, ending, node=node, seconds=seconds)
        self._forget(tag)
        self._workers.call_worker(tag, "acknowledge_ending", trial.status)
        if is_unreached:
            lifecycle.end("error", InputError(UNREACHED))
        if trial.stop_reason:
            self._logs.note(trial.id, f"stopped early: {trial.stop_reason}")
        elif ending.needs_whole_gpu:
            self._logs.note(trial.id, "it ran out of memory on a shared GPU, and gets a whole one")
        elif ending.cause in LOG_NOTES:
            self._logs.note(trial.id, LOG_NOTES[ending.cause])

    def _describe(self, ending: Ending, ingestor: ReportIngestor, log_tail: str) -> Ending:
        error = ending.error
        had_neighbours = self._shares_gpus and not ingestor.trial.needs_whole_gpu
        if ending.cause == Cause.FAILED and had_neighbours and is_gpu_out_of_memory(log_tail):
            return Ending(Cause.LOST, needs_whole_gpu=True)
        if error and (error_line := find_error_line(log_tail)):
            error = f"{error}: {shortened(error_line, MAX_ERROR_LINE_LENGTH)}"
        elif ending.cause == Cause.TIME_LIMIT and not ingestor.steps:
            error = "it reached trial_time_limit before it reported the metric"
        return replace(ending, error=error, log_tail=log_tail)

    def _forget(self, tag: str) -> None:
        self.ingestors.pop(tag, None)
        self._requested_stops.pop(tag, None)
        self._evicted.discard(tag)
        self._deferred.discard(tag)
