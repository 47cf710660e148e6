"""The best few trials."""

import heapq
import os

from grovetune.analysis.best import pareto_front
from grovetune.analysis.confirmation import confirmation, differ
from grovetune.analysis.noise import estimates, needs_a_model
from grovetune.analysis.recommendation import recommend
from grovetune.study.journal_file import decode, journal_path
from grovetune.study.skimming import SMALL, Skimmed, mapped
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Trial

BEST_FEW = 3  # that are shown as a sweep runs, and whose folders are fetched


def leaders(study: Study, count: int) -> list[Trial]:
    """Best first, by the first objective."""
    feasible = (trial for trial in study.full_length if trial.feasible)
    return heapq.nsmallest(count, feasible, key=study.order)


def too_close_to_call(study: Study) -> list[Trial]:
    """The leading configs, if noise that is known to be there could have decided their order."""
    confirmed = confirmation(study)
    if not study.leader or (confirmed and not confirmed.overtaken):
        return []
    if not needs_a_model(study):
        first, *rest = leaders(study, BEST_FEW)
        rivals = (trial for trial in rest if len(set(first.repeats)) > 1 < len(trial.repeats))
        close = [trial for trial in rivals if not differ(first.repeats, trial.repeats)]
        return [first, *close] if close else []
    modelled = {trial: each for trial, each in estimates(study).items() if trial.feasible}
    ranked = sorted(modelled, key=lambda trial: (modelled[trial].order, trial.id))
    configs: dict[str, Trial] = {}
    for trial in ranked:
        if modelled[trial].low < modelled[ranked[0]].high:
            configs.setdefault(str(trial.params), trial)
    return list(configs.values())[:BEST_FEW] if len(configs) > 1 else []


def worth_keeping(study: Study, count: int) -> list[Trial]:
    """The best so many, and any other that is given as an answer."""
    kept = leaders(study, count)
    if len(study.goal.metrics) > 1:
        kept += pareto_front(study)
    elif confirmed := confirmation(study):
        kept += [confirmed.winner.trial] if confirmed.winner else []
    elif not kept:  # the nearest to being one
        kept = heapq.nsmallest(count, study.full_length, key=lambda t: study.goal.rank(t.metrics))
    return list({each.id: each for trial in kept for each in study.groups.members(trial)}.values())


def select_retained_ids(study: Study, count: int) -> set[int]:
    """The trials whose directories ``keep_best: count`` retains.

    They include every trial that ``best`` or ``confirm`` names now, by any flag or model.
    """
    retained = worth_keeping(study, count)
    timed = (trial for trial in study.trials if trial.cause == Cause.TIME_LIMIT)
    # These may yet become eligible.
    for rivals in (timed, study.list_potential_answers(), study.groups.every_mean):
        retained += heapq.nsmallest(count, (t for t in rivals if t.feasible), key=study.order)
    if len(study.goal.metrics) == 1 and (recommendation := recommend(study)):
        retained += [recommendation.trial, *(step.trial for step in recommendation.steps)]
        modelled = estimates(study) if needs_a_model(study) else {}
        eligible = (t for t in modelled if t.feasible and not t.directory_removed)
        retained += heapq.nsmallest(count, eligible, key=lambda t: (modelled[t].order, t.id))
    ids = {member.id for trial in retained for member in study.groups.members(trial)}
    for trial_id in {
        each for request in study.requests.confirmations for each in request.ids or ()
    }:
        if location := study.by_id[trial_id].checkpoint_location:
            ids.add(location.id)
    stopped = (
        t for t in study.trials if t.status == "stopped" and t.value is not None and t.applies
    )
    ids |= {trial.id for trial in heapq.nsmallest(count - len(ids), stopped, key=study.order)}
    retriable = (trial for trial in study.trials if trial.status in ("failed", "killed"))
    return ids | {t.id for t in heapq.nlargest(count, retriable, key=lambda t: t.finished or 0)}


def answers(study: Study) -> list[Trial]:
    """What ``best`` names, with and without ``--fewest-changes``. It may take a model to say."""
    if len(study.goal.metrics) > 1:
        return []
    chosen = (recommend(study, fewest_changes=each) for each in (False, True))
    return [each.trial for each in chosen if each]


def open_for_leaders(place: str | os.PathLike[str], count: int) -> Study:
    """A study that may lack any trial but the best so many."""
    path = journal_path(place)
    if path.is_file() and os.access(path, os.R_OK) and path.stat().st_size > SMALL:
        with mapped(path) as data:
            skimmed, wanted = Skimmed(data), 4 * count
            while wanted < len(skimmed.ranked) / 2:
                study = Study.excerpt(path, decode(skimmed.excerpt(wanted), path), skimmed.causes)
                if _needs_every_trial(study, skimmed):
                    break
                best = leaders(study, count)
                # A mean is no better than its best seed, so every better one is in the excerpt.
                settled = len(best) == count and study.order(best[-1]) < skimmed.ranked[wanted]
                if settled and study.groups.is_whole(best[-1]):
                    return study
                wanted *= 4
    return Study.open(path)


def _needs_every_trial(study: Study, skimmed: Skimmed) -> bool:
    changed = any(run.space != study.runs[-1].space for run in study.runs)
    return bool(study.groups.parameter or (changed and skimmed.causes[Cause.TIME_LIMIT]))
