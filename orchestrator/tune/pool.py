"""A bounded pool of actors that run leaves' jobs. Jobs are pure, so a dead actor loses nothing."""

import contextlib
import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from grovetune.execution.feed import Pool
from grovetune.strategies.partition.base import Work
from grovetune.strategies.threads import one_thread

log = logging.getLogger("grovetune")

IDLE_SECONDS = 60.0
# After so many deaths with no job done between them, actors move to the driver's node, where
# this package is surely installed; after twice as many, jobs run in the driver itself.
MOST_DEATHS = 3


class LeafActor:
    def run(self, job: Callable[[], Any]) -> tuple[Any, float]:
        """A job's result and duration. The driver cannot time it, as it looks only now and then."""
        with one_thread():
            began = time.monotonic()
            return job(), time.monotonic() - began


@dataclass
class _Running:
    work: Work
    place: int
    since: float


class LeafPool(Pool):
    """Actors hold no CPUs, so they take no trial slots and can always be placed."""

    def __init__(self, size: int | None = None) -> None:
        super().__init__()
        self.actors: dict[int, Any] = {}  # by place
        self._size = size
        self._lock = threading.RLock()  # against the watcher of idleness
        self._queue: deque[Work] = deque()
        self._running: dict[Any, _Running] = {}
        self._greetings: dict[int, Any] = {}  # by place: an empty job, until the actor is up
        self._deaths = 0
        self._used = time.monotonic()
        self._watcher: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return bool(self._running or self._queue)

    @property
    def size(self) -> int:
        if self._size is None:
            self._size = min(8, max(2, int(ray.cluster_resources().get("CPU", 0)) // 16))
        return self._size

    @property
    def longest_wait(self) -> float:
        now = time.monotonic()
        return max((now - each.since for each in self._running.values()), default=0.0)

    @property
    def starting(self) -> bool:
        oldest = min(self._running.values(), key=lambda each: each.since, default=None)
        return bool(oldest and oldest.place in self._greetings)

    def warm_up(self) -> None:
        with self._lock:
            # A young tree has few leaves to fit at once, so one machine starts few.
            for place in range(self.size and min(self.size, max(self.size // 2, len(_nodes())))):
                self._actor(place)

    def submit(self, work: list[Work]) -> None:
        if work:
            self._queue.extend(work)
            self._dispatch()

    def collect(self, timeout: float = 0.0) -> None:
        self._note_started()
        while self._running:
            ready = ray.wait(list(self._running), timeout=timeout)[0]
            if not ready:
                return
            timeout, running = 0.0, self._running.pop(ready[0])
            try:
                result, seconds = ray.get(ready[0])
            except ray.exceptions.RayError as error:
                self._replace(running, error)
            else:
                self._deaths = 0
                self.latencies.append(seconds)
                running.work.done(result)
            self._dispatch()

    def release(self) -> None:
        with self._lock:
            actors, self.actors = self.actors, {}
        # Any call starts Ray if it is down, and a Ray started since does not know these actors.
        if ray.is_initialized():
            for actor in actors.values():
                with contextlib.suppress(ValueError, ray.exceptions.RayError):
                    ray.kill(actor)

    def release_if_idle(self) -> bool:
        with self._lock:
            jobs = list(self._running)
            if (
                jobs
                and ray.is_initialized()
                and ray.wait(jobs, num_returns=len(jobs), timeout=0)[1]
            ):
                self._used = time.monotonic()  # a long job is not idleness
            if idle := time.monotonic() - self._used > IDLE_SECONDS:
                self.release()
                self._watcher = None
            return idle

    def _note_started(self) -> None:
        """A job's wait for its actor to start is no sign that the job is slow."""
        for running in self._running.values():
            greeting = self._greetings.get(running.place)
            if greeting is not None and ray.wait([greeting], timeout=0)[0]:
                del self._greetings[running.place]
                running.since = time.monotonic()

    def _dispatch(self) -> None:
        while self._queue and (not self.size or self._deaths >= 2 * MOST_DEATHS):
            super().submit([self._queue.popleft()])
        busy = {each.place for each in self._running.values()}
        for place in range(self.size):
            if self._queue and place not in busy:
                work = self._queue.popleft()
                with self._lock:
                    reference = self._actor(place).run.remote(work.job)
                    self._running[reference] = _Running(work, place, time.monotonic())

    def _actor(self, place: int) -> Any:
        self._used = time.monotonic()
        if self._watcher is None:
            self._watcher = threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True)
            self._watcher.start()
        if (actor := self.actors.get(place)) is None:
            where = NodeAffinitySchedulingStrategy(self._node_for(place), soft=False)
            actor = _RemoteLeaf.options(scheduling_strategy=where).remote()
            self.actors[place], self._greetings[place] = actor, actor.run.remote(bool)
        return actor

    def _node_for(self, place: int) -> str:
        """Ray places an actor that holds no resources at random, even if told to spread them."""
        if self._deaths >= MOST_DEATHS:
            return ray.get_runtime_context().get_node_id()
        nodes = _nodes()
        return nodes[place % len(nodes)]["NodeID"]

    def _replace(self, running: _Running, error: Exception) -> None:
        self.actors.pop(running.place, None)
        self._queue.appendleft(running.work)
        self._deaths += 1
        if self._deaths == 2 * MOST_DEATHS:
            log.warning("Leaf actors keep failing, so models are fitted in the driver: %s", error)


_RemoteLeaf: Any = ray.remote(num_cpus=0)(LeafActor)


def _nodes() -> list[dict[str, Any]]:
    """The live ones, largest first."""
    alive = (node for node in ray.nodes() if node["Alive"])
    return sorted(alive, key=lambda node: (-node["Resources"].get("CPU", 0), node["NodeID"]))


def _watch(reference: "weakref.ref[LeafPool]") -> None:
    """Between hour-long trials, and in a searcher that nobody closes, actors only hold memory."""
    while True:
        time.sleep(IDLE_SECONDS / 10)
        pool = reference()
        if pool is None or pool.release_if_idle():
            return
        del pool
