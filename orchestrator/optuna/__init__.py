"""``GroveSampler``, for Optuna studies. Needs Optuna to be installed."""

from grovetune.optuna.sampler import GroveSampler

__all__ = ["GroveSampler"]
