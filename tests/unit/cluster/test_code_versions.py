"""Continuing a sweep after its code or data has changed."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ROOT, bowl, exported, run, write_sweep

from grovetune import InputError, Results
from grovetune.cluster.reloading import check_new_parameters
from grovetune.cluster.session import open_sweep
from grovetune.cluster.user_code import packed
from grovetune.page.trial_data import details
from grovetune.study.trial import Cause
from grovetune.sweepfile.definition import Sweep
from grovetune.views.rerun import rerun_command


@pytest.fixture
def continue_sweep(tmp_path, monkeypatch):
    monkeypatch.delenv("SLURM_RESTART_COUNT", raising=False)
    write_sweep(tmp_path, "import model")
    (tmp_path / "model.py").write_text("LAYERS = 1")

    def continue_sweep(trial_count=0, policy=None, objective=bowl, **keys):
        sweep = replace(Sweep.load(write_sweep(tmp_path, **keys)), on_code_change=policy)
        optimizer, sweep = open_sweep(sweep, tmp_path / "out")
        run(optimizer, objective, trial_count)
        optimizer.close()
        return optimizer, sweep

    return continue_sweep


def edit_model(tmp_path):
    (tmp_path / "model.py").write_text("LAYERS = 2")


@pytest.mark.parametrize(
    ("edit", "keys", "named"),
    [
        (edit_model, {}, "model.py"),
        (lambda path: (path / "model.py").unlink(), {}, r"model.py \(deleted\)"),
        (Path, {"program": "train.py --epochs=9"}, "the command"),
        (Path, {"data_version": "v2"}, r"data_version \(None to 'v2'\)"),
    ],
)
def test_a_change_is_refused_by_name_and_nothing_is_stored(
    continue_sweep, tmp_path, edit, keys, named
):
    continue_sweep(2)
    before = (tmp_path / "out/journal.jsonl").read_bytes()
    edit(tmp_path)
    with pytest.raises(InputError, match=f"(?s)2 trials .*: {named}.*--on-code-change keep"):
        continue_sweep(**keys)
    assert (tmp_path / "out/journal.jsonl").read_bytes() == before


def test_unrelated_edits_and_a_move_are_no_change(continue_sweep, tmp_path):
    continue_sweep(2)
    (tmp_path / "plot.py").write_text("import model")
    continue_sweep(1, run_cap=50)
    moved = shutil.copytree(tmp_path, tmp_path / "moved")
    open_sweep(Sweep.load(moved / "sweep.yaml"), moved / "out")[0].close()
    assert len(Results.open(moved / "out").versions) == 1


def test_kept_results_compete_and_each_trial_shows_its_version(continue_sweep, tmp_path, say):
    continue_sweep(2, objective=lambda _: -1)
    edit_model(tmp_path)
    continue_sweep(1, "keep", program="train.py --new")
    results, rows = Results.open(tmp_path / "out"), exported(tmp_path / "out")
    old, _, new = (row["code_version"] for row in rows)
    assert old != new and results.best.id == 0 and results.finished == 3
    assert json.loads(say("best", tmp_path / "out", "--json"))["version"] == old
    assert f"Its version: {old}" in say("best", tmp_path / "out")
    for command in ("best", "status"):
        assert f"ranked together: 2 of {old}, 1 of {new}." in say(command, tmp_path / "out")
    first, last = (details(results, results.by_id[each]) for each in (0, 2))
    assert (first["facts"]["version"], last["facts"]["version"]) == (old, new)
    assert "--new" not in first["command"] and "--new" in last["command"]


def test_related_results_guide_the_search_and_leave_the_answer_and_the_budget(
    continue_sweep, tmp_path
):
    old_best = continue_sweep(12)[0].best
    edit_model(tmp_path)
    assert continue_sweep(0, "related")[0].best is None
    optimizer, _ = continue_sweep(1, objective=lambda config: 10 + bowl(config))
    assert (optimizer.best.id, optimizer.best.source) == (12, "related")
    assert optimizer.best.config == pytest.approx(old_best.config, abs=0.2)
    assert optimizer.results.finished == 1 and optimizer.results.runs[1].format == 2


def test_related_results_do_not_guide_a_random_search(continue_sweep, tmp_path):
    continue_sweep(12, method="random")
    edit_model(tmp_path)
    trials = continue_sweep(3, "related", method="random")[0].results.trials
    assert {trial.source for trial in trials} == {trials[0].source}
    assert len({trial.config["x"] for trial in trials}) == 15


def test_without_its_snapshot_a_trial_is_rerun_only_on_unchanged_code(continue_sweep, tmp_path):
    optimizer, _ = continue_sweep(1)
    shutil.rmtree(tmp_path / "out/snapshots")
    assert "train.py" in rerun_command(optimizer.results, optimizer.best)
    edit_model(tmp_path)
    with pytest.raises(InputError, match=f"model.py has changed.*{optimizer.best.version} is miss"):
        rerun_command(optimizer.results, optimizer.best)


def test_results_at_the_time_limit_count_toward_their_version(continue_sweep, tmp_path, say):
    for policy in (None, "keep"):
        optimizer, _ = continue_sweep(0, policy)
        for value in (1, 2):
            optimizer.end(optimizer.ask(), Cause.TIME_LIMIT, value)
        optimizer.close()
        edit_model(tmp_path)
    facts = json.loads(say("best", tmp_path / "out", "--json"))
    assert list(facts["versions"].values()) == [2, 2] and not facts["better_at_time_limit"]


@pytest.mark.parametrize("is_inherited", [False, True])
def test_only_import_paths_that_trials_inherit_hold_source(
    continue_sweep, tmp_path, tmp_path_factory, monkeypatch, is_inherited
):
    (library := tmp_path_factory.mktemp("library") / "layers.py").touch()
    (tmp_path / "model.py").write_text("import layers")
    monkeypatch.syspath_prepend(library.parent)
    monkeypatch.setenv("PYTHONPATH", str(library.parent) if is_inherited else "")
    (version,) = continue_sweep()[0].results.versions.values()
    assert any(name.endswith("layers.py") for name in version["files"]) == is_inherited


@pytest.mark.parametrize("is_requeued", [False, True])
def test_the_snapshot_runs_and_is_shipped(continue_sweep, tmp_path, monkeypatch, is_requeued):
    original = continue_sweep(2)[1].launch
    (tmp_path / "model.py").unlink()
    (tmp_path / "train.py").write_text("edited")
    monkeypatch.setenv("SLURM_RESTART_COUNT", str(int(is_requeued)))
    _, sweep = continue_sweep(1, "keep" if is_requeued else "snapshot", program="train.py --new")
    assert sweep.launch == original and len(Results.open(tmp_path / "out").versions) == 1
    (staging := tmp_path / ".venv").mkdir()
    shipped = packed(sweep, tmp_path / "out", staging, 10**6)
    assert (shipped / "model.py").read_text() == "LAYERS = 1"
    assert "import model" in (shipped / "train.py").read_text()
    with pytest.raises(InputError, match="a snapshot holds no data"):
        continue_sweep(0, "snapshot", data_version="v2")


def test_with_no_completed_trial_the_new_code_starts_from_scratch(continue_sweep, tmp_path):
    optimizer, _ = continue_sweep()
    stopped, interrupted = optimizer.ask(), optimizer.ask()
    optimizer.tell(stopped, 1.0, stopped=True)
    optimizer.report(interrupted, 2.0)
    optimizer.close()
    edit_model(tmp_path)
    optimizer, _ = continue_sweep()
    again = optimizer.ask()
    assert (again.id, again.curve, again.owns_directory) == (1, [], False)
    assert (
        optimizer.results.by_id[0].superseded
        and again.directory_token != interrupted.directory_token
    )


def test_the_commit_the_diff_and_the_packages_are_stored(continue_sweep, tmp_path, monkeypatch):
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    monkeypatch.setenv("API_TOKEN", "made-up-secret")
    (tmp_path / "model.py").write_text("LAYERS = 2  # made-up-secret")
    (version,) = continue_sweep(1, data_version=3)[0].results.versions.values()
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert (version["commit"], version["is_dirty"], version["data_version"]) == (commit, True, "3")
    assert version["packages"]["pytest"] == pytest.__version__
    diff = (tmp_path / "out/snapshots" / version["id"] / "uncommitted.diff").read_text()
    assert "+LAYERS = 2  # <masked:API_TOKEN>" in diff


def test_confirm_follows_the_same_rule_and_stores_no_request(continue_sweep, tmp_path, say):
    continue_sweep(2)
    edit_model(tmp_path)
    output = say("confirm", tmp_path / "out", code=2)
    assert "model.py" in output and "snapshot" in output and "related" not in output
    assert not Results.open(tmp_path / "out").requests.queue


def test_a_sweep_without_a_snapshot_is_judged_by_its_fingerprint(tmp_path):
    project = shutil.copytree(ROOT / "tests/stored/b91426f", tmp_path / "project")
    sweep = project / "sweep.yaml"
    (project / "train.py").write_text("edited")
    with pytest.raises(InputError, match=r"(?s)train\.py.*keep.*related") as refusal:
        open_sweep(Sweep.load(sweep), project / "out")
    assert "snapshot" not in str(refusal.value).replace(str(tmp_path), "")


def test_a_reloaded_parameter_needs_a_default_for_a_running_trial(tmp_path):
    write_sweep(tmp_path, "")
    optimizer, before = open_sweep(Sweep.load(write_sweep(tmp_path)), tmp_path / "out")
    optimizer.ask()
    parameters = {name: {"min": 0.0, "max": 1.0} for name in "xyz"}
    after = Sweep.load(write_sweep(tmp_path, parameters=parameters))
    with pytest.raises(InputError, match=r"parameters\.z is new"):
        check_new_parameters(optimizer.results, before, after)
    optimizer.close()


def test_a_reloaded_parameter_needs_a_default(continue_sweep, tmp_path):
    optimizer, before = continue_sweep(2)
    parameters = {name: {"min": 0.0, "max": 1.0} for name in "xyz"}
    after = Sweep.load(write_sweep(tmp_path, parameters=parameters))
    with pytest.raises(InputError, match=r"parameters\.z is new.*add default"):
        check_new_parameters(optimizer.results, before, after)
    parameters["z"]["default"] = 0.5
    after = Sweep.load(write_sweep(tmp_path, parameters=parameters))
    check_new_parameters(optimizer.results, before, after)
    assert len(continue_sweep(parameters=parameters)[0].results.completed) == 2
