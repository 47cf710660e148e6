"""One optimizer in threads, forks and pickles."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import bowl, box, run, state_of

from grovetune import JournalError, Optimizer, Results


def test_threads_may_share_an_optimizer(tmp_path):
    optimizer = Optimizer(box(2), journal=tmp_path, seed=0)

    def work(_):
        trial = optimizer.ask()
        optimizer.report(trial, 9)
        optimizer.tell(trial, bowl(trial.config))
        return optimizer.recommend().value

    with ThreadPoolExecutor(8) as pool:
        assert min(pool.map(work, range(80), timeout=120)) < 1e-4
    stored = Results.open(tmp_path)
    assert state_of(stored) == state_of(optimizer.results)
    assert len({repr(t.config) for t in stored.completed if t.value == bowl(t.config)}) == 80


def test_a_forked_child_is_refused_and_the_parent_goes_on(tmp_path):
    optimizer = Optimizer(box(2), journal=tmp_path)
    trial = optimizer.ask()

    def child():
        with pytest.raises(JournalError, match="forked"):
            optimizer.tell(trial, 1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    optimizer.tell(trial, 2)
    assert process.exitcode == 0 and Results.open(tmp_path).best.value == 2


@pytest.mark.parametrize("clone", [lambda each: pickle.loads(pickle.dumps(each)), copy.deepcopy])
def test_a_copy_has_the_same_trials_and_goes_on_alone(clone):
    optimizer = Optimizer(box(2), score="best", seed=0, defaults={"x0": 0.9, "x1": 0.9})
    run(optimizer, bowl, 15)
    optimizer.report(running := optimizer.ask(), -1)
    twin = clone(optimizer)
    assert state_of(twin.results) == state_of(optimizer.results)
    assert clone(optimizer).ask().config == clone(optimizer).ask().config
    twin.tell(running, 5)
    later = run(twin, bowl, 5)
    assert twin.best.value == -1 and running.status == "running"
    assert [(t.id, t.source) for t in later] == [(number, "model") for number in range(16, 21)]


def test_a_copy_takes_the_journal_only_if_the_original_has_not_gone_on(tmp_path):
    optimizer = Optimizer(box(2), journal=tmp_path, seed=0)
    run(optimizer, bowl, 3)
    stale = pickle.loads(pickle.dumps(optimizer))
    run(optimizer, bowl, 1)
    with pytest.raises(JournalError, match="use the newer optimizer"):
        stale.ask()
    run(pickle.loads(pickle.dumps(optimizer)), bowl, 2)
    assert len(Results.open(tmp_path).completed) == 6
