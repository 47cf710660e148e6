"""Running inside a Ray job that someone else has submitted, as a KubeRay RayJob does."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grovetune.cluster.link import ON_HEAD
from grovetune.cluster.shipping import LARGEST_FROM_NODE, runtime_env
from grovetune.errors import InputError

if TYPE_CHECKING:
    from grovetune.folders.homes import Homes
    from grovetune.sweepfile.definition import Sweep
    from grovetune.trials.launch import Launch

JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def lasting(out: Path) -> Path:
    """Ray deletes a job's working folder once the job has ended, so results must go elsewhere."""
    root = _shipped_folder()
    if not (root and out.absolute().is_relative_to(root)):
        return out
    return Path.home() / ON_HEAD / out.absolute().relative_to(root)


def lasting_for(sweep: "Sweep", out: Path) -> Path:
    """Other jobs may have been given the same ``out``."""
    from grovetune.study.journal_file import JOURNAL
    from grovetune.study.study import Study

    if (moved := lasting(out)) != out and (moved / JOURNAL).exists():
        earlier = Study.open(moved).runs[-1]
        sweep.check_is_same(earlier.name, earlier.code, moved)
    return moved


def what_to_ship(
    sweep: "Sweep", homes: "Homes", staging: Path
) -> tuple[dict[str, Any] | None, "Launch"]:
    """What workers need besides any job's environment, and how they launch trials."""
    from grovetune.cluster.user_code import list_executables, packed
    from grovetune.trials.launch import Original
    from grovetune.trials.pinned_files import find_edited_files

    root = _shipped_folder()
    is_inside = bool(root and sweep.folder.is_relative_to(root))
    has_code = is_inside and not find_edited_files(sweep.launch)
    launch = replace(sweep.launch, folder=os.path.relpath(sweep.folder, root) if has_code else ".")
    launch = replace(launch, snapshot=None) if has_code else launch  # a job's files never change
    if sweep.origin:  # our own launcher has shipped it all
        return None, launch
    shipped, problem = runtime_env(sweep, staging), None
    if not has_code:
        try:
            code = packed(sweep, homes.results, staging, LARGEST_FROM_NODE)
            shipped["working_dir"] = str(code)
            launch = replace(launch, executables=list_executables(code))
        except InputError as error:  # which does not matter to nodes that see the folder
            problem = str(error)
        launch = replace(launch, original=Original(sweep.folder, homes.signpost, problem))
    if JOB_VARIABLE in os.environ:
        os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # or Ray refuses to join the two lists
        shipped["py_modules"] += _job_environment().get("py_modules") or []
    return shipped, launch


def _job_environment() -> dict[str, Any]:
    return json.loads(os.environ.get(JOB_VARIABLE, "{}")).get("runtime_env") or {}


def _shipped_folder() -> Path | None:
    """Ray puts it on the import path, where it stays whatever the entrypoint does with ``cd``."""
    folders = (Path(each) for each in sys.path if _job_environment().get("working_dir"))
    return next(
        (each.resolve() for each in folders if each.parent.name == "working_dir_files"), None
    )
