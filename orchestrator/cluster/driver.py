"""``grovetune run`` on the machine that drives the sweep."""

import contextlib
import importlib
import logging
import os
import shutil
import sys
import threading
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from grovetune.cluster.in_job import what_to_ship
from grovetune.cluster.local import (
    check_ray_authentication,
    joined_ray,
    keep_ray_private,
    private_ray,
    workspace,
)
from grovetune.cluster.reloading import left_out
from grovetune.cluster.resources import cluster_cores, trial_resources
from grovetune.cluster.session import SweepSession, open_session
from grovetune.cluster.watchdog import Watchdog
from grovetune.errors import INTERRUPTED, GrovetuneError
from grovetune.execution.coordinator import get_shutdown_timeout
from grovetune.execution.lifecycle import Lifecycle
from grovetune.execution.retention import find_pending_uploads
from grovetune.folders.transfer import NodeDirectory
from grovetune.steering.desk import Desk
from grovetune.steering.server import Server
from grovetune.study.events import FolderPlaced
from grovetune.sweepfile.callbacks import build_callbacks
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.process_tree import GuardedTree
from grovetune.views.progress import Progress
from grovetune.views.words import counted

if TYPE_CHECKING:
    from grovetune.tune.pool import LeafPool
    from grovetune.tune.sweep_run import SweepBridge

log = logging.getLogger("grovetune")


def drive(sweep: Sweep, out: Path, address: str | None, patience: float, shown_as: str) -> int:
    """Run a sweep to its end, on a Ray of its own or at ``address``. Returns the exit code."""
    if not address:
        sweep.launch.check_here()
        check_ray_authentication()
        keep_ray_private()
    _check_pyarrow()
    with (
        open_session(sweep, out, address) as session,
        contextlib.closing(Desk(out)) as desk,
        Progress(session.optimizer.results, shown_as, sweep.caller) as progress,
        workspace(sweep.launch.stop_grace) as tree,
    ):
        return _Driver(session, out, progress, tree).run(desk, patience)


def _check_pyarrow() -> None:
    """It does not declare which NumPy it needs, so pip can install a pair that fails."""
    try:
        importlib.import_module("pyarrow")
    except ImportError as error:
        raise GrovetuneError(
            f"Ray Tune needs pyarrow, which cannot be imported: {error}. With NumPy 1, run "
            "pip install 'pyarrow<26'"
        ) from None


