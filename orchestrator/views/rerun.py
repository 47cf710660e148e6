"""The shell command that runs a stored trial's config again, outside its sweep."""

import json
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from grovetune.errors import InputError
from grovetune.space.values import plain
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.trials import guest
from grovetune.trials.environment import wandb_parameters
from grovetune.trials.guest import snapshot_overlay
from grovetune.trials.launch import MACRO, Launch, Order
from grovetune.versions.snapshot import Snapshot

PORT = 29500  # torch's usual one
_SHELL = "\0"  # brackets the name of a variable that the shell is to fill in
_CALL = (
    "import sys; sys.path.append({home!r}); from guest.function_host import run_once; "
    "sys.path.pop(); run_once({target!r}, {config!r}, {metrics!r})"
)


def rerun_command(study: Study, trial: Trial) -> str:
    """It gets a new folder: in the trial's own it would resume, or overwrite the checkpoint."""
    stored = study.runs[trial.run_index if trial.source != "added" else -1].launch
    if not (stored and stored["file"]):
        raise InputError(
            "--args needs a command line, and the trial's run stored none, as only "
            "grovetune run does; use the config that best prints"
        )
    launch, config = Launch.stored(stored), plain(trial.config)
    launch = replace(launch, metrics=study.goal.needed)
    order = Order(trial.id, config, trial.seed or 0, Path(_variable("dir")))
    assert study.path
    steps = [f"dir=$(mktemp -d {shlex.quote(str(study.path.parent))}/rerun-{trial.id}-XXXX)"]
    if launch.folder:
        steps.append(f"cd {shlex.quote(launch.folder)}")
    variables, files = order.variables, {}
    if snapshot := _find_snapshot(study, trial, launch):
        overlay = shlex.quote(snapshot_overlay.__file__)
        steps += ["site=$(mktemp -d)", f'ln -s {overlay} "$site"/sitecustomize.py']
        variables["PYTHONPATH"] = _variable("site") + _variable("{PYTHONPATH:+:$PYTHONPATH}")
        variables[snapshot_overlay.SNAPSHOT_VARIABLE] = str(snapshot.source)
        variables[snapshot_overlay.ROOT_VARIABLE] = os.path.realpath(launch.folder or ".")
    if not launch.passes_parameters:
        variables["WANDB_SWEEP_PARAM_PATH"] = str(order.folder / "parameters.yaml")
        files["parameters.yaml"] = wandb_parameters(config)
    if "args_json_file" in launch.macros:
        files["config.json"] = json.dumps(config)
    for name, text in files.items():
        lines = shlex.join(text.splitlines())
        steps.append(f"printf '%s\\n' {lines} > {_word(str(order.folder / name))}")
    settings = (f"{name}={_word(value)}" for name, value in variables.items())
    return " && ".join([*steps, " ".join([*settings, *map(_word, _arguments(launch, order))])])


def _find_snapshot(study: Study, trial: Trial, launch: Launch) -> Snapshot | None:
    """The command uses it even if nothing has been edited yet, since it may be run much later."""
    if not (study.path and trial.version and launch.folder):
        return None
    snapshot = Snapshot(study.path.parent, study.versions[trial.version])
    if snapshot.exists():
        return snapshot
    outputs = {name for version in study.versions.values() for name in version.get("outputs", ())}
    if changes := [
        each for each in snapshot.find_changes(Path(launch.folder)) if each not in outputs
    ]:
        raise InputError(
            f"{changes[0]} has changed since trial {trial.id} ran, and {snapshot.path} is missing; "
            "restore that directory, or use the config that best prints"
        )
    return None


def _arguments(launch: Launch, order: Order) -> list[str]:
    if launch.function:
        home = str(Path(guest.__file__).parent.parent)
        given = {"target": launch.function, "config": order.config, "metrics": launch.metrics}
        call = _CALL.format(home=home, **given)
        return [launch.interpreter, "-c", call]

    def left_to_shell(macro: re.Match[str]) -> str:
        if macro[1] == "args_json_file":
            return str(order.folder / "config.json")
        return _variable(macro[1].partition(":")[2]) if macro[1].startswith("envvar:") else macro[0]

    command = [MACRO.sub(left_to_shell, word) for word in launch.command]
    return replace(launch, command=command).arguments(order, order.folder, PORT)


def _variable(name: str) -> str:
    return f"{_SHELL}{name}{_SHELL}"


def _word(text: str) -> str:
    parts = enumerate(text.split(_SHELL))
    return (
        "".join(f'"${part}"' if i % 2 else shlex.quote(part) for i, part in parts if part) or "''"
    )
