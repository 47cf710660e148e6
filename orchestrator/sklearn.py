"""``GroveSearchCV``, for scikit-learn."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV
from sklearn.utils import check_random_state

from grovetune.errors import InputError, SpaceExhausted
from grovetune.search.optimizer import Optimizer
from grovetune.space.declared import Choice, Declared
from grovetune.space.parameters import varies
from grovetune.space.reading import template_of
from grovetune.space.scipy_distributions import is_distribution
from grovetune.space.values import plain, same
from grovetune.study.goal import MOST_OBJECTIVES
from grovetune.study.trial import Trial

__all__ = ["GroveSearchCV"]

USUAL_FOLDS = 5
NUMBER_TYPES = int, float, np.integer, np.floating
BRANCH = ""  # the key of a choice between spaces, which adds nothing to the names inside
PADDING = " "  # the key of a constant that no estimator receives

Candidate = dict[str, Any]


class GroveSearchCV(RandomizedSearchCV):
    """``RandomizedSearchCV``, with each candidate chosen from the scores of those before it.

    A space may also hold grovetune's, Tune's and Optuna's ranges. With several scorers, the one
    that ``refit`` names is maximised, or else all of them at once.
    """

    def _run_search(
        self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any = None
    ) -> None:
        """scikit-learn passes ``callback_ctx`` from version 1.9."""
        reader = _SpaceReader(self.param_distributions)
        if callback_ctx is None:
            self._search_space(reader.space, evaluate_candidates)
            return
        context = callback_ctx.subcontext(
            task_name="search",
            max_subtasks=min(self.n_iter, reader.grid_size) * self.n_splits_,
            sequential_subtasks=False,
        )
        context.call_on_fit_task_begin(estimator=self)
        evaluate = partial(evaluate_candidates, callback_ctx=_SharedContext(context))
        self._search_space(reader.space, evaluate)
        context.call_on_fit_task_end(estimator=self)

    def _search_space(self, space: dict[str, Any], evaluate_candidates: Callable[..., Any]) -> None:
        if not varies(template := template_of(space)):
            evaluate_candidates([_decode_config(template)])
            self._warn_if_exhausted(1)
            return
        seed = int(check_random_state(self.random_state).randint(2**31))
        splits = _SameSplits(self.cv) if hasattr(self.cv, "split") else None
        self._rounds = _Rounds(folds=self.cv if isinstance(self.cv, int) else USUAL_FOLDS)
        try:
            self._search(_Search(space, seed, self.refit), partial(evaluate_candidates, cv=splits))
            self._finish()
        finally:
            del self._rounds

    def _search(self, search: "_Search", evaluate: Callable[..., Any]) -> None:
        """A round has just enough fits for every job, since small ones give the best search."""
        rounds, jobs = self._rounds, effective_n_jobs(self.n_jobs)
        while candidates := search.ask(
            min(math.ceil(jobs / rounds.folds), self.n_iter - len(rounds.tried))
        ):
            places = range(len(rounds.tried), len(rounds.tried) + len(candidates))
            rounds.tried += candidates
            try:
                with warnings.catch_warnings():  # it would list every score, in every round
                    warnings.filterwarnings("ignore", "One or more of the .* non-finite")
                    results = evaluate(candidates)
            except ValueError as error:
                # scikit-learn gives up if all the fits of one call fail, and stores none of them.
                if self.error_score == "raise" or "fits failed" not in str(error)[:50]:
                    raise
                rounds.failure, results = error, None
                rounds.failed.update(places)
            search.tell(results, places)

    def _finish(self) -> None:
        rounds = self._rounds
        if rounds.failure and not rounds.fits:
            raise rounds.failure
        if rounds.failure:
            warnings.warn(
                f"All the fits of {len(rounds.failed)} candidates failed, so their score is "
                f"{self.error_score}. The last said:{rounds.failure}",
                FitFailedWarning,
                stacklevel=2,
            )
        kept = rounds.results  # by scikit-learn too, and it lacks any failures at the end
        kept.update(self._format_results([], rounds.folds, rounds.fits))
        self._warn_if_exhausted(len(rounds.tried))

    def _warn_if_exhausted(self, candidate_count: int) -> None:
        if candidate_count < self.n_iter:
            warnings.warn(
                f"The total space of parameters {candidate_count} is smaller than "
                f"n_iter={self.n_iter}. Running {candidate_count} iterations.",
                stacklevel=2,
            )

    def _format_results(self, candidates: Any, n_splits: int, out: Any, more: Any = None) -> Any:
        """With a row for each candidate whose fits all failed."""
        if not (rounds := vars(self).get("_rounds")):
            return super()._format_results(candidates, n_splits, out, more)
        blank: dict[str, Any] = dict(out[0], fit_time=0.0, score_time=0.0)
        for key in blank.keys() & {"test_scores", "train_scores"}:
            several = isinstance(blank[key], dict)
            blank[key] = (
                dict.fromkeys(blank[key], self.error_score) if several else self.error_score
            )
        real, places = iter(out), range(len(rounds.tried))
        fits = [
            blank if at in rounds.failed else next(real) for at in places for _ in range(n_splits)
        ]
        rounds.folds, rounds.fits = n_splits, out
        rounds.results = super()._format_results(list(rounds.tried), n_splits, fits, more)
        return rounds.results


@dataclass
class _Rounds:
    folds: int
    tried: list[Candidate] = field(default_factory=list)
    failed: set[int] = field(default_factory=set)  # places in that which scikit-learn lacks
    failure: ValueError | None = None
    fits: list[Any] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> Any:
        """scikit-learn sends the search to each job, which needs none of this."""
        return _Rounds, (self.folds,)


class _Search:
    """What a callable scorer measures shows only in its first results, so those come first."""

    def __init__(self, space: dict[str, Any], seed: int, refit: Any) -> None:
        self._space, self._seed, self._refit = space, seed, refit
        self._optimizer = Optimizer(space, mode="max", seed=seed)
        self._columns: list[str] = []
        self._asked: list[Trial] = []

    def ask(self, count: int) -> list[Candidate]:
        self._asked = []
        try:
            while len(self._asked) < count:
                self._asked.append(self._optimizer.ask())
        except SpaceExhausted:
            pass
        return [_decode_config(trial.config) for trial in self._asked]

    def tell(self, results: Mapping[str, Any] | None, places: range) -> None:
        if results and not self._columns:
            self._choose_columns(results)
        for trial, place in zip(self._asked, places, strict=True):
            self._optimizer.tell(trial, results and [results[k][place] for k in self._columns])

    def _choose_columns(self, results: Mapping[str, Any]) -> None:
        means = [name for name in results if name.startswith("mean_test_")]
        named = f"mean_test_{self._refit}"
        self._columns = [named] if named in means else means[:MOST_OBJECTIVES]
        if len(self._columns) > 1:
            earlier = self._optimizer.results.trials
            modes = ["max"] * len(self._columns)
            self._optimizer = Optimizer(self._space, mode=modes, seed=self._seed)
            for trial in earlier[: -len(self._asked)]:
                self._optimizer.add(trial.config, None)
            self._asked = [self._optimizer.adopt(trial.config) for trial in self._asked]


class _SameSplits:
    """A splitter that shuffles with no seed would give each round folds of its own."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[Any] | None = None

    def split(self, *data: Any, **more: Any) -> Iterator[Any]:
        if self._splits is None:
            self._splits = list(self._splitter.split(*data, **more))
        return iter(self._splits)


