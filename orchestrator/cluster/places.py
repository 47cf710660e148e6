"""Choosing where a sweep runs, and where its results go."""

import itertools
import re
import shlex
import time
from pathlib import Path

from grovetune.cluster.in_job import lasting
from grovetune.cluster.link import LINK_FILE, Link
from grovetune.errors import InputError
from grovetune.sweepfile.definition import Sweep

WAIT_FOR_NEW_CLUSTER, WAIT_FOR_NODES = 900.0, 15.0


def is_remote(field: str, address: str | None) -> bool:
    """Whether an address is a dashboard's, to which the sweep is sent as a job."""
    if (address or "").startswith("ray://"):
        raise InputError(
            f"{field} is {address!r}; give the dashboard instead, such as http://HOST:8265"
        )
    return (address or "").startswith(("http://", "https://"))


def run_at(
    sweep: Sweep,
    out: Path,
    address: str | None,
    cluster: Path | None = None,
    wait: float | None = None,
    detach: bool = False,
) -> int:
    """Returns the exit code."""
    given = sweep.file.storage or "/"
    if (cluster or address) and not ("://" in given or given.startswith(("/", "~"))):
        raise InputError(f"storage is {given!r}; on a cluster give an absolute path, or a URI")
    wait = (WAIT_FOR_NEW_CLUSTER if cluster else WAIT_FOR_NODES) if wait is None else wait
    if cluster or is_remote("address", address):
        from grovetune.cluster.commands import launch

        return launch(sweep, out, address, cluster, wait, detach)
    if (link := Link.read(out)) and link.is_away:
        raise InputError(
            f"{out} may have gone on on {link.cluster or link.address}. Name that again, or first "
            f"run grovetune stop {shlex.quote(str(out))}. If the cluster has gone for good, delete "
            f"{out / LINK_FILE}"
        )
    from grovetune.cluster.driver import drive

    return drive(sweep, out, address, wait, str(out))


def new_folder(name: str) -> Path:
    words = re.sub(r"\W+", "-", name).strip("-")[:60] or "sweep"
    stem = f"{words}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = lasting(Path("sweeps", stem if attempt == 1 else f"{stem}-{attempt}"))
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot make {folder}: {error.strerror}; give --out") from None
    return folder
