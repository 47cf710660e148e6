"""``grovetune status``."""

import time
from typing import Any

from grovetune.analysis.best import trials_since
from grovetune.analysis.confirmation import confirmation
from grovetune.analysis.noise import is_noisy
from grovetune.analysis.savings import seconds_saved
from grovetune.study.journal_file import has_writer
from grovetune.study.study import Study
from grovetune.study.trial import ENDED, UNFINISHED
from grovetune.views.live import published
from grovetune.views.versions import count_results_by_version, format_version_counts
from grovetune.views.words import REASONS, counted, duration, number, printable, saving

INDENT = 11  # of what follows each line's label


def facts(study: Study, runs_elsewhere: bool = False) -> dict[str, Any]:
    run, counts, leader, path = study.runs[-1], study.counts, study.leader, study.path
    running = runs_elsewhere or bool(path and has_writer(path))
    remote = bool(path and path.with_name("remote.json").exists())
    own = [trial for trial in study.trials if trial.source != "added"]
    finished = study.finished
    began = next(each.time for each in reversed(study.runs) if not each.request)
    latest = max((trial.finished or trial.started for trial in own), default=began)
    elapsed = (time.time() if running else latest) - began
    this_run = sum((trial.finished or 0) > began for trial in own)
    winner = (confirmed := confirmation(study)) and confirmed.standing_winner
    left = max((run.budget or 0) - finished, 0)
    saved = seconds_saved(study)
    # A trial is stored as it is chosen, which may be well before it has a worker.
    on_workers = published(path)
    most = study.state.slots if on_workers is None else len(on_workers)
    queued = max(counts["running"] - most, 0) if running and most is not None else 0
    return {
        "name": run.name,
        "state": "running"
        if running
        else study.state.reason or ("remote" if remote else "not running"),
        "strategy": run.strategy,
        "objectives": dict(zip(study.goal.metrics, study.goal.modes, strict=True)),
        "constraints": study.goal.constraints,
        "budget": run.budget,
        "trials": {
            "finished": finished,
            **{status: counts[status] for status in (*ENDED, *UNFINISHED)},
            "running": counts["running"] - queued,
            "queued": queued,
            "reruns": sum(trial.source == "confirm" for trial in own),
            "requested": len(study.requests.queue),
            "added": len(study.by_id) - len(own),
            "outside_space": len(study.outside_space),
            "superseded": sum(trial.superseded for trial in study.trials),
            "from_model": sum(trial.source == "model" for trial in own),
        },
        "best": leader and {"id": leader.id, "value": leader.value, "params": leader.params},
        "confirmed": {"id": winner.trial.id, "mean": winner.mean, "clear": confirmed.is_clear}
        if confirmed and winner
        else None,
        "versions": count_results_by_version(study),
        "noisy": is_noisy(study),
        "trials_since_best": leader and trials_since(study, leader),
        "elapsed_seconds": round(max(elapsed, 0), 1),
        "seconds_left": round(elapsed / this_run * left) if running and this_run and left else None,
        "seconds_spent": round(study.seconds_spent, 1),
        "stopping": {"trials": len(saved), "seconds_saved": round(sum(saved.values()), 1)},
        "nodes": study.state.nodes,
        "slots": study.state.slots,
        "fallbacks": dict(study.fallbacks),
    }


def text(facts: dict[str, Any]) -> str:
    trials, best, running = facts["trials"], facts["best"], facts["state"] == "running"
    states = {**REASONS, "remote": "on a cluster; this is the copy from the last 'grovetune fetch'"}
    total = f" of {facts['budget']:,}" if facts["budget"] else ""
    kinds = {
        "completed": "completed",
        "stopped": "stopped early",
        "killed": "killed",
        "failed": "failed",
        "lost": "waiting to run again",
        "running": "running"
        if running or facts["state"] == "remote"
        else "unfinished (run again to go on with them)",
        "queued": "waiting for a worker",
        "reruns": "reruns by confirm besides",
        "requested": "asked for and not yet started",
        "added": "added from elsewhere",
        "outside_space": "outside today's space",
        "superseded": "from before a change of code",
    }
    parts = ", ".join(f"{trials[key]:,} {words}" for key, words in kinds.items() if trials[key])
    left = f", about {duration(facts['seconds_left'])} left" if facts["seconds_left"] else ""
    lines = [
        f"{facts['name'] or 'Sweep'}: {states.get(facts['state'], facts['state'])}",
        f"Trials     {trials['finished']:,}{total} finished" + (f": {parts}" if parts else ""),
        f"Time       {duration(facts['elapsed_seconds'])} in the latest run{left}",
        f"Search     {facts['strategy']}; {counted(trials['from_model'], 'trial')} came from its "
        "models",
    ]
    if best:
        lines.append(
            f"Best       {', '.join(facts['objectives'])} = {number(best['value'])} in trial "
            f"{best['id']}, "
            f"{counted(facts['trials_since_best'], 'trial')} ago"
            + " (as measured; 'grovetune best' allows for the noise)"
            * facts["noisy"]
        )
    if len(facts["versions"]) > 1:
        lines.append(f"Versions   {format_version_counts(facts['versions'])}")
    if facts["constraints"]:
        lines.append(f"Must meet  {'; '.join(facts['constraints'])}")
    if winner := facts["confirmed"]:
        lines.append(
            f"Confirmed  trial {winner['id']} wins, with a mean of {number(winner['mean'])}"
            + ", perhaps by luck" * (not winner["clear"])
        )
    if (stopping := facts["stopping"])["trials"]:
        words = saving(stopping["trials"], stopping["seconds_saved"], facts["seconds_spent"])
        lines.append(f"Stopping   {words}")
    if running and facts["nodes"]:
        lines.append(
            f"Cluster    {counted(facts['nodes'], 'node')}, {counted(facts['slots'], 'slot')}"
        )
    if facts["fallbacks"]:
        lines.append(
            "Fallbacks  " + ", ".join(f"{what} x{n}" for what, n in facts["fallbacks"].items())
        )
    for index, each in enumerate(facts.get("advice", [])):
        lines.append(f"{'' if index else 'Advice':<{INDENT}}{each['text']}")
    return printable("\n".join(lines))
