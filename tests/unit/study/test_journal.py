import functools
import io
import json
import os
import resource
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, bowl, box, events_in, run
from ray import tune

from grovetune import JournalError, Optimizer, Results, SpaceExhausted
from grovetune.study import carry_over
from grovetune.study.events import TrialLost
from grovetune.views.table import write_csv

SPACE_SOURCE = (
    "from ray import tune; from grovetune import Optimizer; import sys; space = {'x0': "
    "tune.uniform(0, 1)}\n"
)


@pytest.fixture
def stored(tmp_path):
    optimizer = Optimizer(box(2), metric="loss", journal=tmp_path, seed=0)
    run(optimizer, bowl, 5)
    optimizer.close()
    return tmp_path / "journal.jsonl"


def test_a_result_is_synced_before_it_is_used(tmp_path, monkeypatch):
    optimizer, synced = Optimizer(box(1), journal=tmp_path), []
    trial = optimizer.ask()
    monkeypatch.setattr(
        os, "fsync", lambda _: synced.append((Results.open(tmp_path).best.value, optimizer.best))
    )
    optimizer.tell(trial, 0.5)
    assert synced == [(0.5, None)]


def test_a_cut_at_any_byte_keeps_every_whole_result(stored):
    whole = stored.read_bytes()
    for size in [*range(0, len(whole), 23), len(whole) - 1]:
        stored.write_bytes(whole[:size])
        kept = sum(
            line.startswith(b'{"event":"result"')
            for line in whole.splitlines()
            if line in whole[:size]
        )
        optimizer = Optimizer(box(2), metric="loss", journal=stored)
        assert len(optimizer.results.completed) == kept
        run(optimizer, bowl, 1)
        optimizer.close()
        assert (
            sum(json.loads(line)["event"] == "result" for line in stored.read_bytes().splitlines())
            == kept + 1
        )


