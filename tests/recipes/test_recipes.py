"""The sweep files of docs/recipes.md, on stock scripts with the real libraries."""

import contextlib
import re
import shutil

import numpy as np
import pytest
import yaml
from driving import SCRIPTS, check_cause
from helpers import ROOT

from grovetune import Results
from grovetune.cluster.session import open_sweep
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import Lifecycle, Limits
from grovetune.execution.report_ingestor import ReportIngestor
from grovetune.folders.output_spool import OutputSpool
from grovetune.study.trial import Cause
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.attempt import Attempt
from grovetune.trials.launch import Order
from grovetune.trials.runner import Runner

# The script, the relative error of the library's printing, and the modules that are slow to import.
RECIPES = {
    "W&B": ("with_wandb.py", 0, []),
    "Lightning": ("with_lightning.py", 0, ["lightning", "wandb"]),
    "Hugging Face Trainer": (
        "with_trainer.py",
        0,
        ["transformers.trainer", "transformers.models.bert.modeling_bert"],
    ),
    "Keras": ("with_keras.py", 1e-2, ["keras"]),
    "Hydra": ("with_hydra.py", 0, []),
}


def run_sweep(directory, host, imports):
    """With ``imports``, each trial's program is forked from the host, which keeps them loaded."""
    optimizer, sweep = open_sweep(Sweep.load(directory / "sweep.yaml"), directory / "out")
    lifecycle, launch = Lifecycle(optimizer, Limits(2, stops_early=True), Pool()), sweep.launch
    with contextlib.closing(lifecycle), contextlib.closing(Runner(launch)) as runner:
        while trial := lifecycle.next_trial("tag"):
            order = Order(trial.id, trial.config, 0, directory / f"out/trials/{trial.id}")
            if imports:
                argv = launch.arguments(order, directory, 0)
                argv = argv[argv.index("train.py") :]
                config = {"imports": imports, "argv": argv, "directory": str(directory)}
                order = order._replace(config=config)
                attempt = host.create_attempt(order, launch.metrics, launch.counter)
            else:
                attempt = Attempt(runner, launch, order, OutputSpool(order.folder))
            run_trial(lifecycle, ReportIngestor(lifecycle, "tag", trial, launch.counter), attempt)


def run_trial(lifecycle, ingestor, attempt):
    lifecycle.started("tag")
    while True:
        message = attempt.listen()
        print(message.log.decode(errors="replace"), end="")  # shown if the test fails
        ingestor.ingest(message, "")
        if message.ending:
            lifecycle.ended("tag", message.ending)
            return
        if cause := lifecycle.stop_wanted("tag"):
            attempt.stop(cause, 0)


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_reads_each_epoch_and_stops_a_poor_trial_at_its_rung(
    title, tmp_path, host, capfd, say
):
    script, rounding, imports = RECIPES[title]
    page = (ROOT / "docs/recipes.md").read_text()
    sweep = yaml.safe_load(re.search(rf"## {title}\n\n```yaml\n(.*?)```", page, re.S)[1])
    rate, *others = sweep["parameters"]
    points = [
        {rate: value, **{name: sweep["parameters"][name]["values"][index] for name in others}}
        for index, value in enumerate([0.03, 1e-4])
    ]
    sweep |= {"points_to_evaluate": points, "run_cap": 2, "concurrency": 1}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    shutil.copy(SCRIPTS / script, tmp_path / "train.py")
    shutil.copy(SCRIPTS / "truth.py", tmp_path)
    run_sweep(tmp_path, host, imports)
    good, poor = Results.open(tmp_path / "out").trials
    assert (good.status, poor.status) == ("completed", "stopped")
    for trial, epochs in ((good, 6), (poor, 2)):
        truth = np.loadtxt(tmp_path / f"truth-{trial.id}.txt")[:epochs]
        np.testing.assert_allclose(trial.curve, truth, rtol=rounding)
    if title == "Hydra":
        assert {path.name[-7:] for path in tmp_path.glob("outputs/*/*")} == {"trial-0", "trial-1"}
        capfd.readouterr()
        best = yaml.safe_load(say("best", tmp_path / "out"))
        assert best == {"model": {"lr": 0.03, "norm": None}}


def test_lightnings_exit_with_0_after_an_outside_sigterm_is_a_lost_attempt(host, tmp_path):
    """This ends the host, so it follows every other test that needs torch."""
    names = ["module-validation_step-epoch"]
    config = {"seed": 0, "names": names, "sigterm_step": 6, "exits": True}
    messages = host.run_attempt(tmp_path / "trial", "generated_lightning", config, names)
    check_cause(messages, Cause.LOST)
    assert host.runner.exit_code == 0
    assert not (tmp_path / "trial/record.json").exists()
