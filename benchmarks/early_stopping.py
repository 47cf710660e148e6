"""ASHA on recorded learning curves of the torch workload. A simulation: four workers, no Ray.

The curves are trained once, on a grid, and kept in benchmarks/results.
"""

import itertools
from typing import Any

import numpy as np
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from benchmarks.harness.players import Ours, player
from benchmarks.harness.runs import RESULTS, arguments, in_parallel
from benchmarks.harness.show import bootstrap, interval, plot, reached, table
from grovetune.workloads import torch_digits

GRID = {
    "lr": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0],
    "momentum": [0.0, 0.6, 0.9, 0.97],
    "weight_decay": [1e-5, 1e-4, 1e-3, 1e-2],
    "dropout": [0.0, 0.25, 0.5, 0.75],
    "width": [8, 32, 128],
    "batch_size": [128, 256],
}
EPOCHS, WORKERS = 1000, 4


class Running:
    def __init__(self, handle: Any, curve: np.ndarray) -> None:
        self.handle, self.curve, self.epoch, self.trial_id = handle, curve, 0, str(id(handle))


def recorded() -> dict[tuple[Any, ...], np.ndarray]:
    cells, path = list(itertools.product(*GRID.values())), RESULTS / "curves.npy"
    if not path.exists():
        RESULTS.mkdir(exist_ok=True)
        np.save(
            path,
            in_parallel(
                lambda cell: list(torch_digits.losses(dict(zip(GRID, cell, strict=True)))), cells
            ),
        )
    return dict(zip(cells, np.load(path), strict=True))


def sweep(name: str, seed: int, curves: dict[tuple[Any, ...], np.ndarray]) -> np.ndarray:
    """The best completed trial's loss after each epoch spent. Tune's own ASHA decides."""
    game = player(name, {key: tune.choice(values) for key, values in GRID.items()}, seed)
    asha = ASHAScheduler("epoch", "loss", "min", max_t=torch_digits.EPOCHS, reduction_factor=3)
    workers: list[Running | None] = [None] * WORKERS
    best, started = [np.log(10)], []
    for turn in range(EPOCHS):
        if not (trial := workers[turn % WORKERS]):
            handle, config = game.ask()
            workers[turn % WORKERS] = trial = Running(handle, curves[tuple(config.values())])
            started.append(trial)
            asha.on_trial_add(None, trial)
        loss, trial.epoch = float(trial.curve[trial.epoch]), trial.epoch + 1
        whole = trial.epoch == torch_digits.EPOCHS
        stop = (
            not np.isfinite(loss)
            or asha.on_trial_result(None, trial, {"epoch": trial.epoch, "loss": loss}) == "STOP"
        )
        if isinstance(game, Ours):
            game.optimizer.report(trial.handle, loss, trial.epoch)
            if stop:
                game.optimizer.tell(trial.handle, loss, stopped=not whole)
        elif stop:
            game.tell(trial.handle, loss)  # as Tune's OptunaSearch does
        workers[turn % WORKERS] = None if stop else trial
        best.append(np.fmin(best[-1], loss) if whole else best[-1])
    return np.array(best[1:])


def main() -> None:
    options, curves = arguments(__doc__, seeds=20, slow_seeds=3), recorded()
    seeds = {
        "auto": options.seeds,
        "optuna-tpe": options.seeds,
        "optuna-gp": options.slow_seeds,
        "random": options.seeds,
    }
    found = {
        name: np.array(
            in_parallel(lambda job: sweep(*job, curves), [(name, seed) for seed in range(count)])
        )
        for name, count in seeds.items()
    }
    level = bootstrap(found["random"], True)[0, -1]
    rows = [
        [name, len(each), interval(each[:, -1], True), reached(bootstrap(each, True)[0], level)]
        for name, each in found.items()
    ]
    floor = np.nanmin([curve[-1] for curve in curves.values()])
    table(
        f"With ASHA, after {EPOCHS} epochs (the grid's best is {floor:.3g})",
        ["searcher", "seeds", "best loss", "epochs to match random search"],
        rows,
    )
    plot(
        "early-stopping",
        {"torch digits, with ASHA": {name: np.minimum(each, 0.3) for name, each in found.items()}},
        "best loss",
        "epochs",
    )


if __name__ == "__main__":
    main()
