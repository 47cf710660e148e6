"""Pickles hold none of our internal classes, and those of earlier releases load."""

import io
import math
import pickle

import pytest
from helpers import ROOT, box
from stored.pickles import create

from grovetune import GroveSearch, JournalError, Optimizer
from grovetune.search.halving import Rungs
from grovetune.search.keywords import Keywords
from grovetune.search.optimizer import Run
from grovetune.space.reading import read_space

PICKLES = ROOT / "tests/stored/pickles"
DECLARED = {"Float", "Int", "Choice", "Unset"}  # the user's own space, which a searcher keeps


def list_our_classes(data):
    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("grovetune"):
                names.add(name if module != "grovetune.space.parameters" else f"{module}.{name}")
            return super().find_class(module, name)

    names = set()
    RecordingUnpickler(io.BytesIO(data)).load()
    return names


def test_a_pickle_names_only_public_classes():
    assert list_our_classes(pickle.dumps(create.create_optimizer())) == {"Optimizer"}
    assert list_our_classes(pickle.dumps(create.create_searcher())) == {"GroveSearch", *DECLARED}


@pytest.mark.parametrize("release", ["b91426f", "current"])
def test_a_pickled_optimizer_has_its_trials_and_buffered_reports_and_continues(release):
    if release == "current":
        original = create.create_optimizer()
        data = pickle.dumps(original)
        configs = [repr(trial.config) for trial in original.results.trials]
    else:
        data = (PICKLES / f"{release}-optimizer.pkl").read_bytes()
        configs = (PICKLES / f"{release}-configs.txt").read_text().splitlines()
    optimizer = pickle.loads(data)
    *completed, running = optimizer.results.trials
    assert [repr(trial.config) for trial in optimizer.results.trials] == configs
    assert [trial.value for trial in completed] == [10, 9, 8, 7, 6, 5]
    optimizer.report(running, {"loss": 30, "size": 0})
    optimizer.tell(running, {"loss": 30, "size": 0})
    assert (optimizer.best.value, running.curve[-1]) == (-1, (create.REPORT_COUNT + 1, 30))
    assert optimizer.__getstate__()["keywords"]["options"] == {"leaf_size": 20}
    for config in (optimizer.ask().config for _ in range(20)):
        assert config["x"] + config["y"] <= 1.5 and config["pair"][1:] == ("fixed",)
        assert ("scale" in config) == (config["shape"] is math.sin)


def test_a_pickled_optimizer_keeps_its_rungs():
    space, run = read_space(box(2)), Run(rungs=Rungs((2,), 2))
    optimizer = pickle.loads(pickle.dumps(Optimizer.for_run(space, Keywords(), run)))
    decisions = []
    for value in (1, 2):
        optimizer.report(trial := optimizer.ask(), value, 2)
        decisions.append(optimizer.should_stop(trial))
    assert decisions == [False, True]


def test_a_searcher_that_b91426f_pickled_or_saved_continues():
    restored = GroveSearch(create.SPACE, actors=0, **create.KEYWORDS)
    restored.restore(PICKLES / "b91426f-searcher-state.pkl")
    for searcher in (restored, pickle.loads((PICKLES / "b91426f-searcher.pkl").read_bytes())):
        searcher.suggest("new")
        searcher.on_trial_complete("new", {"loss": 1, "size": 0})
        assert [trial.value for trial in searcher.results.trials] == [10, 9, 8, 7, 6, 5, 1]


@pytest.mark.parametrize("create_object", [create.create_optimizer, create.create_searcher])
def test_a_later_version_is_refused(create_object):
    original = create_object()
    with pytest.raises(JournalError, match=r"state version 2, .* upgrade grovetune"):
        object.__new__(type(original)).__setstate__(original.__getstate__() | {"version": 2})
