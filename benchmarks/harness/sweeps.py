"""Real sweeps: through Tune on a private Ray, and through the command line."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from ray import tune


def box(dim: int) -> dict[str, Any]:
    return {f"x{i}": tune.uniform(0, 1) for i in range(dim)}


def through_tune(
    trainable: Any, space: dict[str, Any], searcher: Any, trials: int, concurrency: int | None
) -> list[dict[str, Any]]:
    """Each trial's last result."""
    with tempfile.TemporaryDirectory() as folder:
        analysis = tune.run(
            trainable,
            config=space,
            search_alg=searcher,
            metric="loss",
            mode="min",
            num_samples=trials,
            max_concurrent_trials=concurrency,
            reuse_actors=True,
            storage_path=folder,
            verbose=0,
        )
    return [trial.last_result for trial in analysis.trials]


def sweep_command(folder: str, source: str, dim: int, **keys: Any) -> list[str]:
    """Write a sweep of ``trial(config)``, defined by ``source``, and give the command to run it."""
    Path(folder, "job.py").write_text(source)
    parameters = {f"x{i}": {"min": 0.0, "max": 1.0} for i in range(dim)}
    sweep = {"function": "job:trial", "metric": {"name": "loss"}, "parameters": parameters, **keys}
    return command_for(Path(folder), sweep)


def command_for(folder: Path, sweep: dict[str, Any]) -> list[str]:
    """Write a sweep file, and give the command that runs it into ``out``, beside it."""
    (path := folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    return [sys.executable, "-m", "grovetune", "run", str(path), "--out", str(folder / "out")]


def quietly(command: list[str]) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def time_calls(target: Any, names: list[str]) -> list[float]:
    """Record the wall time of every call of these methods of a class."""
    spent = []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            began = time.perf_counter()
            answer = method(*arguments, **keywords)
            spent.append(time.perf_counter() - began)
            return answer

        return call

    for name in names:
        setattr(target, name, timed(getattr(target, name)))
    return spent


def busy_share(spans: list[tuple[float, float]], slots: int) -> float:
    """From when twice as many trials as slots have started, until the last one starts."""
    began, ended = np.array(spans).T
    first, last = np.sort(began)[2 * slots], began.max()
    return float(
        (ended.clip(first, last) - began.clip(first, last)).sum() / (slots * (last - first))
    )
