"""Our optimizer and Optuna's samplers behind one interface, each on its default settings."""

import math
import warnings
from typing import Any

import optuna
from ray.tune.search import sample

from grovetune import Optimizer
from grovetune.optuna import GroveSampler
from grovetune.study.goal import Goal

Config = dict[str, Any]

SAMPLERS = {
    "optuna-tpe": optuna.samplers.TPESampler,
    "optuna-gp": optuna.samplers.GPSampler,
    "optuna-cmaes": optuna.samplers.CmaEsSampler,
    "grove-sampler": GroveSampler,
}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class Ours:
    """``name`` is a strategy, an acquisition, or "bonsai" for the default with defaults."""

    def __init__(
        self, name: str, space: Config, seed: int, defaults: Config | None = None, **keywords: Any
    ) -> None:
        kind = "acquisition" if name in ("logei", "ucb", "thompson", "ovr", "rovr") else "strategy"
        keywords |= {"defaults": defaults} if name == "bonsai" else {kind: name}
        if name == "random":
            keywords.pop("options", None)
        self.optimizer = Optimizer(space, seed=seed, **keywords)

    def ask(self) -> tuple[Any, Config]:
        trial = self.optimizer.ask()
        return trial, trial.config

    def tell(self, handle: Any, result: Any) -> None:
        self.optimizer.tell(handle, result)

    def add(self, config: Config, result: Any) -> None:
        self.optimizer.add(config, result)


class Optuna:
    def __init__(self, name: str, space: Config, seed: int, **keywords: Any) -> None:
        self._space = space
        self._goal = goal = Goal.of(
            keywords.get("metric"),
            keywords.get("mode"),
            keywords.get("outcome_constraints", ()),
            "last",
        )
        more = {"constraints_func": lambda trial: trial.user_attrs["excess"]} if goal.bounds else {}
        sampler = SAMPLERS[name](seed=seed, **more)
        self._study = optuna.create_study(
            sampler=sampler, directions=["minimize"] * len(goal.metrics)
        )

    def ask(self) -> tuple[Any, Config]:
        trial = self._study.ask()
        return trial, _suggest(trial, self._space, "")

    def tell(self, handle: Any, result: Any) -> None:
        metrics, count = self._goal.read(result).metrics, len(self._goal.metrics)
        if self._goal.fault(metrics):
            handle.set_user_attr("excess", [math.inf] * len(self._goal.bounds))
            self._study.tell(handle, state=optuna.trial.TrialState.FAIL)
            return
        outcome = self._goal.outcome(metrics)
        handle.set_user_attr("excess", outcome[count:])
        self._study.tell(handle, outcome[:count])

    def add(self, config: Config, result: float) -> None:
        """For a flat space of uniform floats."""
        ranges = {
            f"/{name}": optuna.distributions.FloatDistribution(d.lower, d.upper)
            for name, d in self._space.items()
        }
        params = {f"/{name}": value for name, value in config.items()}
        self._study.add_trial(
            optuna.trial.create_trial(params=params, distributions=ranges, value=result)
        )


def player(name: str, space: Config, seed: int = 0, **keywords: Any) -> Ours | Optuna:
    return (Optuna if name in SAMPLERS else Ours)(name, space, seed, **keywords)


def _suggest(trial: Any, node: Any, name: str) -> Any:
    """Walk a Tune space as an Optuna user's objective would."""
    if isinstance(node, dict):
        return {key: _suggest(trial, item, f"{name}/{key}") for key, item in node.items()}
    if isinstance(node, sample.Categorical):
        count = len(node.categories)
        if all(isinstance(option, int | float) for option in node.categories):
            index = trial.suggest_int(name, 0, count - 1)  # ordered, as it is for us
        else:
            index = trial.suggest_categorical(name, list(range(count)))
        return _suggest(trial, node.categories[index], f"{name}/{index}")
    if not isinstance(node, sample.Domain):
        return node
    log = isinstance(node.get_sampler(), sample.LogUniform)
    if isinstance(node, sample.Integer):
        return trial.suggest_int(name, node.lower, node.upper - 1, log=log)
    return trial.suggest_float(name, node.lower, node.upper, log=log)
