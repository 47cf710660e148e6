"""Hyperparameter search on Ray. Exports load on first use, so that importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grovetune.analysis.recommendation import Recommendation
    from grovetune.errors import GrovetuneError, InputError, JournalError, SpaceExhausted
    from grovetune.one_call.caller import optimize
    from grovetune.results import Results
    from grovetune.search.optimizer import Optimizer
    from grovetune.space.declared import Choice, Float, Int
    from grovetune.study.trial import Trial
    from grovetune.trials.guest.reporting import report
    from grovetune.tune.searcher import GroveSearch

__all__ = [
    "Choice",
    "Float",
    "GroveSearch",
    "GrovetuneError",
    "InputError",
    "Int",
    "JournalError",
    "Optimizer",
    "Recommendation",
    "Results",
    "SpaceExhausted",
    "Trial",
    "optimize",
    "report",
]

_HOMES = {
    "Choice": "space.declared",
    "Float": "space.declared",
    "GroveSearch": "tune.searcher",
    "Int": "space.declared",
    "Optimizer": "search.optimizer",
    "Recommendation": "analysis.recommendation",
    "Results": "results",
    "Trial": "study.trial",
    "optimize": "one_call.caller",
    "report": "trials.guest.reporting",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name in ("optuna", "sklearn"):
        return import_module(f"grovetune.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'grovetune' has no attribute {name!r}")
    return getattr(import_module(f"grovetune.{_HOMES.get(name, 'errors')}"), name)
