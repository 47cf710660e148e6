"""Reports what the Hugging Face Trainer logs, which it prints rounded or not at all."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from .relaying import Relay, get_progress, record_training_end


def adapt(module: Any, execute: Callable[[], None]) -> None:
    execute()
    base = importlib.import_module("transformers.trainer_callback").TrainerCallback
    # A module attribute, so that a Trainer can be pickled.
    globals()["GrovetuneCallback"] = callback = type(
        "GrovetuneCallback", (_Reporting, base), {"__module__": __name__}
    )
    module.DEFAULT_CALLBACKS.append(callback)


class _Reporting:
    def __init__(self) -> None:
        self._relay = Relay("trainer")
        self._is_training = False

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._is_training = True

    def on_train_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        record_training_end(state.epoch or 0, state.global_step)
        self._is_training = False

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        """The Trainer calls this with each entry of ``log_history``, before it saves."""
        if logs and state.is_world_process_zero:
            progress = get_progress(state.epoch or 0, state.global_step, self._is_training)
            self._relay.pass_on({**logs, **progress})
