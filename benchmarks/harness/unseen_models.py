"""Real models on which nothing in the search was ever tuned. Keep it so: only measure with them."""

import warnings
from collections.abc import Callable
from typing import Any

from ray import tune
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from benchmarks.harness.runs import Task

log, whole = tune.loguniform, tune.lograndint
# For each: its data, its scoring, its steps after scaling, and their parameters.
MODELS: dict[str, tuple[str, str, Callable[[], list[Any]], dict[str, Any]]] = {
    "kernel features, diabetes": ("diabetes", "r2", lambda: [Nystroem(random_state=0), Ridge()], {
        "nystroem__kernel": tune.choice(["rbf", "laplacian", "poly"]),
        "nystroem__gamma": log(1e-4, 10), "nystroem__n_components": whole(4, 150),
        "ridge__alpha": log(1e-5, 1e3),
    }),
    "forest, diabetes": ("diabetes", "r2", lambda: [RandomForestRegressor(12, random_state=0)], {
        "max_features": tune.uniform(0.1, 1), "max_samples": tune.uniform(0.05, 1),
        "min_samples_leaf": whole(1, 80), "max_depth": whole(1, 20), "ccp_alpha": log(1e-5, 0.3),
    }),
    "perceptron, diabetes": (
        "diabetes", "r2", lambda: [MLPRegressor(max_iter=15, random_state=0)], {
        "hidden_layer_sizes": whole(2, 128),
        "activation": tune.choice(["relu", "tanh", "logistic"]),
        "learning_rate_init": log(1e-4, 1), "alpha": log(1e-5, 100), "batch_size": whole(32, 256),
        "beta_1": tune.uniform(0.1, 0.99),
    }),
    "boosting, cancer": (
        "breast_cancer", "neg_log_loss",
        lambda: [GradientBoostingClassifier(n_estimators=20, random_state=0)],
        {
            "learning_rate": log(0.01, 2), "subsample": tune.uniform(0.2, 1),
            "max_features": log(0.03, 0.5), "max_depth": whole(1, 7),
            "min_samples_leaf": whole(1, 100),
        },
    ),
    "neighbours, digits": (
        "digits", "accuracy",
        lambda: [PCA(random_state=0), KNeighborsClassifier(algorithm="brute")],
        {
            "pca__n_components": whole(2, 56), "pca__whiten": tune.choice([False, True]),
            "n_neighbors": whole(1, 60), "weights": tune.choice(["uniform", "distance"]),
            "metric": tune.choice(["euclidean", "manhattan", "cosine"]),
        },
    ),
    "linear SGD, digits": (
        "digits", "accuracy", lambda: [SGDClassifier(max_iter=4, random_state=0)], {
        "loss": tune.choice(["hinge", "log_loss", "modified_huber"]), "alpha": log(1e-7, 1),
        "penalty": "elasticnet", "l1_ratio": tune.uniform(0, 1), "eta0": log(1e-4, 10),
        "learning_rate": tune.choice(["constant", "invscaling"]), "power_t": tune.uniform(0, 1),
    }),
}  # fmt: skip


def _task(name: str) -> Task:
    data, scoring, steps, space = MODELS[name]
    inputs, targets = (each[:600] for each in getattr(datasets, f"load_{data}")(return_X_y=True))
    targets = scale(targets) if scoring == "r2" else targets

    def error(config: dict[str, Any]) -> float:
        model = make_pipeline(StandardScaler(), *steps())
        for key, value in config.items():
            (model if "__" in key else model[-1]).set_params(**{key: value})
        folds = KFold(3, shuffle=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            return -float(cross_val_score(model, inputs, targets, cv=folds, scoring=scoring).mean())

    return Task(name, space, error)


def unseen_models() -> list[Task]:
    return list(map(_task, MODELS))
