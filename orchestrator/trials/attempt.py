"""One run of one trial on a worker, told to the driver in messages that end with its cause."""

import contextlib
import secrets
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from grovetune.errors import GrovetuneError, InputError
from grovetune.folders.homes import has_files
from grovetune.folders.output_spool import OutputSpool
from grovetune.folders.storage import Storage
from grovetune.folders.uploading import TrialMirror
from grovetune.study.events import FolderPlaced
from grovetune.study.trial import Cause, Ending
from grovetune.trials.failures import find_disk_fault, is_disk_error
from grovetune.trials.guest import function_host
from grovetune.trials.launch import Launch, Order
from grovetune.trials.line_reader import Report
from grovetune.trials.logs import TAIL, decode_output
from grovetune.trials.output import MetricReader
from grovetune.trials.runner import Runner

LARGEST_MESSAGE = 1 << 20  # bytes of log
# A report waits this long for the exit that often follows it, to save a turn of Tune's loop.
LINGER = 0.05
# A machine that is going down kills its processes in any order. A worker that outlives its trial
# by this long was not among them.
SURVIVAL_SECONDS = 1.0
BELL_SECONDS = 0.2, 1.0  # between looks at whether the driver is calling, by the size of the sweep
# No config causes these. SIGKILL is not among them, since it is how the kernel frees memory.
EXTERNAL_SIGNALS = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
UNREACHED = (
    "no parameter can have reached the program: command has no ${args}, and it did not call "
    "wandb.init. Add ${args} to command, or read wandb.config"
)


@dataclass
class Message:
    """All that happened since the last one."""

    reports: list[Report] = field(default_factory=list)
    log: bytearray = field(default_factory=bytearray)
    elapsed: float = 0.0
    ending: Ending | None = None
    has_files: bool = False  # whether its folder does; in an opening, before it began
    place: FolderPlaced | None = None
    node_id: str | None = None  # on a cluster
    fault: GrovetuneError | None = None  # of the sweep or its environment, which ends the run
    upload_error: str | None = None  # with an ending
    # The attempt that made the reports, and how many it had made before them.
    attempt_token: str | None = None
    first_index: int = 0
    needs_compaction: bool = False  # the worker waits to hear that all reports are stored
    # A trial that is run again opens with the reports in the previous attempt's spool.
    is_opening: bool = False
    previous_found_files: bool = True  # whether that attempt began with files in its folder


def create_disk_fault(order: Order, cause: object) -> GrovetuneError:
    return GrovetuneError(
        f"trial {order.number} could not write its files: {cause}\nIt is not counted as failed. "
        f"Free some space or repair the disk (its directory is {order.folder}), and run the same "
        f"command again. If its config is the cause, first run: grovetune kill DIR {order.number}, "
        "where DIR is the sweep's output directory"
    )