class _SharedContext:
    """A callback context for all rounds. scikit-learn numbers each round's tasks from 0."""

    def __init__(self, context: Any) -> None:
        self._context, self._task_ids = context, itertools.count()

    def subcontext(self, **keywords: Any) -> Any:
        return self._context.subcontext(**keywords | {"task_id": next(self._task_ids)})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


@dataclass(frozen=True, eq=False)
class _Opaque:
    """An option that the optimizer must not inspect, rebuild, or confuse with an equal one."""

    value: Any = field(repr=False)
    index: int


class _DrawsOnly:
    """Exposes only ``rvs``, which is all that scikit-learn requires of a distribution."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution

    def rvs(self, random_state: Any) -> Any:
        return self._distribution.rvs(random_state=random_state)


class _SpaceReader:
    """Converts ``param_distributions``. A list is a choice, and so is a list of such spaces."""

    def __init__(self, distributions: Any) -> None:
        spaces = [distributions] if isinstance(distributions, Mapping) else list(distributions)
        for each in spaces:
            if not isinstance(each, Mapping):
                raise TypeError(f"param_distributions contains {each!r}; give a dict or dicts")
        self._has_rvs = any(hasattr(v, "rvs") for each in spaces for v in each.values())
        self._opaque: dict[tuple[str, str], list[_Opaque]] = {}  # by name and repr
        self._scalar_types: dict[tuple[str, Any], str] = {}  # by name and value
        self._indices = itertools.count()
        self.grid_size: float = 0  # an upper bound on the number of candidates
        branches = [self._read_branch(each) for each in spaces]
        self.space = branches[0] if len(branches) == 1 else {BRANCH: Choice(branches)}

    def _read_branch(self, space: Mapping[str, Any]) -> dict[str, Any]:
        branch, sizes = {}, []
        for name, given in space.items():
            if (options := self._list_options(name, given)) is None:
                branch[name] = self._read_distribution(name, given)
                sizes.append(math.inf)
            else:
                options = [self._encode_option(name, option) for option in options]
                branch[name] = Choice(options) if len(options) > 1 else options[0]
                has_parameter = any(isinstance(option, Declared) for option in options)
                sizes.append(math.inf if has_parameter else len(options))
        for name, parameter in branch.items():
            if isinstance(parameter, Declared) and isinstance(parameter.when, Mapping):
                when = {k: self._encode_condition(k, v) for k, v in parameter.when.items()}
                branch[name] = replace(parameter, when=when)
        self.grid_size += math.prod(sizes)
        # Tune reserves a dict whose only key is one of these.
        return branch | {PADDING: None} if set(branch) in ({"eval"}, {"grid_search"}) else branch

    def _list_options(self, name: str, given: Any) -> list[Any] | None:
        """The items of anything that scikit-learn would index. None for other objects."""
        if hasattr(given, "rvs") or not hasattr(given, "__len__"):
            return None
        if isinstance(given, str) and not self._has_rvs:  # as ParameterGrid refuses it
            return None
        if isinstance(given, Mapping) and varies(template_of({PADDING: dict(given)})):
            return None
        if not len(given):
            raise InputError(f"{name} is an empty list; give it at least one value")
        try:
            return [given[index] for index in range(len(given))]
        except (TypeError, KeyError):
            return None

    def _read_distribution(self, name: str, given: Any) -> Any:
        if hasattr(given, "rvs"):
            # Only SciPy's quantile functions are known to take arrays and to agree with rvs.
            from_scipy = any(k.__module__.startswith("scipy.") for k in type(given).__mro__)
            return given if from_scipy and is_distribution(given) else _DrawsOnly(given)
        if not varies(template_of({name: given, PADDING: None})) and not hasattr(given, "low"):
            raise TypeError(f"{name} is {given!r}; give a list of values, or a distribution")
        return given

    def _encode_option(self, name: str, option: Any) -> Any:
        """Scalars stay as they are, so that numbers are ordered, unless 1, 1.0 and True meet."""
        if isinstance(option, Declared):  # no estimator takes one, so it is a nested parameter
            return option
        is_number = isinstance(option, NUMBER_TYPES) and -(2**63) < option < 2**63
        if is_number or option is None or isinstance(option, str):
            kind = type(option.item() if isinstance(option, np.generic) else option).__name__
            if self._scalar_types.setdefault((name, option), kind) == kind:
                return option
        known = self._opaque.setdefault((name, repr(option)), [])
        if not (opaque := next((each for each in known if same(each.value, option)), None)):
            known.append(opaque := _Opaque(option, next(self._indices)))
        return opaque

    def _encode_condition(self, parent: str, values: Any) -> list[Any]:
        """``when`` names options by their labels, so an opaque option needs its wrapper's."""
        options = [o for (name, _), known in self._opaque.items() if name == parent for o in known]
        labels = []
        for value in values if isinstance(values, list | tuple | set | range) else [values]:
            matches = [
                plain(each) for each in options if repr(plain(each.value)) == repr(plain(value))
            ]
            labels += matches or [value]
        return labels


def _decode_config(config: Mapping[str, Any]) -> Candidate:
    return {
        name: value.value if isinstance(value, _Opaque) else value
        for name, value in config.get(BRANCH, config).items()
        if name != PADDING
    }
