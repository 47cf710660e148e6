"""How a run ends, and how many trials it keeps going. The clock is a fake, and there is no Ray."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import bowl, box
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from grovetune import Optimizer
from grovetune.execution.capacity import Capacity
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import NODE_RETURN_SECONDS, Lifecycle, Limits
from grovetune.search.halving import Rungs
from grovetune.search.keywords import Keywords
from grovetune.search.optimizer import Run
from grovetune.strategies import leaf
from grovetune.study.trial import Cause, Ending


class Runner:
    def __init__(self, space=None, rungs=None, keywords=None, **limits):
        self.now, self.count = 0.0, 0
        keywords = Keywords.of({"seed": 0, "metric": "loss", **(keywords or {})})
        self.optimizer = Optimizer.for_run(space or box(2), keywords, Run(rungs=rungs))
        limits = Limits(**{"stops_early": bool(rungs), **limits})
        self.lifecycle = Lifecycle(self.optimizer, limits, Pool(), lambda: self.now)

    def fill(self):
        while self.lifecycle.next_trial(str(self.count)):
            self.lifecycle.started(str(self.count))
            self.count += 1
        return self.lifecycle.tags

    def run(self, objective, seconds=1.0):
        """``objective`` gives a trial's metrics, or its ending."""
        lifecycle = self.lifecycle
        while not lifecycle.reason and (tags := self.fill()):
            self.now += seconds
            outcome = objective(lifecycle.trial(tags[0]).config)
            ending = outcome if isinstance(outcome, Ending) else Ending(Cause.FINISHED)
            lifecycle.ended(
                tags[0], ending, None if outcome is ending else outcome, seconds=seconds
            )
            lifecycle.tick()
        return lifecycle.reason, self.optimizer.results.finished


def nodes(*cpus):
    return Capacity.of([{"CPU": each} for each in cpus], [{"CPU": 1}])


def test_it_needs_no_ray():
    code = "import sys, grovetune.execution.lifecycle; sys.exit('ray' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


@pytest.mark.parametrize(
    ("said", "status"), [({"loss": "n/a"}, "failed"), ({"accuracy": 0.5}, "stopped")]
)
def test_a_stop_excuses_a_missing_objective_but_not_one_that_is_no_number(said, status):
    runner = Runner(trials=1)
    (tag,) = runner.fill()
    runner.lifecycle.reported(tag, said)
    runner.lifecycle.ended(tag, Ending(Cause.RULE))
    assert runner.optimizer.results.by_id[0].status == status


def test_the_ways_that_a_run_ends_well():
    assert Runner(trials=7, concurrency=3).run(bowl) == ("run_cap", 7)
    # A fourth trial could not finish.
    assert Runner(seconds=3600, concurrency=1).run(bowl, seconds=1000) == ("time_limit", 3)
    spending = Runner(keywords={"budget_seconds": 3600}, concurrency=1)
    assert spending.run(bowl, seconds=1000) == ("budget_seconds", 3)
    assert Runner(keywords={"patience": 4}, concurrency=2).run(lambda _: 1) == ("patience", 6)
    finite = {"a": tune.choice([1, 2, 3]), "b": tune.choice([4, 5])}
    assert Runner(finite, trials=50, concurrency=4).run(bowl) == ("exhausted", 6)


def test_at_the_target_no_more_start_and_the_rest_finish():
    values = iter([5, 4, 0.5, 3, 2])
    assert Runner(target=1, concurrency=3).run(lambda _: next(values)) == ("target", 5)


def test_a_lost_trial_is_run_again_although_the_space_is_exhausted():
    runner, endings = Runner({"a": tune.choice([1, 2])}, concurrency=5), [Ending(Cause.LOST)]
    assert runner.run(lambda _: endings.pop() if endings else 1) == ("exhausted", 2)
    assert runner.count == 3 and len(runner.optimizer.results.completed) == 2


def test_workers_that_die_before_a_trial_starts_are_not_held_against_it():
    runner = Runner(trials=1)
    trial = runner.lifecycle.next_trial("a")
    assert all(runner.lifecycle.lost("a") for _ in range(20)) and not trial.losses
    assert not all(runner.lifecycle.lost("a") for _ in range(40))
    assert (trial.status, trial.cause) == ("failed", "lost")


def test_no_ending_counts_once_the_run_is_over():
    runner = Runner(concurrency=1)
    (tag,) = runner.fill()
    runner.lifecycle.reported(tag, 0.5)
    runner.lifecycle.end("interrupted")
    runner.lifecycle.ended(tag, Ending(Cause.FINISHED))  # it caught the signal, and exited with 0
    assert runner.optimizer.results.trials[0].status == "running"


