"""Checking each node that could run trials, so that what one lacks is not blamed on configs.

A node must be able to import this module even if it lacks our requirements.
"""

import contextlib
import importlib
import socket
import subprocess
import sys
import time
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from grovetune.errors import InputError
from grovetune.folders.storage import Storage
from grovetune.trials.launch import Launch
from grovetune.trials.readiness import check_imports

PATIENCE = 60.0  # seconds. A node that takes longer is left to answer when it can.


class NodeChecks:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._pending: dict[str, Any] = {}  # by node id
        self._awaited_until = 0.0

    def begin(
        self,
        nodes: list[dict[str, Any]],
        launch: Launch,
        needs: dict[str, float],
        storage: Storage | None,
    ) -> None:
        """On those that are new."""
        for node in nodes:
            fits = all(node["Resources"].get(name, 0) >= n for name, n in needs.items())
            if fits and node["Alive"] and node["NodeID"] not in self._seen:
                self._seen.add(node["NodeID"])
                self._awaited_until = time.monotonic() + PATIENCE
                there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                check = _problem_here.options(scheduling_strategy=there)
                self._pending[node["NodeID"]] = check.remote(launch, storage)

    def problem(self, wait: bool = False) -> InputError | None:
        if not (checks := list(self._pending.values())):
            return None
        timeout = max(self._awaited_until - time.monotonic(), 0) if wait else 0
        done = ray.wait(checks, num_returns=len(checks), timeout=timeout)[0]
        self._pending = {node: check for node, check in self._pending.items() if check not in done}
        found: dict[str, list[str]] = {}
        for check in done:
            with contextlib.suppress(ray.exceptions.RayError):  # the node has gone
                if answer := ray.get(check):
                    found.setdefault(answer[1], []).append(answer[0])
        lines = (f"on {', '.join(sorted(hosts))}: {words}" for words, hosts in found.items())
        return InputError("\n".join(lines)) if found else None


@ray.remote(num_cpus=0, max_retries=0)
def _problem_here(launch: Launch, storage: Storage | None) -> tuple[str, str] | None:
    name, address = socket.gethostname(), ray.util.get_node_ip_address()
    host = name if name == address else f"{name} ({address})"
    try:
        importlib.import_module("grovetune.tune.trainable")
        (launch := launch.on_this_node()).check_here()
        if storage:
            storage.check_access()
        with contextlib.suppress(subprocess.TimeoutExpired):
            check_imports(launch)
    except ImportError as error:
        return host, f"{error}; install grovetune's requirements for {sys.executable}"
    except InputError as error:
        return host, str(error)
    return None
