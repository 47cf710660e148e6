"""Bringing a restored Tune experiment and the journal, which knows more, into agreement."""

import contextlib
from typing import Any

from grovetune.errors import InputError
from grovetune.space.matching import complete, given_settings
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Ending, Trial
from grovetune.tune.bridge import Bridge
from grovetune.tune.internals import TuneLoop, TuneTrial


def reconcile(bridge: Bridge, loop: TuneLoop, first_id: int) -> None:
    """``first_id`` is that of the experiment's first trial: a journal may hold earlier ones."""
    lifecycle, theirs = bridge.lifecycle, list(loop.trials())
    optimizer, study = lifecycle.optimizer, lifecycle.optimizer.results
    by_tag = {trial.tag: trial for trial in study.trials if trial.tag and trial.applies}
    loop.forget_finished()

    rerun: dict[str, Trial] = {}
    known = set()
    for each in theirs:
        tag = loop.group_of(each.tag)[0]
        ours = by_tag.get(tag) or _twin(study, each)
        known.add(ours)
        if ours and each.status == "unfinished" and ours.status not in ("completed", "stopped"):
            rerun[tag] = ours
        elif ours and ours.unfinished and each.status == "terminated" and loop.repeats == 1:
            optimizer.withhold(ours)  # the user has asked Tune to leave it
    optimizer.retry(trial for trial in rerun.values() if not trial.unfinished)
    for tag, trial in rerun.items():
        lifecycle.adopt(tag, trial)

    for each in theirs:
        if each.status != "unfinished" and loop.group_of(each.tag)[0] in rerun:  # a repeat
            failed = each.status == "errored"
            ending = Ending(Cause.FAILED, "it failed") if failed else Ending(Cause.FINISHED)
            bridge.trial_reported(each.tag, each.result)  # the only report that Tune has kept
            bridge.trial_ended(each.tag, ending, each.result)
    for trial in by_tag.values() if loop.repeats == 1 else ():
        if trial not in known and trial.id >= first_id and not trial.unfinished:
            suggested = study.space.config(study.space.settings_of(trial.params))
            loop.add_finished(trial.tag, suggested, trial.config, _as_result(trial))


def _twin(study: Study, restarted: TuneTrial) -> Trial | None:
    """``restart_errored`` gives a trial a new tag, which leaves only its config to know it by."""
    space = study.space
    with contextlib.suppress(InputError):
        params = space.params(complete(space, given_settings(space, restarted.config)))
        return next((t for t in study.trials if t.tag and t.applies and t.params == params), None)
    return None


def _as_result(trial: Trial) -> dict[str, Any] | None:
    if trial.value is None:
        return None
    numbers = {name: float("nan") if v is None else v for name, v in trial.metrics.items()}
    return {**numbers, "training_iteration": trial.curve[-1][0] if trial.curve else 1}
