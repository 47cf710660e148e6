"""A sweep's trial as a Tune trainable. Its log travels with its results, so no disk is shared."""

import contextlib
import os
from typing import Any

import ray
from ray import tune

from grovetune.folders.homes import Homes
from grovetune.folders.transfer import DirectoryTransfer
from grovetune.trials.launch import Launch
from grovetune.trials.runner import Runner
from grovetune.trials.worker import Node, TrialWorker
from grovetune.tune.internals import Bell
from grovetune.tune.node_folders import holder_of

NUMBER_KEY, SEED_KEY = "grovetune_trial", "grovetune_seed"  # in the config that Tune sees
MESSAGE_KEY = "grovetune_message"  # in each result


class SweepTrainable(tune.Trainable):
    """Hosts a ``TrialWorker`` in a Tune actor."""

    launch: Launch
    homes: Homes

    @classmethod
    def running(cls, launch: Launch, homes: Homes) -> type["SweepTrainable"]:
        return type("trial", (cls,), {"launch": launch, "homes": homes})

    def setup(self, config: dict[str, Any]) -> None:
        # Ray lowers its workers' priority, which a trial would inherit. Not everyone may undo that.
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, os.getpriority(os.PRIO_PROCESS, os.getppid()))
        node = Node(ray.util.get_node_ip_address(), ray.get_runtime_context().get_node_id())
        runner, transfer = (
            Runner(self.launch.on_this_node()),
            DirectoryTransfer(self.homes, holder_of),
        )
        self._worker = TrialWorker(runner, self.launch, transfer, node)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        config = dict(new_config)
        trial_id, seed = config.pop(NUMBER_KEY), config.pop(SEED_KEY)
        self._bell = Bell(self.homes.token, trial_id)
        self._worker.assign(trial_id, config, seed)
        return True

    def step(self) -> dict[str, Any]:
        message = self._worker.step(self._bell.has_rung)
        return {"done": message.ending is not None, MESSAGE_KEY: message}

    def call_worker(self, method: str, *arguments: Any) -> None:
        getattr(self._worker, method)(*arguments)

    def cleanup(self) -> None:
        self._worker.close()
