"""GroveSearchCV beside RandomizedSearchCV, and under scikit-learn's own checks."""

import os
from unittest import SkipTest

import numpy as np
import pytest
from joblib import parallel_config
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

from grovetune import Float
from grovetune.sklearn import GroveSearchCV

X, Y = load_iris(return_X_y=True)


class Bowl(BaseEstimator):
    def __init__(self, a=0.0, b=0.0, c=0.0):
        self.a, self.b, self.c = a, b, c

    def fit(self, inputs, targets=None):
        if self.c > 0.6:
            raise ValueError("c is too high")
        return self

    def score(self, inputs, targets=None):
        return -((self.a - 0.3) ** 2) - (self.b - 0.6) ** 2


def list_checks(search):
    if hasattr(estimator_checks, "estimator_checks_generator"):
        return list(estimator_checks.estimator_checks_generator(search))
    return list(estimator_checks.check_estimator(search, generate_only=True))  # before 1.6


def get_check_name(check):
    return getattr(check, "func", check).__name__


def find_failures(checks):
    failed = set()
    for estimator, check in checks:
        if "array_api" in get_check_name(check) and "SCIPY_ARRAY_API" not in os.environ:
            continue  # it would import torch, which takes seconds, and then skip itself
        try:
            check(estimator)
        except SkipTest:
            pass
        except Exception:
            failed.add(get_check_name(check))
    return failed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("model", "name"), [(Ridge, "alpha"), (LogisticRegression, "C")])
def test_it_passes_every_estimator_check_that_the_original_does(model, name):
    settings = {"n_iter": 2, "cv": 2, "error_score": "raise", "random_state": 0}
    ours, theirs = (
        list_checks(kind(model(), {name: [0.1, 1.0]}, **settings))
        for kind in (GroveSearchCV, RandomizedSearchCV)
    )
    failed = find_failures(ours)
    assert len(ours) > 30 and len(failed) < 4
    assert failed == find_failures(pair for pair in theirs if get_check_name(pair[1]) in failed)


@pytest.mark.parametrize("jobs", [None, 2])
def test_it_searches_far_better_than_chance(jobs):
    space = {"a": stats.uniform(), "b": Float(0, 1)}
    search = GroveSearchCV(Bowl(), space, n_iter=20, cv=[([0], [1])], n_jobs=jobs, random_state=0)
    with parallel_config("multiprocessing"):  # forked workers need not import anything
        search.fit(X)
    assert search.best_score_ > -1e-3 and len(search.cv_results_["params"]) == 20


@pytest.mark.parametrize("refit", ["f1", False, lambda results: 0])
def test_pipelines_branches_groups_and_scorers_give_the_originals_results(refit):
    pipeline = Pipeline([("scale", None), ("model", None)])
    spaces = [
        {
            "model": [LogisticRegression()],
            "model__C": np.logspace(-3, 0, 2),
            "scale": [StandardScaler()],
        },
        {"model": [DecisionTreeClassifier(random_state=0)], "model__max_depth": (1, None)},
    ]
    settings = {"scoring": {"acc": "accuracy", "f1": "f1_macro"}, "cv": GroupKFold(3), "n_iter": 5}
    found = []
    for kind in (GroveSearchCV, RandomizedSearchCV):
        search = kind(pipeline, spaces, refit=refit, return_train_score=True, **settings)
        with pytest.warns(UserWarning, match="total space of parameters 4 is smaller"):
            results = search.fit(X, Y, groups=np.arange(150) % 6).cv_results_
        rows = zip(
            results["params"], results["mean_test_f1"], results["rank_test_acc"], strict=True
        )
        rows = sorted((str(sorted(params.items())), *rest) for params, *rest in rows)
        found.append((set(results), rows, getattr(search, "best_score_", None), set(vars(search))))
        assert not refit or len(search.predict(X)) == len(X)
    assert found[0] == found[1]


@pytest.mark.filterwarnings("ignore:One or more")
@pytest.mark.parametrize("scoring", [None, lambda m, *_: {"one": m.score(X), "two": m.a}])
def test_failed_candidates_keep_their_rows_and_are_avoided(scoring):
    space = {name: stats.uniform() for name in "abc"}
    search = GroveSearchCV(
        Bowl(), space, n_iter=30, cv=2, scoring=scoring, refit=False, random_state=1
    )
    with pytest.warns(FitFailedWarning, match="c is too high"):
        results = search.fit(X).cv_results_
    scores = results["mean_test_one" if scoring else "mean_test_score"]
    expected = [np.nan if p["c"] > 0.6 else Bowl(**p).score(X) for p in results["params"]]
    np.testing.assert_allclose(scores, expected)
    assert len(scores) == 30 and 0 < np.isnan(scores).sum() < 10


@pytest.mark.parametrize(("error_score", "message"), [(np.nan, "fits failed"), ("raise", "^c is")])
def test_a_model_that_never_fits_is_an_error(error_score, message):
    with pytest.raises(ValueError, match=message):
        GroveSearchCV(Bowl(), {"c": Float(0.7, 1)}, n_iter=3, error_score=error_score).fit(X)


def test_every_candidate_gets_the_same_folds_and_a_search_can_be_nested():
    search = GroveSearchCV(
        Bowl(), {"a": stats.uniform()}, n_iter=4, cv=KFold(3, shuffle=True),
        scoring=lambda model, inputs, *_: inputs.sum(),
    )  # fmt: skip
    assert len(set(search.fit(X).cv_results_["split0_test_score"])) == 1
    nested = GroveSearchCV(DecisionTreeClassifier(), {"max_depth": stats.randint(1, 9)}, n_iter=3)
    assert cross_val_score(nested, X, Y, cv=2).min() > 0.85


@pytest.mark.parametrize("others", [[], [{"a": [0.1]}]])
def test_a_condition_names_its_parameter_plainly(others):
    space = {"a": [0.2, 0.3], "b": Float(0, 1, when={"a": 0.3})}
    search = GroveSearchCV(Bowl(), [space, *others], n_iter=6, cv=2).fit(X)
    assert all(("b" in params) == (params["a"] == 0.3) for params in search.cv_results_["params"])
