"""Working out a declared space from what a define-by-run objective has asked for so far."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from grovetune.optuna.ranges import encode_position

MOST_BRANCHES = 32  # values of an integer on which other parameters may depend
MOST_VARIANTS = 32  # ranges under one name; any more, and they are computed afresh in each trial


class Condition(NamedTuple):
    parent: str  # a variable's key
    values: frozenset[float]  # as Optuna holds them inside


@dataclass(frozen=True)
class Variable:
    """One name with one range. A name has several if each branch gives it its own."""

    key: str
    name: str
    distribution: BaseDistribution
    when: Condition | None = None
    optional: bool = False  # trials may lack it, for a reason that has not been found
    shifting: bool = False  # whether each trial computes its own range or options

    @property
    def is_relative(self) -> bool:
        """Whether its values are positions, from 0 to 1, in each trial's own range."""
        return self.shifting and not isinstance(self.distribution, CategoricalDistribution)

    def covers(self, asked: BaseDistribution) -> bool:
        ours = self.distribution
        if self.is_relative:
            return not isinstance(asked, CategoricalDistribution)
        if self.shifting and isinstance(asked, CategoricalDistribution):
            return all(choice in ours.choices for choice in asked.choices)
        return asked == ours


def active(variables: Sequence[Variable], trial: FrozenTrial) -> Iterator[Variable]:
    """Those that the trial should have, given its choices. Parents come before their children."""
    chosen: dict[str, float | None] = {}
    for variable in variables:
        if variable.when is None or chosen.get(variable.when.parent) in variable.when.values:
            chosen[variable.key] = inner_value(variable, trial)
            yield variable


def inner_value(variable: Variable, trial: FrozenTrial) -> float | None:
    """None if the trial lacks the variable, or has a value outside its range."""
    ours = variable.distribution
    try:
        if variable.is_relative and not variable.covers(ours := trial.distributions[variable.name]):
            return None
        inner = ours.to_internal_repr(trial.params[variable.name])
    except (KeyError, ValueError, TypeError):
        return None
    if not ours._contains(inner):
        return None
    return encode_position(ours, inner) if variable.is_relative else inner


def explains(variables: Sequence[Variable], trial: FrozenTrial) -> bool:
    expected = {variable.name: variable for variable in active(variables, trial)}
    asked = trial.distributions
    if not all(name in expected and expected[name].covers(asked[name]) for name in asked):
        return False
    lacking = (variable for name, variable in expected.items() if name not in asked)
    return trial.state != TrialState.COMPLETE or all(each.optional for each in lacking)


def infer(trials: Sequence[FrozenTrial]) -> list[Variable]:
    """Only a completed trial shows that a parameter was not wanted. Others may have ended first."""
    having: dict[str, list[FrozenTrial]] = defaultdict(list)
    for trial in trials:
        for name in trial.distributions:
            having[name].append(trial)
    completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    variables: list[Variable] = []
    parents: dict[str, Mapping[int, float]] = {}  # each possible one's values, by trial number
    for name, present in having.items():
        absent = [trial for trial in completed if name not in trial.distributions]
        new = _by_branch(name, present, absent, parents) or [
            _as_one(name, present, absent, parents)
        ]
        variables += new
        for variable in filter(_may_branch, new):
            values = (
                (t.number, inner_value(variable, t))
                for t in present
                if variable.covers(t.distributions[name])
            )
            parents[variable.key] = {number: v for number, v in values if v is not None}
    return variables


def _by_branch(
    name: str, present: list[FrozenTrial], absent: list[FrozenTrial], parents: dict[str, Any]
) -> list[Variable]:
    """A variable for each of a name's ranges, if earlier choices say which one is asked for."""
    groups: dict[str, list[FrozenTrial]] = defaultdict(list)  # options may be unhashable
    for trial in present:
        groups[repr(trial.distributions[name])].append(trial)
    if not 1 < len(groups) <= MOST_VARIANTS:
        return []
    variables = []
    for index, group in enumerate(groups.values()):
        others = [t for each in groups.values() if each is not group for t in each]
        if not (when := _condition(group, absent + others, parents)):
            return []
        variables.append(Variable(f"{name!r} {index}", name, group[0].distributions[name], when))
    return variables


def _as_one(
    name: str, present: list[FrozenTrial], absent: list[FrozenTrial], parents: dict[str, Any]
) -> Variable:
    spells = [each for each, _ in groupby(trial.distributions[name] for trial in present)]
    latest, when = spells[-1], _condition(present, absent, parents) if absent else None
    # Ranges that never come back are the user's edits, so the latest stands.
    edited = len(set(map(repr, spells))) == len(spells) <= max(len(present) / 3, 1)
    distribution = latest if edited else _covering([e for e in spells if type(e) is type(latest)])
    return Variable(repr(name), name, distribution, when, bool(absent) and not when, not edited)


def _condition(
    present: list[FrozenTrial], absent: list[FrozenTrial], parents: dict[str, Mapping[int, float]]
) -> Condition | None:
    """Of the choices that tell the two apart, the one that needs the fewest values to."""
    found = []
    for key, values in parents.items():
        if all(trial.number in values for trial in present):
            needed = frozenset(values[trial.number] for trial in present)
            if not any(values.get(trial.number) in needed for trial in absent):
                found.append(Condition(key, needed))
    return min(found, key=lambda condition: len(condition.values), default=None)


def _covering(distributions: list[Any]) -> BaseDistribution:
    """The union of categoricals' options, or the range of relative positions for numbers."""
    last = distributions[-1]
    if isinstance(last, CategoricalDistribution):
        choices = {repr(choice): choice for each in distributions for choice in each.choices}
        return CategoricalDistribution(list(choices.values()))
    return FloatDistribution(0.0, 1.0)


def _may_branch(variable: Variable) -> bool:
    ours = variable.distribution
    if isinstance(ours, FloatDistribution) or ours.single():
        return False
    return (
        not isinstance(ours, IntDistribution) or (ours.high - ours.low) / ours.step < MOST_BRANCHES
    )
