"""A trial's result, from its reports."""

import math

import pytest
from helpers import box, events_in, run, state_of
from hypothesis import given
from hypothesis import strategies as st

from grovetune import Choice, InputError, Optimizer, Results
from grovetune.search import reporting


def told(reports, score, final=None, **keywords):
    optimizer = Optimizer(
        box(1), metric="acc", mode="max", outcome_constraints=["ms <= 50"], score=score
    )
    trial = optimizer.ask()
    for report in reports:
        optimizer.report(trial, report)
    optimizer.tell(trial, final or {}, **keywords)
    return trial


def acc(value):
    return {"acc": value}


def ms(value):
    return {"ms": value}


@pytest.mark.parametrize(
    ("reports", "last", "best"),
    [
        ([acc(0.5), ms(10), acc(0.9), ms(100)], (0.9, 100), (0.5, 10)),
        ([ms(10), acc(0.5), ms(100), acc(0.9)], (0.9, 100), (0.5, 10)),
        ([ms(100), acc(0.9), ms(10), acc(0.7), ms(20), acc(0.6)], (0.6, 20), (0.7, 10)),
        ([ms(10), acc(0.9), acc(0.5)], (0.5, 10), (0.9, 10)),
        ([acc(0.9), acc(0.5), ms(10)], (0.5, 10), (0.9, 10)),
        ([ms(1), ms(2), acc(0.9), ms(3), ms(4)], (0.9, 2), (0.9, 2)),
        ([acc("mse") | ms(None), acc(0.5) | ms(1)], (0.5, 1), (0.5, 1)),
    ],
)
def test_a_result_is_one_steps_numbers(reports, last, best):
    for score, expected in (("last", last), ("best", best)):
        trial = told(reports, score)
        assert (trial.status, trial.value, trial.metrics["ms"]) == ("completed", *expected)


def test_the_best_step_takes_no_other_metric_from_another_step():
    reports = [acc(0.5) | ms(1), {"f1": 1}, acc(0.9) | ms(1) | {"epoch": 2}, {"f1": 2}, {"size": 7}]
    assert told(reports, "best").metrics == {"acc": 0.9, "ms": 1, "epoch": 2, "size": 7}


@pytest.mark.parametrize(
    ("reports", "final", "words"),
    [
        ([acc(0.5) | ms(10), acc(0.9)], None, "came without 'ms'"),
        ([acc(0.1), ms(10), acc(0.5), ms(10)], acc(0.9), "came without 'ms'"),
        ([acc(0.5) | ms(10)], acc("0.9") | ms(10), "acc was reported as '0.9'"),
        ([acc(0.5) | ms(10), acc(None)], None, "acc was reported as 'None'"),
        ([acc(0.5) | ms(10), acc(0.6) | ms([1, 2])], None, "ms was reported as '[1, 2]'"),
        ([acc(0.5) | ms(10)], acc(math.nan) | ms(10), "acc was NaN"),
        ([acc(0.5) | ms(10)], {"accuracy": 0.9}, "did not report 'acc'; it reported accuracy"),
    ],
)
def test_an_earlier_report_never_stands_in_for_the_last(reports, final, words):
    trial = told(reports, "last", final)
    assert (trial.status, trial.value) == ("failed", None) and words in trial.error


def test_a_best_report_cannot_be_known_if_a_number_was_unreadable():
    assert "'1,234'" in told([acc("1,234") | ms(1), acc(0.5) | ms(1)], "best").error


def test_a_stopped_trial_is_not_given_an_earlier_steps_constraint():
    trial = told([acc(0.5) | ms(10), acc(0.9)], "last", stopped=True)
    assert (trial.status, trial.metrics, trial.feasible) == ("stopped", acc(0.9), False)


def test_a_trial_run_again_keeps_only_the_reports_up_to_its_checkpoint():
    optimizer = Optimizer(box(1), score="best")
    for from_step, expected in ((2, 2), (None, 4)):
        trial = optimizer.ask()
        for loss in (3, 2, 1):
            optimizer.report(trial, loss)
        optimizer.restart(trial, None, from_step)
        optimizer.tell(trial, 4)
        assert trial.value == expected


def test_a_bad_step_is_refused():
    optimizer = Optimizer(box(1))
    with pytest.raises(InputError, match="step is 'two'"):
        optimizer.report(optimizer.ask(), 1, "two")


def test_a_flood_of_reports_leaves_a_small_journal_and_the_exact_result(tmp_path):
    optimizer = Optimizer(box(1), journal=tmp_path, score="best")
    trial = optimizer.ask()
    for step in range(1, 30_001):
        optimizer.report(trial, abs(step - 12_345) + 7)
    assert state_of(Results.open(tmp_path)) == state_of(optimizer.results)
    optimizer.tell(trial, {})
    assert trial.value == 7 and trial.curve[-1] == (30_000, 17_662)
    assert trial.curve[:500] == [(step, 12_352 - step) for step in range(1, 501)]
    assert len(events_in(tmp_path, "progress")) < 1200


@given(
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=5, max_size=120),
    st.sampled_from(["last", "best"]),
    st.sampled_from(["together", "acc first", "ms first"]),
)
def test_thinning_never_changes_the_result(steps, score, order):
    forms = {
        "together": lambda a, b: [acc(a) | ms(b)],
        "acc first": lambda a, b: [acc(a), ms(b), {"other": a}],
        "ms first": lambda a, b: [ms(b), {"other": a}, acc(a)],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reporting, "ALL_STORED", 4)
        trial = told([report for step in steps for report in forms[order](*step)], score)
    best = min(steps, key=lambda step: (max(step[1] - 50, 0), -step[0]))
    assert (trial.value, trial.metrics["ms"]) == (best if score == "best" else steps[-1])


@pytest.mark.parametrize(("score", "path"), [("last", "3.pt"), ("best", "2.pt")])
def test_reported_text_is_kept_from_the_step_that_counts(score, path, tmp_path, say):
    optimizer = Optimizer(box(1), metric="loss", score=score, journal=tmp_path)
    optimizer.report(trial := optimizer.ask(), {"device": "=cpu"})
    for step, loss in enumerate([3, 1, 2], 1):
        optimizer.report(trial, {"loss": loss, "model": f"{step}.pt"}, step)
    optimizer.tell(trial, {"loss": 2})
    assert Results.open(tmp_path).best.texts == {"device": "=cpu", "model": path}
    assert f"# model: {path}" in say("best", tmp_path) and f"'=cpu,{path}" in say(
        "export", tmp_path
    )


def test_one_value_for_every_config_is_pointed_out(tmp_path, say, caplog):
    run(Optimizer(box(2), journal=tmp_path), lambda config: 0.5, 6)
    assert caplog.text.count("may not be reaching the program") == 1
    assert "6 different configs gave exactly the same value" in say("best", tmp_path)
    run(Optimizer(box(2), journal=tmp_path), lambda config: 0.4, 1)
    assert "same value" not in say("best", tmp_path)


def test_results_show_themselves_with_users_text_escaped():
    optimizer = Optimizer({**box(2), "tag": Choice(["<b>", "<i>"])}, seed=0)
    assert "No trial has completed" in optimizer.results._repr_html_()
    run(optimizer, lambda config: config["x1"] + config["x0"] / 50, 30)
    results, page = optimizer.results, optimizer.results._repr_html_()
    assert page.count("<tr>") == 11 and "&lt;" in page and "<b>" not in page and "<i>" not in page
    assert f"in trial {results.best.id}>" in repr(results)
    shares = results.importance()
    assert next(iter(shares)) == "x1" and sum(shares.values()) == pytest.approx(1)
