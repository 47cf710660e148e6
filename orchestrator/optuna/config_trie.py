"""The configs that have been tried, as a prefix tree in the order of the objective's requests.

It needs no model of the space: the same values so far lead to the same next request.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from grovetune.optuna.ranges import compute_key, count_values, iterate_values

# Consecutive completed trials with a new continuous name, after which it is presumed to have been
# added to the objective rather than to belong to a branch.
ADDED_NAME_STREAK = 8


@dataclass(frozen=True)
class _Record:
    number: int
    params: dict[str, Any]
    distributions: dict[str, BaseDistribution]
    state: TrialState
    interrupted: bool = False  # whether it may have ended before its last request


@dataclass(eq=False)
class _Node:
    name: str | None = None  # of the next request; None at a leaf
    distribution: Any = None
    children: dict[float | None, "_Node"] = field(default_factory=dict)
    records: dict[int, _Record] = field(default_factory=dict)  # that end here, by trial number


@dataclass
class _NewName:
    """A name that every completed trial since ``first_number`` has requested."""

    first_number: int
    continuous: bool
    streak: int = 0
    confirmed: bool = False  # it has extended a config that had completed without it

    @property
    def is_added(self) -> bool:
        return self.confirmed or (self.continuous and self.streak >= ADDED_NAME_STREAK)


class ConfigTrie:
    """Finds values that lead to an untried config. Running trials count as tried."""

    def __init__(self) -> None:
        self._root = _Node()
        self._nodes: dict[int, _Node] = {}  # where each trial's record is, by trial number
        self._replacements: dict[tuple[str, Any], Any] = {}  # edited ranges, by name and old range
        self._known_names: set[str] = set()
        self._new_names: dict[str, _NewName] = {}
        self._has_continuous = False
        self._first_valid_number = 0  # earlier trials lack a name that has since been added
        self._fixed: Mapping[str, Any] = {}
        self._exhausted: set[_Node] = set()  # a cache, valid for self._fixed

    def add_trial(self, trial: FrozenTrial) -> None:
        """Insert a trial, or update one that was running."""
        node = self._nodes.get(trial.number)
        previous = node and node.records.get(trial.number)
        # A value is reserved before Optuna stores it, so a running trial's record may be newer.
        outdated = previous and len(previous.params) >= len(trial.params)
        if not trial.params or (outdated and not trial.state.is_finished()):
            return
        pruned = trial.state == TrialState.PRUNED and bool(trial.intermediate_values)
        record = _Record(
            trial.number, dict(trial.params), dict(trial.distributions), trial.state,
            interrupted=pruned or trial.state == TrialState.FAIL,
        )  # fmt: skip
        self._register_names(record)
        self._insert(record, self._root, set())
        if trial.state == TrialState.COMPLETE:
            for name in self._new_names.keys() - trial.params.keys():
                del self._new_names[name]
            for new_name in self._new_names.values():
                new_name.streak += 1
            self._update_first_valid_number()

    def reserve_value(
        self,
        trial: FrozenTrial,
        name: str,
        distribution: BaseDistribution,
        candidates: Iterator[Any],
        fixed: Mapping[str, Any],
    ) -> Any:
        """The first of ``candidates`` that leads to an untried config with the ``fixed`` values.

        If there is none, the first of all. The trial is recorded as running with that value.
        """
        if repr(fixed) != repr(self._fixed):
            self._fixed, self._exhausted = fixed, set()
        node, used_names = self._root, set[str]()
        for each, each_distribution in trial.distributions.items():
            self._set_request(node, each, each_distribution, used_names)
            node = self._descend(node, trial.params[each])
            used_names.add(each)
        params, distributions = dict(trial.params), {**trial.distributions, name: distribution}
        record = _Record(trial.number, params, distributions, TrialState.RUNNING)
        self._register_names(record)
        self._set_request(node, name, distribution, used_names)

        def is_untried(value: Any) -> bool:
            return not self._is_exhausted(node.children.get(compute_key(distribution, value)))

        value = next(candidates)
        if not (is_untried(value) or self._is_exhausted(node)):
            value = next(filter(is_untried, candidates), value)
        params[name] = value
        self._insert(record, node, used_names)
        return value

    def _is_exhausted(self, node: _Node | None) -> bool:
        if node is None:
            return False
        if node in self._exhausted:
            return True
        if node.name is None:
            return self._is_final(node)
        distribution = node.distribution
        if not isinstance(distribution, CategoricalDistribution):
            distribution = self._replacements.get((node.name, distribution), distribution)
        if node.name in self._fixed and not distribution.single():
            values = iter([self._fixed[node.name]])
        elif count_values(distribution) == math.inf:
            return False
        else:
            values = iterate_values(distribution)
        for value in values:
            if not self._is_exhausted(node.children.get(compute_key(distribution, value))):
                return False
        self._exhausted.add(node)
        return True

    def _is_final(self, leaf: _Node) -> bool:
        """Whether a leaf is a whole config.

        A finite space is exhausted eventually, and then interrupted trials are repeated. In an
        infinite one they get one retry, so that a transient failure cannot exclude a branch.
        """
        has_interrupted = False
        for record in reversed(leaf.records.values()):
            if record.number >= self._first_valid_number:
                if has_interrupted or not (record.interrupted and self._has_continuous):
                    return True
                has_interrupted = True
        return False

    def _insert(self, record: _Record, node: _Node, used_names: set[str]) -> None:
        """Insert below ``node``, whose path has ``used_names``, in the trie's order of names."""
        if previous := self._nodes.get(record.number):
            previous.records.pop(record.number, None)
        used_names = set(used_names)
        remaining = {k: v for k, v in record.distributions.items() if k not in used_names}
        while remaining:
            name = node.name if node.name in remaining else next(iter(remaining))
            assert name is not None
            self._set_request(node, name, remaining.pop(name), used_names)
            node = self._descend(node, record.params[name])
            used_names.add(name)
        if previous and node.name is not None and record.state == TrialState.COMPLETE:
            node.name, node.children = None, {}  # the next request was removed from the objective
        node.records[record.number] = record
        self._nodes[record.number] = node

    def _descend(self, node: _Node, value: Any) -> _Node:
        self._exhausted.discard(node)
        return node.children.setdefault(compute_key(node.distribution, value), _Node())

    def _set_request(self, node: _Node, name: str, distribution: Any, used_names: set[str]) -> None:
        """Record the request that follows ``node``, and adapt if it contradicts earlier trials."""
        if node.name is None:
            completed = any(each.state == TrialState.COMPLETE for each in node.records.values())
            if completed and name in self._new_names:
                self._new_names[name].confirmed = True
                self._update_first_valid_number()
        elif node.name != name:  # another order of requests, or an edited objective
            records = [each for each in _collect_records(node) if name in each.params]
            # Ranges that differed in the previous order may have been computed, not edited.
            self._replacements = {k: v for k, v in self._replacements.items() if k[0] != node.name}
            node.name, node.children = None, {}
            self._exhausted.clear()
            for record in sorted(records, key=lambda each: each.number):
                self._nodes.pop(record.number, None)
                node.name, node.distribution = name, record.distributions[name]
                self._insert(record, node, used_names)
        elif node.distribution != distribution:
            self._exhausted.clear()
            if CategoricalDistribution not in (type(node.distribution), type(distribution)):
                self._replacements[name, node.distribution] = distribution
                self._replacements.pop((name, distribution), None)
        node.name, node.distribution = name, distribution

    def _register_names(self, record: _Record) -> None:
        for name in record.distributions.keys() - self._known_names:
            continuous = count_values(record.distributions[name]) == math.inf
            self._known_names.add(name)
            self._new_names[name] = _NewName(record.number, continuous)
            if continuous and not self._has_continuous:
                self._has_continuous = True
                self._exhausted.clear()

    def _update_first_valid_number(self) -> None:
        numbers = (each.first_number for each in self._new_names.values() if each.is_added)
        if (number := max(numbers, default=0)) != self._first_valid_number:
            self._first_valid_number = number
            self._exhausted.clear()


def _collect_records(node: _Node) -> Iterator[_Record]:
    pending = list(node.children.values())
    while pending:
        descendant = pending.pop()
        pending += descendant.children.values()
        yield from descendant.records.values()
