"""Runs trials and stores their reports as a sweep does, without Ray."""

import copy
import json
from dataclasses import replace
from pathlib import Path

from grovetune import Float
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import Lifecycle, Limits
from grovetune.execution.report_ingestor import ReportIngestor
from grovetune.folders.output_spool import OutputSpool
from grovetune.search.keywords import Keywords
from grovetune.search.optimizer import Optimizer, Run
from grovetune.study.trial import Cause, Ending
from grovetune.trials.attempt import Attempt, Message
from grovetune.trials.guest.relaying import WANTED
from grovetune.trials.launch import Launch, Order
from grovetune.trials.output import MetricReader
from grovetune.trials.runner import Runner

SCRIPTS = Path(__file__).with_name("scripts")
COUNTERS, SCORES = (None, "epoch", "step"), ("last", "best")
RUN = Run(notes=lambda _: {"launch": {"file": None}})


class Host:
    """One function host for many trials, so that it imports each library once."""

    def __init__(self, directory):
        self._launch = Launch(
            ["loss"], function=f"{SCRIPTS}/dispatch.py:run", folder=str(directory)
        )
        self.runner = Runner(self._launch)

    def create_attempt(self, order, metrics, counter):
        """A worker has one goal, but these trials differ, so each gets its own variable."""

        class OrderWithGoal(Order):
            variables = order.variables | {WANTED: json.dumps([metrics, counter])}

        launch = replace(self._launch, metrics=metrics, counter=counter)
        return Attempt(self.runner, launch, OrderWithGoal(*order), OutputSpool(order.folder))

    def run_attempt(self, directory, script, config, metrics, counter=None, number=0):
        """Return the messages. With a ``directory`` that exists, the trial is run again."""
        is_rerun = directory.exists()
        order = Order(number, {"script": script, **config}, 0, directory)
        attempt = self.create_attempt(order, metrics, counter)
        return ([attempt.opening()] if is_rerun else []) + listen_until_end(attempt)


def listen_until_end(attempt):
    messages = [attempt.listen()]
    while not messages[-1].ending:
        messages.append(attempt.listen())
    return messages


def get_log(messages):
    return b"".join(message.log for message in messages)


def check_cause(messages, expected=Cause.FINISHED):
    assert messages[-1].ending.cause == expected, get_log(messages).decode()[-3000:]
    return messages


def reread(messages, metric, counter):
    """Return the message that the same output gives under another ``metric`` and ``counter``."""
    reader = MetricReader([metric], {}, counter)
    reports = [*reader.feed(get_log(check_cause(messages))), *reader.finish(cut_short=False)]
    return [Message(reports, ending=Ending(Cause.FINISHED))]


def store_trial(attempts, metric, counter=None, score="last"):
    """Return the completed trial that the driver makes of these attempts' messages."""
    keywords = Keywords.of({"metric": metric, "score": score, "strategy": "random"})
    lifecycle = Lifecycle(Optimizer.for_run({"x": Float(0, 1)}, keywords, RUN), Limits(1), Pool())
    trial = lifecycle.next_trial("tag")
    for messages in attempts:
        lifecycle.started("tag")
        ingestor = ReportIngestor(lifecycle, "tag", trial, counter)
        for message in copy.deepcopy(messages):
            ingestor.ingest(message, "")
        if messages[-1].ending.cause == Cause.LOST:
            lifecycle.lost("tag")
    lifecycle.ended("tag", attempts[-1][-1].ending)
    assert (trial.status, lifecycle.error) == ("completed", None), (metric, trial.error)
    return trial


def check_curve(attempts, metric, counter, expected, scores=SCORES):
    """``expected`` is the library's record: dicts with a value, and each counter's count."""
    steps = [row[counter] if counter else index for index, row in enumerate(expected, 1)]
    # A later value at the same step replaces the earlier one.
    curve = dict(zip(steps, (row["value"] for row in expected), strict=True))
    for score in scores:
        trial = store_trial(attempts, metric, counter, score)
        context = f"{metric=} {counter=} {score=}"
        assert [value for _, value in trial.curve] == list(curve.values()), context
        assert [round(step, 9) for step, _ in trial.curve] == [round(s, 9) for s in curve], context
        expected_value = min(curve.values()) if score == "best" else expected[-1]["value"]
        assert trial.value == expected_value, context
    return trial


def read_record(directory):
    return json.loads((directory / "record.json").read_text())
