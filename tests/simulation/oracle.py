"""What a stored sweep must hold after any faults: what an undisturbed run of each config gives."""

import itertools
import json
from pathlib import Path

from grovetune.analysis.recommendation import recommend
from grovetune.search.reporting import ALL_STORED
from grovetune.versions.snapshot import hash_bytes
from simulation.process import CHECKPOINT, SUMMARY_SHIFT
from simulation.scenario import CRASH_EPOCH, compute_loss
from simulation.world import DOWNTIME_SECONDS, FOREIGN_CHECKPOINT, WARM_START


def check_sweep(world, study):
    for trial in study.trials:
        if trial.source != "added":
            _check_trial(world, study, trial)
    _check_budgets(world, study)
    _check_answers(world, study)
    _check_storage(world, study)


def _get_offset(world, study, trial):
    """Each version's train.py holds the offset of its losses."""
    offsets = {hash_bytes(b"%d" % each): each for each in range(0, world.offset + 1, 10)}
    return offsets[study.versions[trial.version]["files"]["train.py"]]


def _compute_true_curve(scenario, trial, offset):
    x = trial.params["x"]
    epochs = range(1, (CRASH_EPOCH if scenario.crashes(x) else scenario.epoch_count) + 1)
    losses = [compute_loss(x, trial.seed, epoch, offset) for epoch in epochs]
    if scenario.style == "wandb_min":
        return list(itertools.accumulate(losses, min))
    has_summary = scenario.style == "lightning" and not scenario.crashes(x)
    return losses + [losses[-1] + SUMMARY_SHIFT] * has_summary


def _check_trial(world, study, trial):
    scenario, name = world.scenario, f"trial {trial.id} ({trial.status}, {trial.error})"
    if trial.superseded and trial.unfinished:
        return
    true_curve = _compute_true_curve(scenario, trial, _get_offset(world, study, trial))
    crashes = scenario.crashes(trial.params["x"])
    assert not trial.unfinished, f"{name} never ended"
    if trial.status == "failed":
        assert crashes and "the config is bad" in trial.error, f"{name} is blamed wrongly"
    assert not (crashes and trial.status == "completed"), f"{name} cannot complete"
    curve = trial.curve
    if scenario.style == "uncounted":  # nothing shows which epochs a resumed script repeats
        curve = sorted({(true_curve.index(value) + 1, value) for _, value in curve})
    expected = list(enumerate(true_curve, 1))
    if trial.status != "completed":
        expected = expected[: int(curve[-1][0]) if curve else 0]
    if len(expected) > ALL_STORED // 2:  # later reports are thinned
        assert set(curve) <= set(expected) and curve[-1] == expected[-1], f"{name}: {curve[-9:]}"
        assert curve[: ALL_STORED // 5] == expected[: ALL_STORED // 5], name
    else:
        assert curve == expected, f"{name} has the curve {curve}, and not {expected}"
    if trial.status in ("completed", "stopped") and expected:
        values = [value for _, value in expected]
        repeats_epochs = scenario.style == "uncounted" and trial.status == "stopped"
        last = trial.curve[-1][1] if repeats_epochs else values[-1]
        true_value = min(values) if scenario.score == "best" else last
        # A stopped trial's last step may lack the constraint, and so cannot be its best.
        if scenario.score == "best" and scenario.constraint and trial.status == "stopped":
            assert trial.value in (true_value, min(values[:-1], default=true_value)), name
        else:
            assert trial.value == true_value, f"{name} has {trial.value}, and not {true_value}"
    if trial.status == "completed" and scenario.constraint and trial.applies:
        assert trial.feasible == (trial.params["x"] <= 0.8), f"{name} has {trial.metrics}"


def _check_budgets(world, study):
    scenario = world.scenario
    extra = study.requests.added * (scenario.repeats or 1)
    # A request to confirm runs nothing else, so a cap that is raised during it is not reached.
    lowest = scenario.run_cap if study.last_reason in ("requests", "failing") else world.run_cap
    is_complete = study.last_reason != "failing" and not any(
        run.superseded for run in study.runs[-1:]
    )
    assert study.finished <= world.run_cap + extra, f"{study.finished} trials passed the cap"
    assert study.finished >= lowest or not is_complete, f"only {study.finished} trials ended"
    assert study.seconds_spent < DOWNTIME_SECONDS, "downtime was charged to a trial"
    assert study.seconds_spent <= 3 * world.uptime + 0.1, "more time was charged than there was"
    added = [trial for trial in study.trials if trial.source == "added" and not trial.superseded]
    assert {t.params["x"]: t.value for t in added} == (WARM_START if scenario.warm_start else {})
    assert len(added) in (0, len(WARM_START))
    assert all(trial.applies or trial.superseded for trial in study.trials), "a result is excluded"
    own = (trial for trial in study.trials if trial.applies and trial.value is not None)
    assert len({t.version for t in own} - {None}) <= 1, "results of different code are mixed"


def _check_answers(world, study):
    live, stored = (
        {trial.id: trial.value for trial in each.full_length}
        for each in (world.last_live_study, study)
    )
    assert live == stored, f"the driver ranked {live}, and a reader of its journal {stored}"
    for fewest_changes in (False, True):
        if not (answer := recommend(study, fewest_changes=fewest_changes)):
            continue
        trial, location = answer.trial, answer.trial.checkpoint_location
        is_completed = study.by_id[location.id if location else trial.id].status == "completed"
        if trial.source == "added" and not trial.rerun_location:
            assert trial.whereabouts is None, f"a warm start has the directory {trial.whereabouts}"
        elif path := _find_checkpoint(world, trial):
            checkpoint = json.loads(path.read_text())
            assert checkpoint["x"] == trial.params["x"], f"best names the checkpoint {checkpoint}"
            if is_completed:
                assert checkpoint["epoch"] == world.scenario.epoch_count, "it is not the last one"
        else:
            # A script that its time limit ends may never have saved.
            never_saved = location and not is_completed
            assert world.may_have_lost_files or never_saved, (
                f"the best trial, {trial.id}, has no checkpoint at {trial.whereabouts}"
            )
    if world.scenario.warm_start and not world.scenario.has_fault("head_loss"):
        paths = world.out.glob(f"trials/*/{CHECKPOINT}")
        count = sum(json.loads(path.read_text()) == FOREIGN_CHECKPOINT for path in paths)
        assert count == 4, "another sweep's checkpoint was deleted"


def _find_checkpoint(world, trial):
    location = str(trial.whereabouts).replace("sim://bucket", str(world.root / "storage"))
    return path if (path := Path(location, CHECKPOINT)).exists() else None


def _check_storage(world, study):
    if not world.scenario.storage:
        return
    stored = world.root / "storage" / study.key
    assert (stored / "journal.jsonl").read_bytes() == study.path.read_bytes(), "storage is behind"
    for trial in study.completed:
        if trial.source != "added" and not (trial.directory_removed or world.may_have_lost_files):
            path = stored / "trials" / str(trial.id) / CHECKPOINT
            assert path.exists(), f"storage lacks trial {trial.id}'s checkpoint"
            checkpoint = json.loads(path.read_text())
            expected = trial.params["x"], world.scenario.epoch_count
            assert (checkpoint["x"], checkpoint["epoch"]) == expected, f"storage has {checkpoint}"
