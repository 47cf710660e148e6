"""``GroveSampler`` beside TPE, ``GroveSearchCV`` beside random search, and the time to import."""

import subprocess
import sys
import time
import warnings
from typing import Any

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks.harness.runs import arguments, in_parallel
from benchmarks.harness.show import table
from benchmarks.latency import milliseconds
from grovetune.sklearn import GroveSearchCV
from grovetune.workloads.synthetic import problem

STARTS = {
    "from grovetune import Float, Optimizer; Optimizer({'x': Float(0, 1)}).ask()",
    "import ray.tune",
}
ESTIMATORS = {
    "boosting, diabetes": (
        HistGradientBoostingRegressor(max_iter=30, random_state=0),
        {
            "learning_rate": loguniform(0.003, 1), "max_leaf_nodes": randint(2, 32),
            "min_samples_leaf": randint(2, 120), "l2_regularization": loguniform(1e-3, 1e3),
            "max_features": uniform(0.1, 0.9),
        },
        datasets.load_diabetes(return_X_y=True),
    ),
    "perceptron, digits": (
        MLPClassifier(max_iter=8, random_state=0),
        {
            "hidden_layer_sizes": [16, 32, 64], "activation": ["relu", "tanh", "logistic"],
            "learning_rate_init": loguniform(1e-5, 1), "alpha": loguniform(1e-6, 10),
            "batch_size": [64, 128, 256],
        },
        [part[:600] for part in datasets.load_digits(return_X_y=True)],
    ),
    "scaled SVR, Friedman's first": (
        make_pipeline(StandardScaler(), SVR(max_iter=20_000)),
        {
            "svr__C": loguniform(1e-2, 1e4), "svr__gamma": loguniform(1e-5, 10),
            "svr__epsilon": loguniform(1e-3, 10), "svr__kernel": ["rbf", "sigmoid"],
        },
        datasets.make_friedman1(300, noise=1, random_state=0),
    ),
}  # fmt: skip


def best_so_far(name: str, kind: Any, candidates: int, seed: int) -> Any:
    estimator, space, data = ESTIMATORS[name]
    folds = KFold(3, shuffle=True, random_state=0)
    search = kind(estimator, space, n_iter=candidates, cv=folds, refit=False, random_state=seed)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return np.fmax.accumulate(search.fit(*data).cv_results_["mean_test_score"])


def searches(seeds: int) -> None:
    rows = []
    for name in ESTIMATORS:
        random, ours = (
            np.mean(in_parallel(lambda seed: best_so_far(name, *side, seed), range(seeds)), axis=0)  # noqa: B023
            for side in ((RandomizedSearchCV, 100), (GroveSearchCV, 50))
        )
        matched = np.flatnonzero(ours >= random[-1]) + 1
        scores = (f"{each:.4f}" for each in (random[29], random[-1], ours[29]))
        rows.append([name, *scores, matched[0] if len(matched) else "over 50"])
    header = ["", "30 random", "100 random", "30 of ours", "candidates to match 100"]
    table(f"The best score, as a mean of {seeds} seeds", header, rows)


def suggestions() -> None:
    rows = []
    for dim in (2, 6, 20):
        function, players = problem("levy", dim), ("grove-sampler", "optuna-tpe", "auto")
        ours, tpe, plain = (milliseconds(name, function, 1000, 60) for name in players)
        rows.append([dim, ours, tpe, ours / tpe, plain])
    header = ["parameters", "GroveSampler", "TPE", "ratio", "Optimizer"]
    table("CPU ms for one ask and tell after 1,000 trials", header, rows)


def starts() -> None:
    def seconds(code: str) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        return time.perf_counter() - began

    rows = [[f"`{code}`", np.median([seconds(code) for _ in range(7)])] for code in sorted(STARTS)]
    table("A fresh Python, the median of 7", ["", "s"], rows)


def main() -> None:
    options = arguments(__doc__, seeds=6)
    starts()
    suggestions()
    if options.seeds:
        searches(options.seeds)


if __name__ == "__main__":
    main()
