"""Running a sweep file's trials on Tune, through the same searcher as a user's own script."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune

from grovetune.execution.coordinator import AttemptCoordinator
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import Lifecycle
from grovetune.folders.homes import Homes
from grovetune.study.events import FolderPlaced
from grovetune.trials.attempt import Message
from grovetune.trials.launch import FRESH_SEED, Launch
from grovetune.trials.logs import Logs
from grovetune.tune.bridge import Bridge
from grovetune.tune.callback_relay import CUT_OFF_KEY, REPORTS_KEY, CallbackRelay
from grovetune.tune.internals import Bell
from grovetune.tune.node_folders import on_this_node
from grovetune.tune.searcher import GroveSearch
from grovetune.tune.trainable import MESSAGE_KEY, NUMBER_KEY, SEED_KEY, SweepTrainable

# The journal and the logs replace Tune's files, and the driver handles signals.
TUNE_SETTINGS = {
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class SweepBridge(Bridge):
    """Connects an ``AttemptCoordinator`` to Tune's loop and actors."""

    _owns_cluster = True

    def __init__(
        self,
        lifecycle: Lifecycle,
        pool: Pool,
        launch: Launch,
        homes: Homes,
        needs: dict[str, float],
        logs: Logs,
        each_step: Callable[[], None],
    ) -> None:
        super().__init__(lifecycle, pool)
        self._bundles, self._each_step = [needs], each_step
        self._launch, self._homes, self._needs = launch, homes, needs
        shares_gpus = 0 < needs.get("GPU", 0) < 1
        self._coordinator = AttemptCoordinator(lifecycle, self, launch, homes, logs, shares_gpus)
        self._last_calls: deque[Any] = deque(maxlen=1000)
        self._has_callbacks = False
        self._survey()
        lifecycle.tick()

    def run(self, callbacks: list[Any], storage: Path) -> None:
        assert self._bundles
        os.environ.update(TUNE_SETTINGS)
        if not callbacks:  # their files are copied to storage with each snapshot
            os.environ["TUNE_GLOBAL_CHECKPOINT_S"] = "1e9"
        self._has_callbacks = bool(callbacks)
        # Tune's loop takes in a few hundred messages a second.
        launch = replace(self._launch, log_seconds=max(1, self.lifecycle.activity.slots / 50))
        tune.run(
            SweepTrainable.running(launch, self._homes),
            name="tune",
            search_alg=GroveSearch.serving(self),
            callbacks=[CallbackRelay(callbacks, launch.metrics)] if callbacks else [],
            num_samples=-1,
            resources_per_trial=tune.PlacementGroupFactory(self._bundles),
            reuse_actors=True,
            storage_path=str(storage),
            trial_dirname_creator=_folder_name,
            raise_on_failed_trial=False,
            verbose=0,
        )

    def suggest(self, tag: str) -> dict[Any, Any] | str | None:
        config, trial = super().suggest(tag), self.lifecycle.trial(tag)
        if not (trial and isinstance(config, dict)):
            return config
        if self._launch.takes_params:
            config = trial.params | ({} if trial.fresh_seed is None else {FRESH_SEED: trial.seed})
        return {**config, NUMBER_KEY: trial.id, SEED_KEY: trial.seed}

    def step_began(self) -> None:
        super().step_began()
        self._each_step()
        self._wind_up()

    def trial_added(self, tag: str, config: dict[Any, Any], bundles: list[Any]) -> None:
        assert self.loop
        super().trial_added(tag, config, bundles)
        if (trial := self.lifecycle.trial(tag)) and trial.needs_whole_gpu and "GPU" in self._needs:
            self.loop.set_resources(tag, self._needs | {"GPU": max(self._needs["GPU"], 1)})

    def trial_started(self, tag: str, from_step: float | None) -> None:
        super().trial_started(tag, from_step)
        self._coordinator.on_attempt_started(tag)

    def trial_reported(self, tag: str, result: dict[str, Any]) -> None:
        message: Message = result.pop(MESSAGE_KEY)
        if not (ingestor := self._coordinator.ingestors.get(tag)):
            result[CUT_OFF_KEY] = True
            return
        stored = self._coordinator.on_message(tag, message, result["node_ip"])
        if self._has_callbacks:  # Tune's own record has the latest numbers, and counts the steps
            result.update(ingestor.trial.metrics | result, training_iteration=ingestor.steps)
            result[REPORTS_KEY] = stored
        if message.ending:
            result[CUT_OFF_KEY] = ingestor.trial.unfinished

    def worker_failed(self, tag: str, error: str | None) -> bool:
        """An error here is the worker's too: a trial's own comes in a message."""
        return self._coordinator.on_worker_lost(tag, error)

    def call_worker(self, tag: str, method: str, *arguments: Any) -> None:
        assert self.loop
        calls = self.loop.call_worker(tag, "call_worker", method, *arguments)
        if method == "acknowledge_ending":
            self._last_calls.extend(calls)

    def interrupt_worker(self, trial_id: int) -> None:
        Bell(self._homes.token, trial_id).ring()

    def locate_on_driver(self, trial_id: int) -> FolderPlaced:
        return on_this_node(trial_id, self._homes)

    def loop_ended(self) -> None:
        """The driver closes the lifecycle, since it knows more of why the run is over."""
        if calls := list(self._last_calls):
            ray.wait(calls, num_returns=len(calls), timeout=1)

    def _wind_up(self) -> None:
        if self.loop and self._coordinator.poll():
            self.loop.stop()


def _folder_name(trial: Any) -> str:
    return f"{trial.config[NUMBER_KEY]}_{trial.trial_id}"
