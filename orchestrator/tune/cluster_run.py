"""What a sweep must also see to on a cluster, whose nodes differ, come and go."""

import time
from typing import Any

import ray

from grovetune.study.trial import Cause
from grovetune.tune.node_checks import NodeChecks
from grovetune.tune.node_folders import NodeFolder, holder_of
from grovetune.tune.sweep_run import SweepBridge
from grovetune.tune.trainable import MESSAGE_KEY
from grovetune.tune.turnover import nodes_leaving

NOTICE_SECONDS = 30.0  # beyond stop_grace, for a folder to reach storage before its node goes


class ClusterBridge(SweepBridge):
    _owns_cluster = False

    def __init__(self, *arguments: Any) -> None:
        self._checks = NodeChecks()
        super().__init__(*arguments)
        self._check_nodes(self._nodes, wait=True)

    def trial_added(self, tag: str, config: dict[Any, Any], bundles: list[Any]) -> None:
        super().trial_added(tag, config, bundles)
        self._prefer_its_node(tag)

    def trial_retried(self, tag: str) -> None:
        super().trial_retried(tag)
        if self._bundles and (holder := self._prefer_its_node(tag)):
            holder.await_room(self._bundles[0])

    def worker_failed(self, tag: str, error: str | None) -> bool:
        if error:
            self._check_nodes(ray.nodes(), wait=True)
        return super().worker_failed(tag, error)

    def trial_reported(self, tag: str, result: dict[str, Any]) -> None:
        ending = result[MESSAGE_KEY].ending
        if ending and ending.cause == Cause.FAILED:  # perhaps through a node that has just joined
            self._check_nodes(ray.nodes(), wait=True)
        super().trial_reported(tag, result)

    def _survey(self) -> None:
        super()._survey()
        self._check_nodes(self._nodes, wait=False)
        self._leave_nodes_that_are_going()

    def _check_nodes(self, nodes: list[dict[str, Any]], wait: bool) -> None:
        assert self._bundles
        self._checks.begin(nodes, self._launch, self._bundles[0], self._homes.storage)
        if problem := self._checks.problem(wait):
            self.lifecycle.end("error", problem)

    def _leave_nodes_that_are_going(self) -> None:
        """Their trials get their time to save, and no others start there."""
        leaving, soon = nodes_leaving(), time.time() + self._launch.stop_grace + NOTICE_SECONDS
        for tag, node in self.lifecycle.tags_on(leaving).items():
            assert self.loop
            self.loop.retiring.add(tag)
            if leaving[node] < soon:
                self._coordinator.evict(tag)

    def _prefer_its_node(self, tag: str) -> NodeFolder | None:
        trial = self.lifecycle.trial(tag)
        runs_again = trial and (trial.attempts > 1 or trial.status == "lost")
        holder = (
            holder_of(self._coordinator.locate_directory(trial)) if trial and runs_again else None
        )
        if holder and self.loop:
            self.loop.prefer_node(tag, holder.node_id)
        return holder
