import os
import pickletools
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import box, results_in, started_processes, wait_until
from ray import cloudpickle
from restorable import sweep

from grovetune import GroveSearch, Results

pytestmark = pytest.mark.usefixtures("ray_running")


def script(folder, variant):
    """It takes a snapshot only at its start."""
    return subprocess.Popen(
        [sys.executable, Path(__file__).with_name("restorable.py"), folder, variant],
        env={**os.environ, "TUNE_GLOBAL_CHECKPOINT_S": "1000"},
    )


def evaluations(folder):
    path = folder / "evaluations"
    return path.read_text().splitlines() if path.exists() else []


def killed(process, condition):
    started_processes.append(process)
    wait_until(condition)
    process.kill()
    process.wait()


@pytest.mark.parametrize("variant", ["journal", "plain"])
def test_a_restore_keeps_what_the_snapshot_forgot(tmp_path, variant):
    out = tmp_path if variant == "journal" else tmp_path / "tune"
    killed(script(tmp_path, variant), lambda: results_in(out) >= 18)
    before = {trial.id: trial.value for trial in Results.open(out).completed}
    grid = sweep(tmp_path, variant)
    after = {trial.id: trial.value for trial in Results.open(out).completed}
    assert len(after) == 40 == results_in(out) and before.items() <= after.items()
    assert sorted(result.metrics["loss"] for result in grid) == sorted(after.values())
    # Two were in flight at the kill, and Tune insists on the two that were at its snapshot.
    assert len(set(evaluations(tmp_path))) == 40 and len(evaluations(tmp_path)) <= 44


def test_our_scheduler_goes_on_stopping_trials_after_a_restore(tmp_path):
    killed(script(tmp_path, "stopping"), lambda: results_in(tmp_path) >= 10)
    before = len(Results.open(tmp_path).trials)
    sweep(tmp_path, "stopping")
    trials = Results.open(tmp_path).trials
    assert len(trials) == 40 and any(trial.stop_reason for trial in trials[before:])
    assert all((trial.status == "completed") == (len(trial.curve) == 9) for trial in trials)


def test_errored_trials_restarted_under_new_ids_are_learned_from(tmp_path):
    sweep(tmp_path, "errors")
    failed = [trial.params for trial in Results.open(tmp_path).trials if trial.status == "failed"]
    (tmp_path / "mended").touch()
    sweep(tmp_path, "errors")
    completed = [trial.params for trial in Results.open(tmp_path).completed]
    assert results_in(tmp_path) == 6 + len(failed) and len(Results.open(tmp_path).trials) == 6
    assert failed and all(params in completed for params in failed) and len(completed) == 6


def test_unknown_and_repeated_ids_are_accepted_and_a_snapshot_names_none_of_our_classes(tmp_path):
    searcher = GroveSearch(box(2), metric="loss", mode="min", actors=0, seed=0)
    for tag in map(str, range(12)):
        config = searcher.suggest(tag)
        searcher.on_trial_complete(tag, {"loss": config["x0"]})
    searcher.on_trial_complete("0", {"loss": -5})
    searcher.on_trial_complete("never issued", {"loss": -5})
    searcher.on_trial_result("nor this", {"loss": -5})
    searcher.save(tmp_path / "state")
    names = [
        str(argument) for _, argument, _ in pickletools.genops((tmp_path / "state").read_bytes())
    ]
    assert not any(name.startswith("grovetune") for name in names)
    restored = GroveSearch(actors=0)
    restored.restore(tmp_path / "state")
    for copy in (restored, cloudpickle.loads(cloudpickle.dumps(searcher))):
        assert len(copy.results.completed) == 12 and copy.best.value == searcher.best.value >= 0