class Attempt:
    """Each call of ``listen`` shows that the driver has logged the message before.

    ``directory_token`` is the trial's. ``is_new`` means that it has no earlier files anywhere.
    """

    def __init__(
        self,
        runner: Runner,
        launch: Launch,
        order: Order,
        spool: OutputSpool,
        storage: Storage | None = None,
        directory_token: str = "",
        is_new: bool = True,
    ) -> None:
        self._runner, self._launch, self._order, self._spool = runner, launch, order, spool
        self._storage, self._is_new = storage, is_new
        self._mirror: TrialMirror | None = None
        self._reader = self._create_reader({})
        self._header: dict[str, Any] = {
            "owner": directory_token, "version": launch.version, "token": secrets.token_hex(4),
            "found_files": False,
        }  # fmt: skip
        self._report_count = 0
        self._output_tail = b""
        self._began: float | None = None
        self._stop_at, self._stop_cause = float("inf"), Cause.TIME_LIMIT
        self._start_error: Exception | None = None

    def opening(self) -> Message:
        header, output, unlogged = self._spool.parse()
        reader = self._create_reader(header)
        reports = [
            *reader.feed(output.partition(function_host.END)[0]),
            *reader.flush_provisional(),
        ]
        self._header["found_files"] = found_files = has_files(self._order.folder)
        if found_files and header.get("version") == self._launch.version:
            self._reader = self._create_reader(reader.resumption_state)
        return Message(
            reports, bytearray(unlogged.partition(function_host.END)[0]), has_files=found_files,
            attempt_token=header.get("token"), first_index=header.get("first_index", 0),
            is_opening=True, previous_found_files=header.get("found_files", True),
        )  # fmt: skip

    def stop(self, cause: Cause, within: float) -> None:
        """End the trial at its next report, or in so many seconds, unless it ends first."""
        if time.monotonic() + within < self._stop_at:
            self._stop_cause, self._stop_at = cause, time.monotonic() + within

    def count_time(self, seconds: float) -> None:
        """It has resumed after so long, which its time limit covers too."""
        if self._stop_cause == Cause.TIME_LIMIT:
            self._stop_at -= seconds

    def compact_spool(self) -> None:
        """Call this only when the driver has stored every report so far."""
        self._spool.reset(self._reader.state | self._header | {"first_index": self._report_count})

    def listen(self, is_called: Callable[[], bool] = bool) -> Message:
        """Read until there is something to tell. A quiet trial checks in less and less often."""
        self._spool.mark_received()
        if self._began is None and self._stop_cause != Cause.TIME_LIMIT:
            return self._closed(Message(ending=Ending(self._stop_cause)))
        runner, began = self._runner, self._began or self._start()
        message = self._read(began, is_called)
        message.elapsed = time.monotonic() - began
        self._output_tail = (self._output_tail + message.log[-TAIL:])[-TAIL:]
        if runner.exit_code is not None:
            self._add_ending(message, runner.exit_code)
        measured = any(self._launch.metrics[0] in report for report in message.reports)
        if measured and not (self._launch.passes_parameters or self._reader.uses_wandb):
            message.log += runner.stop()
            self._spool.replace(b"")  # or its reports would be replayed
            message.reports, message.ending = [], Ending(Cause.FAILED, UNREACHED)
        message.attempt_token, message.first_index = self._header["token"], self._report_count
        self._report_count += len(message.reports)
        message.has_files = has_files(self._order.folder)
        message.needs_compaction = self._spool.needs_compaction
        return self._closed(message) if message.ending else message

    def _start(self) -> float:
        order, self._began = self._order, time.monotonic()
        self._stop_at = self._began + (self._launch.time_limit or float("inf"))
        try:
            self.compact_spool()
            order.folder.mkdir(exist_ok=True)
            self._runner.start(order, self._spool)
        except (OSError, ValueError) as error:
            self._start_error = error
            return self._began
        if self._storage and not self._storage.is_path:
            self._mirror = TrialMirror(
                order.number, order.folder, self._storage, self._spool, self._runner, self._is_new
            )
        return self._began

    def _read(self, began: float, is_called: Callable[[], bool]) -> Message:
        runner, message, now = self._runner, Message(), time.monotonic()
        between_looks = min(BELL_SECONDS[0] * self._launch.log_seconds, BELL_SECONDS[1])
        until, next_look = now + min(max(1.0, (now - began) / 10), 15.0), now + between_looks
        while runner.exit_code is None and now < until and len(message.log) < LARGEST_MESSAGE:
            if now >= self._stop_at or (message.reports and self._stop_cause != Cause.TIME_LIMIT):
                rest = runner.stop()
                message.log += rest
                # Its folder will hold any step that it now finishes. A rule judged an earlier one.
                counts = not runner.cut_short or self._stop_cause != Cause.RULE
                message.reports += self._reader.feed(rest) if counts else []
                break
            if now >= next_look:
                next_look = now + between_looks
                if is_called():
                    break
            if message.reports:
                until = min(until, now + (LINGER if len(message.reports) == 1 else 0))
            elif message.log:
                until = min(until, now + self._launch.log_seconds)
            data = runner.read(max(min(until, self._stop_at) - now, 0))
            message.log += data
            message.reports += self._reader.feed(data)
            now = time.monotonic()
        return message

    def _add_ending(self, message: Message, exit_code: int) -> None:
        cause, error = self._find_cause(exit_code)
        if isinstance(self._start_error, InputError):
            cause, error, message.fault = Cause.LOST, None, self._start_error
        elif cause == Cause.FAILED and (disk_error := self._find_disk_error()):
            cause, error, message.fault = (
                Cause.LOST,
                None,
                create_disk_fault(self._order, disk_error),
            )
        is_cut_short = self._runner.cut_short or cause == Cause.LOST
        if not is_cut_short:
            self._spool.append(b"\n")  # so that a replay reads an unterminated last line too
        if cause not in (Cause.LOST, Cause.KILLED):  # a later attempt gives what waits for the end
            message.reports += self._reader.finish(is_cut_short)
            if self._launch.timed:
                message.reports.append({self._launch.metrics[0]: message.elapsed})
        message.ending = Ending(cause, error, list(self._reader.seen))

    def _find_disk_error(self) -> object:
        if self._start_error and is_disk_error(self._start_error):
            return self._start_error
        return find_disk_fault(decode_output(self._output_tail), self._spool.path.parent)

    def _closed(self, message: Message) -> Message:
        message.has_files = has_files(self._order.folder)
        if self._mirror and (error := self._mirror.finish()):
            message.upload_error = error
            message.log += f"\n[its upload to storage failed, and is retried: {error}]\n".encode()
        with contextlib.suppress(OSError):  # only an empty one goes
            self._order.folder.rmdir()
        self._spool.release_reserved_space()
        self._spool.close()
        return message

    def _create_reader(self, state: dict[str, Any]) -> MetricReader:
        launch = self._launch
        return MetricReader(launch.metrics, launch.patterns, launch.counter, state)

    def _find_cause(self, code: int) -> tuple[Cause, str | None]:
        if self._start_error:
            if self._runner.is_node_terminating():
                return Cause.LOST, None
            return Cause.FAILED, f"the program could not be started: {self._start_error}"
        if self._runner.cut_short:
            return self._stop_cause, None
        signal_number = -code if code < 0 else code - 128  # the latter is how a shell says so
        if self._runner.was_signalled or signal_number in EXTERNAL_SIGNALS:
            return Cause.LOST, None
        if not code:
            return Cause.FINISHED, None
        if signal_number == signal.SIGKILL:
            time.sleep(SURVIVAL_SECONDS)
        if self._runner.is_node_terminating():
            return Cause.LOST, None
        if code > 0:
            return Cause.FAILED, f"exit code {code}"
        return Cause.FAILED, f"killed by signal {-code} ({signal.strsignal(-code)})"
