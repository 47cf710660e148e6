"""A sweep that runs as a Ray job, and so outlives the machine that launched it."""

import contextlib
import gzip
import json
import platform
import re
import shlex
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray.job_submission import JobStatus

from grovetune.cluster import on_head
from grovetune.cluster.dashboard import Dashboard
from grovetune.cluster.fetching import Fetcher
from grovetune.cluster.job_output import JobOutput
from grovetune.cluster.link import Link
from grovetune.cluster.shipping import LARGEST_JOB, copy_package, runtime_env
from grovetune.errors import GrovetuneError
from grovetune.study.journal_file import JOURNAL

if TYPE_CHECKING:
    from grovetune.sweepfile.definition import Sweep

ERRAND, ERRANDS_KEPT = "grovetune-errand-", 5  # our jobs other than sweeps
# It comes first, since an older Python knows neither -P nor our syntax.
PYTHON_CHECK = (
    "import platform as p, sys; sys.version_info < (3, 11) and sys.exit('error: the head, %s, has "
    "Python %s; start Ray with 3.11 or later' % (p.node(), p.python_version()))"
)


class RemoteSweep:
    def __init__(self, dashboard: Dashboard, link: Link, out: Path) -> None:
        self.dashboard = dashboard
        self._link, self._out = link, out
        self._label = {"grovetune_out": f"{platform.node()}:{out.absolute()}"}

    @property
    def job(self) -> Any:
        """Ray's record of it, if this cluster has one."""
        jobs = self.dashboard.list_jobs() if self._link.job else ()
        return next((each for each in jobs if each.submission_id == self._link.job), None)

    @property
    def running(self) -> bool:
        return bool((job := self.job) and not job.status.is_terminal())

    def twins(self) -> list[str]:
        """Jobs that are running for this very folder, which has since been deleted or moved."""
        jobs = (job for job in self.dashboard.list_jobs() if not job.status.is_terminal())
        return [job.submission_id for job in jobs if job.metadata == self._label]

    def submit(self, sweep: "Sweep", patience: float) -> None:
        from grovetune.cluster.user_code import (
            list_executables,
            packed,
        )  # for which steering should not wait

        link = self._link
        with tempfile.TemporaryDirectory(prefix="grovetune-") as staging:
            shipped = runtime_env(sweep, Path(staging))
            code = packed(sweep, self._out, Path(staging), LARGEST_JOB)
            shipped["working_dir"] = str(code)
            sweep = replace(sweep, launch=replace(sweep.launch, executables=list_executables(code)))
            shipped["py_modules"].append(self._seed(sweep, Path(staging), patience))
            grace = int(sweep.launch.stop_grace) + 360
            shipped["env_vars"]["RAY_JOB_STOP_WAIT_TIME_S"] = str(grace)
            # Saved first: if this machine dies now, the next run finds the job instead of a twin.
            link.job, link.fetched = f"grovetune-{uuid.uuid4().hex[:12]}", False
            link.sweep = str(sweep.path.absolute()) if sweep.caller == "command" else None
            link.save(self._out)
            _start(self.dashboard, link.job, shipped, "drive", link.folder, metadata=self._label)

    def follow(self) -> bool:
        """Print the sweep's progress, and mirror its results. Returns whether it ended well."""

        def mirror(info: Any) -> None:
            if info.driver_node_id:
                self._fetcher(info.driver_node_id).news()

        def as_fetched(line: str) -> str:
            on_the_head = rf"/\S*{re.escape(self._link.folder)}(?=/(trials/|ray\.log))"
            return re.sub(on_the_head, lambda _: str(self._out), line)

        output = JobOutput(self.dashboard, str(self._link.job), as_fetched)
        info = output.follow(mirror)
        if info.status == JobStatus.FAILED and "error: " not in output.text:
            print(info.message)
        return info.status != JobStatus.FAILED

    def mirror(self) -> bool:
        """Take what the journal and the logs have gained. Returns whether more may come."""
        if (job := self.job) and job.driver_node_id:
            self._fetcher(job.driver_node_id).news()
        return bool(job and not job.status.is_terminal())

    def command(self, words: list[str], file: Path | None) -> int:
        """Run one of our commands on the head's copy of the sweep. ``file`` is its ``--sweep``."""
        # The running job's copy of this package is on the head already.
        package = self.dashboard.get_job_info(self._link.job).runtime_env["py_modules"][0]
        task, *arguments = words
        with tempfile.TemporaryDirectory(prefix="grovetune-") as staging:
            shipped = {"py_modules": [package]} | ({"working_dir": staging} if file else {})
            arguments += [f"--sweep={Path(shutil.copy(file, staging)).name}"] if file else []
            with _brief_job(self.dashboard, shipped, task, self._link.folder, *arguments) as job:
                info = (output := JobOutput(self.dashboard, job)).follow()
        if info.status != JobStatus.SUCCEEDED and not output.text:
            print(info.message, file=sys.stderr)
        return 0 if info.status == JobStatus.SUCCEEDED else info.driver_exit_code or 1

    def stop(self) -> None:
        if self.running:
            self.dashboard.stop_job(self._link.job)
            _wait_for(self.dashboard, str(self._link.job))

    def fetch(self, sweep: "Sweep | None" = None) -> bool:
        """Whether the head has the sweep. Given ``sweep``, it first gathers what storage has."""
        has_ended = not self.running
        with tempfile.TemporaryDirectory(prefix="grovetune-") as staging:
            seed = [self._seed(sweep, Path(staging))] if sweep else []
            task = "recover" if sweep else "offer"
            found, node_id = ask_head(self.dashboard, task, self._link.folder, *seed)
        if found:
            self._fetcher(node_id).everything()
        if (
            found
            and has_ended
            and (stored := Link.read(self._out))
            and stored.job == self._link.job
        ):
            replace(stored, fetched=True).save(self._out)
        return found

    def _fetcher(self, node_id: str) -> Fetcher:
        return Fetcher(self.dashboard, node_id, self._link.folder, self._out)

    def _seed(self, sweep: "Sweep", staging: Path, patience: float = 0.0) -> str:
        (seed := staging / on_head.SEED).mkdir()
        (seed / "__init__.py").touch()
        shutil.copy(sweep.path, seed)
        journal = (self._out / JOURNAL).read_bytes()
        (seed / on_head.PACKED_JOURNAL).write_bytes(gzip.compress(journal, 3))
        on_head.Brief(
            str(self._out), str(self._out.absolute()), sweep.file.storage, sweep.path.name,
            platform.python_version(), patience, sweep.requests_only, sweep.launch.executables,
        ).save(seed)  # fmt: skip
        return str(seed)


