"""What a LightningModule logs, which is otherwise printed only rounded, in a progress bar.

Lightning calls these functions through its ``callbacks_factory`` entry points.
"""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

from .relaying import Relay, get_progress, record_training_end
from .reporting import stop_if_asked

TRAINING, VALIDATION, TEST = "training", "validation", "test"
SUFFIXES = ("", "_step", "_epoch")  # of a name that is logged both on each step and on each epoch

trainers: list[Any] = []  # the latest


def get_logged_names() -> set[str]:
    """Return the names that need not be reported again if Lightning passes them on to W&B."""
    return {name for each in trainers for name in (*each.callback_metrics, *each.logged_metrics)}


def for_lightning() -> Any:
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> Any:
    return _callback("pytorch_lightning")


class _Reporting:
    """Lightning keeps every metric's last value, so each is reported only when it is logged anew.

    A name that several stages log belongs to validation, and otherwise to the first of them.
    """

    def __init__(self) -> None:
        self._relay = Relay("lightning")
        self._stages: dict[str, str] = {}  # by name, for those that went through ``log``
        self._unreported: set[str] = set()
        self._assigned_stages: dict[str, str] = {}  # for names put directly in callback_metrics
        self._ended_epoch: int | None = None  # whose training metrics have not been reported
        self._assigned_steps: dict[str, int] = {}  # the global step of each one's last report

    def __reduce__(self) -> Any:
        """Spawned workers are sent their callbacks by pickle."""
        return _callback, (self.package,)  # type: ignore[attr-defined]

    def prepare_log_call(self, trainer: Any) -> None:
        """Another callback may log for a new epoch before this one is told of that epoch."""
        if self._ended_epoch is not None and trainer.current_epoch >= self._ended_epoch:
            self._report_ended_epoch(trainer)
            self._ended_epoch = None

    def record_log_call(self, trainer: Any, name: str) -> None:
        is_validation = trainer.validating or trainer.sanity_checking
        stage = VALIDATION if is_validation else TEST if trainer.testing else TRAINING
        loaders = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        # With several dataloaders, the name that is reported gets a suffix.
        has_suffix = (
            stage != TRAINING and isinstance(loaders, (list, tuple, dict)) and len(loaders) > 1
        )
        if name not in self._stages and not has_suffix and trainer.is_global_zero:
            self._relay.claim_metric(name)
        for each in (name + suffix for suffix in SUFFIXES):
            if stage == VALIDATION or each not in self._stages:
                self._stages[each] = stage
            if self._stages[each] == stage and not trainer.sanity_checking:
                self._unreported.add(each)

    def setup(self, trainer: Any, *_: Any, **__: Any) -> None:
        trainers[:] = [trainer]

    def teardown(self, trainer: Any, _: Any, stage: str) -> None:
        if stage == "fit":
            record_training_end(trainer.current_epoch, trainer.global_step)

    def on_validation_end(self, trainer: Any, _: Any) -> None:
        if trainer.sanity_checking:
            return
        epoch = trainer.current_epoch
        if trainer.state.fn == "fit":
            # Validations within an epoch have fractional epochs, so each is a step of its own.
            done, total = trainer.fit_loop.epoch_loop.batch_idx + 1, trainer.num_training_batches
            is_last = trainer.is_last_batch or not 0 < done < total
            epoch += 1 if is_last else done / (total if math.isfinite(total) else done + 1)
        self._report(trainer, VALIDATION, epoch)
        stop_if_asked()

    def on_test_end(self, trainer: Any, _: Any) -> None:
        self._report(trainer, TEST, trainer.current_epoch)
        stop_if_asked()

    def on_train_epoch_end(self, trainer: Any, _: Any) -> None:
        """The module's hook of this name runs later, so the report waits for the next hook."""
        self._ended_epoch = trainer.current_epoch + 1

    def on_save_checkpoint(self, trainer: Any, *_: Any) -> None:
        self._report_ended_epoch(trainer)

    def on_train_epoch_start(self, trainer: Any, _: Any) -> None:
        self.on_train_end(trainer, _)

    def on_train_end(self, trainer: Any, _: Any) -> None:
        self._report_ended_epoch(trainer)
        self._ended_epoch = None
        stop_if_asked()

    def on_exception(self, trainer: Any, *_: Any) -> None:
        self._report_ended_epoch(trainer)

    def _report_ended_epoch(self, trainer: Any) -> None:
        if self._ended_epoch is not None:
            self._report(trainer, TRAINING, self._ended_epoch)

    def _report(self, trainer: Any, stage: str, epoch: float) -> None:
        fresh, metrics = {}, trainer.callback_metrics
        # What an evaluation logs only on each step is not among the callback metrics.
        for key, value in {**trainer.logged_metrics, **metrics}.items():
            name = key.partition("/dataloader_idx_")[0]
            if name not in self._stages:
                if key in metrics and self._is_newly_assigned(key, stage, trainer.global_step):
                    fresh[key] = value
            elif self._stages[name] == stage and name in self._unreported:
                fresh[key] = value
        self._unreported -= {key.partition("/dataloader_idx_")[0] for key in fresh}
        if fresh and trainer.is_global_zero:
            progress = get_progress(epoch, trainer.global_step, trainer.state.fn == "fit")
            self._relay.pass_on({**fresh, **progress}, may_stop=False)

    def _is_newly_assigned(self, key: str, stage: str, step: int) -> bool:
        """An ended epoch is reported from several hooks, but each of its values only once."""
        if self._assigned_stages.setdefault(key, stage) != stage:
            return False
        previous_step, self._assigned_steps[key] = self._assigned_steps.get(key), step
        return stage != TRAINING or previous_step != step


def _callback(package: str) -> Any:
    lightning = importlib.import_module(package)
    _wrap_log(lightning.LightningModule)
    return type("GrovetuneReports", (_Reporting, lightning.Callback), {"package": package})()


@functools.lru_cache(maxsize=None)
def _wrap_log(module_class: Any) -> None:
    real_log = module_class.log

    @functools.wraps(real_log)
    def log(self: Any, name: str, *arguments: Any, **keywords: Any) -> None:
        listeners = [
            (callback, trainer)
            for trainer in trainers
            for callback in trainer.callbacks
            if isinstance(callback, _Reporting)
        ]
        for callback, trainer in listeners:
            callback.prepare_log_call(trainer)
        real_log(self, name, *arguments, **keywords)
        for callback, trainer in listeners:
            callback.record_log_call(trainer, name)

    module_class.log = log
