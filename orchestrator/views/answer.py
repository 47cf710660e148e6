"""``grovetune best``: the config to use, or the Pareto front."""

import functools
from typing import Any

import yaml

from grovetune.analysis.best import (
    all_alike,
    better_at_time_limit,
    nearest_infeasible,
    pareto_front,
)
from grovetune.analysis.recommendation import recommend
from grovetune.space.values import plain
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.views import confirmation
from grovetune.views.versions import (
    count_results_by_version,
    describe_version,
    format_version,
    format_version_counts,
)
from grovetune.views.words import ALIKE, counted, number, pairs, printable

FRESH_SEEDS = "Under fresh seeds:"


def facts(study: Study, fewest_changes: bool = False) -> dict[str, Any]:
    """The chosen trial's id, value and config are at the top, or None if there is none."""
    goal = study.goal
    found: dict[str, Any] = {
        "objectives": dict(zip(goal.metrics, goal.modes, strict=True)),
        "constraints": goal.constraints,
        "id": None, "value": None, "config": None, "versions": count_results_by_version(study),
    }  # fmt: skip
    if study.leader is None:
        outside = sum(trial.status == "completed" for trial in study.outside_space)
        nearest = _trial(nearest_infeasible(study))
        return found | {"nearest_infeasible": nearest, "outside_space": outside}
    if len(goal.metrics) > 1:
        return found | {"pareto_front": [_trial(trial) for trial in pareto_front(study)]}
    chosen = recommend(study, fewest_changes=fewest_changes)
    assert chosen
    simplest = recommend(study) if chosen.steps and not fewest_changes else chosen
    return {
        **found,
        **(_trial(chosen.trial) or {}),
        "code": describe_version(study, chosen.trial),
        "estimate": chosen.interval and {"value": chosen.value, "interval": chosen.interval},
        "confirmation": confirmation.facts(study),
        "best_measured": _trial(chosen.best),
        "better_at_time_limit": _trial(better_at_time_limit(study)),
        "all_alike": all_alike(study),
        "dots_nest": study.runs[-1].dots_nest,
        "default_value": chosen.default_value,
        "default_is_feasible": any(not step.changes for step in chosen.steps),
        "changes": chosen.changes,
        "fewest_changes_id": simplest and simplest.id,
        "steps": [{"id": s.trial.id, "value": s.value, "changes": s.changes} for s in chosen.steps],
    }


