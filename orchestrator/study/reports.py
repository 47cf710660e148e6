"""A trial's reports, and the curves that they make."""

from collections.abc import Callable

from grovetune.study.events import Reported
from grovetune.study.goal import Goal
from grovetune.study.trial import Trial


def add_report(trial: Trial, report: Reported, goal: Goal) -> None:
    step, first = report.step, goal.metrics[0]
    if step is not None and trial.curve and step < trial.curve[-1][0]:  # it has gone back
        _keep(trial, trial.reports, goal, lambda later: later >= step)
    trial.reports.append(report)
    trial.metrics = trial.metrics | report.metrics
    trial.node, trial.started = report.node or trial.node, report.began or trial.started
    if step is not None and first in report.metrics:
        kept = len(trial.curve) - bool(trial.curve and trial.curve[-1][0] == step)
        value = report.metrics[first]
        trial.curve[kept:] = [(step, value and float(value))]
        for name in goal.needed[1:]:
            trial.other_curves.setdefault(name, [])[kept:] = [trial.metrics.get(name)]
        trial.last_step_seconds = trial.seconds if report.began else None
        if not kept:
            trial.first_step_seconds = trial.seconds


def go_on_from(
    trial: Trial, step: float | None, reports: list[Reported], goal: Goal, now: float
) -> None:
    """Keep the reports up to a step, or none. The time that they took stays the trial's."""
    _keep(trial, [] if step is None else reports, goal, lambda later: later > (step or 0))
    trial.resumed_after = trial.seconds if trial.reports else 0.0
    trial.started = round(now - trial.resumed_after, 3)


def _keep(
    trial: Trial, reports: list[Reported], goal: Goal, is_undone: Callable[[float], bool]
) -> None:
    trial.reports, trial.curve, trial.other_curves, trial.metrics = [], [], {}, {}
    trial.resumed_after = 0.0
    for report in reports:
        if report.step is not None and is_undone(report.step):
            break
        add_report(trial, report, goal)
