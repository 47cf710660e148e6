"""The tutorial's commands, in its order, waiting where its reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from helpers import ROOT, finish, results_in, start, wait_until
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from grovetune import Results

TEXT = (ROOT / "docs/tutorial.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.M | re.S))


def has_tried_the_hunch_and_has_leaders():
    results = Results.open("results")
    hunches = (trial for trial in results.trials if trial.source == "given")
    return any(trial.value for trial in hunches) and len(results.completed) > 1


def test_it_quotes_the_example_as_it_is():
    assert blocks("yaml") == (ROOT / "examples/digits/sweep.yaml").read_text()
    assert (ROOT / "examples/digits/train.py").read_text().endswith(blocks("text"))


@pytest.fixture
def preloaded_script(monkeypatch):
    """Importing scikit-learn would take five times as long as each trial's training."""
    monkeypatch.setenv("GROVETUNE_TEST_PRELOADED_SCRIPT", "train.py")


def test_it_goes_from_a_laptop_to_a_cluster_to_the_best_checkpoint(
    preloaded_script, dashboard, tmp_path, monkeypatch
):
    enter, *commands = blocks("sh").splitlines()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path / enter.removeprefix("cd "))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("CLUSTER", dashboard)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    terminals, said = [], {}

    def is_live_on_the_page(ended_before):
        shown = requests.get(page.replace("?", "changes?"), timeout=30).json()
        ended = [row for row in shown["table"]["rows"] if row[1] != "running"]
        return shown["heading"]["title"].endswith(": running") and len(ended) > ended_before

    for command in commands:
        words = command.split()
        if command.endswith(("--out results", "watch results")):
            terminals.append(start(*words[1:]))
            wait_until(lambda: results_in("results") >= 2 or terminals[0].poll(), 150)
            page = terminals[-1].stdout.readline().strip() if "watch" in words else None
            continue
        said[words[1]] = subprocess.check_output(command, shell=True, text=True)
        if "reload" in words:
            wait_until(has_tried_the_hunch_and_has_leaders, 150)
        elif "--drain" in words:
            finish(terminals[0])
            on_laptop = results_in("results")
        elif "--detach" in words:
            wait_until(lambda on_laptop=on_laptop: is_live_on_the_page(on_laptop), 150)

    assert "epoch=30 val_loss=" in said["logs"] and "Advice" in said["status"]
    assert " wins" in said["confirm"] and Path(said["report"].strip()).exists()
    exec(blocks("python"), loaded := {})
    images, labels = load_digits(return_X_y=True)
    _, val_x, _, val_y = train_test_split(images / 16, labels, random_state=0)
    loss = log_loss(val_y, loaded["model"].predict_proba(val_x))
    assert (loaded["epochs"], loss) == (30, pytest.approx(loaded["best"].value))
    assert 256 in Results.open("results").space.slots[2].parameter.options
