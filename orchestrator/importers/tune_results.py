"""A ``ResultGrid``, which does not say whether a scheduler cut a trial short."""

from typing import Any

from grovetune.importers.table_rows import is_asked_for
from grovetune.study.goal import flattened

STEP = "training_iteration"


def cut_short(grid: Any) -> list[bool]:
    """For each result. Tune logs a report as done if it ends a trial, but not a function's last."""
    results = list(grid)
    steps = [(result.metrics or {}).get(STEP, 0) for result in results]
    longest = max(steps, default=0)

    def was_cut(result: Any, length: int) -> bool:
        if length == longest or is_asked_for(length, iter(flattened(result.config or {}).values())):
            return False
        history = result.metrics_dataframe
        return history is None or "done" not in history or bool(history["done"].iloc[-1])

    return list(map(was_cut, results, steps))
