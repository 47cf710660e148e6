"""Our search as an Optuna sampler. The study's storage is its only memory."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from grovetune.errors import InputError
from grovetune.optuna.fixed_params import read_wrapper_params
from grovetune.optuna.study_search import StudySearch
from grovetune.search.keywords import Keywords

KEYWORDS = ("strategy", "acquisition", "options")  # the rest are the study's own business


class GroveSampler(BaseSampler):
    """``optuna.create_study(sampler=GroveSampler())``, with the objective unchanged.

    It takes ``strategy``, ``acquisition`` and ``options`` as ``Optimizer`` does, and
    ``constraints_func`` as Optuna's own samplers do.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        **keywords: Any,
    ) -> None:
        for name in sorted(keywords.keys() - set(KEYWORDS)):
            raise InputError(
                f"{name} is not a keyword of GroveSampler; use seed, constraints_func, "
                f"{', '.join(KEYWORDS)}"
            )
        Keywords.of({**keywords, "seed": seed})
        self._seed, self._constraints_func, self._keywords = seed, constraints_func, keywords
        self._lock = threading.Lock()
        self._search: StudySearch | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"seed": self._seed, "constraints_func": self._constraints_func, **self._keywords}

    def __setstate__(self, state: dict[str, Any]) -> None:
        GroveSampler.__init__(self, **state)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Optuna's relative space cannot hold conditions. A trial's values are chosen together
        all the same, when it asks for its first."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {k: self.sample_independent(study, trial, k, v) for k, v in search_space.items()}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        wrapper_params = read_wrapper_params(study.sampler, self)
        with self._lock:
            if not (self._search and self._search.follows(study)):
                self._search = StudySearch(study, self._seed, self._keywords)
            return self._search.sample_value(trial, param_name, param_distribution, wrapper_params)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Store the result of ``constraints_func`` where Optuna's own samplers do."""
        if not self._constraints_func or state not in (TrialState.COMPLETE, TrialState.PRUNED):
            return
        constraints = None  # Optuna's marker for a trial whose constraints_func raised
        try:
            excesses = tuple(map(float, self._constraints_func(trial)))
            if any(map(math.isnan, excesses)):
                raise InputError(
                    f"constraints_func returned {excesses} for trial {trial.number}; "
                    "return numbers that are not NaN"
                )
            constraints = excesses
        finally:
            study._storage.set_trial_system_attr(trial._trial_id, "constraints", constraints)
