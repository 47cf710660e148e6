"""Kinds of failure, and the parts of the space that they lie in."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from grovetune.analysis.overview import Overview, evenly
from grovetune.space.space import Slot
from grovetune.strategies.arrays import Array
from grovetune.study.trial import Trial

FEWEST_FAILURES, MOST_CONSIDERED = 2, 1000  # the search keeps away after only two
MOST_PLACED = 10  # kinds
MOSTLY = 0.8  # of a kind's failures lie in its place, and as many of the trials there fail
# The log likelihood ratio that a limit needs, beyond half the log of the number that were tried.
EVIDENCE, FROM_FEW = 4.0, 6.0  # and with under 4 failures
# Sizes and addresses vary within one kind of error. A code or a signal is what names its kind.
_NUMBER = re.compile(
    r"((?:code|signal|errno|status|error)[ :=]*-?\d+)|0x[0-9a-f]+|\d[\d.,]*(?:e[+-]?\d+)?", re.I
)


class Limit(NamedTuple):
    name: str
    relation: str  # "<=", ">=" or "="
    value: Any


class Place(NamedTuple):
    limits: list[Limit]
    failed: int  # of the trials inside it
    inside: int
    failed_elsewhere: int


class Kind(NamedTuple):
    trials: list[Trial]
    place: Place | None


def kinds(overview: Overview) -> list[Kind]:
    """Failed trials by their errors, the largest group first."""
    groups = defaultdict(list)
    for trial in overview.trials:
        if trial.status == "failed":
            groups[_NUMBER.sub(lambda found: found[1] or "N", trial.error or "")].append(trial)
    return [
        Kind(trials, _place_of(overview, trials) if rank < MOST_PLACED else None)
        for rank, trials in enumerate(sorted(groups.values(), key=len, reverse=True))
    ]


def _place_of(overview: Overview, failures: list[Trial]) -> Place | None:
    """One or two limits that set these apart from the trials that gave a result, if any do."""
    sound = [trial for trial in overview.ended if trial.value is not None]
    if min(len(failures), len(sound)) < FEWEST_FAILURES:
        return None
    trials = sorted(
        evenly(failures, MOST_CONSIDERED) + evenly(sound, MOST_CONSIDERED), key=lambda t: t.id
    )
    failed, points = np.array([t.status == "failed" for t in trials]), overview.points(trials)
    points = np.where(overview.space.cube.active(points), points, np.nan)
    inside, limits, evidence = np.ones(len(trials), bool), [], 0.0
    needed = EVIDENCE if len(failures) >= 4 else FROM_FEW
    for _ in range(2):
        gain, slot, relation, row = max(
            (
                _best_cut(slot, points[:, slot.column], failed, inside)
                for slot in overview.space.slots
            ),
            key=lambda cut: cut[0],
        )
        if gain - evidence < needed + math.log(inside.sum() * len(overview.space.slots)) / 2:
            break
        limits.append(Limit(slot.name, relation, trials[row].params[slot.name]))
        inside &= _meets(points[:, slot.column], relation, points[row, slot.column])
        evidence = gain
    # In an outage everything fails, wherever the search happens to be.
    first, *_, last = np.flatnonzero(failed)
    if not limits or evidence <= _evidence(failed.sum(), last - first + 1, failed):
        return None
    hits, misses = (sum(_holds(limits, t) for t in each) for each in (failures, sound))
    is_sharp = hits >= MOSTLY * max(len(failures), hits + misses)
    return Place(limits, hits, hits + misses, len(failures) - hits) if is_sharp else None


def _best_cut(
    slot: Slot, positions: Array, failed: Array, inside: Array
) -> tuple[float, Slot, str, int]:
    rows = np.flatnonzero(inside & ~np.isnan(positions))
    if not len(rows):
        return 0.0, slot, "=", 0
    _, first, level = np.unique(positions[rows], return_index=True, return_inverse=True)
    counts = np.array([np.bincount(level, failed[rows]), np.bincount(level)])
    cuts = {"=": counts}
    if not slot.parameter.axis.unordered:
        cuts = {"<=": counts.cumsum(axis=1), ">=": counts[:, ::-1].cumsum(axis=1)[:, ::-1]}
    gains = {relation: _evidence(hits, sizes, failed) for relation, (hits, sizes) in cuts.items()}
    relation = max(gains, key=lambda each: gains[each].max())
    return gains[relation].max(), slot, relation, rows[first[gains[relation].argmax()]]


def _evidence(hits: Any, size: Any, failed: Array) -> Any:
    """The log likelihood ratio for a group's failing more often than the rest."""

    def likelihood(some: Any, of: Any) -> Any:
        return sum(n * np.log(np.maximum(n, 1) / np.maximum(of, 1)) for n in (some, of - some))

    total, count = failed.sum(), len(failed)
    apart = likelihood(hits, size) + likelihood(total - hits, count - size)
    return np.where(hits * count > total * size, apart - likelihood(total, count), 0.0)


def _meets(value: Any, relation: str, limit: Any) -> Any:
    return (
        value <= limit
        if relation == "<="
        else value >= limit
        if relation == ">="
        else value == limit
    )


def _holds(limits: list[Limit], trial: Trial) -> bool:
    return all(n in trial.params and _meets(trial.params[n], r, v) for n, r, v in limits)
