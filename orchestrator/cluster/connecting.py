"""Reaching the cluster that a folder's sweep is linked to, and saying why if that fails."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray.exceptions

from grovetune.cluster.dashboard import Dashboard
from grovetune.cluster.job import RemoteSweep
from grovetune.cluster.launcher import Launcher
from grovetune.cluster.link import Link
from grovetune.errors import GrovetuneError, InputError

# A Ray from before tokens has no such error, and never raises it.
AuthenticationError: Any = getattr(ray.exceptions, "AuthenticationError", ())


def link_of(out: Path) -> Link:
    if link := Link.read(out):
        return link
    raise InputError(
        f"{out} holds no remote sweep; give the --out folder of a run with --cluster or an "
        "http:// --address"
    )


@contextlib.contextmanager
def connected(out: Path) -> Iterator[RemoteSweep]:
    link = link_of(out)
    with connection(link, out) as remote:
        if not remote:
            raise unreachable(link)
        yield remote


@contextlib.contextmanager
def connection(link: Link, out: Path) -> Iterator[RemoteSweep | None]:
    advice = (
        f"What was mirrored is in {out}. A sweep that had started goes on: try grovetune attach "
        f"{shlex.quote(str(out))}. If the head is lost, the same command goes on with a new one"
    )
    with dashboard_of(link, advice) as dashboard:
        yield dashboard and RemoteSweep(dashboard, link, out)


@contextlib.contextmanager
def dashboard_of(link: Link, advice: str) -> Iterator[Dashboard | None]:
    cluster = Launcher(Path(link.cluster)) if link.cluster else None
    try:
        with cluster.tunnel() if cluster else contextlib.nullcontext(link.address) as address:
            dashboard = None
            try:
                dashboard = Dashboard(address) if address else None
            except ConnectionError as error:
                if isinstance(error, AuthenticationError):
                    raise
            yield dashboard
    except AuthenticationError:
        raise GrovetuneError(
            "the cluster refused this machine's token; if the cluster is yours, copy the head's "
            "~/.ray/auth_token here, or set RAY_AUTH_TOKEN, and do not disable RAY_AUTH_MODE"
        ) from None
    except BrokenPipeError:
        raise
    except (OSError, RuntimeError) as error:
        raise GrovetuneError(f"talking to the cluster failed: {error}\n{advice}") from None


def unreachable(link: Link) -> GrovetuneError:
    return GrovetuneError(
        f"no Ray dashboard answers for {link.cluster or link.address}; check that the cluster is "
        "up and that this machine can reach it"
    )
