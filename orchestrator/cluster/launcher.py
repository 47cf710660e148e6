"""A cluster, through Ray's own launcher: up, a tunnel to its dashboard, and down."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grovetune.cluster.cluster_file import ClusterFile
from grovetune.cluster.hosts import Hosts, check_key, unfit
from grovetune.cluster.shipping import build_wheel
from grovetune.errors import GrovetuneError

DASHBOARD_PORT = 8265
SHORTEST_SETUP = 900.0  # seconds allowed for the head, which may have torch to download
SURVEY_SECONDS = 5.0  # between looks at the hosts that have not joined
MONITOR_LOG = "/tmp/ray/session_latest/logs/monitor.log"


class Launcher:
    def __init__(self, path: Path) -> None:
        self.file, self._began = ClusterFile(path), time.monotonic()

    def up(self, out: Path, timeout: float) -> None:
        """Start the head, with this package installed. The head then starts the workers."""
        if self.file.has_own_machines:
            self._check_hosts()
        with tempfile.TemporaryDirectory(prefix="grovetune-") as staging:
            launched = Path(staging, "cluster.json")
            launched.write_text(json.dumps(self.file.installing(build_wheel(Path(staging)))))
            arguments = ["up", "--yes", "--no-config-cache", "--disable-usage-stats", str(launched)]
            try:
                self._ray(arguments, out / "cluster.log", max(timeout, SHORTEST_SETUP))
            except GrovetuneError:
                if self.file.has_own_machines:
                    self._refuse_unfit([self._hosts().head])
                raise

    def down(self, log: Path, force: bool) -> None:
        if not self.file.has_own_machines:
            self._ray(["down", "--yes", str(self.file.path)], log, None)
            print("The cluster is down.")
            return
        # Ray's launcher only forgets such machines; it leaves their processes running.
        hosts = self._hosts()
        stop = shlex.join(["bash", "--login", "-i", "-c", "source ~/.bashrc; ray stop --force"])
        if not (found := hosts.survey([hosts.head, *self.file.workers])):
            raise GrovetuneError(f"cannot log in to the head, {hosts.head}, so nothing was stopped")
        for host in (hosts.head, *self.file.workers):  # or the head would start the workers again
            if host in found and found[host]["foreign"] and not force:
                print(f"Left {host} alone: its Ray is not this cluster's. --force ends it too.")
            elif host not in found or hosts.run(host, stop).returncode:
                print(f"Could not stop Ray on {host}; it ends by itself once it misses its head.")
        print("The cluster is down.")

    def head_exists(self) -> bool:
        with contextlib.suppress(RuntimeError):  # Ray's word for a cloud cluster with no head
            return bool(self._hosts())
        return False

    @contextlib.contextmanager
    def tunnel(self) -> Iterator[str | None]:
        """The dashboard's address on this machine, or None if the cluster is not up."""
        from ray.autoscaler._private.auth_token import load_or_create_cluster_token

        load_or_create_cluster_token()  # as `ray up` would; a client cannot even ask without one
        try:
            hosts = self._hosts()
        except RuntimeError:  # Ray's word for a cloud cluster with no head
            yield None
            return
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        ssh = hosts.ssh(hosts.head, "-L", f"127.0.0.1:{port}:127.0.0.1:{DASHBOARD_PORT}")
        # cat ends with our end of the pipe, so the tunnel cannot outlive this process.
        with (
            tempfile.TemporaryFile("w+", errors="replace") as said,
            subprocess.Popen(
                [*ssh, "exec 2>/dev/null; echo connected; cat"], start_new_session=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=said,
            ) as tunnel,
        ):  # fmt: skip
            try:
                is_open = any(b"connected" in line for line in tunnel.stdout or ())
                said.seek(0)
                check_key(hosts.head, said.read())
                yield f"http://127.0.0.1:{port}" if is_open else None
            finally:
                tunnel.terminate()

    def lacks_hosts(self, dashboard: str) -> bool:
        """Ray never tries a host again once its setup has failed, until the head is restarted."""
        return (
            self.file.has_own_machines and len(_living_nodes(dashboard)) <= self.file.fewest_workers
        )

    def wait_for_nodes(self, dashboard: str, timeout: float) -> None:
        hosts, workers = self.file.workers, self.file.fewest_workers
        deadline, said, surveyed = time.monotonic() + timeout, None, time.monotonic()
        while True:
            nodes = _living_nodes(dashboard)
            if len(nodes) != said:
                print(f"{len(nodes)} of {workers + 1} nodes are up", flush=True)
            if (said := len(nodes)) > workers:
                return
            alive = {node.node_ip for node in nodes}
            absent = [host for host in hosts if _address_of(host) not in alive]
            if time.monotonic() > deadline:
                break
            if absent and time.monotonic() > surveyed + SURVEY_SECONDS:
                self._refuse_unfit(absent, spare=len(hosts) - workers)
                surveyed = time.monotonic()
            time.sleep(1)
        missing = ", ".join(absent)
        raise GrovetuneError(
            f"after {timeout:g} s, only {len(nodes)} of {workers + 1} nodes have joined"
            f"{f'; missing: {missing}' if missing else ''}. The reason is in {MONITOR_LOG} on the "
            "head. "
            f"Fix that, raise --wait or lower min_workers, and run again; the cluster is still up "
            f"(grovetune down {shlex.quote(str(self.file.path))})."
        )

    def _check_hosts(self) -> None:
        """Ray's launcher checks no host's key, and begins by ending any Ray that it finds."""
        hosts = self._hosts()
        if (login := hosts.run(hosts.head, "true")).returncode:
            raise GrovetuneError(
                f"cannot log in to the head, {hosts.head}: {login.stderr.strip()}\n"
                f"Check provider.head_ip and auth in {self.file.path}."
            )
        found = hosts.survey([hosts.head, *self.file.workers])
        if busy := [f"{h} (process {f['foreign'][0]})" for h, f in found.items() if f["foreign"]]:
            raise GrovetuneError(
                f"another Ray is running on {', '.join(busy)}, and starting this cluster would end "
                f"it. End it with ray stop, use it through --address, or take the host out of "
                f"{self.file.path}"
            )

    def _refuse_unfit(self, absent: list[str], spare: int = 0) -> None:
        hosts = self._hosts()
        found = hosts.survey({hosts.head, *absent})
        heads, since = found.get(hosts.head, {}).get("noted", {}), time.monotonic() - self._began
        fresh = {
            h: f["noted"] for h, f in found.items() if h in absent and f["age"] and f["age"] < since
        }
        problems = [
            f"{h} cannot be used: {why}" for h, f in fresh.items() if (why := unfit(f, heads))
        ]
        if len(problems) > spare:
            raise GrovetuneError("\n".join(problems))

    def _hosts(self) -> Hosts:
        config, provider = self.file.config, self.file.config["provider"]
        head = provider.get("external_head_ip") or provider.get("head_ip")
        if not self.file.has_own_machines:
            from ray.autoscaler import sdk

            head = sdk.get_head_node_ip(config)
            config = sdk.bootstrap_config(config, no_config_cache=True)  # which finds the key
        return Hosts(head, config.get("auth", {}), self.file.mark)

    def _ray(self, arguments: list[str], log: Path, timeout: float | None) -> None:
        # With the second autoscaler, the workers of the local provider never join.
        variables = {**os.environ, "RAY_AUTH_MODE": "token"}
        if self.file.has_own_machines:
            variables["RAY_UP_enable_autoscaler_v2"] = "0"
        with log.open("ab") as file:
            ray = subprocess.Popen(
                [sys.executable, "-P", "-m", "ray.scripts.scripts", *arguments],
                cwd=self.file.path.parent,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                ray.wait(timeout)
        finally:
            if late := ray.poll() is None:
                os.killpg(ray.pid, signal.SIGTERM)
        if late or ray.returncode:
            tail = "\n  ".join(log.read_text(errors="replace").splitlines()[-12:])
            how = f"took over {timeout:g} s (raise --wait)" if late else "failed"
            raise GrovetuneError(f"'ray {arguments[0]}' {how}. The end of {log}:\n  {tail}")


def _living_nodes(dashboard: str) -> list[Any]:
    from ray.util.state import list_nodes

    # Ray takes the nodes that a filter has left out for ones that it could not reach.
    alive = [("state", "=", "ALIVE")]
    return list_nodes(dashboard, filters=alive, limit=10_000, raise_on_missing_output=False)


def _address_of(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError:
        return host
