"""Showing a sweep's trials to Tune callbacks as they expect: a result a report, and an end."""

from typing import Any

from grovetune.study.goal import as_number
from grovetune.tune.internals import TUNES_OWN_KEYS, CallbackList

REPORTS_KEY = "grovetune_reports"  # in a result: the new ones, each with its step
CUT_OFF_KEY = "grovetune_cut_off"  # in a last result, if the trial will run again


class CallbackRelay(CallbackList):
    def __init__(self, callbacks: list[Any], needed: list[str]) -> None:
        super().__init__(callbacks)
        self._needed = needed
        self._open: set[Any] = set()
        self._cut_off: set[Any] = set()

    def on_trial_start(self, **info: Any) -> None:
        self._open.add(info["trial"])
        super().on_trial_start(**info)

    def on_trial_result(self, result: dict[str, Any], **info: Any) -> None:
        reports = result.pop(REPORTS_KEY, [])
        if result.pop(CUT_OFF_KEY, False):
            self._cut_off.add(info["trial"])
        ends = result["done"] and info["trial"] not in self._cut_off
        tunes = {name: value for name, value in result.items() if name in TUNES_OWN_KEYS}
        for index, (step, report) in enumerate(reports, 1):
            numbers = {name: as_number(value) for name, value in report.items()}
            # A CSV file's columns are those of its first row, so every row names every metric.
            shown = dict.fromkeys(self._needed) | {
                k: v for k, v in numbers.items() if v is not None
            }
            last = ends and index == len(reports)
            super().on_trial_result(
                result={**shown, **tunes, "training_iteration": step, "done": last}, **info
            )

    def on_trial_complete(self, **info: Any) -> None:
        if info["trial"] in self._cut_off:
            self._cut_off.remove(info["trial"])
            self.on_trial_error(**info)
        elif info["trial"] in self._open:
            self._open.remove(info["trial"])
            super().on_trial_complete(**info)

    def on_trial_error(self, **info: Any) -> None:
        if info["trial"] in self._open:  # loggers have nothing to close for one that never started
            self._open.remove(info["trial"])
            super().on_trial_error(**info)

    def on_step_end(self, **info: Any) -> None:
        """Tune says nothing of the trials that it cuts off, and a logger would wait for them."""
        for trial in [trial for trial in self._open if trial.is_finished()]:
            self.on_trial_error(trial=trial, **info)
        super().on_step_end(**info)
