"""Which of a trial's processes to send SIGTERM to now, so that those that save are able to.

Some are spared while others live: sending it to all at once would kill a data loader, a ``tee`` or
a launcher from under a script that is still saving.
"""

import contextlib
import os
import re
import signal
import stat
from pathlib import Path

import psutil

from grovetune.trials.guest.signal_records import DEFAULT_ACTION

Processes = set[psutil.Process]

SPAWNED = "--multiprocessing-fork"  # an argument of a process that multiprocessing has spawned
RANK_OF_TORCHRUN = "TORCHELASTIC_RUN_ID"
# Libraries' background services, whose calls fail in the script once the service has exited.
SERVICES = re.compile(
    r"wandb-core|wandb-service|wandb-xpu|gpu_stats|torch_shm_manager|_inductor/compile_worker"
    r"|joblib\.externals\.loky|multiprocessing\.forkserver"
)


def next_to_ask(members: Processes, original: Processes, asked: Processes) -> Processes:
    """``original`` are those that were there when the first was asked."""
    due, launchers = set(), set()
    for member in members:
        with contextlib.suppress(psutil.Error):
            parent = member.parent()
            if parent is None or parent not in members:
                due.add(member)
            elif member in original and not _serves(member, parent):
                due.add(member)
                launchers |= {parent} if _is_rank(member, parent) else set()
    due -= asked | launchers
    readers = set(filter(_reads_a_pipe, due))
    return due - readers if due - readers or asked & members else due


def _serves(child: psutil.Process, parent: psutil.Process) -> bool:
    """As a data loader's worker does, which its parent will end."""
    words = child.cmdline()
    if SERVICES.search(" ".join(words[:3])) or words == parent.cmdline():
        return True
    return SPAWNED in words and _handles_sigterm(parent)


def _is_rank(child: psutil.Process, parent: psutil.Process) -> bool:
    """A launcher would signal its ranks a second time, or by dying interrupt them."""
    of_torchrun = RANK_OF_TORCHRUN in child.environ().keys() - parent.environ().keys()
    return of_torchrun or SPAWNED in child.cmdline()


def _handles_sigterm(process: psutil.Process) -> bool:
    with contextlib.suppress(OSError):
        caught = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())
        if int(caught[0], 16) >> (signal.SIGTERM - 1) & 1:  # unless the handler is only ours
            record = f"/{process.pid}{DEFAULT_ACTION}"
            return not any(file.path.endswith(record) for file in process.open_files())
    return False


def _reads_a_pipe(process: psutil.Process) -> bool:
    with contextlib.suppress(OSError):
        is_leader = os.getsid(process.pid) == process.pid
        return not is_leader and stat.S_ISFIFO(os.stat(f"/proc/{process.pid}/fd/0").st_mode)
    return False
