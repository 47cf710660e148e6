"""Steering a lifecycle through its desk. There is no Ray."""

import json
import os
import threading
from dataclasses import replace

import pytest
from helpers import bowl, events_in, state_of

from grovetune import Choice, Float, GrovetuneError, InputError, Int, Optimizer, Results
from grovetune.cluster.reloading import left_out
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import Lifecycle, Limits
from grovetune.search.keywords import Keywords
from grovetune.space.reading import read_space
from grovetune.steering import client, server
from grovetune.steering.desk import Desk, Request
from grovetune.study.trial import Cause, Ending

SPACE = {"x": Float(0, 1), "y": Float(0, 1)}


class Driver:
    def __init__(self, folder, space=SPACE, trials=6, **keywords):
        self.folder, self.count = folder, 0
        self.optimizer = Optimizer(space, journal=folder, seed=0, **keywords)
        self.study, self.desk = self.optimizer.results, Desk(folder)
        self.lifecycle = Lifecycle(self.optimizer, Limits(trials, concurrency=2), Pool())
        self.server = server.Server(self.desk, self.lifecycle, reload=None)

    def ask(self, action, **details):
        with self.server.serving_meanwhile():
            return client.ask(self.folder, Request(action, details))[0]

    def fill(self):
        while self.lifecycle.next_trial(tag := str(self.count)):
            self.lifecycle.started(tag)
            self.count += 1
        return self.lifecycle.tags

    def end(self, tag):
        cause = self.lifecycle.stop_wanted(tag) or Cause.FINISHED
        self.lifecycle.ended(tag, Ending(cause), bowl(self.lifecycle.trial(tag).config))

    def finish(self):
        while tags := self.fill():
            self.end(tags[0])
        self.die()
        assert state_of(Results.open(self.folder)) == state_of(self.study)
        return self.lifecycle.reason, [trial.status for trial in self.study.trials]

    def die(self):
        self.optimizer.close()
        self.desk.close()


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(server, "SERVE_SECONDS", 0.001)


def leave(folder, request):
    (folder / ".requests" / f"{request.key}.request").write_text(json.dumps(vars(request)))


def test_an_added_config_runs_next_and_even_in_a_sweep_that_has_finished(tmp_path):
    driver = Driver(tmp_path)
    driver.fill()
    assert "x=0.25, y=1" in driver.ask("add", settings=["x=.25", "y=1e0"])
    assert driver.finish() == ("run_cap", ["completed"] * 6)
    assert driver.study.by_id[2].config == {"x": 0.25, "y": 1}
    assert not client.ask(tmp_path, Request("add", {"settings": ["x=.25", "y=1"]}))[1]
    assert Driver(tmp_path).finish() == ("run_cap", ["completed"] * 7)
    assert Results.open(tmp_path).by_id[6].config == {"x": 0.25, "y": 1}


def test_a_killed_trial_stays_dead_until_it_is_retried(tmp_path):
    driver = Driver(tmp_path, trials=2)
    driver.fill()
    driver.ask("kill", id=1)
    assert driver.lifecycle.take_new_stops() == ["1"]
    assert driver.finish() == Driver(tmp_path, trials=2).finish()
    assert Results.open(tmp_path).by_id[1].status == "killed"
    client.ask(tmp_path, Request("retry", {"id": 1}))
    assert Driver(tmp_path, trials=1).finish()[1] == ["completed"] * 2


def test_a_drain_lets_running_trials_finish_and_does_not_outlast_its_run(tmp_path):
    driver = Driver(tmp_path)
    driver.fill()
    driver.ask("drain")
    leave(tmp_path, Request("stop"))
    assert driver.finish() == ("drained", ["completed"] * 2)
    driver = Driver(tmp_path)
    driver.server.serve()
    assert driver.finish() == ("run_cap", ["completed"] * 6)


@pytest.mark.parametrize("stored", [False, True], ids=["before it is stored", "after"])
@pytest.mark.parametrize(
    ("action", "details", "statuses"),
    [
        ("add", {"settings": ["x=0", "y=0"]}, ["failed", "completed", "completed"]),
        ("kill", {"id": 1}, ["failed", "killed"]),
        ("retry", {"id": 0}, ["completed", "completed"]),
    ],
)
def test_a_request_takes_effect_once_wherever_the_driver_dies(
    tmp_path, monkeypatch, action, details, statuses, stored
):
    driver = Driver(tmp_path, trials=2)
    driver.lifecycle.ended(driver.fill()[0], Ending(Cause.FAILED, "it crashed"))
    leave(tmp_path, Request(action, details))

    def crash(request):
        if stored:
            driver.optimizer.record(request)
        raise SystemExit

    monkeypatch.setattr(driver.lifecycle, "accept", crash)
    with pytest.raises(SystemExit):
        driver.server.serve()
    driver.die()
    for _ in range(2):
        driver = Driver(tmp_path, trials=2)
        driver.server.serve()
        assert driver.finish()[1] == statuses
    assert len(events_in(tmp_path, "request")) == 1


