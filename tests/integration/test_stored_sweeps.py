"""Sweeps that earlier releases stored open whole, and continue."""

import csv
import shutil

import pytest
from helpers import ROOT, exported

from grovetune import Results

COMPARED = ("id", "status", "started", "finished", "seconds", "x", "loss", "source", "failure")


@pytest.mark.parametrize("commit", ["525748b", "b91426f"])
def test_an_interrupted_sweep_continues(commit, tmp_path, run_here):
    project = shutil.copytree(ROOT / "tests/stored" / commit, tmp_path / "project")
    with (project / "export.csv").open(newline="") as file:
        stored = [[row[key] for key in COMPARED] for row in csv.DictReader(file)]
    assert [[row[key] for key in COMPARED] for row in exported(project / "out")] == stored
    assert [row[1] for row in stored] == ["completed", "failed", "running"]
    (project / "release").touch()
    run_here(project / "sweep.yaml", project / "out")
    results = Results.open(project / "out")
    assert [trial.status for trial in results.trials] == ["completed", "failed", *["completed"] * 2]
    assert results.by_id[2].curve == [(epoch, 0.25 + 1 / epoch) for epoch in range(1, 5)]
    resumed_from = "2" if commit == "b91426f" else "0"  # the first release kept no directories
    assert (project / "resumed-0.25").read_text() == resumed_from
