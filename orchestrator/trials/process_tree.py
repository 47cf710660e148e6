"""Ending every process that descends from a start, even if the starter itself is killed.

Run as a program, this is the guard: it waits for its input to close, then tidies up.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from grovetune.masking import SecretMasker
from grovetune.trials.signalling import Processes, next_to_ask

GRACE_SECONDS = 2.0  # for processes that have nothing to save
MARK = "GROVETUNE_TREE_"
SECRETS_VARIABLE = "GROVETUNE_GUARD_SECRETS"  # what the guard masks in the output that it copies
KEEPING = ("r", "a", "a+")  # modes in which a file keeps what it had
_NOTE = 8  # bytes, in which the guard is told of a session

Wait = Callable[[float], object]


class GuardedTree:
    """The processes that have ``mark`` in their environment, and a folder of their files.

    Every descendant inherits the variable, so one that leaves its session is still found. They get
    ``grace`` seconds to end. Those of a tree inside this one are left to their own guard, for
    ``inner_grace``.
    """

    def __init__(
        self,
        folder: str,
        grace: float = GRACE_SECONDS,
        inner_grace: float = 0,
        secrets: dict[str, str] | None = None,
    ) -> None:
        self.mark = f"{MARK}{uuid.uuid4().hex}"
        self.folder, self.grace, self.inner_grace = folder, grace, inner_grace
        self._session = 0
        self._notes, theirs = socket.socketpair()
        variables = {f"{self.mark}_GUARD": "1", SECRETS_VARIABLE: json.dumps(secrets or {})}
        with theirs:
            self._guard = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self.mark, folder, f"{grace} {inner_grace}"],
                stdin=theirs.fileno(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                env=os.environ | variables, start_new_session=True,
            )  # fmt: skip

    def include_session(self, leader: int, output: Sequence[int] = ()) -> None:
        """Also find the processes of this session that have cleared their environment.

        ``output`` is their pipe and a file, to which the guard would copy their last words.
        """
        self._session = leader
        with contextlib.suppress(OSError):
            socket.send_fds(self._notes, [leader.to_bytes(_NOTE)], output)

    def being_written(self) -> set[Path]:
        """The files that they have open to write, unless only to append, as to a log."""
        paths = set()
        for member in _members(self._session, self.mark):
            with contextlib.suppress(psutil.Error):
                files = member.open_files()
                paths |= {Path(f.path) for f in files if getattr(f, "mode", "w") not in KEEPING}
        return paths

    def end_processes(self, grace: float = GRACE_SECONDS, wait: Wait = time.sleep) -> None:
        _end_tree(self._session, self.mark, grace, lambda: self.inner_grace, wait)
        self.include_session(0)

    def close(self) -> None:
        """Leave nothing behind: no process, no folder, and no guard."""
        self.end_processes()
        shutil.rmtree(self.folder, ignore_errors=True)
        self._notes.close()
        if self._guard.returncode is None:
            self._guard.communicate()


def _end_tree(
    session: int, mark: str, grace: float, inner_grace: Callable[[], float], wait: Wait
) -> None:
    """Ask every process of a tree to end, then kill those that have not."""
    began, asked, original = time.monotonic(), Processes(), Processes()
    while members := _members(session, mark):
        waited, longest = time.monotonic() - began, max(grace, inner_grace())
        if waited > longest + GRACE_SECONDS:
            return  # they are stuck in the kernel
        own = {member for member, is_inner in members.items() if not is_inner}
        original = original or own
        late = set(members) if waited > longest else own if waited > grace else set()
        due = next_to_ask(own - late, original, asked)
        for member in due | late:
            with contextlib.suppress(psutil.Error):
                member.send_signal(signal.SIGKILL if member in late else signal.SIGTERM)
        asked |= due
        wait(min(0.01 + waited / 10, 0.2))


def _members(session: int, mark: str) -> dict[psutil.Process, bool]:
    """Each with whether it belongs to a tree inside this one."""
    members = {}
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            in_session = session and os.getsid(pid) == session
            marks = [name for name in _variables(process) if name.startswith(MARK)]
            if (in_session or mark in marks) and process.status() != psutil.STATUS_ZOMBIE:
                members[process] = any(name != mark and name not in os.environ for name in marks)
    return members


def _variables(process: psutil.Process) -> dict[str, str]:
    with contextlib.suppress(psutil.AccessDenied):
        return process.environ()
    return {}


def _guard(mark: str, folder: str, graces: str) -> None:
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)  # a service manager signals every process at once
    notes, session, output = socket.socket(fileno=0), 0, list[int]()
    while (note := socket.recv_fds(notes, _NOTE, 2))[0]:
        for descriptor in output:
            os.close(descriptor)
        session, output = int.from_bytes(note[0]), note[1]

    masker = SecretMasker(json.loads(os.environ[SECRETS_VARIABLE]))

    def copy_output(seconds: float) -> bool:
        readable = select.select(output[:1], [], [], seconds)[0]
        if data := os.read(output[0], 1 << 16) if readable else b"":
            with contextlib.suppress(OSError):
                os.write(output[1], masker.feed(data))
        elif readable:
            time.sleep(seconds)
        return bool(data)

    grace, inner_grace = map(float, graces.split())
    _end_tree(session, mark, grace, lambda: inner_grace, copy_output)
    while copy_output(0):
        pass
    shutil.rmtree(folder, ignore_errors=True)


# Ray kills a worker's direct children as it exits, so the guard makes itself an orphan first.
if __name__ == "__main__" and not os.fork():
    _guard(*sys.argv[1:])