def test_a_request_that_the_driver_dies_without_answering_is_stored_by_its_sender(tmp_path):
    driver = Driver(tmp_path)
    threading.Timer(0.2, driver.die).start()
    assert client.ask(tmp_path, Request("add", {"settings": ["x=0", "y=0"]}))[1] is False
    assert len(events_in(tmp_path, "request")) == 1 and not list(tmp_path.glob("*/*.request"))


@pytest.mark.parametrize(
    ("action", "details", "words"),
    [
        ("add", {"settings": ["kind=sgd", "n=2", "lrr=1"]}, "did you mean 'lr'"),
        ("add", {"settings": ["kind=sgd", "n=2", "lr=7"]}, "lr is 7, but it must be"),
        ("add", {"settings": ["kind=sgd", "n=2", "lr=0,5"]}, "lr is '0,5'"),
        ("add", {"settings": ["kind=sgd", "n=2"]}, "lr is missing"),
        ("add", {"settings": ["kind=no", "n=2", "lr=1"]}, "lr does not exist with"),
        ("add", {"settings": ["kind=no", "n=9"]}, "breaks the parameter constraint"),
        ("add", {"settings": ["n"]}, "write NAME=VALUE"),
        ("kill", {"id": 7}, "no trial 7; ids go up to 1"),
        ("retry", {"id": 0}, "is running.*kill it first"),
        ("confirm", {"top": 3, "repeats": 5}, "no best trial"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(tmp_path, action, details, words):
    space = {"kind": Choice(["sgd", "no"]), "n": Int(1, 9), "lr": Float(0, 1, when={"kind": "sgd"})}
    driver = Driver(tmp_path, space, parameter_constraints=["n <= 8"])
    driver.fill()
    before = driver.optimizer.journal_contents()
    with pytest.raises(InputError, match=words):
        driver.ask(action, **details)
    assert driver.optimizer.journal_contents() == before
    assert os.listdir(tmp_path / ".requests") == ["desk.lock"]


def test_only_the_owner_can_steer(tmp_path, monkeypatch):
    driver = Driver(tmp_path)
    assert (tmp_path / ".requests").stat().st_mode & 0o077 == 0
    leave(tmp_path, request := Request("stop"))
    if not os.geteuid():
        os.chown(tmp_path / ".requests" / f"{request.key}.request", 4321, -1)
    monkeypatch.setattr(os, "geteuid", lambda: 1234)
    driver.server.serve()
    assert driver.lifecycle.reason is None
    with pytest.raises(InputError, match="only its owner"):
        client.ask(tmp_path, Request("stop"))


def test_a_program_of_ones_own_takes_no_requests(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "OPENING_SECONDS", 0)
    optimizer = Optimizer(SPACE, journal=tmp_path)
    with pytest.raises(GrovetuneError, match="takes no requests"):
        client.ask(tmp_path, Request("kill", {"id": optimizer.ask().id}))


def test_trials_that_a_new_space_leaves_out_run_on_and_return_with_the_old_one(tmp_path):
    points = [{"x": 0.3, "y": 0.3}, {"x": 0.9, "y": 0.3}]
    driver = Driver(tmp_path, trials=2, points_to_evaluate=points)
    outside, _ = driver.fill()

    def revise(space, trials):
        driver.optimizer.revise(read_space(space, []), Keywords.of({"seed": 0}), {})
        driver.lifecycle.revise(replace(driver.lifecycle.limits, trials=trials))

    revise({**SPACE, "x": Float(0.5, 2)}, 12)
    driver.lifecycle.reported(outside, 1.0)
    assert driver.lifecycle.lost(outside)
    driver.lifecycle.started(outside)
    assert driver.finish() == ("run_cap", ["completed"] * 12)
    assert max(trial.config["x"] for trial in driver.study.trials) > 1
    assert driver.study.best.config["x"] >= 0.5 and driver.study.by_id[0].value == 0
    assert Optimizer(SPACE, journal=tmp_path).best.id == 0


def test_what_a_narrower_space_strands_is_named_and_can_be_killed(tmp_path):
    driver = Driver(tmp_path, points_to_evaluate=[{"x": 0.9, "y": 0}] * 2)
    driver.fill()
    driver.ask("add", settings=["x=0.8", "y=0"])
    driver.die()
    client.ask(tmp_path, Request("kill", {"id": 0}))
    driver = Driver(tmp_path, {**SPACE, "x": Float(0, 0.5)})
    assert [trial.status for trial in driver.study.trials] == ["killed", "running"]
    trials, requests = left_out(driver.optimizer)
    assert "2 of the 2 trials" in trials and "1 of the trials that were asked for" in requests