@pytest.mark.parametrize(
    ("outcome", "count", "words"),
    [
        (Ending(Cause.FINISHED, names_seen=["val_loss"]), 3, "did you mean 'val_loss'"),
        (Ending(Cause.FAILED, "exit code 1", log_tail="ImportError"), 6, "ImportError"),
    ],
)
def test_a_broken_script_ends_the_run_and_its_trials_run_again(tmp_path, outcome, count, words):
    settings = {"keywords": {"journal": tmp_path}, "concurrency": 2, "stops_if_failing": True}
    broken = Runner(trials=100, **settings)
    assert broken.run(lambda _: outcome) == ("failing", count)
    assert words in str(broken.lifecycle.error)
    broken.lifecycle.close()
    mended = Runner(trials=10, **settings)
    assert mended.run(bowl) == ("run_cap", 10) and len(mended.optimizer.results.completed) == 10
    mended.lifecycle.close()
    assert Runner(trials=30, **settings).run(lambda _: outcome)[0] == "failing"
    assert Runner(trials=30).run(lambda _: outcome) == ("run_cap", 30)


def test_a_broken_model_ends_the_run_once_the_running_trials_have(monkeypatch):
    monkeypatch.setattr(leaf, "fit_surrogate", lambda *_: 1 / 0)
    runner = Runner(trials=100, concurrency=3)
    reason, finished = runner.run(bowl)
    assert reason == "error" and "ZeroDivisionError" in str(runner.lifecycle.error)
    assert finished == runner.count < 20


def test_live_trials_follow_the_cluster_and_paused_ones_hold_no_slot():
    runner = Runner()
    runner.lifecycle.resize(nodes(2))
    assert len(runner.fill()) == 2
    runner.lifecycle.resize(nodes(2, 3))
    assert len(runner.fill()) == 5
    runner.lifecycle.paused("0")
    assert len(runner.fill()) == 6
    assert (runner.optimizer.results.state.nodes, runner.optimizer.results.state.slots) == (2, 5)


@pytest.mark.parametrize(
    ("limits", "places"),
    [({}, 32), ({"concurrency": 5}, 5), ({"concurrency": 400}, 400), ({"trials": 7}, 7)],
)
def test_places_are_asked_for_at_once_but_configs_only_as_they_are_given(limits, places):
    lifecycle = Runner(**limits).lifecycle
    lifecycle.resize(nodes(16))
    given = [bool(lifecycle.next_trial(str(n), vacancies=v)) for n, v in enumerate([0, 0, 1, -1])]
    assert given == [True, False, True, False] and lifecycle.places_wanted == places
    lifecycle.draining = True
    assert lifecycle.places_wanted == 2


def test_nodes_that_are_booting_are_waited_for_however_long_they_take():
    runner = Runner(wait_for_room=15)
    runner.lifecycle.resize(replace(nodes(), booting=2))
    for runner.now in (10, 100, 10_000):
        runner.lifecycle.tick()
    assert runner.lifecycle.reason is None and runner.lifecycle.activity.booting == 2


@pytest.mark.parametrize(("alive", "losses"), [(True, 5), (False, 50)])
def test_a_trial_is_blamed_for_its_workers_but_hardly_for_its_nodes(alive, losses):
    lifecycle, count = Runner().lifecycle, 0
    lifecycle.resize(nodes(1), {"node"} if alive else ())
    trial = lifecycle.next_trial("a")
    while trial.status != "failed":
        lifecycle.started("a")
        lifecycle.runs_on("a", "192.0.2.1", "node")
        lifecycle.lost("a")
        count += 1
    assert count == losses


def test_slots_are_counted_node_by_node():
    supplies = [{"CPU": 8, "GPU": 1}, {"CPU": 3, "GPU": 4}, {"CPU": 64}]
    capacity = Capacity.of(supplies, [{"CPU": 2, "GPU": 0.5}])
    assert (capacity.nodes, capacity.room) == (3, 3)
    assert Capacity.of(supplies, [{"CPU": 1}, {"GPU": 1}, {"GPU": 1}]).room == 2


def test_a_cluster_with_no_room_is_waited_for_but_not_for_ever():
    runner = Runner(wait_for_room=15)
    for now, capacity in [
        (0, nodes()),
        (14, nodes()),
        (20, nodes(1)),
        (19 + NODE_RETURN_SECONDS, nodes()),
    ]:
        runner.now = now
        runner.lifecycle.resize(capacity)
        runner.lifecycle.tick()
    assert runner.lifecycle.reason is None
    runner.now += 2
    runner.lifecycle.tick()
    assert "a trial needs 1 CPU" in str(runner.lifecycle.error)


