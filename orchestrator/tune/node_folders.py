"""Reaching a trial's folder on another node, through Ray."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray._private.state import available_resources_per_node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from grovetune.folders.copying import Entry, LocalFolder
from grovetune.folders.homes import Homes
from grovetune.folders.output_spool import read_spool
from grovetune.study.events import FolderPlaced

FREEING_SECONDS = 1.0


class NodeFolder(NamedTuple):
    node_id: str
    path: Path

    def listing(self) -> list[Entry]:
        return self._call(LocalFolder(self.path).listing)

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._call(LocalFolder(self.path).read, name, offset, length)

    def read_spool(self) -> bytes:
        """This waits for an attempt that is still saving."""
        return self._call(read_spool, self.path)

    def remove(self) -> None:
        self._call(shutil.rmtree, self.path, True)

    def await_room(self, needs: dict[str, float]) -> None:
        """Ray takes a moment to see that a lost worker's place is free, and would go elsewhere."""
        deadline = time.monotonic() + FREEING_SECONDS
        while time.monotonic() < deadline:
            time.sleep(FREEING_SECONDS / 8)
            free = available_resources_per_node().get(self.node_id)
            if free is None or all(free.get(name, 0) >= need for name, need in needs.items()):
                return

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        there = NodeAffinitySchedulingStrategy(self.node_id, soft=False)
        try:
            return ray.get(_call.options(scheduling_strategy=there).remote(function, *arguments))
        except ray.exceptions.RayError as error:
            raise OSError(str(error).strip().splitlines()[-1]) from None


def on_this_node(number: int, homes: Homes) -> FolderPlaced:
    """A folder in the results, as other nodes can reach it."""
    return FolderPlaced(
        id=number, path=str(homes.in_results(number)), in_results=True,
        node=ray.util.get_node_ip_address(), node_id=ray.get_runtime_context().get_node_id(),
    )  # fmt: skip


def holder_of(place: FolderPlaced | None) -> NodeFolder | None:
    """If its node is alive. One that has been restarted has a new id, but the same disk."""
    if not (place and place.node and place.path):
        return None
    nodes = [n for n in ray.nodes() if n["Alive"] and n["NodeManagerAddress"] == place.node]
    node = max(nodes, key=lambda node: node["NodeID"] == place.node_id, default=None)
    return node and NodeFolder(node["NodeID"], Path(place.path))


@ray.remote(num_cpus=0, max_retries=0)
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