class _Driver:
    def __init__(
        self, session: SweepSession, out: Path, progress: Progress, tree: GuardedTree
    ) -> None:
        self._session, self._out, self._address = session, out, session.address
        self._progress, self._tree = progress, tree
        self._is_connected = False  # to Ray
        self._watchdog = Watchdog(self._note_trouble, self._give_up)
        self._lifecycle: Lifecycle | None = None
        self._bridge: SweepBridge | None = None
        self._errors = os.dup(2)  # which stays put while Ray's output goes to a file
        self._finishing = threading.Lock()
        self._finished = False
        self._cores: int | None = None  # if they, and not resources, say how many trials fit

    def run(self, desk: Desk, patience: float) -> int:
        session = self._session
        with self._watchdog:
            from grovetune.tune.pool import LeafPool  # loads Ray, which takes a while

            pool = LeafPool()
            self._lifecycle = lifecycle = session.start_lifecycle(
                pool, patience, self._find_node_directory
            )
            self._note_trouble()
            server = Server(desk, lifecycle, self._reload)
            with _output_to(self._out / "ray.log"):
                try:
                    server.serve()
                    lifecycle.tick()
                    needs_nodes = self._address and find_pending_uploads(session.optimizer.results)
                    if not lifecycle.reason or needs_nodes:
                        self._run_on_ray(lifecycle, pool, server)
                    elif not self._address:
                        session.finish_directories()
                except (Exception, SystemExit) as error:  # Ray's own handler of SIGTERM exits
                    traceback.print_exc()
                    self._watchdog.settle()
                    lifecycle.end("error", self._explained(error))
            session.finish_run()
            with self._finishing:
                self._finish(lifecycle)
                self._tree.close()
        os.close(self._errors)
        if lifecycle.error:
            raise lifecycle.error
        return INTERRUPTED if lifecycle.reason == "interrupted" else 0

    def _find_node_directory(self, location: FolderPlaced) -> NodeDirectory | None:
        if not self._is_connected:
            return None
        from grovetune.tune.node_folders import holder_of

        return holder_of(location)

    def _run_on_ray(self, lifecycle: Lifecycle, pool: "LeafPool", server: Server) -> None:
        session, scratch = self._session, Path(self._tree.folder)
        sweep, file, homes = session.sweep, session.sweep.file, session.homes
        # With no word on CPUs, trials on one machine share the cores that there are.
        shares_cores = not (self._address or "cpu" in file.resources.model_fields_set)
        if self._address:
            shipped, launch = what_to_ship(sweep, homes, scratch)
            cluster = joined_ray(self._address, shipped)
        else:
            cluster = private_ray(file.concurrency if shares_cores else None, self._tree)
            self._watchdog.watch_for("gcs_server", "raylet")
            launch = replace(sweep.launch, scratch=str(scratch))
        with contextlib.ExitStack() as stack:
            with server.serving_meanwhile():
                from grovetune.tune.cluster_run import ClusterBridge
                from grovetune.tune.sweep_run import SweepBridge

                callbacks = build_callbacks(file, sweep.name, self._out.absolute() / "tune")
                processes = stack.enter_context(cluster)
            self._is_connected = True
            self._watchdog.catch_signals()
            self._watchdog.watch(processes)
            self._watchdog.orderly_seconds += get_shutdown_timeout(launch, homes)
            self._cores = cluster_cores() if shares_cores else None
            concurrency = lifecycle.limits.concurrency or self._cores
            lifecycle.limits = replace(lifecycle.limits, concurrency=concurrency)

            def each_step() -> None:
                server.serve()
                session.poll()
                self._progress.show(lifecycle.activity, lifecycle.running)

            needs = trial_resources(session.sweep, shares_cores)
            kind = ClusterBridge if homes.on_cluster else SweepBridge
            self._bridge = kind(lifecycle, pool, launch, homes, needs, session.logs, each_step)
            if note := self._room_note(lifecycle):
                log.warning("note: %s", note)
            try:
                if not lifecycle.reason:
                    self._bridge.run(callbacks, self._out.absolute() if callbacks else scratch)
            finally:
                session.finish_directories()
                self._is_connected = False
            self._watchdog.watch({})

    def _room_note(self, lifecycle: Lifecycle) -> str | None:
        wanted, room = self._session.sweep.file.concurrency, lifecycle.activity.slots
        if not (wanted and 0 < room < wanted):
            return None
        fitting = counted(room, "trial")
        return f"concurrency is {wanted}, but resources leave room for {fitting} at once"

    def _reload(self, other_file: Path | None, key: str) -> str:
        assert self._lifecycle
        if not (changed := self._session.reload(other_file, key, self._cores)):
            return "Nothing in the sweep file has changed."
        notes = [self._room_note(self._lifecycle), *left_out(self._session.optimizer)]
        return "\n".join([f"Reloaded {', '.join(changed)}.", *(f"note: {n}" for n in notes if n)])

    def _explained(self, error: BaseException) -> GrovetuneError:
        if isinstance(error, GrovetuneError):
            return error
        words = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
        return GrovetuneError(f"{words}\nThe whole error is in {self._out / 'ray.log'}.")

    def _note_trouble(self) -> None:
        watchdog, lifecycle = self._watchdog, self._lifecycle
        if lifecycle and watchdog.signal_name:
            lifecycle.end("interrupted")
        elif lifecycle and watchdog.dead_process:
            problem = (
                f"Ray's {watchdog.dead_process} died, perhaps for lack of memory. No result is "
                "lost; run the same command to go on"
            )
            lifecycle.end("error", GrovetuneError(problem))

    def _finish(self, lifecycle: Lifecycle) -> None:
        if self._finished:
            return
        self._finished = True
        lifecycle.close()
        assert lifecycle.reason
        by = self._watchdog.signal_name if lifecycle.reason == "interrupted" else None
        self._progress.finish(lifecycle.reason, show_answer=not lifecycle.error, by=by)

    def _give_up(self) -> NoReturn:
        """End the run from the watchdog's thread, without a word to Ray."""
        lifecycle, loop = self._lifecycle, self._bridge and self._bridge.loop
        error = lifecycle and lifecycle.error
        exit_code = 1 if error else INTERRUPTED
        try:
            with self._finishing:
                if lifecycle:
                    self._finish(lifecycle)
                if error:
                    os.write(self._errors, f"error: {error}\n".encode())
                if loop and self._session.sweep.file.callbacks:
                    shutil.copytree(loop.staging_folder, self._out / "tune", dirs_exist_ok=True)
                if self._watchdog.signalled_twice:
                    self._tree.inner_grace = 0
                self._tree.close()
                # The main thread can create Tune's directories again, until exec has ended it.
                script = f'rm -rf -- "$0"; exit {exit_code}'
                os.execv("/bin/sh", ["sh", "-c", script, self._tree.folder])
        finally:
            os._exit(exit_code)


@contextlib.contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Ray writes from C++ as well as Python, so the descriptors themselves are redirected."""
    saved = [os.dup(1), os.dup(2)]
    with path.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        for descriptor, stream in enumerate((sys.stdout, sys.stderr), 1):
            with contextlib.suppress(OSError):
                stream.flush()
            os.dup2(saved[descriptor - 1], descriptor)
            os.close(saved[descriptor - 1])
