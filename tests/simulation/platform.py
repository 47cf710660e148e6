"""The simulated clock, threads, disk and object store."""

import contextlib
import errno
import json
import os
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyarrow import ArrowInvalid
from pyarrow.fs import LocalFileSystem

from grovetune.cluster import code_versions
from grovetune.execution import retention
from grovetune.folders import mirrors, output_spool, storage
from grovetune.folders.mirrors import Mirror
from grovetune.study import events
from grovetune.study.journal_file import JournalFile
from grovetune.trials.guest import relaying


class DriverKilled(BaseException):
    pass


def create_os_error(number):
    return OSError(number, os.strerror(number))


class Clock:
    """Stands in for the ``time`` module. Only ``sleep`` moves it."""

    strftime, gmtime = staticmethod(time.strftime), staticmethod(time.gmtime)

    def __init__(self, on_advance):
        self.now, self._on_advance, self._stamp_count = 1_700_000_000.0, on_advance, 0

    def time(self):
        return self.now

    monotonic = time

    def time_ns(self):
        self._stamp_count += 1
        return int(self.now * 1e9) + self._stamp_count

    def sleep(self, seconds):
        self.now += seconds
        self._on_advance()

    def stamp(self, path):
        os.utime(path, ns=(nanoseconds := self.time_ns(), nanoseconds))


class InlineThread:
    def __init__(self, target, daemon):
        self.start = target

    def join(self, timeout):
        pass


class DeferredExecutor:
    """Runs its jobs when the world says so, or when one's result is needed."""

    def __init__(self, world):
        self._jobs = []
        world.executor = self

    def submit(self, function, *arguments):
        future = Future()
        for name in ("result", "exception"):
            wait = getattr(future, name)
            setattr(future, name, lambda wait=wait: (self.run_jobs(), wait())[1])
        self._jobs.append((future, function, arguments))
        return future

    def run_jobs(self):
        while self._jobs:
            future, function, arguments = self._jobs.pop(0)
            try:
                future.set_result(function(*arguments))
            except OSError as error:
                future.set_exception(error)

    def shutdown(self, **_):
        self._jobs.clear()


class FaultyFileSystem:
    """pyarrow's local file system with outages. Like an object store, it needs no directories."""

    def __init__(self, world):
        self._world, self._local = world, LocalFileSystem()

    def __getattr__(self, name):
        world = self._world
        if world.is_driver_dead or world.clock.now < world.outage_end:
            raise world.rng.choice([OSError, ArrowInvalid])("the connection was reset")
        return (
            self._open_output_stream if name == "open_output_stream" else getattr(self._local, name)
        )

    def _open_output_stream(self, path, **keywords):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return self._local.open_output_stream(path, **keywords)


class FaultyJournal:
    """The journal's open file, on a disk that can fill, in a process that can die mid-write."""

    def __init__(self, world, file):
        self._world, self._file, self.fileno = world, file, file.fileno

    def write(self, data):
        world = self._world
        if world.is_driver_dead:
            raise create_os_error(errno.EBADF)
        if world.writes_until_kill == 0:
            self._file.write(data[: world.rng.choice([0, len(data) // 2, len(data)])])
            world.writes_until_kill = None
            world.kill_driver()
        if world.writes_until_kill:
            world.writes_until_kill -= 1
        if world.is_disk_full and world.rng.random() < 0.5:  # else its last block has room
            self._file.write(data[: len(data) // 2])
            raise create_os_error(errno.ENOSPC)
        return self._file.write(data)

    def truncate(self, size):
        if not self._world.is_driver_dead:
            self._file.truncate(size)


@contextlib.contextmanager
def simulate_platform(world):
    def write_spool(descriptor, data, offset):
        if world.is_disk_full and offset + len(data) > os.fstat(descriptor).st_size:
            raise create_os_error(errno.ENOSPC)
        return os.pwrite(descriptor, data, offset)

    def open_file_system(uri):
        return FaultyFileSystem(world), str(world.root / "storage")

    def print_report(source, values):
        world.current_script.print(f"[{source}-metric]: {json.dumps(values)}")

    verify_identity = JournalFile._verify_identity
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("grovetune.") and vars(module).get("time") is time:
                patch.setattr(module, "time", world.clock)
        patch.setattr(events, "now", world.clock.time)
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(Mirror, "_start_thread", lambda mirror: world.add_mirror(mirror))
        patch.setattr(
            mirrors, "threading", SimpleNamespace(**vars(threading) | {"Thread": InlineThread})
        )
        # Reading the installed packages would take a twentieth of the time.
        patch.setattr(code_versions, "list_packages", lambda _: {})
        patch.setattr(code_versions, "_list_editable_paths", list)
        patch.setattr(retention, "ThreadPoolExecutor", lambda _: DeferredExecutor(world))
        patch.setattr(storage, "open_file_system", open_file_system)
        patch.setattr(output_spool, "os", SimpleNamespace(**vars(os) | {"pwrite": write_spool}))
        # Small spools are compacted within a short trial.
        patch.setattr(output_spool, "RESERVED_BYTES", 8192)
        patch.setattr(output_spool, "COMPACTION_BYTES", world.compaction_bytes)
        patch.setattr(
            JournalFile,
            "_verify_identity",
            lambda journal, file: FaultyJournal(world, verify_identity(journal, file)),
        )
        patch.setattr(relaying, "write", print_report)
        patch.setenv("HOME", str(world.root))
        patch.setenv("GROVETUNE_NODE_DIR", "")
        patch.delenv("SLURM_RESTART_COUNT", raising=False)
        scenario = world.scenario
        metrics = [scenario.metric, *["size"] * bool(scenario.constraint)]
        patch.setenv(relaying.WANTED, json.dumps([metrics, scenario.counter]))
        yield
