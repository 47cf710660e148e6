"""The commands for a sweep on a remote cluster."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from grovetune.cluster.connecting import connected, connection, link_of, unreachable
from grovetune.cluster.dashboard import Dashboard
from grovetune.cluster.job import RemoteSweep
from grovetune.cluster.launcher import Launcher
from grovetune.cluster.link import Link
from grovetune.cluster.shipping import LARGEST_JOB
from grovetune.errors import INTERRUPTED, GrovetuneError, InputError
from grovetune.study.journal_file import journal_path

if TYPE_CHECKING:  # steering needs neither this nor the driver, and both are slow to load
    from grovetune.sweepfile.definition import Sweep


def launch(
    sweep: "Sweep",
    out: Path,
    address: str | None,
    cluster_path: Path | None,
    patience: float,
    detach: bool,
) -> int:
    """Start or continue a sweep on a cluster. If it is still running there, follow it."""
    from grovetune.cluster.session import open_sweep
    from grovetune.cluster.user_code import chosen

    cluster = Launcher(cluster_path) if cluster_path else None
    cluster_name = str(cluster.file.path) if cluster else None
    link = Link.read(out)
    # Nothing may be added to a journal that could be behind another copy.
    may_be_behind = bool(link and link.is_away) or bool(
        sweep.storage and journal_path(out).exists()
    )
    if not may_be_behind:  # bad input is refused before any machine is started
        chosen(sweep, out, LARGEST_JOB)
        optimizer, sweep = open_sweep(sweep, out)
        optimizer.close()
    if link and link.is_away and (link.address, link.cluster) != (address, cluster_name):
        with connection(link, out) as earlier:
            if earlier and earlier.running:
                raise InputError(
                    f"{out} is still running on {link.cluster or link.address}; grovetune stop it "
                    "first"
                )
            if earlier:
                earlier.fetch()
    link = link or Link()
    link.address, link.cluster = address, cluster_name
    with contextlib.ExitStack() as stack:
        remote = stack.enter_context(connection(link, out))
        if cluster and (not remote or _is_idle_and_short_of_hosts(cluster, remote.dashboard)):
            print(
                f"Bringing the cluster up; Ray's output goes to {out / 'cluster.log'}", flush=True
            )
            cluster.up(out, patience)
            remote = stack.enter_context(connection(link, out))
        if not remote:
            raise unreachable(link)
        if remote.running:
            print("The sweep is still running, with the sweep file as it was when it started.")
        else:
            if may_be_behind:
                remote.fetch(sweep)
                optimizer, sweep = open_sweep(sweep, out)
                optimizer.close()
            if cluster:
                cluster.wait_for_nodes(remote.dashboard.address, patience)
            for job in remote.twins():
                print(f"note: an earlier sweep into {out} is still running, as Ray job {job}")
            remote.submit(sweep, patience)
        return _detached(out, 0) if detach else _follow(remote, link, out)


def attach(out: Path) -> int:
    with connected(out) as remote:
        if remote.job:
            return _follow(remote, link_of(out), out)
        _fetch(remote, out)
    raise GrovetuneError(f"the cluster has been restarted. The results are in {out}; run it again")


def fetch(out: Path) -> int:
    with connected(out) as remote:
        _fetch(remote, out)
    print(f"The results so far are in {out}")
    return 0


def stop(out: Path) -> int:
    with connected(out) as remote:
        remote.stop()
        _fetch(remote, out)
    print(f"The sweep is stopped, and its results are in {out}")
    return 0


def relay(out: Path, words: list[str], file: Path | None, then_fetch: bool) -> int | None:
    """Run a command on the head if the sweep is running. Else bring the copy here up to date."""
    link, only_reads = link_of(out), words[0] in ("top", "logs")
    if words[0] == "reload":
        if not (file or link.sweep):
            raise InputError("the sweep file is not known; name it with --sweep")
        from grovetune.sweepfile.definition import Sweep

        Sweep.load(file := file or Path(str(link.sweep)))  # so that an error names the user's copy
    with connection(link, out) as remote:
        if remote and remote.running:
            code = remote.command(words, file)
            if then_fetch:
                remote.fetch()
            return code
        if remote and link.job:
            remote.fetch()
        elif not (remote or only_reads):
            raise unreachable(link)
        elif not remote:
            print("note: the cluster does not answer, so this is the last copy", file=sys.stderr)
    return None


def _is_idle_and_short_of_hosts(cluster: Launcher, dashboard: Dashboard) -> bool:
    is_idle = all(job.status.is_terminal() for job in dashboard.list_jobs())
    return is_idle and cluster.lacks_hosts(dashboard.address)


def _fetch(remote: RemoteSweep, out: Path) -> None:
    if not remote.fetch():
        raise GrovetuneError(
            f"this head has never had the sweep. What was mirrored is in {out}; run the same "
            "command again to go on from that, and from storage"
        )


def _follow(remote: RemoteSweep, link: Link, out: Path) -> int:
    try:
        ended_well = remote.follow()
    except KeyboardInterrupt:
        return _detached(out, INTERRUPTED)
    remote.fetch()
    if link.cluster:
        print(f"The cluster is still up. To take it down: grovetune down {shlex.quote(str(out))}")
    return 0 if ended_well else 1


def _detached(out: Path, code: int) -> int:
    print(
        "\nThe sweep goes on without this machine: grovetune attach|fetch|stop "
        f"{shlex.quote(str(out))}"
    )
    return code
