"""GroveSearchCV accepts the spaces and callbacks that RandomizedSearchCV, the oracle, does."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import RandomizedSearchCV

from grovetune import Float
from grovetune.sklearn import GroveSearchCV

pytestmark = pytest.mark.filterwarnings("ignore")
requires_callbacks = pytest.mark.skipif(
    not hasattr(RandomizedSearchCV, "set_callbacks"), reason="callbacks need scikit-learn 1.9"
)
X, SPLITS = np.zeros((2, 1)), [([0], [1]), ([1], [0])]
NORMAL, UNIFORM = stats.norm(), stats.uniform()


class Constant(BaseEstimator):
    def __init__(self, a=None, b=None, eval=None):
        self.a, self.b, self.eval = a, b, eval

    def fit(self, inputs, targets=None):
        if isinstance(self.a, str) and self.a == "invalid":
            raise ValueError("a is invalid")
        return self

    def score(self, inputs, targets=None):
        return 0.0


class TaskRecorder:
    def __init__(self):
        self.events = []

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context):
        self.events.append(("begin", context.task_name, context.task_id, context.max_subtasks))

    def on_fit_task_end(self, estimator, context):
        self.events.append(("end", context.task_name, context.task_id, context.max_subtasks))


def list_candidates(search_class, space, n_iter=12):
    search = search_class(Constant(), space, n_iter=n_iter, cv=SPLITS[:1], random_state=0)
    return search.fit(X).cv_results_["params"]


def describe_candidates(candidates):
    """Containers and other objects go by identity, since they must be passed unchanged."""
    return {
        repr(sorted((k, v if np.isscalar(v) else id(v)) for k, v in candidate.items()))
        for candidate in candidates
    }


@pytest.mark.parametrize(
    "space",
    [
        {"a": [NORMAL, UNIFORM], "b": [NORMAL]},
        {"a": [{"prior": NORMAL}, (NORMAL, 1), [UNIFORM], Float]},
        {"a": [{"eval": "x"}, {"grid_search": [1]}, {}, (1, 2), [1, 2]]},
        {"a": [1, 1.0, True, 0, False, None, "1"]},
        {"a": [np.inf, "inf", np.nan, 2**70, np.float32(0.5), np.True_]},
        {"a": [3, 3, None, None], "b": range(2)},
        {"a": [Ridge(), Ridge(), len, lambda: 0, np.zeros(2), np.zeros(3)]},
        {"eval": [1, 2]},
        {"a": [[NORMAL]]},
        {},
        [{}, {"a": [1, 2]}, {"a": [1.0]}, {"a": [2], "b": [{}]}],
        [{}, {}],
        [{"a": [1]}, {"a": [True]}, {"b": [1]}],
        {"a": SimpleNamespace(rvs=lambda random_state: "xy"[random_state.randint(2)])},
        {"a": stats.randint(1, 2), "b": "xy"},
        {"a": stats.bernoulli(1), "b": deque([1, 2])},
        {"a": stats.randint(1, 2), "b": {0: "x", 1: "y"}},
    ],
)
def test_candidates_equal_the_oracles(space):
    actual, expected = (list_candidates(k, space) for k in (GroveSearchCV, RandomizedSearchCV))
    assert describe_candidates(actual) == describe_candidates(expected)


def test_multivariate_distributions_are_sampled():
    candidates = list_candidates(GroveSearchCV, {"a": stats.dirichlet([1, 1])}, n_iter=3)
    assert len({tuple(each["a"].ravel()) for each in candidates}) == 3


@pytest.mark.parametrize("space", [{"a": 1}, {"a": "xy"}, {"a": {1, 2}}, {"a": []}, [[1]]])
def test_spaces_that_the_oracle_refuses_are_refused(space):
    for search_class in (GroveSearchCV, RandomizedSearchCV):
        with pytest.raises((TypeError, ValueError)):
            list_candidates(search_class, space)


def test_our_own_parameter_in_a_list_is_searched():
    candidates = list_candidates(GroveSearchCV, {"a": [None, Float(0, 1)]}, n_iter=5)
    assert {type(each["a"]) for each in candidates} == {float, type(None)}


def test_a_condition_may_name_an_opaque_option():
    space = {"a": [(8,), (8, 8)], "b": Float(0, 1, when={"a": [(8, 8)]})}
    candidates = list_candidates(GroveSearchCV, space, n_iter=5)
    assert {(each["a"], "b" in each) for each in candidates} == {((8,), False), ((8, 8), True)}


@requires_callbacks
@pytest.mark.parametrize("space", [{"a": UNIFORM}, {"a": [1, "invalid"]}, {}])
def test_callbacks_receive_the_oracles_tasks(space):
    recorders = TaskRecorder(), TaskRecorder()
    for search_class, recorder in zip((GroveSearchCV, RandomizedSearchCV), recorders, strict=True):
        search_class(Constant(), space, n_iter=3, cv=SPLITS).set_callbacks(recorder).fit(X)
    assert recorders[0].events == recorders[1].events


@requires_callbacks
def test_the_progress_bar_completes(capsys):
    pytest.importorskip("rich")
    from sklearn.callback import ProgressBar

    search = GroveSearchCV(Constant(), {"a": UNIFORM}, n_iter=3, cv=SPLITS)
    search.set_callbacks(ProgressBar()).fit(X)
    lines = capsys.readouterr().out.splitlines()
    assert any("search" in line and "100%" in line for line in lines)
