"""One run of the simulated sweep. Its loop replaces Tune's, and its workers Ray's actors."""

import os
import shutil
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from grovetune.execution.capacity import Capacity
from grovetune.execution.coordinator import AttemptCoordinator
from grovetune.execution.feed import Pool
from grovetune.folders.copying import LocalFolder
from grovetune.folders.output_spool import read_spool
from grovetune.folders.transfer import DirectoryTransfer
from grovetune.study.events import FolderPlaced
from grovetune.trials.worker import Node, TrialWorker
from simulation.process import SimulatedRunner

HEAD = "head"
MAX_LOOP_COUNT, MAX_START_COUNT = 20_000, 200  # in one run


@dataclass
class NodeDirectory:
    path: Path

    def __getattr__(self, name):
        return getattr(LocalFolder(self.path), name)

    def read_spool(self):
        return read_spool(self.path)

    def remove(self):
        shutil.rmtree(self.path, ignore_errors=True)


class Actor:
    def __init__(self, driver, node):
        self.node, self.tag = node, None
        self.calls = deque()
        self.message = None  # on its way to the driver
        self.runner = SimulatedRunner(driver.world, driver.launch)
        transfer = DirectoryTransfer(driver.session.homes, driver.find_node_directory)
        self.worker = TrialWorker(self.runner, driver.launch, transfer, Node(node, node))

    def run_calls(self):
        while self.calls:
            method, arguments = self.calls.popleft()
            getattr(self.worker, method)(*arguments)


class SimulatedDriver:
    def __init__(self, world, session):
        self.world, self.session, self.launch = world, session, session.sweep.launch
        self.lifecycle = session.start_lifecycle(Pool(), 15.0, self.find_node_directory)
        self.actors = []
        self.stepping = None
        self._tag_count = 0
        self._coordinator = AttemptCoordinator(
            self.lifecycle, self, self.launch, session.homes, session.logs
        )

    def run(self):
        world = self.world
        self.lifecycle.resize(Capacity(nodes=1, room=3), world.nodes)
        for _ in range(MAX_LOOP_COUNT):
            world.inject_due_faults(self)
            self.session.poll()
            if self._coordinator.poll():
                break
            self._start_trials()
            if busy := [actor for actor in self.actors if actor.tag]:
                self._run_actor(world.rng.choice(busy))
            world.clock.sleep(0.002)
        else:
            raise AssertionError("the run does not end")
        for actor in list(self.actors):
            actor.run_calls()
            self.remove_actor(actor)
        self.session.finish_directories()
        self.session.finish_run()

    def report_worker_loss(self, actor):
        if actor.tag and self._coordinator.on_worker_lost(actor.tag, None):
            self._start_attempt(actor.tag)

    def remove_actor(self, actor, has_guard=True):
        self.actors.remove(actor)
        self.world.remove_mirrors(actor)
        actor.runner.kill(has_guard)
        if actor.worker._spool:
            actor.worker._spool.close()

    def call_worker(self, tag, method, *arguments):
        next(actor for actor in self.actors if actor.tag == tag).calls.append((method, arguments))

    def interrupt_worker(self, trial_id):
        """A simulated step never blocks the driver."""

    def locate_on_driver(self, trial_id):
        path = str(self.session.homes.in_results(trial_id))
        return FolderPlaced(id=trial_id, path=path, in_results=True, node=HEAD, node_id=HEAD)

    def find_node_directory(self, location):
        is_alive = location.node == HEAD or location.node in self.world.nodes
        return NodeDirectory(Path(location.path)) if is_alive and location.path else None

    def _start_trials(self):
        while self.lifecycle.next_trial(tag := f"{self.world.run_count}-{self._tag_count}"):
            self._tag_count += 1
            assert self._tag_count < MAX_START_COUNT, "the run starts trials without end"
            self._start_attempt(tag)

    def _start_attempt(self, tag):
        if not (actor := next((each for each in self.actors if not each.tag), None)):
            self.actors.append(actor := Actor(self, self.world.rng.choice(self.world.nodes)))
        trial = self.lifecycle.trial(tag)
        actor.tag = tag
        actor.calls.append(("assign", (trial.id, trial.config, trial.seed)))
        self.lifecycle.started(tag)
        self._coordinator.on_attempt_started(tag)

    def _run_actor(self, actor):
        """Either its next step, or the delivery of that step's message."""
        if message := actor.message:
            actor.message = None
            if actor.tag in self._coordinator.ingestors:
                self._coordinator.on_message(actor.tag, message, actor.node)
            if message.ending:
                if self.world.rng.random() < 0.9:  # else the call is overtaken by a fault
                    actor.run_calls()
                actor.tag = None
            return
        os.environ["GROVETUNE_NODE_DIR"] = str(self.world.root / actor.node)
        self.stepping = actor
        actor.run_calls()
        actor.message = actor.worker.step(lambda: False)
        self.stepping = None
