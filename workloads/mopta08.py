"""MOPTA08: a car's mass over 124 variables, under 68 constraints, from a binary that you supply.

Set ``MOPTA08_BINARY`` to its path. This wrapper is tested only against a stand-in for it.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

VARIABLES, CONSTRAINTS = 124, 68
PENALTY = 10.0  # for each unit of violation; our choice, as TreeBO's paper was not available


def evaluate(config: dict[str, float]) -> dict[str, float]:
    """The ``mass``, the summed ``violation``, and the two together as ``penalised``."""
    if "MOPTA08_BINARY" not in os.environ:
        raise RuntimeError("set MOPTA08_BINARY to the path of the MOPTA08 executable")
    binary = Path(os.environ["MOPTA08_BINARY"]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.txt").write_text(
            "".join(f"{config[f'x{i}']}\n" for i in range(VARIABLES))
        )
        subprocess.run([binary], cwd=folder, check=True)
        mass, *constraints = map(float, Path(folder, "output.txt").read_text().split())
    if len(constraints) != CONSTRAINTS:
        raise RuntimeError(f"{binary} wrote {len(constraints)} constraints, not {CONSTRAINTS}")
    violation = sum(max(value, 0.0) for value in constraints)
    return {"mass": mass, "violation": violation, "penalised": mass + PENALTY * violation}


def space() -> dict[str, Any]:
    from ray import tune

    return {f"x{i}": tune.uniform(0, 1) for i in range(VARIABLES)}
