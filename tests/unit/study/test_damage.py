"""A journal that is replaced, edited or given awkward values loses nothing."""

import json
import os
import shutil

import numpy as np
import pytest
from helpers import bowl, run

from grovetune import Float, InputError, JournalError, Optimizer, Results
from grovetune.cli import main
from grovetune.study.seeds import SeedGroups

SPACE = {"x": Float(0, 1)}


def create_optimizer(journal=None, space=SPACE, **keywords):
    return Optimizer(space, journal=journal, strategy="random", seed=0, **keywords)


@pytest.mark.parametrize("replacement", ["copy", "stale copy", "nothing"])
def test_results_follow_a_journal_that_is_replaced_or_deleted(tmp_path, replacement):
    run(optimizer := create_optimizer(tmp_path), bowl, 2)
    path = shutil.copy(tmp_path / "journal.jsonl", tmp_path / "copy")
    run(optimizer, bowl, int(replacement != "copy"))
    os.replace(path, tmp_path / "journal.jsonl")
    if replacement == "nothing":
        (tmp_path / "journal.jsonl").unlink()
    run(optimizer, bowl, 3)
    assert [t.value for t in Results.open(tmp_path).trials] == [
        t.value for t in optimizer.results.trials
    ]


def test_a_journal_that_is_replaced_with_another_is_refused_and_its_results_are_saved(tmp_path):
    run(optimizer := create_optimizer(tmp_path), bowl, 2)
    (tmp_path / "other").write_text("other contents\n")
    os.replace(tmp_path / "other", tmp_path / "journal.jsonl")
    with pytest.raises(JournalError, match="before-replacement"):
        optimizer.ask()
    assert len(Results.open(tmp_path / "journal-before-replacement.jsonl").completed) == 2


def test_a_journal_that_is_overwritten_in_place_or_moved_is_refused(tmp_path):
    optimizer = create_optimizer(tmp_path / "a")
    os.truncate(optimizer.results.path, 10)
    with pytest.raises(JournalError, match="overwritten"):
        optimizer.ask()
    optimizer = create_optimizer(tmp_path / "b")
    (tmp_path / "b").rename(tmp_path / "c")
    with pytest.raises(JournalError, match="moved or deleted"):
        optimizer.ask()


def test_the_sweep_opens_and_continues_whichever_line_is_deleted(tmp_path, capfd):
    optimizer = create_optimizer(tmp_path, repeats=2)
    run(optimizer, bowl, 4)
    optimizer.ask()
    optimizer.close()
    assert main(["confirm", str(tmp_path), "--detach", "--top=2", "--repeats=2"]) == 0
    assert main(["kill", str(tmp_path), "4"]) == 0
    run(optimizer := create_optimizer(tmp_path, repeats=2), bowl, 5)
    optimizer.close()
    lines = (tmp_path / "journal.jsonl").read_text().splitlines(keepends=True)
    for index in range(1, len(lines)):
        (path := tmp_path / f"{index}.jsonl").write_text(
            "".join(lines[:index] + lines[index + 1 :])
        )
        assert [main([command, str(path)]) for command in ("status", "best", "export")] == [0] * 3
        run(optimizer := create_optimizer(path, repeats=2), bowl, 3)
        assert len(optimizer.results.completed) >= 11


def test_integers_and_lists_come_back_as_they_were_reported(tmp_path):
    optimizer = create_optimizer(tmp_path, metric="loss")
    metrics = {"loss": 3, "rounds": np.int64(98), "huge": 2**70, "scores": np.array([0.5, 0.25])}
    optimizer.tell(optimizer.ask(), metrics | {"names": ["a", "b"]})
    for best in (optimizer.best, Results.open(tmp_path).best):
        assert (
            json.dumps(best.metrics) == '{"loss": 3, "rounds": 98, "huge": 1.1805916207174113e+21}'
        )
        assert best.texts == {"scores": "[0.5, 0.25]", "names": '["a", "b"]'}
        assert type(best.value) is float


def test_text_that_is_not_unicode_is_stored(tmp_path):
    optimizer = create_optimizer(tmp_path, metric="loss")
    optimizer.tell(optimizer.ask(), None, error="no file \udcff")
    optimizer.tell(optimizer.ask(), {"loss": "\udcff", "\udcff": 1})
    assert Results.open(tmp_path).trials[0].error == "no file ?"
    assert Results.open(tmp_path).trials[1].metrics == {"?": 1}


def test_buffered_reports_are_stored_on_close(tmp_path):
    optimizer = create_optimizer(tmp_path)
    trial = optimizer.ask()
    for step in range(1, 1004):
        optimizer.report(trial, -step)
    optimizer.close()
    assert Results.open(tmp_path).trials[0].curve[-1] == (1003, -1003)


def test_a_new_parameter_alone_may_have_a_default(tmp_path):
    space = SPACE | {"y": Float(0, 1, default=0.5)}
    with pytest.raises(InputError, match=r"x is missing.*all need one"):
        create_optimizer(space=space)
    run(create_optimizer(tmp_path), bowl, 3)
    optimizer = create_optimizer(tmp_path, space)
    assert [trial.config["y"] for trial in optimizer.results.completed] == [0.5] * 3
    assert optimizer.ask().source == "design"


def test_the_work_of_adding_repeats_grows_in_proportion_to_the_trials(tmp_path, monkeypatch):
    rng, calls = np.random.default_rng(0), []

    def compute_loss(config):
        return (config["x"] > 0) + config["x"] + rng.normal(0, 0.001)

    run(create_optimizer(tmp_path, points_to_evaluate=[{"x": 0.0}]), compute_loss, 300)
    members = SeedGroups.members
    monkeypatch.setattr(SeedGroups, "members", lambda *given: calls.append(1) or members(*given))
    optimizer = create_optimizer(tmp_path, repeats=3)
    run(optimizer, compute_loss, 40)
    assert sum(trial.seeds_dropped for trial in optimizer.results.trials) > 290
    assert len(calls) < 10 * 300
