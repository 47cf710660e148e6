"""Tune callbacks named in a sweep file: a name, or a name with its keywords."""

import importlib.util
import os
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grovetune.errors import InputError, nearest
from grovetune.sweepfile.schema import SweepFile

# The class behind each short name, and the package that it needs.
KNOWN = {
    "tensorboard": ("ray.tune.logger:TBXLoggerCallback", "tensorboardX"),
    "csv": ("ray.tune.logger:CSVLoggerCallback", "ray"),
    "json": ("ray.tune.logger:JsonLoggerCallback", "ray"),
    "mlflow": ("ray.air.integrations.mlflow:MLflowLoggerCallback", "mlflow"),
    "wandb": ("ray.air.integrations.wandb:WandbLoggerCallback", "wandb"),
}
WANDB_KEYS = ("project", "entity")  # of the sweep file, which its callback takes


def check_callbacks(entries: list[Any]) -> None:
    for name, _ in _parse(entries):
        if name in KNOWN and not importlib.util.find_spec(KNOWN[name][1]):
            raise InputError(
                f"callbacks names {name}, which is not installed; pip install {KNOWN[name][1]}"
            )


def names_callback(file: SweepFile, name: str) -> bool:
    return name in dict(_parse(file.callbacks))


def build_callbacks(file: SweepFile, sweep_name: str, folder: Path) -> list[Any]:
    """``folder`` is where their files go, unless their keywords or the environment say."""
    callbacks = []
    for name, keywords in _parse(file.callbacks):
        folder.mkdir(exist_ok=True)
        keywords = _usual_keywords(name, file, sweep_name, folder) | keywords
        try:
            callbacks.append(pkgutil.resolve_name(KNOWN.get(name, [name])[0])(**keywords))
        except Exception as error:
            raise InputError(
                f"callbacks: {name} could not be made ({error}); check its name and keywords"
            ) from error
    return callbacks


def _usual_keywords(name: str, file: SweepFile, sweep_name: str, folder: Path) -> dict[str, Any]:
    if name == "wandb":
        usual = {"project": sweep_name, "dir": str(folder)}
        given = {key: str(value) for key in WANDB_KEYS if (value := getattr(file, key))}
    elif name == "mlflow":
        usual = {"experiment_name": sweep_name, "tracking_uri": f"sqlite:///{folder}/mlflow.db"}
        given = {}
    else:
        return {}
    return {k: v for k, v in usual.items() if f"{name}_{k}".upper() not in os.environ} | given


def _parse(entries: list[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for entry in entries:
        single = isinstance(entry, dict) and len(entry) == 1
        name, keywords = next(iter(entry.items())) if single else (entry, None)
        if not isinstance(name, str) or not isinstance(keywords, dict | None):
            raise InputError(
                f"callbacks has {entry!r}; write 'tensorboard' or 'mlflow: {{key: value}}'"
            )
        if name not in KNOWN and ":" not in name:
            raise InputError(
                f"callbacks names {name!r}, which is not a module:Class; {nearest(name, KNOWN)}"
            )
        yield name, keywords or {}