@pytest.mark.parametrize(("first", "eta", "mode"), [(1, 3, "min"), (2, 2, "max"), (3, 2.5, "min")])
def test_trials_are_stopped_where_tunes_asha_stops_them_even_across_runs(
    first, eta, mode, tmp_path
):
    class TuneTrial:
        def __init__(self, number):
            self.trial_id = number

    asha = ASHAScheduler(
        metric="loss", mode=mode, max_t=19.5, grace_period=first, reduction_factor=eta,
        stop_last_trials=False,
    )  # fmt: skip
    lengths = set()
    for number, curve in enumerate(np.random.default_rng(0).random((60, 20))):
        if number % 20 == 0:
            keywords = {"journal": tmp_path, "mode": mode, "strategy": "random"}
            runner = Runner(rungs=Rungs.growing(first, eta, 20), keywords=keywords, concurrency=1)
        asha.on_trial_add(None, theirs := TuneTrial(number))
        (tag,) = runner.fill()
        for step, loss in enumerate(curve, 1):
            runner.lifecycle.reported(tag, loss)
            decision = asha.on_trial_result(
                None, theirs, {"training_iteration": step, "loss": loss}
            )
            assert (runner.lifecycle.stop_wanted(tag) == Cause.RULE) == (decision == "STOP")
            if decision == "STOP":
                break
        runner.lifecycle.ended(tag, Ending(runner.lifecycle.stop_wanted(tag) or Cause.FINISHED))
        lengths.add(step)
    assert len(lengths) >= 3


@pytest.mark.parametrize("asked", [False, True])
def test_no_trial_is_stopped_unless_that_was_asked_for(asked):
    runner = Runner(concurrency=1, stops_early=asked)
    (tag,) = runner.fill()
    for loss in (3, 2, float("nan")):
        runner.lifecycle.reported(tag, loss)
    assert runner.lifecycle.stop_wanted(tag) == (Cause.RULE if asked else None)


def test_an_infeasible_trial_is_neither_stopped_nor_a_bar_for_others():
    keywords = {"outcome_constraints": ["ms <= 5"]}
    runner = Runner(rungs=Rungs.growing(1, 2), keywords=keywords, concurrency=4)
    for tag, (loss, ms) in zip(runner.fill(), [(0, 9), (5, 1), (7, 9), (6, 1)], strict=True):
        runner.lifecycle.reported(tag, {"loss": loss, "ms": ms})
    assert list(map(runner.lifecycle.stop_wanted, "0123")) == [None, None, None, Cause.RULE]


@pytest.mark.parametrize(("completed", "best"), [(0, 1), (2, 1), (3, 10)])
def test_trials_that_train_for_a_fixed_time_are_whole_if_they_are_the_rule(completed, best):
    runner = Runner(concurrency=3 + completed)
    for index, tag in enumerate(runner.fill()):
        runner.lifecycle.reported(tag, [3, 1, 2, 10, 11, 12][index])
        runner.lifecycle.ended(tag, Ending(Cause.TIME_LIMIT if index < 3 else Cause.FINISHED))
    assert runner.optimizer.best.value == runner.optimizer.recommend().value == best
    assert runner.optimizer.results.counts["stopped"] == 3


def test_one_lucky_seed_does_not_reach_the_target():
    values = iter([0.0, 9.0, 1.0, 1.0])
    runner = Runner(keywords={"repeats": 2}, target=1.0, concurrency=1)
    assert runner.run(lambda _: next(values)) == ("target", 4)


def test_the_running_seeds_of_a_config_that_has_lost_are_stopped():
    runner = Runner(keywords={"repeats": 3}, concurrency=4)
    first, *others, unrelated = runner.fill()
    runner.lifecycle.ended(first, Ending(Cause.RULE), 5.0)
    assert runner.lifecycle.take_new_stops() == others
    assert runner.lifecycle.stop_wanted(unrelated) is None


def test_a_stop_that_was_decided_before_the_run_ended_stands():
    runner = Runner(rungs=Rungs.growing(1, 2), concurrency=2)
    tags = runner.fill()
    for value, tag in enumerate(tags):
        runner.lifecycle.reported(tag, value)
    runner.lifecycle.end("interrupted")
    runner.lifecycle.ended(tags[1], Ending(Cause.RULE))
    assert [trial.status for trial in runner.optimizer.results.trials] == ["running", "stopped"]
