"""What is stored of generated W&B scripts, against the offline run's history and summary."""

import random

import pytest
from driving import check_cause, check_curve, get_log, listen_until_end, read_record, store_trial
from helpers import attempt_in

from grovetune.study.trial import Cause
from grovetune.trials.launch import Launch
from grovetune.trials.runner import Runner

EPOCH_COUNT = 5
# The calls of one epoch, from its number and two losses: the values, and log's keywords.
STYLES = {
    "together": lambda n, a, b: [({"batch": b}, {}), ({"loss": a, "epoch": n}, {})],
    "step": lambda n, a, b: [({"batch": b}, {"step": 10 * n}), ({"loss": a}, {"step": 10 * n})],
    "step_committed": lambda n, a, b: [({"loss": a}, {"step": 10 * n, "commit": True})],
    "step_overwritten": lambda n, a, b: [({"loss": b}, {"step": n}), ({"loss": a}, {"step": n})],
    "epoch_follows": lambda n, a, b: [({"loss": a}, {"commit": False}), ({"epoch": n}, {})],
    "epoch_precedes": lambda n, a, b: [({"epoch": n}, {"commit": False}), ({"loss": a}, {})],
    "overwritten": lambda n, a, b: [
        ({"loss": b}, {"commit": False}),
        ({"loss": a, "epoch": n}, {}),
    ],
}


def generate_epochs(style):
    generator = random.Random(style)
    return [
        [("log", *call) for call in STYLES[style](epoch, generator.random(), generator.random())]
        for epoch in range(1, EPOCH_COUNT + 1)
    ]


def get_points(history):
    return [row | {"value": row["loss"], "step": row["_step"]} for row in history if "loss" in row]


@pytest.fixture
def run_script(host, tmp_path):
    def run_script(metric, counter=None, directory="trial", number=0, **config):
        messages = host.run_attempt(
            tmp_path / directory, "generated_wandb", config, [metric], counter, number
        )
        check_cause(messages, Cause.LOST if "sigterm_epoch" in config else Cause.FINISHED)
        return messages, read_record(tmp_path / directory)

    return run_script


@pytest.mark.parametrize("has_counter", [False, True])
@pytest.mark.parametrize("style", STYLES)
def test_each_style_is_stored_as_the_history_records_it(run_script, style, has_counter):
    counter = ("step" if style.startswith("step") else "epoch") if has_counter else None
    messages, record = run_script("loss", counter, epochs=generate_epochs(style))
    expected = get_points(record["history"])
    assert len(expected) == EPOCH_COUNT
    check_curve([messages], "loss", counter, expected)
    assert store_trial([messages], "loss", counter).value == record["summary"]["loss"]


@pytest.mark.parametrize(
    ("style", "counter"),
    [("together", None), ("step", None), ("step", "step"), ("epoch_follows", "epoch")],
)
def test_a_resumed_trial_stores_the_same(run_script, style, counter):
    epochs = generate_epochs(style)
    _, record = run_script("loss", counter, "uninterrupted", epochs=epochs)
    interrupted, _ = run_script("loss", counter, epochs=epochs, sigterm_epoch=4)
    resumed, _ = run_script("loss", counter, epochs=epochs)
    check_curve([interrupted, resumed], "loss", counter, get_points(record["history"]))


def test_an_assignment_to_the_summary_is_the_last_value(run_script):
    epochs = [*generate_epochs("together"), [("summary", {"loss": 2.5, "path": "a.pt"}, {})]]
    messages, record = run_script("loss", epochs=epochs)
    trial = store_trial([messages], "loss")
    assert trial.value == record["summary"]["loss"] == 2.5
    assert trial.texts == {"path": record["summary"]["path"]}


@pytest.mark.parametrize(("extreme", "sign"), [("min", 1), ("max", -1)])
def test_an_extreme_is_the_summarys_and_survives_a_resume(run_script, extreme, sign):
    losses = enumerate([3, 1, 4, 2, 5], 1)
    epochs = [[("log", {"loss": sign * loss, "epoch": epoch}, {})] for epoch, loss in losses]
    metric = f"loss.{extreme}"
    uninterrupted, record = run_script(metric, None, "whole", epochs=epochs, summary=extreme)
    interrupted, _ = run_script(metric, epochs=epochs, sigterm_epoch=3)
    resumed, _ = run_script(metric, epochs=epochs)
    for attempts in ([uninterrupted], [interrupted, resumed]):
        trial = store_trial(attempts, metric)
        assert [value for _, value in trial.curve] == [sign * loss for loss in (3, 1, 1, 1, 1)]
        assert trial.value == record["summary"]["loss"][extreme]


def test_run_names_are_distinct_and_the_same_in_each_attempt(run_script):
    first, other, rerun = (
        run_script("loss", directory=str(number), number=number, run_count=2)[1]
        for number in (0, 1, 0)
    )
    assert first == rerun
    assert len({*first, *other} - {None, ""}) == 4


SAVES_ON_SIGTERM = """
import signal, sys, time, wandb
def save(*_):
    time.sleep(0.3)  # long enough for wandb-core to exit, if it was signalled too
    run.log({"loss": 1})
    saved = run.summary["loss"]  # a request to wandb-core
    run.finish()
    open("checkpoint", "w").write(str(saved))
    sys.exit()
run = wandb.init()
signal.signal(signal.SIGTERM, save)
run.log({"loss": 2})
time.sleep(600)
"""


def test_a_script_that_logs_and_then_saves_on_sigterm_saves(tmp_path):
    (tmp_path / "train.py").write_text(SAVES_ON_SIGTERM)
    command = ["${interpreter}", "train.py"]
    launch = Launch(["loss"], command=command, folder=str(tmp_path), stop_grace=60)
    runner = Runner(launch)
    try:
        attempt = attempt_in(tmp_path, runner, launch, 0, {})
        messages = [attempt.listen()]
        while not (messages[-1].reports or messages[-1].ending):
            messages.append(attempt.listen())
        attempt.stop(Cause.LOST, 0)
        messages += listen_until_end(attempt)
    finally:
        runner.close()
    assert (tmp_path / "checkpoint").read_text() == "1", get_log(messages)
    assert [report["loss"] for message in messages for report in message.reports] == [2, 1]
