"""Warm starts from tables, in the shapes that other programs write."""

import io

import optuna
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.tree import DecisionTreeClassifier

from grovetune import Choice, Float, InputError, Int, Optimizer


def rows(source, space, **keywords):
    trials = Optimizer(space, warm_start=source, **keywords).results.trials
    return [(trial.config, trial.value, trial.status) for trial in trials]


@pytest.fixture(params=["frame", "file"])
def saved(request, tmp_path):
    def saved(frame):
        frame.to_csv(tmp_path / "runs.csv")
        return frame if request.param == "frame" else tmp_path / "runs.csv"

    return saved


def test_an_optuna_study_with_branches_and_two_objectives(saved):
    def objective(trial):
        if trial.suggest_categorical("kind", ["knn", "svm"]) == "knn":
            return trial.suggest_int("k", 1, 9), 1
        return trial.suggest_float("cost", 1, 9), 2

    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler)
    study.optimize(objective, 8)
    options = [{"kind": "knn", "k": Int(1, 9)}, {"kind": "svm", "cost": Float(1, 9)}]
    expected = [({"model": t.params}, tuple(t.values), "completed") for t in study.trials]
    for source in (
        study,
        study.trials_dataframe(multi_index=True),
        saved(study.trials_dataframe()),
    ):
        assert rows(source, {"model": Choice(options)}, metric=["a", "b"]) == expected


def test_a_scikit_learn_search(saved):
    grid = {"max_depth": [None, 2], "class_weight": [{0: 2}, "balanced"]}
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), grid)
    results = search.fit(*load_iris(return_X_y=True)).cv_results_
    expected = list(zip(results["params"], results["mean_test_score"], strict=True))
    space = {name: Choice(values) for name, values in grid.items()}
    for source in (search, results, saved(pd.DataFrame(results))):
        assert [row[:2] for row in rows(source, space, metric="mean_test_score")] == expected


def test_a_halving_searchs_early_rounds_are_not_whole():
    search = HalvingGridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2, 3]}, cv=2)
    search.fit(*load_iris(return_X_y=True))
    found = rows(search, {"max_depth": Int(1, 3)}, metric="mean_test_score")
    assert [row[2] for row in found] == ["stopped"] * 3 + ["completed"]


SPACE = {
    "lr": Float(0, 1),
    "net": {"hidden": Choice([[64, 64], (32,)]), "bias": Choice([True, False])},
}
EXPECTED = [
    ({"lr": 0.1, "net": {"hidden": [64, 64], "bias": True}}, 0.5, "completed"),
    ({"lr": 0.2, "net": {"hidden": (32,), "bias": False}}, 0.4, "completed"),
]
TABLES = {
    "Tune, with a decayed lr": """\
loss,lr,training_iteration,config/lr,config/net/hidden,config/net/bias
0.5,0.001,9,0.1,"[64, 64]",True
0.4,0.002,9,0.2,"(32,)",False""",
    "W&B's export": '''"Name","State","lr","net.hidden","net.bias","loss"
"a","finished","0.1","[64,64]","true","0.5"
"b","finished","0.2","[32]","false","0.4"
"c","crashed","0.3","[32]","false","0.1"''',
    "W&B's API": """summary,config,name
"{'loss': 0.5, 'lr': 0.001}","{'lr': 0.1, 'net': {'hidden': [64, 64], 'bias': True}}",a
"{'loss': 0.4, 'lr': 0.002}","{'lr': 0.2, 'net': {'hidden': [32], 'bias': False}}",b""",
    "MLflow": """\
run_id,status,metrics.loss,metrics.lr,params.lr,params.net.hidden,params.net.bias,params.loss
a,FINISHED,0.5,0.001,0.1,"[64, 64]",True,mse
b,FINISHED,0.4,0.002,0.2,"(32,)",False,mse
c,FAILED,0.1,0.002,0.3,"(32,)",False,mse""",
}


