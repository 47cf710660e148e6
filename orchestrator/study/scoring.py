"""A trial's result, from its reports. No step's number is ever paired with another step's."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from grovetune.study.events import Reported
from grovetune.study.goal import Goal, Metrics
from grovetune.study.trial import Cause

SUMMARY_POINTS = 64


class Score(NamedTuple):
    metrics: Metrics
    error: str | None  # why they are no result


def score(reports: Sequence[Reported], goal: Goal, cut_short: bool) -> Score:
    """A trial that was ``cut_short`` may not have reached what is measured only at the end."""
    latest = {name: value for report in reports for name, value in report.metrics.items()}
    for name, text in _unread(reports, goal).items():
        latest.pop(name, None)
        if name == goal.metrics[0] or not cut_short:
            return Score(latest, f"{name} was reported as {text!r}, which is {_kind_of(text)}")
    steps = [_measured_in(group, goal) for group in _by_step(reports, goal)]
    scored = [index for index, step in enumerate(steps) if goal.metrics[0] in step]
    if len(reports) < 2 or not scored:
        return Score(latest, goal.fault(latest, cut_short))
    constant = find_constant_metrics(reports)
    if goal.score == "best":
        whole = [each for index in scored if not goal.fault(each := constant | steps[index])]
        if whole:
            return Score(min(whole, key=goal.rank), None)
    final = dict(constant)
    for step in reversed(steps[scored[-1] :]):
        final |= step
    stale = [name for name in goal.needed if name in latest and name not in final]
    final = {k: final[k] if k in goal.needed else v for k, v in latest.items() if k not in stale}
    if stale and not cut_short:
        return Score(
            final,
            f"its last report of {goal.metrics[0]!r} came without {stale[0]!r}; report both at "
            f"each step, or {stale[0]!r} just once, on its own",
        )
    return Score(final, goal.fault(final, cut_short))


def final_score(reports: Sequence[Reported], final: Reported, goal: Goal, cause: Cause) -> Score:
    """``final`` is what came with the ending. If it says anything, it ends any ``reports`` too."""
    metrics, fault = score(reports or [final], goal, cut_short=cause != Cause.FINISHED)
    told, first = bool(final.metrics or final.unread), goal.metrics[0]
    if cause == Cause.KILLED:
        return Score(metrics, None)
    if cause == Cause.RULE and not told:  # another metric may stop it before it reports ours
        silent = not any(first in each.metrics or first in (each.unread or ()) for each in reports)
        return Score(metrics, None if silent else fault)
    by_last_word = told and cause == Cause.FINISHED and goal.score == "last"
    if by_last_word and final.metrics.keys().isdisjoint(goal.needed):
        return Score(metrics, fault or goal.fault(final.metrics))
    return Score(metrics, fault)


def texts_of(reports: Sequence[Reported], result: Metrics, goal: Goal) -> dict[str, str]:
    """The latest of each. Under ``score="best"``, one that changes is the scored step's."""
    latest = {name: text for report in reports for name, text in (report.texts or {}).items()}
    if not latest or goal.score == "last":
        return latest
    first, groups = goal.metrics[0], _by_step(reports, goal)
    by_step = [{k: v for r in group for k, v in (r.texts or {}).items()} for group in groups]
    values = [_measured_in(group, goal).get(first) for group in groups]
    scored = by_step[values.index(result.get(first))] if result.get(first) in values else {}
    counts = Counter(name for name, _ in {item for texts in by_step for item in texts.items()})
    with_value = {name for r in reports if first in r.metrics for name in r.texts or ()}
    return {k: v for k, v in latest.items() if counts[k] == 1 and k not in with_value} | scored


def essential(earlier: list[Reported], reports: list[Reported], goal: Goal) -> list[Reported]:
    """Of the reports that follow ``earlier``, those that a score could rest on in the end."""
    unfinished_step = _by_step(earlier, goal)[-1] if earlier else []
    groups = _by_step([*unfinished_step, *reports], goal)
    kept: dict[object, int] = {"first": 0, "last": len(groups) - 1}
    best: dict[frozenset[str], tuple[float, float]] = {}
    for index, group in enumerate(groups):
        step = _measured_in(group, goal)
        names = frozenset(step.keys() & goal.needed)
        kept["latest", names] = index
        kept |= {("unread", name): index for report in group for name in report.unread or ()}
        kept |= {("text", name): index for report in group for name in report.texts or ()}
        if goal.score == "best" and goal.metrics[0] in names and None not in map(step.get, names):
            rank = goal.rank(step)
            if names not in best or rank < best[names]:
                best[names], kept["best", names] = rank, index
    chosen = [report for index in sorted(set(kept.values())) for report in groups[index]]
    del chosen[: len(unfinished_step)]
    # A step may hold any number of other reports, of which only each name's latest can count.
    last_with = {name: report for report in chosen for name in report.metrics}
    wanted = set(map(id, last_with.values()))
    wanted |= {id(r) for r in chosen if r.unread or r.texts or r.metrics.keys() & goal.needed}
    return [report for report in chosen if id(report) in wanted]


def thinned(curve: list[Any]) -> list[Any] | None:
    """A curve's summary, to store with the result. It is densest where schedulers decide."""
    if len(curve) <= SUMMARY_POINTS:
        return curve if len(curve) > 1 else None
    kept = np.unique(np.geomspace(1, len(curve), SUMMARY_POINTS).round().astype(int)) - 1
    return [curve[index] for index in kept]


def _by_step(reports: Sequence[Reported], goal: Goal) -> list[list[Reported]]:
    """A report that names no step begins a new one if it repeats a metric of the goal."""
    groups: list[list[Reported]] = []
    names: set[str] = set()
    step = None
    for report in reports:
        given = report.metrics.keys() & goal.needed
        numbered = report.step is not None and step is not None
        if not groups or (report.step != step if numbered else given & names):
            groups.append([])
            names, step = set(), None
        groups[-1].append(report)
        names |= given
        step = step if report.step is None else report.step
    return groups


def _measured_in(group: list[Reported], goal: Goal) -> Metrics:
    """Other metrics count only where it is certain that they belong to this step."""
    certain = (r for r in group if r.step is not None or r.metrics.keys() & goal.needed)
    return {name: value for report in certain for name, value in report.metrics.items()}


def find_constant_metrics(reports: Sequence[Reported]) -> Metrics:
    """Such as a model's size: given at no step, and once in an attempt, they describe the trial."""
    counts = Counter(
        ((report.origin or "").partition(":")[0], name)
        for report in reports
        for name in report.metrics
    )
    varying = {name for (_, name), count in counts.items() if count > 1}
    varying |= {name for report in reports if report.step is not None for name in report.metrics}
    return {
        name: v for report in reports for name, v in report.metrics.items() if name not in varying
    }


def _kind_of(text: str) -> str:
    return "text and not a number" if re.fullmatch(r"[-+]?\d*\.?\d+", text) else "not a number"


def _unread(reports: Sequence[Reported], goal: Goal) -> dict[str, str]:
    """Text that may hide the result. A later number settles it, unless any step might be best."""
    found: dict[str, str] = {}
    for report in reports:
        for name in report.metrics.keys() & found.keys():
            if goal.score == "last" or not re.match(r"\W*\d", found[name]):
                del found[name]
        found |= report.unread or {}
    return found
