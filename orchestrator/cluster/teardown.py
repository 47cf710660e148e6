"""``grovetune down``, which destroys no results and ends nobody else's work."""

import tempfile
from pathlib import Path

from grovetune.cluster.connecting import dashboard_of, link_of
from grovetune.cluster.dashboard import Dashboard
from grovetune.cluster.job import RemoteSweep, ask_head, is_errand
from grovetune.cluster.launcher import Launcher
from grovetune.cluster.link import ON_HEAD, Link
from grovetune.errors import GrovetuneError, InputError


def down(place: Path, force: bool) -> None:
    out = None if place.is_file() else place
    link = link_of(out) if out else Link(cluster=str(place.absolute()))
    if not link.cluster:
        raise InputError(
            f"{place} ran at --address {link.address}, which is not ours to take down; use "
            "grovetune stop"
        )
    cluster = Launcher(Path(link.cluster))
    try:
        with dashboard_of(link, "Try again") as dashboard:
            if dashboard:
                save_sweeps(dashboard, cluster, out, force)
            elif not cluster.file.has_own_machines and cluster.head_exists():
                raise GrovetuneError("the head does not answer, so nothing could be fetched")
            elif link.is_away:
                print(f"The head does not answer. Any later results stay in its ~/{link.folder}")
    except GrovetuneError as error:
        if not force:
            raise GrovetuneError(
                f"{error}\nThe cluster is still up. To take it down all the same, add --force"
            ) from None
    log = out / "cluster.log" if out else Path(tempfile.mkstemp(".log", "grovetune-down-")[1])
    cluster.down(log, force)


def save_sweeps(dashboard: Dashboard, cluster: Launcher, out: Path | None, force: bool) -> None:
    """Stop the sweep in ``out``, or else all of this machine's, and fetch all that can be."""
    origins: dict[str, str] = ask_head(dashboard, "inventory", ON_HEAD)[0]
    folders = [*map(Path, filter(None, origins.values())), *filter(None, [out])]
    linked = ((link, each) for each in folders if (link := Link.read(each)) and link.cluster)
    here = cluster.file.path.resolve()  # a sweep may since have moved to another cluster
    ours = {
        link.folder: (link, f) for link, f in linked if Path(str(link.cluster)).resolve() == here
    }
    to_stop = {link.job for link, each in ours.values() if each is out or not out}
    problems = [
        f"job {job.submission_id or job.job_id} is running: {job.entrypoint[-80:]}"
        for job in dashboard.list_jobs()
        if not (job.status.is_terminal() or is_errand(job) or (job.submission_id or "") in to_stop)
    ]
    problems += [
        f"~/{ON_HEAD}/{name} on the head has no copy here{f' in {origin}' if origin else ''}"
        for name, origin in origins.items()
        if not (cluster.file.has_own_machines or f"{ON_HEAD}/{name}" in ours)  # whose disks stay
    ]
    if problems and not force:
        raise GrovetuneError("\n".join(problems))
    for link, folder in ours.values():
        if link.is_away:
            (remote := RemoteSweep(dashboard, link, folder)).stop()
            if remote.fetch():
                print(f"The results are in {folder}")