@pytest.mark.parametrize("writer", TABLES)
def test_each_programs_headings_and_cells(writer, saved):
    assert rows(saved(pd.read_csv(io.StringIO(TABLES[writer]))), SPACE, metric="loss") == EXPECTED


def test_tunes_short_trials_are_stopped_unless_a_parameter_asked_for_that():
    frame = pd.DataFrame(
        {"loss": [0.1, 0.2, 0.3], "training_iteration": [1, 4, 8], "config/epochs": [8, 4, 8]}
    )
    found = rows(frame, {"epochs": Int(2, 8)}, metric="loss")
    assert [row[2] for row in found] == ["stopped", "completed", "completed"]


def test_an_option_that_the_cells_do_not_decide_is_not_guessed():
    options = [{"kind": "a", "x": Float(0, 1)}, {"kind": "b", "x": Float(0, 1)}]
    with pytest.raises(InputError, match="do not show which option model had"):
        rows(pd.DataFrame({"value": [1], "config/model/x": [0.5]}), {"model": Choice(options)})


def test_retyped_headings_wide_digits_and_a_row_of_totals_change_nothing(tmp_path):
    text = "Loss,Training Iteration,Config Lr\n\uff10\uff0e\uff15,9,0.6\n0.4,9,0.7\n0.9,18,1.3"
    (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
    assert rows(tmp_path / "runs.csv", {"lr": Float(0, 1)}, metric="loss") == [
        ({"lr": 0.6}, 0.5, "completed"), ({"lr": 0.7}, 0.4, "completed"),
    ]  # fmt: skip


def test_a_study_or_a_search_is_not_read_the_wrong_way_up_or_without_its_constraints():
    study, space = optuna.create_study(direction="maximize"), {"x": Float(0, 1)}
    ranges = {"x": optuna.distributions.FloatDistribution(0, 1)}
    for x in (0.2, 0.5, 0.9):
        stored = {"params": {"x": x}, "value": x, "system_attrs": {"constraints": [x - 0.6]}}
        study.add_trial(optuna.create_trial(distributions=ranges, **stored))
    results = {"params": [{"x": 0.5}], "std_test_f1": [0.1], "mean_test_f1": [0.5]}
    for source in (study, results):
        assert Optimizer(space, metric="f1", mode="max", warm_start=source).best.value == 0.5
        with pytest.raises(InputError, match="mode"):
            Optimizer(space, metric="f1", warm_start=source)


def test_value_loss_is_another_metric_than_loss_except_as_optuna_names_an_objective():
    own = pd.DataFrame({"x": [0.5], "value_loss": [9.0], "loss": [0.25]})
    optunas = pd.DataFrame({"params_x": [0.5], "value_loss": [0.25], "state": ["COMPLETE"]})
    for frame in (own, optunas):
        assert rows(frame, {"x": Float(0, 1)}, metric="loss") == [({"x": 0.5}, 0.25, "completed")]
    with pytest.raises(InputError, match="no column for 'loss'"):
        rows(own.drop(columns="loss").assign(state="finished"), {"x": Float(0, 1)}, metric="loss")


@pytest.mark.parametrize("heading", ["param_count", "params_count", "config count"])
def test_a_word_before_a_name_is_a_prefix_only_in_a_table_that_prefixes_its_parameters(heading):
    space, right = (
        {"count": Int(1, 9), "x": Float(0, 1)},
        [({"count": 2, "x": 0.5}, 1, "completed")],
    )
    plain = pd.DataFrame({heading: [7], "count": [2], "x": [0.5], "value": [1.0]})
    prefixed = {heading: [2], "count": [7], heading.replace("count", "x"): [0.5], "value": [1.0]}
    assert rows(plain, space) == rows(pd.DataFrame(prefixed), space) == right
    with pytest.raises(InputError, match="no column for 'count'"):
        rows(plain.drop(columns="count"), space)
    with pytest.raises(InputError, match="several columns could be 'count'"):
        rows(plain, {"count": Int(1, 9)})
