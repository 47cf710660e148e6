"""Whether to stop a running trial, and why, in words."""

from typing import NamedTuple

import numpy as np

from grovetune.search.halving import Halving, Rungs
from grovetune.search.milestones import Milestones
from grovetune.strategies.history import History
from grovetune.strategies.stopping import FallingShort, Following, Trailing, has_exploded, judge
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Curve, Trial
from grovetune.views.words import counted, number

Point = tuple[float, float | None]  # a step, and the first objective there

NOISE_POINTS = 12


class Verdict(NamedTuple):
    cause: Cause
    reason: str


class _Case(NamedTuple):
    curve: Curve
    point: Point
    milestone: int
    verdict: Verdict | None


class Stopping:
    """By successive halving if given its rungs, and otherwise by our own rule."""

    def __init__(
        self, study: Study, history: History, milestones: Milestones, rungs: Rungs | None
    ) -> None:
        self._goal, self._history, self._milestones = study.goal, history, milestones
        self._study = study
        self._halving = Halving(rungs, study) if rungs else None
        self._cases: dict[int, _Case] = {}  # the latest of each running trial

    def judge(self, trial: Trial, point: Point) -> Verdict | None:
        """Asking again about the same report gives the same answer."""
        case = self._cases.get(trial.id)
        case = case if case and case.curve is trial.curve else None
        if case and case.point == point:
            return case.verdict
        milestone = int(self._history.curves.reached[trial.id])
        if trial.repeat_of is not None:  # a config is judged by its first seed
            verdict = self._if_diverged(trial, point)
        elif self._halving:
            verdict = self._by_halving(self._halving, trial, point)
        else:
            verdict = self._if_diverged(trial, point)
            if not verdict and milestone > (case.milestone if case else -1):
                verdict = self._if_hopeless(trial, point[0])
        self._cases[trial.id] = _Case(trial.curve, point, milestone, verdict)
        return verdict

    def close(self, trial: Trial, point: Point | None) -> Verdict | None:
        """Forget a trial that is ending. Returns the verdict on its last report, if it had one."""
        case = self._cases.pop(trial.id, None)
        return case.verdict if case and case.point == point else None

    def start_over(self, trial: Trial) -> None:
        if self._halving:
            self._halving.read(trial)

    def _by_halving(self, halving: Halving, trial: Trial, point: Point) -> Verdict | None:
        goal, (step, value) = self._goal, point
        # An infeasible trial must not set the bar that feasible ones are held to.
        if goal.excess(trial.metrics):
            return None
        if not halving.drops(trial.id, step, value and goal.signs[0] * value):
            return None
        return Verdict(Cause.RULE, f"at step {step:g} it was outside the best 1/{halving.eta:g}")

    def _if_diverged(self, trial: Trial, point: Point) -> Verdict | None:
        goal, curves, (step, value) = self._goal, self._history.curves, point
        if value is None:  # a metric may be NaN in every trial until it is first measured
            diverged = curves.has_numbers_by(self._milestones.position(step))
        else:
            diverged = has_exploded(curves, trial.id, goal.signs[0] * value)
        if not diverged:
            return None
        shown = "NaN or infinite" if value is None else number(value)
        return Verdict(
            Cause.DIVERGED, f"it diverged: {goal.metrics[0]} was {shown} at step {step:g}"
        )

    def _noise(self, reports: int) -> float:
        """From the rises in the best trial's curve about here, so a smooth fall counts as none."""
        leader = self._study.leader
        part = leader.curve[reports // 2 : reports + NOISE_POINTS] if leader else []
        values = [self._goal.signs[0] * value for _, value in part if value is not None]
        # For pure noise, the upper quartile of the changes is 0.95 deviations.
        return max(float(np.quantile(np.diff(values), 0.75)), 0) if len(values) > 4 else 0.0

    def _if_hopeless(self, trial: Trial, step: float) -> Verdict | None:
        goal = self._goal
        match judge(self._history, trial.id, self._noise(len(trial.curve))):
            case Trailing(share, others, allowed):
                words = (
                    f"it was behind {share:.0%} of {counted(others, 'other trial')} there, and "
                    f"only the best {allowed:.0%} go on"
                )
            case Following(other):
                words = (
                    f"its curve followed that of trial {other}, and curves so alike have ended too "
                    "close together for it to gain anything"
                )
            case FallingShort(column) if column >= len(goal.metrics):
                limit = self._history.outcome_names[column]
                words = f"it was gaining too slowly to be likely to meet {limit}"
            case FallingShort():
                words = "it was gaining too slowly to be likely to catch up with the best"
            case _:
                return None
        return Verdict(Cause.RULE, f"at step {step:g} {words}")
