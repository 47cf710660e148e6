"""The cost of one ask and tell, refits included, beside Optuna's samplers in the same run."""

import time

import numpy as np

from benchmarks.harness.players import player
from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from grovetune.workloads.synthetic import Problem, problem


def milliseconds(name: str, function: Problem, history: int, asks: int) -> float:
    """CPU time after ``history`` random results. Two first asks, with any imports, are left out."""
    game, space, spent = player(name, function.space), function.space, []
    for point in np.random.default_rng(0).random((history - 2, function.dim)).tolist():
        config = dict(zip(space, point, strict=True))
        game.add(config, function(config))
    for _ in range(asks + 2):
        began = time.process_time()
        handle, config = game.ask()
        asking, value = time.process_time() - began, function(config)
        began = time.process_time()
        game.tell(handle, value)
        spent.append(asking + time.process_time() - began)
    return 1000 * float(np.mean(spent[2:]))


def main() -> None:
    arguments(__doc__)
    rows = []
    for history, slow_asks in ((100, 12), (300, 6), (1000, 3)):
        for dim in (6, 20, 50):
            function = problem("levy", dim)
            auto, treebo, tpe = (
                milliseconds(name, function, history, 24)
                for name in ("auto", "treebo", "optuna-tpe")
            )
            peer = milliseconds("optuna-gp", function, history, slow_asks)
            rows.append([history, dim, auto, peer, f"{peer / auto:.0f}x", treebo, tpe])
    table(
        "CPU ms for one ask and tell",
        ["results", "parameters", "auto", "Optuna GP", "ratio", "treebo", "Optuna TPE"],
        rows,
    )


if __name__ == "__main__":
    main()
