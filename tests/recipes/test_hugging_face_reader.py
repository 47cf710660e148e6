"""What is stored of generated Hugging Face Trainer scripts, against ``state.log_history``."""

import json

import pytest
from driving import COUNTERS, SCORES, check_cause, check_curve, read_record, reread, store_trial

from grovetune.study.trial import Cause

EVERY_THIRD_STEP = {"eval_strategy": "steps", "eval_steps": 3}
BEST_MODEL = {"save_strategy": "epoch", "load_best_model_at_end": True}


@pytest.fixture
def run_script(host, tmp_path):
    def run_script(metrics, arguments, counter=None, directory="trial", seed=0, **config):
        config |= {"seed": seed, "arguments": arguments}
        messages = host.run_attempt(
            tmp_path / directory, "generated_trainer", config, metrics, counter
        )
        is_preempted = "sigterm_step" in config or config.get("evaluates") == "preempted"
        check_cause(messages, Cause.LOST if is_preempted else Cause.FINISHED)
        return messages, read_record(tmp_path / directory)

    return run_script


def get_points(history, name):
    return [{"epoch": 0, **entry, "value": entry[name]} for entry in history if name in entry]


@pytest.mark.parametrize(
    ("seed", "has_bars", "arguments", "config"),
    [
        (0, False, {"logging_strategy": "epoch"}, {}),
        (1, True, {"logging_steps": 1, "eval_on_start": True}, {"evaluates": True}),
        (2, False, {"logging_first_step": True, **EVERY_THIRD_STEP}, {"baseline": True}),
        (3, True, {"logging_steps": 2, "eval_strategy": "no"}, {"evaluates": True}),
        (4, False, {"logging_steps": 2, "max_steps": 7, **EVERY_THIRD_STEP}, {"evaluates": True}),
        (5, True, {"logging_steps": 0.25, **BEST_MODEL}, {"evaluates": True}),
    ],
)  # fmt: skip
def test_each_strategy_is_stored_as_log_history_records_it(
    run_script, seed, arguments, config, has_bars
):
    metrics, arguments = (
        ["eval_loss", "eval_error", "loss"],
        arguments | {"disable_tqdm": not has_bars},
    )
    messages, history = run_script(metrics, arguments, seed=seed, **config)
    assert get_points(history, "eval_loss")[-1]["value"] < 5e-5  # log_metrics prints it as 0.0
    for metric in metrics:
        for counter in COUNTERS:
            attempts = [reread(messages, metric, counter)]
            check_curve(attempts, metric, counter, get_points(history, metric))


def test_each_evaluation_dataset_has_its_own_metric(run_script):
    metrics = ["eval_a_loss", "eval_b_loss"]
    messages, history = run_script(metrics, {}, two_datasets=True)
    for metric in metrics:
        check_curve(
            [reread(messages, metric, "epoch")], metric, "epoch", get_points(history, metric)
        )


@pytest.mark.parametrize("score", SCORES)
def test_every_type_from_compute_metrics_is_stored(run_script, score):
    messages, history = run_script(["eval_error"], {}, seed=1)
    entries = get_points(history, "eval_error")
    best = min(entries, key=lambda entry: entry["value"])
    assert best is not entries[-1]
    entry = best if score == "best" else entries[-1]
    trial = store_trial([messages], "eval_error", score=score)
    for name in ("eval_error", "eval_float32", "eval_tensor", "eval_count", "eval_int64"):
        assert (trial.metrics[name], type(trial.metrics[name])) == (entry[name], type(entry[name]))
    assert trial.metrics["eval_report.macro.f1"] == entry["eval_report"]["macro"]["f1"]
    assert trial.texts == {
        "eval_list": json.dumps(entry["eval_list"]),
        "eval_label": entry["eval_label"],
    }


@pytest.mark.parametrize(
    ("counter", "arguments", "config"),
    [
        (None, {"save_strategy": "epoch"}, {"evaluates": True}),
        ("epoch", {"save_strategy": "epoch", "disable_tqdm": False}, {}),
        (None, {"save_strategy": "steps", "save_steps": 5, **EVERY_THIRD_STEP}, {"baseline": True}),
        ("step", {"save_strategy": "epoch", **EVERY_THIRD_STEP}, {"baseline": True}),
        (None, {"save_strategy": "epoch", "eval_on_start": True}, {}),
    ],
)  # fmt: skip
def test_a_resumed_trial_stores_the_same(run_script, counter, arguments, config):
    _, history = run_script(["eval_loss"], arguments, counter, "uninterrupted", **config)
    preemption = {"evaluates": "preempted"} if "evaluates" in config else {"sigterm_step": 9}
    interrupted, _ = run_script(["eval_loss"], arguments, counter, **config | preemption)
    resumed, _ = run_script(["eval_loss"], arguments, counter, **config)
    check_curve([interrupted, resumed], "eval_loss", counter, get_points(history, "eval_loss"))
