"""An ``Optimizer`` that is kept in step with a study, whoever runs that study's trials."""

import math
from collections.abc import Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from grovetune.errors import SpaceExhausted
from grovetune.importers.sources import constraints_of
from grovetune.optuna.inference import Variable, active, inner_value
from grovetune.optuna.ranges import RelativeValue, clamp_value, decode_position
from grovetune.optuna.report_scale import ReportScale
from grovetune.search.optimizer import Optimizer
from grovetune.space.declared import Choice, Float, Int
from grovetune.space.values import same
from grovetune.study.trial import Cause, Trial

Config = dict[str, Any]  # by the variables' keys


class Mirror:
    """For one set of variables and constraints. Trials go by Optuna's numbers."""

    def __init__(
        self,
        variables: Sequence[Variable],
        modes: list[str],
        constraints: Sequence[str],
        scale: ReportScale,
        keywords: dict[str, Any],
        starting_trials: Sequence[FrozenTrial] = (),
    ) -> None:
        self.variables, self.constraints, self.scale = variables, constraints, scale
        self._by_key = {variable.key: variable for variable in variables}
        self._parents = {variable.when.parent for variable in variables if variable.when}
        self._metrics = [f"value {index}" for index in range(len(modes))]
        self._limits = [f"constraint {index}" for index in range(len(constraints))]
        self._running: dict[int, Trial] = {}
        searched = [variable for variable in variables if not variable.distribution.single()]
        if keywords.get("strategy") == "grid":  # positions are continuous; ConfigTrie covers them
            searched = [variable for variable in searched if not variable.is_relative]
        space = {variable.key: self._declared(variable) for variable in searched}
        self._searched = space.keys()
        self._optimizer = None
        if space:
            limits = [f"{name} <= 0" for name in self._limits]
            configs = filter(None, (self._config_of(trial, {}) for trial in starting_trials))
            self._optimizer = Optimizer(
                space, metric=self._metrics, mode=modes, outcome_constraints=limits,
                points_to_evaluate=list({repr(c): c for c in configs}.values()), **keywords,
            )  # fmt: skip

    def propose(self, number: int) -> dict[str, Any]:
        """Values by name. There are none if every config has been tried."""
        if not self._optimizer:
            return {}
        try:
            self._running[number] = trial = self._optimizer.ask()
        except SpaceExhausted:
            return {}
        values = ((self._by_key[key], value) for key, value in trial.config.items())
        return {
            v.name: RelativeValue(value) if v.is_relative else _from_ours(v.distribution, value)
            for v, value in values
        }

    def discard_trial(self, number: int) -> None:
        """Stop expecting a result from trial ``number``."""
        if self._optimizer and (trial := self._running.pop(number, None)):
            self._optimizer.end(trial, Cause.KILLED)

    def expect(self, frozen: FrozenTrial) -> None:
        """Keep away from a trial that runs elsewhere, once it has asked for all its parameters."""
        if not self._optimizer or frozen.number in self._running:
            return
        asked = all(v.optional or v.name in frozen.params for v in active(self.variables, frozen))
        if asked and (config := self._config_of(frozen, {})) is not None:
            self._running[frozen.number] = self._optimizer.adopt(config)

    def learn(self, frozen: FrozenTrial) -> None:
        if not (optimizer := self._optimizer):
            return
        trial = self._running.pop(frozen.number, None)
        config = self._config_of(frozen, trial.config if trial else {})
        if trial and not (frozen.params and same(config, trial.config)):
            optimizer.end(trial, Cause.KILLED)  # what was run is not what we proposed
            trial = None
        if config is None or not frozen.params:
            return
        trial = trial or optimizer.adopt(config)
        for step, value in sorted(frozen.intermediate_values.items()):
            optimizer.report(trial, {self._metrics[0]: self.scale(value)}, step)
        result, pruned = self._result_of(frozen), frozen.state == TrialState.PRUNED
        optimizer.tell(trial, result, stopped=pruned and result is not None)

    def _result_of(self, frozen: FrozenTrial) -> dict[str, float] | None:
        """One that is pruned with no value has failed: that is how objectives refuse a config."""
        if frozen.state == TrialState.FAIL or not frozen.values:
            return None
        values = (
            map(self.scale, frozen.values) if frozen.state == TrialState.PRUNED else frozen.values
        )
        excesses = constraints_of(frozen)
        # Optuna takes a constraint that was not set to be met.
        limits = (min(excesses.get(name, 0.0), 1e100) for name in self.constraints)
        return dict(zip(self._metrics + self._limits, [*values, *limits], strict=True))

    def _config_of(self, frozen: FrozenTrial, proposed: Config) -> Config | None:
        """None if it lies outside the space. What it never asked for cannot have mattered."""
        config: Config = {}
        for variable in self.variables:
            if variable.key not in self._searched or not self._is_on(variable, config):
                continue
            if variable.name not in frozen.params:
                config[variable.key] = proposed.get(variable.key, _middle(variable.distribution))
            elif _decodes_to_value(variable, proposed.get(variable.key), frozen):
                config[variable.key] = proposed[variable.key]
            elif (inner := inner_value(variable, frozen)) is None:
                return None
            else:
                config[variable.key] = _to_ours(variable.distribution, inner)
        return config

    def _is_on(self, variable: Variable, config: Config) -> bool:
        return all(
            config.get(key) in values for key, values in (self._when(variable) or {}).items()
        )

    def _when(self, variable: Variable) -> dict[str, list[Any]] | None:
        if variable.when is None:
            return None
        parent = self._by_key[variable.when.parent]
        return {parent.key: [_to_ours(parent.distribution, each) for each in variable.when.values]}

    def _declared(self, variable: Variable) -> Any:
        ours, when = variable.distribution, self._when(variable)
        if isinstance(ours, CategoricalDistribution):
            return Choice([_to_ours(ours, i) for i in range(len(ours.choices))], when=when)
        if variable.key in self._parents:
            return Choice(range(ours.low, ours.high + 1, ours.step), when=when)
        kind = Int if isinstance(ours.low, int) else Float
        return kind(ours.low, ours.high, log=ours.log, step=ours.step, when=when)


def _decodes_to_value(variable: Variable, position: float | None, trial: FrozenTrial) -> bool:
    """Whether ``position`` gives the trial's value. Many do if its range is discrete or single."""
    distribution = trial.distributions[variable.name]
    if position is None or not (variable.is_relative and variable.covers(distribution)):
        return False
    return bool(decode_position(distribution, position) == trial.params[variable.name])


def _is_ordered(distribution: CategoricalDistribution) -> bool:
    choices = distribution.choices
    numbers = all(type(each) in (int, float) and abs(each) < 2**53 for each in choices)
    return numbers and len(set(choices)) == len(choices)


def _to_ours(distribution: BaseDistribution, inner: float) -> Any:
    """Options go by their places, since Optuna tells apart some that we would not."""
    if isinstance(distribution, CategoricalDistribution) and not _is_ordered(distribution):
        return str(int(inner))
    return distribution.to_external_repr(inner)


def _from_ours(distribution: BaseDistribution, value: Any) -> Any:
    return distribution.choices[int(value)] if isinstance(value, str) else value


def _middle(distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return _to_ours(distribution, 0)
    low, high = distribution.low, distribution.high
    return clamp_value(
        distribution, math.sqrt(low * high) if distribution.log else (low + high) / 2
    )
