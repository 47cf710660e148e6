"""Connecting this process to Ray: a private one on this machine, or a cluster that it is in."""

import contextlib
import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from grovetune.cluster.shipping import ANY_PATCH, SPARING_TRIALS
from grovetune.errors import GrovetuneError, InputError
from grovetune.trials.process_tree import GRACE_SECONDS, GuardedTree

Processes = dict[psutil.Process, str]  # each with its name


MIN_AUTHENTICATING_RAY = (2, 52)


def check_ray_authentication() -> None:
    """An older Ray ignores the token, so any user of this machine could run code in it."""
    version = metadata.version("ray")
    is_old = tuple(map(int, version.split(".")[:2])) < MIN_AUTHENTICATING_RAY
    if is_old and os.environ.get("RAY_AUTH_MODE") != "disabled":
        raise InputError(
            f"Ray {version} has no authentication, so other users of this machine could run code "
            "as you. Run pip install 'ray[default,tune]>=2.52'; or, if you trust them, set "
            "RAY_AUTH_MODE=disabled"
        )


def keep_ray_private() -> None:
    """Make the Ray that this process starts listen on loopback only, and demand a token.

    Ray reads these settings as it is imported. The token lives only in the environment.
    """
    if "ray" in sys.modules and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        raise GrovetuneError(
            "Ray is already imported, so it would listen on every interface; call "
            "keep_ray_private() first"
        )
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # despite its name, it applies to Linux too
        RAY_USAGE_STATS_ENABLED="0",
        RAY_worker_niceness="0",
        RAY_enable_worker_prestart="0",  # Tune's actors cannot use a worker that began without them
        RAY_prestart_worker_first_driver="0",
        **SPARING_TRIALS,
        SPT_NOENV="1",  # or Ray's agents write their titles over the mark that they are found by
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    os.environ.pop("RAY_ADDRESS", None)


@contextlib.contextmanager
def workspace(trials_grace: float = 0) -> Iterator[GuardedTree]:
    """A folder that only this user can enter, and that goes even if this process is killed."""
    # Ray's sockets live in it, and a socket's path may be at most 107 bytes long.
    folder = tempfile.mkdtemp(prefix="gt", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    tree = GuardedTree(folder, inner_grace=trials_grace + GRACE_SECONDS)
    try:
        yield tree
    finally:
        tree.close()


@contextlib.contextmanager
def private_ray(cpus: int | None = None, tree: GuardedTree | None = None) -> Iterator[Processes]:
    """A Ray of our own, which lasts no longer than ``tree``. Call ``keep_ray_private`` first."""
    import ray

    from grovetune.tune.internals import without_dashboard

    with contextlib.nullcontext(tree) if tree else workspace() as tree:
        before = set(psutil.Process().children())
        os.environ[tree.mark] = "1"
        try:
            with without_dashboard():
                ray.init(
                    address="local", num_cpus=cpus, include_dashboard=False,
                    _node_ip_address="127.0.0.1", _temp_dir=f"{tree.folder}/r",
                    logging_level=logging.WARNING,
                )  # fmt: skip
            yield {each: _name_of(each) for each in set(psutil.Process().children()) - before}
        finally:
            del os.environ[tree.mark]
            ray.shutdown()


@contextlib.contextmanager
def joined_ray(address: str, shipped: dict[str, Any] | None) -> Iterator[Processes]:
    """Join a running cluster from one of its nodes."""
    import ray

    os.environ.setdefault(*ANY_PATCH)
    try:
        ray.init(address=address, runtime_env=shipped, logging_level=logging.WARNING)
    except Exception as error:
        raise GrovetuneError(
            f"--address is {address!r}, but Ray could not be joined there: {error}\n"
            f"{_remedy(error)}"
        ) from None
    try:
        yield {}
    finally:
        ray.shutdown()


def _remedy(error: Exception) -> str:
    if "Version mismatch" in str(error):
        return f"Install the cluster's versions on {socket.gethostname()}, or give its dashboard"
    if "token" in str(error).lower():
        return "Set RAY_AUTH_TOKEN to the cluster's, or RAY_AUTH_MODE=disabled if it has none"
    return "From a machine outside the cluster, give its dashboard, such as http://127.0.0.1:8265"


def _name_of(process: psutil.Process) -> str:
    scripts = (Path(word).stem for word in process.cmdline() if word.endswith(".py"))
    return next(scripts, "helper") if process.name().startswith("python") else process.name()