def as_yaml(config: dict[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True).rstrip()


def config_text(facts: dict[str, Any]) -> str:
    return as_yaml(_nested(facts["config"]) if facts["dots_nest"] else facts["config"])


def text(facts: dict[str, Any]) -> str:
    """Notes are YAML comments, so the whole answer can be saved or pasted as a config."""
    advice = [each["text"] for each in facts.get("advice", [])]
    if len(facts["versions"]) > 1:
        advice.insert(0, format_version_counts(facts["versions"]))
    if "pareto_front" in facts:
        front = facts["pareto_front"]
        entries = [
            {
                "id": t["id"],
                "metrics": dict(zip(facts["objectives"], t["value"], strict=True)),
                "config": t["config"],
            }
            | {key: t[key] for key in ("trial_dir", "version") if t[key]}
            for t in front
        ]
        comments = _comments([f"Pareto front: {counted(len(front), 'trial')}", *advice])
        return printable(f"{comments}\npareto_front:\n{_format_entries(entries)}")
    comments = _comments(notes(facts) + advice)
    return printable(comments if facts["config"] is None else f"{comments}\n{config_text(facts)}")


def _format_entries(entries: list[dict[str, Any]]) -> str:
    """As YAML. PyYAML takes a millisecond an entry, so plain numbers are written directly."""
    format_key = functools.cache(lambda name: as_yaml({name: 0}).removesuffix(": 0"))

    def format_mapping(mapping: dict[str, Any]) -> list[str]:
        lines = []
        for name, value in mapping.items():
            key = format_key(name)
            is_number = type(value) is int or (type(value) is float and "e" not in repr(value))
            if "\n" in key or not (is_number or (isinstance(value, dict) and value)):
                lines += as_yaml({name: value}).split("\n")
            elif is_number:
                lines.append(f"{key}: {value!r}")
            else:
                lines += [f"{key}:", *(f"  {line}" for line in format_mapping(value))]
        return lines

    return "\n".join("- " + "\n  ".join(format_mapping(entry)) for entry in entries)


def notes(facts: dict[str, Any]) -> list[str]:
    metric = ", ".join(facts["objectives"])
    if facts["config"] is None:
        nearest, outside = facts["nearest_infeasible"], facts["outside_space"]
        if outside and not nearest:
            return [f"No trial has completed in today's space; {outside:,} did in earlier ones."]
        if not nearest:
            return ["No trial has completed yet."]
        metrics = pairs(nearest["metrics"])
        return [
            f"No trial meets the constraints yet: {'; '.join(facts['constraints'])}.",
            f"The nearest is trial {nearest['id']}, with {metrics}, at {pairs(nearest['params'])}.",
        ]
    lines, best = (
        [f"Trial {facts['id']}: {metric} = {number(facts['value'])}"],
        facts["best_measured"],
    )
    if repeats := facts["repeats"]:
        lines[0] += f", the mean over {len(repeats)} seeds: {number(repeats)}"
    if facts["trial_dir"]:
        lines.append(f"Its folder: {facts['trial_dir']}")
    if facts["code"]:
        lines.append(f"Its version: {format_version(facts['code'])}")
    lines += [f"{name}: {text}" for name, text in facts["texts"].items()]
    if facts["all_alike"]:
        lines.append(ALIKE.format(facts["all_alike"]))
    estimate, confirmed = facts["estimate"], facts["confirmation"]
    if confirmed:
        lines += [FRESH_SEEDS, *(f"  {line}" for line in confirmation.lines(confirmed))]
    if estimate and not is_confirmed(facts):
        low, high = map(number, estimate["interval"])
        lines.append(
            "The metric is noisy. A model's estimate of its true value here is "
            f"{number(estimate['value'])} (95%: {low} to {high})."
        )
    if best["id"] != facts["id"]:
        luck = ", perhaps by luck" if estimate else ""
        lines.append(
            f"The best measured is {number(best['value'])}, in trial {best['id']}{luck}: "
            f"{pairs(best['params'], 12)}"
        )
    if rival := facts["better_at_time_limit"]:
        lines.append(
            f"Trial {rival['id']} had reached {number(rival['value'])} when trial_time_limit cut "
            "it short."
        )
    if facts["steps"]:
        lines.append(
            f"What each further change from the defaults buys{', estimated' * bool(estimate)}:"
        )
    for step in facts["steps"]:
        mark = f"  <- {label}" if (label := step_label(step, facts)) else ""
        changes = pairs(step["changes"], 8) or "the defaults"
        lines.append(
            f"  {counted(len(step['changes']), 'change'):>11}: {number(step['value']):<11} "
            f"{changes}{mark}"
        )
    return lines


def is_confirmed(facts: dict[str, Any]) -> bool:
    """Whether the chosen trial won under fresh seeds, and the search has not passed it since."""
    confirmed = facts["confirmation"]
    return bool(confirmed and confirmed["winner"] == facts["id"] and not confirmed["overtaken"])


def step_label(step: dict[str, Any], facts: dict[str, Any]) -> str:
    confirmed, last = facts["confirmation"], facts["steps"][-1]["id"]
    unseated = confirmed and not confirmed["overtaken"] and confirmed["winner"] not in (None, last)
    best = "best in the search" if unseated else "best"
    labels = {facts["fewest_changes_id"]: "--fewest-changes", last: best}
    return labels.get(step["id"], "")


def _comments(notes: list[str]) -> str:
    return "\n".join(f"# {line}" for note in notes for line in note.splitlines())


def _nested(config: dict[str, Any]) -> dict[str, Any]:
    """As in a Hydra file. A name stays whole if its start has a value too, such as a group's."""
    nested: dict[str, Any] = {}
    names = {name.lstrip("+"): value for name, value in config.items()}
    for name, value in names.items():
        *path, last = name.split(".")
        if any(".".join(path[: end + 1]) in names for end in range(len(path))):
            path, last = [], name
        functools.reduce(lambda at, key: at.setdefault(key, {}), path, nested)[last] = value
    return nested


def _trial(trial: Trial | None) -> dict[str, Any] | None:
    if trial is None:
        return None
    return {
        "id": trial.id,
        "value": trial.value,
        "config": plain(trial.config),
        "params": trial.params,
        "metrics": trial.metrics,
        "texts": trial.texts,
        "trial_dir": trial.whereabouts,
        "version": trial.version,
        "seed": trial.seed,
        "repeats": trial.repeats,
    }