def test_a_full_disk_loses_nothing_and_the_tell_can_be_repeated(stored):
    optimizer = Optimizer(box(2), metric="loss", journal=stored)
    trial, limits = optimizer.ask(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (stored.stat().st_size + 20, limits[1]))
    try:
        with pytest.raises(JournalError, match="Earlier results are safe"):
            optimizer.tell(trial, -1.0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert trial.status == "running"
    optimizer.tell(trial, -1.0)
    assert len(Results.open(stored).completed) == 6 and Results.open(stored).best.value == -1


def test_another_process_is_refused_and_this_one_takes_over(tmp_path):
    first = Optimizer(box(1), journal=tmp_path)
    other = subprocess.run(
        [sys.executable, "-c", SPACE_SOURCE + "Optimizer(space, journal=sys.argv[1])", tmp_path],
        capture_output=True,
        text=True,
    )
    assert "another process is already running" in other.stderr
    second = Optimizer(box(1), journal=tmp_path)
    with pytest.raises(JournalError, match="use the newer optimizer"):
        first.ask()
    assert second.ask().id == 0


@pytest.mark.parametrize(
    "keywords",
    [{"metric": "error"}, {"metric": "loss", "mode": "max"}, {"metric": "loss", "score": "best"}],
)
def test_a_changed_metric_or_goal_is_refused(stored, keywords):
    before = stored.read_bytes()
    with pytest.raises(JournalError, match="holds a sweep for 'min loss'"):
        Optimizer(box(2), journal=stored, **keywords)
    assert stored.read_bytes() == before


def test_a_changed_space_keeps_what_applies_and_loses_nothing(tmp_path, caplog):
    wide = {"x": tune.uniform(0, 1), "k": tune.choice("abc"), "epochs": 3}
    trials = run(
        Optimizer(wide, journal=tmp_path, strategy="random", seed=0), lambda c: -c["x"], 30
    )
    inside = [t for t in trials if t.config["x"] <= 0.5 and t.config["k"] != "a"]
    narrow = {
        "x": tune.uniform(0, 0.5),
        "k": tune.choice("dcb"),
        "epochs": tune.randint(1, 9),
        "new": tune.uniform(0, 1),
    }
    defaults = {"x": 0.1, "k": "d", "epochs": 3, "new": 0.25}
    optimizer = Optimizer(narrow, journal=tmp_path, defaults=defaults)
    assert f"{len(inside)} of the 30 stored trials still apply" in caplog.text
    for results in (optimizer.results, Results.open(tmp_path)):
        assert results.best.config == {**min(inside, key=lambda t: t.value).config, "new": 0.25}
        assert len(results.to_dataframe()) == 30
    moved = Optimizer(narrow, journal=tmp_path, defaults={**defaults, "new": 0.9})
    assert moved.best.config["new"] == 0.25
    assert not Optimizer({**wide, "epochs": 4}, journal=tmp_path).results.completed
    assert len(Optimizer(wide, journal=tmp_path).results.completed) == 30


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b'"format":1', b'"format":3'), "format version 3.*upgrade"),
        (lambda data: data.replace(b'{"event":"start"', b"{oops", 1), "line 2 of .* is damaged"),
        (lambda data: b"lr,loss\n0.1,2\n", "not a grovetune journal"),
        (lambda data: b"my notes", "not a grovetune journal"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_left_alone(stored, damage, message):
    stored.write_bytes(before := damage(stored.read_bytes()))
    with pytest.raises(JournalError, match=message):
        Optimizer(box(2), metric="loss", journal=stored)
    assert stored.read_bytes() == before


def test_a_sweep_stored_in_format_1_opens_whole_and_continues(tmp_path):
    """The stored file must never be regenerated: it stands for what users have on disk."""
    shutil.copy(ROOT / "tests/stored/format-1.jsonl", tmp_path / "journal.jsonl")
    results = Results.open(tmp_path)
    assert [trial.status for trial in results.trials] == [
        "completed",
        "completed",
        "stopped",
        "failed",
        "completed",
        "running",
    ]
    assert results.best.config == {
        "lr": 0.01,
        "opt": {"name": "sgd", "momentum": 0.9},
        "sizes": [4, 10],
    }
    assert results.best.metrics == {"loss": 0.25, "ms": 40.0}
    assert list(map(list, results.best.curve)) == [[1, 0.5], [2, 0.25]]
    optimizer = Optimizer(
        results.space, metric="loss", outcome_constraints=["ms <= 50"], journal=tmp_path
    )
    assert optimizer.ask().id == 5 and optimizer.best.value == 0.25


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/*.jsonl")), ids=lambda p: p.stem)
def test_a_stored_sweep_exports_as_it_did_in_the_release_that_wrote_it(path, tmp_path):
    results, exported = Results.open(path), io.StringIO()
    write_csv(results, exported)
    assert exported.getvalue().splitlines() == path.with_suffix(".csv").read_text().splitlines()
    results.write_report(tmp_path / "report.html")


def test_unknown_events_and_fields_are_passed_over(stored):
    data = stored.read_bytes().replace(b'"source"', b'"later":1,"source"') + b'{"event":"new"}\n'
    stored.write_bytes(data)
    assert len(Results.open(stored).completed) == 5


def test_a_status_that_cannot_follow_is_never_stored(stored):
    optimizer = Optimizer(box(2), metric="loss", journal=stored)
    with pytest.raises(JournalError, match="trial 0 is completed, so it cannot become lost"):
        optimizer.record(TrialLost(id=0))
    assert not events_in(stored.parent, "lost")


def test_the_journal_has_what_is_needed_to_repeat_the_search(tmp_path):
    first = Optimizer(box(2), acquisition="ucb", options={"width": 1}, journal=tmp_path)
    (began,) = events_in(tmp_path, "sweep")
    again = Optimizer(box(2), **{key: began[key] for key in ("seed", "acquisition", "options")})
    assert [t.config for t in run(first, bowl, 12)] == [t.config for t in run(again, bowl, 12)]


def test_opening_carries_each_trial_over_once_however_many_runs_there_were(tmp_path, monkeypatch):
    run(Optimizer(box(1), journal=tmp_path, strategy="random"), bowl, 20)
    for high in (2, 2, 3, 3, 3, 4):
        Optimizer({"x0": tune.uniform(0, high)}, journal=tmp_path)
    calls, match = [], carry_over.given_settings
    monkeypatch.setattr(
        carry_over, "given_settings", lambda *a, **k: calls.append(1) or match(*a, **k)
    )
    assert len(Results.open(tmp_path).completed) == len(calls) == 20


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x


@pytest.mark.parametrize(
    "options",
    [
        [lambda x: x, lambda x: 2 * x, lambda x: x + 2],
        [Scaled(1), Scaled(2), Scaled(3)],
        [functools.partial(lambda k, x: k[-1] * x, [0] * 99 + [k]) for k in (1, 2, 3)],
    ],
    ids=["lambdas", "instances", "long names"],
)
def test_results_follow_their_objects_when_options_are_reordered(options, tmp_path):
    def reopened(order):
        space = {"f": tune.choice([options[index] for index in order])}
        return Optimizer(space, strategy="grid", journal=tmp_path)

    run(reopened([0, 1]), lambda config: config["f"](1), 2)
    for order, kept in (([2, 1, 0], 2), ([1, 2], 1), ([1], 1), ([1, 0], 2)):
        trials = reopened(order).results.completed
        assert [trial.config["f"](1) == trial.value for trial in trials] == [True] * kept


def test_a_failed_config_that_is_named_again_is_run_again(tmp_path):
    space = {"width": tune.choice([16, 32, 64])}
    run(Optimizer(space, strategy="grid", journal=tmp_path), lambda c: c["width"] % 32 or None, 3)
    named = [{"width": 16}, {"width": 32}]
    optimizer = Optimizer(space, strategy="grid", journal=tmp_path, points_to_evaluate=named)
    (trial,) = run(optimizer, lambda config: 1, 1)
    assert (trial.id, trial.config) == (1, {"width": 32})
    with pytest.raises(SpaceExhausted):
        optimizer.ask()
