"""Our own stopping, as a Tune scheduler."""

from collections.abc import Callable
from typing import Any

from ray.tune.schedulers import FIFOScheduler

from grovetune.errors import InputError


class GroveScheduler(FIFOScheduler):
    """It holds no state. The searcher of the sweep that it is in lends it the decisions."""

    wants_stopped: Callable[[str], object] | None = None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if self.wants_stopped is None:
            raise InputError(
                "scheduler is GroveSearch's, which works only with it; give search_alg=searcher too"
            )
        return self.STOP if self.wants_stopped(trial.trial_id) else self.CONTINUE

    def debug_string(self) -> str:
        return "Using grovetune's stopping rule."

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "wants_stopped"}
