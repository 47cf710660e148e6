"""``top`` and ``logs``, which read only a little of a large journal."""

import json
import threading

import numpy as np
import pytest
from helpers import box

from grovetune import Float, Optimizer, Results
from grovetune.analysis import standings
from grovetune.study.trial import Cause
from grovetune.trials.logs import Logs

CAUSES = [Cause.FINISHED] * 5 + [Cause.RULE, Cause.FAILED, Cause.TIME_LIMIT, Cause.DIVERGED]


@pytest.mark.parametrize(
    ("keywords", "causes", "later_space"),
    [
        ({}, CAUSES, None),
        ({"mode": "max", "score": "best"}, CAUSES, None),
        ({"outcome_constraints": ["id <= 0.3"]}, CAUSES, None),
        ({"repeats": 2}, CAUSES, None),
        ({}, [Cause.FINISHED, *[Cause.TIME_LIMIT] * 2], None),
        ({}, CAUSES[:7], {"id": Float(0, 0.5)}),
    ],
)
def test_the_skimmed_best_are_those_of_a_whole_replay(
    tmp_path, monkeypatch, keywords, causes, later_space
):
    keywords = {"metric": 'val "}loss', "strategy": "random", "journal": tmp_path, **keywords}
    optimizer, rng = Optimizer({"id": Float(0, 1)}, seed=0, **keywords), np.random.default_rng(0)
    with optimizer._journal.in_bulk():
        for _ in range(900):
            trial, value = optimizer.ask(), round(rng.normal(), 2)
            metrics = {"id": rng.random(), 'train val "}loss': -9, keywords["metric"]: value}
            cause = causes[rng.integers(len(causes))]
            optimizer.end(trial, cause, metrics, error="no" if cause == Cause.FAILED else None)
    if later_space:
        Optimizer(later_space, **keywords)
    monkeypatch.setattr(standings, "SMALL", 0)
    skimmed, whole = standings.open_for_leaders(tmp_path, 5), Results.open(tmp_path)
    found, right = ([(t.id, t.value) for t in standings.leaders(s, 5)] for s in (skimmed, whole))
    assert found == right and len(right) == 5 and len(skimmed.trials) < 450


def test_top_lists_the_best_first_and_keeps_users_text_harmless(tmp_path, say):
    optimizer = Optimizer({"a\x1b[2J": Float(0, 9)}, journal=tmp_path, mode="max")
    for value in (2, 7, 5):
        optimizer.add({"a\x1b[2J": value}, value)
    head, *rows = say("top", tmp_path, "-n", 2).splitlines()
    assert head.split()[:2] == ["best", "value"] and "\x1b" not in rows[0]
    assert [row.split()[:2] for row in rows] == [["1", "7"], ["2", "5"]]
    assert [t["id"] for t in json.loads(say("top", tmp_path, "--json"))["best"]] == [1, 2, 0]


def test_a_log_is_followed_until_its_trial_ends(tmp_path, say):
    optimizer, logs = Optimizer(box(1), journal=tmp_path), Logs(tmp_path)
    trial, _ = optimizer.ask(), optimizer.ask()
    logs.add(0, b"\x1b]0;title\x07\x1b[31mred \xc3")

    def go_on():
        logs.add(0, b"\xa9\n")
        optimizer.tell(trial, 1.0)

    threading.Timer(0.3, go_on).start()
    assert say("logs", tmp_path, 0, "-f") == say("logs", tmp_path, 0) == "]0;title\x1b[31mred é\n"
    assert "has no log" in say("logs", tmp_path, 1)
    assert "no trial 10" in say("logs", tmp_path, 10, code=2)
