"""The forms in which a user may hand over earlier results."""

import os
from pathlib import Path
from typing import Any

from grovetune.errors import InputError, JournalError
from grovetune.importers.columns import could_be_wanted, simple, spread_out
from grovetune.importers.csv_table import Table, read_csv
from grovetune.space.space import Space
from grovetune.study.goal import Goal
from grovetune.study.study import Study


def name_of(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else f"the {type(source).__name__}"


def open_source(keyword: str, source: Any, space: Space, goal: Goal) -> Study | Table | Any:
    """A study, a table, or else Tune's ``ResultGrid``."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(
                f"{keyword}: {path} does not exist; name a sweep's folder or a CSV file"
            )
        names = *space.names, *goal.needed
        wanted = {simple(part) for name in names for part in (name, name.rpartition(".")[2])}
        try:
            if path.is_dir() or path.suffix == ".jsonl":
                return Study.open(path)
            return spread_out(read_csv(path, lambda heading: could_be_wanted(heading, wanted)))
        except (InputError, JournalError) as error:
            raise type(error)(f"{keyword}: {error}") from None
    results = getattr(source, "results", source)  # of an Optimizer or a GroveSearch
    if isinstance(results, Study):
        return results
    if hasattr(frame := _as_frame(keyword, source, goal), "itertuples"):
        cells = frame.astype(object).where(frame.notna(), None).itertuples()
        rows = [(f"row {row[0]}", list(row[1:])) for row in cells]
        # Optuna's multi_index=True gives headings of two parts.
        parts = (each if isinstance(each, tuple) else [each] for each in frame.columns)
        return spread_out(Table(["_".join(filter(None, map(str, each))) for each in parts], rows))
    if hasattr(source, "get_best_result"):
        return source
    raise InputError(
        f"{keyword} is {source!r}; give a sweep's folder, a CSV file, a DataFrame or a ResultGrid"
    )


def constraints_of(optuna_trial: Any) -> dict[str, float]:
    """Before Optuna 5 they are only a list, which ``constraints_func`` gave."""
    listed = dict(enumerate(optuna_trial.system_attrs.get("constraints") or ()))
    return getattr(optuna_trial, "constraints", None) or {str(k): v for k, v in listed.items()}


def _as_frame(keyword: str, source: Any, goal: Goal) -> Any:
    """An Optuna study, or a fitted scikit-learn search or its ``cv_results_``."""
    if hasattr(source, "trials_dataframe"):
        return _of_optuna(keyword, source, goal)
    # From scikit-learn 1.10, a halving search keeps its earlier rounds apart.
    table = getattr(source, "all_cv_results_", None) or getattr(source, "cv_results_", source)
    if not (isinstance(table, dict) and "params" in table):
        return source
    import pandas as pd

    return pd.DataFrame(table)


def _of_optuna(keyword: str, study: Any, goal: Goal) -> Any:
    """The study knows what its table does not: which way is better, and what was feasible."""
    frame, modes = study.trials_dataframe(), [each.name[:3].lower() for each in study.directions]
    by_attribute = any(f"user_attrs_{name}" in frame for name in goal.metrics)
    if len(modes) == len(goal.modes) and modes != goal.modes and not by_attribute:
        raise InputError(
            f"{keyword} is a study whose directions are {modes}, but mode is {goal.modes}; make "
            "them the same"
        )
    for row, trial in enumerate(study.get_trials(deepcopy=False)):
        if any(excess > 0 for excess in constraints_of(trial).values()):
            frame.loc[row, "state"] = "infeasible"
    return frame