def is_errand(job: Any) -> bool:
    return (job.submission_id or "").startswith(ERRAND)


def ask_head(dashboard: Dashboard, task: str, folder: str, *modules: str) -> tuple[Any, str]:
    """What one of ``on_head``'s tasks has found, and the id of the node that it ran on."""
    with tempfile.TemporaryDirectory(prefix="grovetune-") as staging:
        shipped = {"py_modules": [str(copy_package(Path(staging))), *modules]}
        with _brief_job(dashboard, shipped, task, folder) as job:
            info = _wait_for(dashboard, job)
            said, found, answer = dashboard.get_job_logs(job).partition(on_head.FOUND)
    if not found:
        reason = said.partition("\nerror: ")[2] or said[-2000:] or info.message
        raise GrovetuneError(f"the head could not read ~/{folder}: {reason.strip()}")
    return json.loads(answer.partition("\n")[0]), info.driver_node_id


@contextlib.contextmanager
def _brief_job(dashboard: Dashboard, shipped: dict[str, Any], *words: str) -> Iterator[str]:
    _start(dashboard, job := f"{ERRAND}{words[0]}-{uuid.uuid4().hex[:12]}", shipped, *words)
    try:
        yield job
    finally:
        dashboard.stop_job(job)  # as when logs -f is interrupted
        # One that is deleted as soon as it ends comes back as a failure.
        ended = (e for e in dashboard.list_jobs() if is_errand(e) and e.status.is_terminal())
        for old in sorted(ended, key=lambda each: each.end_time or 0)[:-ERRANDS_KEPT]:
            with contextlib.suppress(RuntimeError):  # another launcher has been quicker
                dashboard.delete_job(old.submission_id)


def _start(
    dashboard: Dashboard,
    job: str,
    shipped: dict[str, Any],
    task: str,
    folder: str,
    *more: str,
    metadata: dict[str, str] | None = None,
) -> None:
    """``task`` is one of ``on_head``'s, or else a subcommand of the command line."""
    module = on_head.__name__ if task in on_head.TASKS else "grovetune"
    command = shlex.join(["exec", "python", "-P", "-m", module, task, f"~/{folder}", *more])
    check = f"python -S -c {shlex.quote(PYTHON_CHECK)} && " * (task in on_head.TASKS)
    dashboard.submit_job(
        entrypoint=check + command, submission_id=job, runtime_env=shipped, metadata=metadata
    )


def _wait_for(dashboard: Dashboard, job: str) -> Any:
    while not (info := dashboard.get_job_info(job)).status.is_terminal():
        time.sleep(0.1)
    return info
