"""Cross-validated scikit-learn models on its bundled data. Each function returns an error rate."""

import warnings
from functools import cache
from typing import Any

from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

Config = dict[str, Any]


def boosting(config: Config) -> float:
    """The share of variance in diabetes progression that gradient boosting leaves unexplained."""
    return _error(HistGradientBoostingRegressor(random_state=0, **config), "diabetes")


def mlp(config: Config) -> float:
    """A one-layer perceptron on handwritten digits, after 12 epochs."""
    settings = {key: value for key, value in config.items() if key != "width"}
    model = MLPClassifier((config["width"],), max_iter=12, random_state=0, **settings)
    return _error(make_pipeline(StandardScaler(), model), "digits", rows=600)


def svm(config: Config) -> float:
    """A support vector machine on handwritten digits."""
    return _error(make_pipeline(StandardScaler(), SVC(**config)), "digits", rows=600)


def spaces() -> dict[str, Config]:
    """Each function's space. Ray is imported here, since a trial has no need of it."""
    from ray import tune

    return {
        "boosting": {
            "learning_rate": tune.loguniform(0.003, 1),
            "max_iter": tune.lograndint(5, 80),
            "max_leaf_nodes": tune.lograndint(2, 32),
            "min_samples_leaf": tune.lograndint(2, 120),
            "l2_regularization": tune.loguniform(1e-3, 1e3),
            "max_features": tune.uniform(0.1, 1),
        },
        "mlp": {
            "width": tune.lograndint(8, 129),
            "activation": tune.choice(["relu", "tanh", "logistic"]),
            "learning_rate_init": tune.loguniform(1e-5, 1),
            "alpha": tune.loguniform(1e-6, 10),
            "batch_size": tune.choice([32, 64, 128, 256]),
            "beta_1": tune.uniform(0.3, 0.99),
        },
        "svm": {
            "kernel": tune.choice(["rbf", "poly", "sigmoid"]),
            "C": tune.loguniform(1e-2, 1e4),
            "gamma": tune.loguniform(1e-6, 1),
            "degree": tune.randint(2, 6),
            "coef0": tune.uniform(-1, 2),
        },
    }


@cache
def _data(name: str) -> Any:
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def _error(model: Any, data: str, rows: int | None = None) -> float:
    inputs, targets = _data(data)
    folds = KFold(3, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return 1 - float(cross_val_score(model, inputs[:rows], targets[:rows], cv=folds).mean())
