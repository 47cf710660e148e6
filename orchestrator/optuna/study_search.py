"""One study's search: a model for each assignment of fixed parameters, and no repeated configs."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import CategoricalDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from grovetune.optuna.config_trie import ConfigTrie
from grovetune.optuna.fixed_params import find_overridden_params, get_enqueued_params
from grovetune.optuna.follower import Follower, TrialCursor
from grovetune.optuna.ranges import (
    RelativeValue,
    clamp_value,
    count_values,
    decode_position,
    iterate_values,
)

MIN_FIXED_TRIALS = 3  # with one assignment of fixed parameters, before it gets its own model
MAX_FIXED_MODELS = 32  # the least recently used is evicted
MAX_REDRAWS = 8  # of a continuous value that would repeat a config


@dataclass
class _Proposal:
    values: dict[str, Any]
    fixed: dict[str, Any]
    sampled_names: set[str] = field(default_factory=set)


class StudySearch:
    """All of its state is derived from the study's storage. It is not thread-safe."""

    def __init__(self, study: Study, seed: int | None, keywords: dict[str, Any]) -> None:
        # A Hyperband pruner passes a study that shows only one bracket's trials.
        self._storage, self._study_id = study._storage, study._study_id
        self._modes = ["max" if d == StudyDirection.MAXIMIZE else "min" for d in study.directions]
        self._seed, self._keywords = seed, keywords
        self.follower = Follower({}, self._modes, seed, keywords)
        self._fixed_followers: dict[str, Follower] = {}
        self._fixed_counts: Counter[str] = Counter()
        self._cursor, self._trie = TrialCursor(), ConfigTrie()
        self._proposals: dict[int, _Proposal] = {}
        self._overridden: dict[str, Any] = {}  # in the last finished trial that we sampled for

    def follows(self, study: Study) -> bool:
        return study._storage is self._storage and study._study_id == self._study_id

    def sample_value(
        self,
        trial: FrozenTrial,
        name: str,
        distribution: Any,
        wrapper_params: dict[str, Any] | None,
    ) -> Any:
        """``wrapper_params`` are fixed by wrapping samplers. If None, they are inferred."""
        if trial.number not in self._proposals:
            self._proposals[trial.number] = self._create_proposal(trial, wrapper_params)
        proposal = self._proposals[trial.number]
        proposal.sampled_names.add(name)
        proposal.fixed = {k: v for k, v in proposal.fixed.items() if k != name}
        candidates = self._generate_candidates(trial.number, name, distribution, proposal.values)
        return self._trie.reserve_value(trial, name, distribution, candidates, proposal.fixed)

    def _create_proposal(
        self, trial: FrozenTrial, wrapper_params: dict[str, Any] | None
    ) -> _Proposal:
        trials = self._storage.get_all_trials(self._study_id, deepcopy=False)
        for update in self._cursor.read_updates(trials):
            self._trie.add_trial(update)
            if update.state.is_finished() and (done := self._proposals.pop(update.number, None)):
                self._overridden = find_overridden_params(update, done.sampled_names)
        if wrapper_params is None:
            wrapper_params = self._overridden | find_overridden_params(trial, ())
        fixed = dict(sorted((wrapper_params | get_enqueued_params(trial)).items()))
        return _Proposal(self._get_follower(fixed).propose_values(trials, trial.number), fixed)

    def _get_follower(self, fixed: dict[str, Any]) -> Follower:
        key, followers = repr(fixed), self._fixed_followers
        self._fixed_counts[key] += 1
        if not fixed or self._fixed_counts[key] < MIN_FIXED_TRIALS:
            return self.follower
        follower = followers.pop(key, None)
        followers[key] = follower or Follower(fixed, self._modes, self._seed, self._keywords)
        if len(followers) > MAX_FIXED_MODELS:
            oldest = next(iter(followers))
            del followers[oldest], self._fixed_counts[oldest]
        return followers[key]

    def _generate_candidates(
        self, number: int, name: str, distribution: Any, proposed: dict[str, Any]
    ) -> Iterator[Any]:
        """Values in order of preference: the proposed one, or else a random one, comes first."""
        value = proposed.get(name)
        if isinstance(distribution, CategoricalDistribution):
            if name in proposed and value in distribution.choices:
                yield value
            indices = self._create_generator(number, name).permutation(len(distribution.choices))
            yield from (distribution.choices[index] for index in indices)
            return
        if isinstance(value, RelativeValue):
            value = decode_position(distribution, value.position)
        elif isinstance(value, int | float):
            value = clamp_value(distribution, value)
        else:
            value = decode_position(distribution, self._create_generator(number, name).random())
        yield value
        if count_values(distribution) < math.inf:
            yield from iterate_values(distribution, value)
        else:
            positions = self._create_generator(number, name).random(MAX_REDRAWS).tolist()
            yield from (decode_position(distribution, position) for position in positions)

    def _create_generator(self, number: int, name: str) -> np.random.Generator:
        """Processes that share a seed must not draw alike, so the trial number is part of it."""
        seed = self._seed
        return np.random.default_rng(seed if seed is None else [seed, number, *name.encode()])
