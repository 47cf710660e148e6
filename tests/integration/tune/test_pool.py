"""Leaf actors on real Ray."""

import os
import time
from dataclasses import replace

import psutil
import pytest
import ray
from helpers import bowl, box, run, wait_until
from ray import tune

from grovetune import GroveSearch, Optimizer
from grovetune.execution import feed
from grovetune.strategies.partition.base import Work
from grovetune.strategies.partition.whole import GlobalGP
from grovetune.tune import pool as pool_module
from grovetune.tune.pool import LeafPool

pytestmark = pytest.mark.usefixtures("ray_running")


def drain(pool):
    while pool.busy:
        pool.collect(timeout=1)


def actor_pids(pool):
    return [ray.get(actor.run.remote(os.getpid))[0] for actor in pool.actors.values()]


def test_two_leaves_are_fitted_at_once_in_different_processes():
    optimizer = Optimizer(box(20), strategy="treebo", seed=0, options={"leaf_size": 300})
    for trial in run(Optimizer(box(20), strategy="random", seed=0), bowl, 400):
        optimizer.add(trial.config, trial.value)
    (split,) = optimizer.plan(1)
    split.done(split.job())
    pool, spans = LeafPool(2), []
    pool.submit([Work(os.getpid, print)] * 2)  # both actors are up before the clock matters
    drain(pool)

    def timed(work):
        job = replace(work.job, count=60)

        def run_and_time():
            began = time.time()
            return job(), (began, time.time(), os.getpid())

        def done(outcome):
            work.done(outcome[0])
            spans.append(outcome[1])

        return Work(run_and_time, done)

    pool.submit([timed(work) for work in optimizer.plan(1)])
    drain(pool)
    (a_began, a_ended, a_pid), (b_began, b_ended, b_pid) = spans
    assert len({a_pid, b_pid, os.getpid()}) == 3
    assert max(a_began, b_began) < min(a_ended, b_ended)
    optimizer.plan(1)
    assert optimizer.poll().source == "model"


def test_an_actor_gives_what_the_driver_would_and_holds_no_cpu():
    optimizer, pool, answers = Optimizer(box(3), seed=0), LeafPool(1), []
    run(optimizer, bowl, 20)
    (work,) = optimizer.plan(3)
    pool.submit([Work(work.job, answers.append)])
    drain(pool)
    assert [p.tolist() for p in answers[0].points] == [p.tolist() for p in work.job().points]
    assert ray.available_resources()["CPU"] == 4
    modules, _ = ray.get(pool.actors[0].run.remote(lambda: list(__import__("sys").modules)))
    assert "numpy" in modules and "torch" not in modules


def test_a_sweep_finishes_after_its_actors_are_killed(tmp_path):
    searcher, killed, later = GroveSearch(seed=0), [], []

    class Killer(tune.Callback):
        def on_trial_complete(self, trials, **_):
            finished = sum(trial.is_finished() for trial in trials)
            if finished == 12:
                killed.extend(actor_pids(searcher._bridge._pool))
                for pid in killed:
                    psutil.Process(pid).kill()
            if finished == 25:
                later.append(ray.get(searcher._bridge._pool.actors[0].run.remote(os.getpid))[0])

    grid = tune.run(
        lambda config: {"loss": sum((value - 0.3) ** 2 for value in config.values())},
        config=box(3),
        search_alg=searcher,
        metric="loss",
        mode="min",
        num_samples=36,
        max_concurrent_trials=2,
        reuse_actors=True,
        callbacks=[Killer()],
        storage_path=str(tmp_path),
        verbose=0,
    )
    assert len(grid.trials) == len(searcher.results.completed) == 36
    assert {trial.source for trial in searcher.results.trials[12:]} == {"model"}
    assert killed and later and not set(killed) & set(later)
    wait_until(lambda: not psutil.pid_exists(later[0]))  # released with the last trial


def test_idle_actors_are_released_and_come_back(monkeypatch):
    monkeypatch.setattr(pool_module, "IDLE_SECONDS", 1)
    pool, pids = LeafPool(1), []
    for _ in range(2):
        pool.submit([Work(os.getpid, pids.append)])
        drain(pool)
        wait_until(lambda: not psutil.pid_exists(pids[-1]))
    assert pids[0] != pids[1]


def test_an_actor_that_is_busy_is_not_idle(monkeypatch):
    monkeypatch.setattr(pool_module, "IDLE_SECONDS", 0.5)
    pool, pids = LeafPool(1), []
    pool.submit([Work(lambda: time.sleep(1.5) or os.getpid(), pids.append)])
    drain(pool)
    assert pids != [os.getpid()] and not pool._deaths


def test_a_job_that_kills_every_actor_ends_up_in_the_driver():
    driver, pool, answers = os.getpid(), LeafPool(1), []
    pool.submit([Work(lambda: os.getpid() == driver or os._exit(1), answers.append)])
    drain(pool)
    assert answers == [True]


def test_a_stuck_fit_neither_blocks_nor_starves_the_sweep(monkeypatch):
    monkeypatch.setattr(feed, "SHORTEST_PATIENCE", 1.0)

    class Stuck(GlobalGP):
        def plan(self, count):
            return [work._replace(job=lambda: time.sleep(30)) for work in super().plan(count)]

    searcher = GroveSearch(
        box(3),
        metric="loss",
        mode="min",
        strategy=Stuck,
        points_to_evaluate=[dict.fromkeys(box(3), 0.5)],
    )
    for trial in run(Optimizer(box(3), strategy="random", seed=0), bowl, 50):
        searcher.add_evaluated_point(trial.config, trial.value)
    assert searcher.suggest("first")
    actor_pids(searcher._bridge._pool)  # they are up, so the job is theirs alone
    assert searcher.suggest("too soon") is None
    config = wait_until(lambda: searcher.suggest("second"), seconds=20)
    assert set(config) == set(box(3)) and searcher.results.fallbacks == {
        "sampled while a fit was late": 1
    }
    searcher.close()


def test_a_fit_whose_actor_is_slow_to_start_is_done_in_the_driver(monkeypatch):
    class Asleep(pool_module.LeafActor):
        def __init__(self):
            time.sleep(600)

    monkeypatch.setattr(feed, "SHORTEST_PATIENCE", 0.1)
    monkeypatch.setattr(pool_module, "_RemoteLeaf", ray.remote(num_cpus=0)(Asleep))
    searcher = GroveSearch(box(2), metric="loss", mode="min", actors=1)
    for tag in map(str, range(12)):
        searcher.on_trial_complete(tag, {"loss": bowl(searcher.suggest(tag))})
    assert [trial.source for trial in searcher.results.trials[8:]] == ["model"] * 4
    searcher.close()


def test_a_jobs_clock_starts_when_its_actor_is_up(tmp_path):
    pool, began = LeafPool(1), tmp_path / "began"
    pool.submit([Work(lambda: began.touch() or time.sleep(600), print)])
    assert pool.starting
    wait_until(began.exists)
    up = time.monotonic()
    wait_until(lambda: pool.collect() or not pool.starting)
    assert pool.longest_wait <= time.monotonic() - up
    pool.release()
