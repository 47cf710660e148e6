"""One worker's processes, one trial after another: start, read the output, stop."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import cloudpickle

from grovetune.folders.output_spool import OutputSpool
from grovetune.masking import SecretMasker
from grovetune.trials import guest
from grovetune.trials.environment import Environment
from grovetune.trials.guest import function_host
from grovetune.trials.guest.signal_records import was_signalled_externally
from grovetune.trials.launch import Launch, Order
from grovetune.trials.pinned_files import PinnedFiles
from grovetune.trials.ports import Port
from grovetune.trials.process_tree import GuardedTree

CHUNK = 1 << 16
LAST_WORDS = 4 << 20  # bytes kept of what a trial prints as it is being ended
# For a function to reach its next report, and then to heed an interruption, before SIGTERM.
STOP_SECONDS = 0.25, 0.5
HOST = f"""import sys
if sys.version_info < (3, 8):
    sys.exit("a function needs Python 3.8 or later; name a newer python, or run it as a program")
from {guest.NAME}.function_host import main
main(*sys.argv[1:])"""
PICKLE_PROTOCOL = 4  # which any Python that a trial may run in can read


class Runner:
    def __init__(self, launch: Launch) -> None:
        self.exit_code: int | None = 0  # None while a trial runs
        self.cut_short = False  # whether ``stop`` ended the trial, which may have ended by itself
        self.was_signalled = False  # whether a process of the trial got a signal from outside it
        self._launch = launch
        self._node_pid = os.getppid()
        self._scratch = tempfile.mkdtemp(prefix="grovetune-trial-", dir=launch.scratch)
        secrets = launch.find_secrets()
        self._tree = GuardedTree(self._scratch, launch.stop_grace, secrets=secrets)
        self.being_written = self._tree.being_written
        self._environment = Environment(launch, Path(self._scratch))
        self._process: subprocess.Popen[bytes] | None = None
        self._spool: OutputSpool | None = None
        self._masker = SecretMasker(secrets)
        self._pinned_files = PinnedFiles(launch)
        self._port: Port | None = None
        self._held = b""
        self._is_reaped = False

    def start(self, order: Order, spool: OutputSpool) -> None:
        """Raises ``OSError`` if the program cannot be started."""
        self.cut_short, self.was_signalled, self._spool = False, False, spool
        variables = self._environment.prepare(order)
        if not self._process or self._process.poll() is not None:
            self._end_process()
            self._spawn(order, variables)
        process = self._process
        assert process and process.stdout
        self._tree.include_session(process.pid, [process.stdout.fileno(), spool.file.fileno()])
        if process.stdin:
            with contextlib.suppress(BrokenPipeError):  # its output will say why it died
                process.stdin.write(cloudpickle.dumps((variables, order.config), PICKLE_PROTOCOL))
        self.exit_code = None

    def has_unread_output(self) -> bool:
        """May be called from any thread."""
        pipe = self._process and self._process.stdout
        with contextlib.suppress(ValueError, OSError):  # it has just been closed
            return bool(pipe and select.select([pipe], [], [], 0)[0])
        return False

    def is_node_terminating(self) -> bool:
        """Whether the node has died, or the code that was shipped to it has been removed."""
        return os.getppid() != self._node_pid or not os.stat(".").st_nlink

    def read(self, timeout: float) -> bytes:
        """More output, if any comes in time. Sets ``exit_code`` along with the last of it."""
        process = self._process
        assert process
        # A background child can hold the pipe open, so silence is checked against the exit too.
        exited = process.poll() is not None
        if exited and not self._is_reaped:
            self._check_signals()  # before we signal whatever it has left running
            self._is_reaped = True
            self._tree.end_processes()
        fresh = self._take(0 if exited else min(timeout, 0.2))
        data, self._held = self._held + fresh, b""
        if self._launch.function:
            data = self._up_to_end_marker(data)
        if exited and not fresh and self.exit_code is None:
            self.exit_code, data = process.returncode, data + self._held + self._flush_masker()
            self._close_pipes()
        return data

    def stop(self) -> bytes:
        """End the trial, and return the rest of its output. A function's process may be kept."""
        process, rest = self._process, bytearray()
        if process and self.exit_code is None and process.poll() is None:
            self.cut_short = True
            for seconds in STOP_SECONDS if self._launch.function else ():
                if self.exit_code is None:
                    process.send_signal(signal.SIGUSR1)
                deadline = time.monotonic() + seconds
                while self.exit_code is None and (left := deadline - time.monotonic()) > 0:
                    rest += self.read(left)
            if self.exit_code is None:
                self._tree.end_processes(self._launch.stop_grace, self._hold_output)
                process.wait()
        while self.exit_code is None:
            rest += self.read(0)
        return bytes(rest)

    def close(self) -> None:
        self.stop()
        self._end_process()
        self._tree.close()

    def _spawn(self, order: Order, trial_variables: dict[str, str]) -> None:
        """Output and errors share one pipe, which keeps them in order."""
        launch, self._port, self._is_reaped = self._launch, Port(), False
        if launch.function:
            arguments = [launch.interpreter, "-c", HOST, launch.function, *launch.metrics]
        else:
            arguments = launch.arguments(order, Path(self._scratch), self._port.number)
            arguments = self._pinned_files.substitute(arguments)
        variables = self._environment.variables(
            [] if launch.function else arguments, self._port.number
        )
        variables |= trial_variables | {self._tree.mark: "1"}
        blocked = signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray's workers block SIGINT
        try:
            self._process = subprocess.Popen(
                arguments, cwd=launch.folder, env=variables, start_new_session=True, bufsize=0,
                stdin=subprocess.PIPE if launch.function else subprocess.DEVNULL,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            )  # fmt: skip
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def _take(self, timeout: float) -> bytes:
        process = self._process
        assert process and process.stdout and self._spool
        if not select.select([process.stdout], [], [], timeout)[0]:
            return b""
        if not (raw := os.read(process.stdout.fileno(), CHUNK)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
            return b""
        if not (fresh := self._masker.feed(raw)):  # all of it may be the start of a secret
            return self._take(0)
        self._spool.append(fresh)
        return fresh

    def _flush_masker(self) -> bytes:
        assert self._spool
        self._spool.append(rest := self._masker.flush())
        return rest

    def _check_signals(self) -> None:
        with contextlib.suppress(OSError):
            self.was_signalled = was_signalled_externally(str(self._environment.signal_records))

    def _hold_output(self, seconds: float) -> None:
        """A trial that is saving must not be left blocked on a full pipe."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if fresh := self._take(left):
                self._held = (self._held + fresh)[-LAST_WORDS:]
            else:
                time.sleep(min(left, 0.005))

    def _up_to_end_marker(self, data: bytes) -> bytes:
        marker = function_host.END
        before, found, after = data.partition(marker)
        if found and after:
            self._check_signals()
            self.exit_code = after[0] & function_host.RAISED
            self.cut_short = bool(after[0] & function_host.STOPPED)
            if after[0] & function_host.NOT_REUSABLE:
                self._end_process()
            return before
        cut = data.rfind(marker[:1])
        if cut >= 0 and marker.startswith(data[cut:]):  # the read may have ended inside it
            data, self._held = data[:cut], data[cut:]
        return data

    def _end_process(self) -> None:
        if self._process:
            if self._process.stdin:  # at which a host exits, even if it has been deafened
                self._process.stdin.close()
            self._tree.end_processes()
            self._close_pipes()

    def _close_pipes(self) -> None:
        if process := self._process:
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
        if self._port:
            self._port.release()
        self._pinned_files.remove_substitutes()
        self._process, self._held = None, b""
