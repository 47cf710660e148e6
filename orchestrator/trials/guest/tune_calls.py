"""Tune's calls, for a function that was written for it. Checkpoints go in the trial's folder."""

from __future__ import annotations

import os
import shutil
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .reporting import POSITION, stop_if_asked, write

COUNT_FILE = ".grovetune_reports"  # in a checkpoint: how many had been made


class Calls:
    reports = 0  # of the running trial, counting those behind the checkpoint that it has taken


def adapt(module: Any, execute: Callable[[], None]) -> None:
    execute()
    real_context = module.get_context

    def get_checkpoint() -> Any:
        if not (saved := _checkpoints()):
            return None
        Calls.reports = Calls.reports or int((saved[-1] / COUNT_FILE).read_text())
        return module.Checkpoint.from_directory(str(saved[-1]))

    def get_context() -> Any:
        context = real_context()
        own = {name: getattr(context, name) for name in dir(context) if name.startswith("get_")}
        own["get_trial_dir"] = lambda: os.environ["GROVETUNE_TRIAL_DIR"]
        own["get_trial_id"] = own["get_trial_name"] = lambda: os.environ["GROVETUNE_TRIAL"]
        return types.SimpleNamespace(**own)

    module.report, module.get_checkpoint, module.get_context = _report, get_checkpoint, get_context


def _report(metrics: Mapping[str, Any], checkpoint: Any = None, **_: Any) -> None:
    """A checkpoint counts only once its report is out, so a curve never lacks a step."""
    Calls.reports += 1
    folder = Path(os.environ["GROVETUNE_TRIAL_DIR"])
    draft = folder / ".checkpoint"
    if checkpoint is not None:
        shutil.rmtree(draft, ignore_errors=True)
        with checkpoint.as_directory() as given:
            # The checkpoint may be the trial's own folder.
            skip = shutil.ignore_patterns(draft.name, "checkpoint_[0-9]*")
            shutil.copytree(given, draft, ignore=skip if folder.samefile(given) else None)
        (draft / COUNT_FILE).write_text(str(Calls.reports))
    write("tune", {**metrics, POSITION: Calls.reports})
    if checkpoint is not None:
        numbers = (int(each.name.partition("_")[2]) for each in folder.glob(_NUMBERED))
        draft.rename(folder / f"checkpoint_{max(numbers, default=-1) + 1:06}")
    stop_if_asked()


_NUMBERED = "checkpoint_" + "[0-9]" * 6


def _checkpoints() -> list[Path]:
    found = Path(os.environ["GROVETUNE_TRIAL_DIR"]).glob(f"{_NUMBERED}/{COUNT_FILE}")
    return sorted(each.parent for each in found)
