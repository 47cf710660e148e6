"""``grovetune top``, and the same two lists on the live screen."""

import time
from typing import Any

from grovetune.analysis.standings import leaders
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.views.live import Running, published
from grovetune.views.words import aligned, duration, number, pairs, printable


def facts(study: Study, count: int) -> dict[str, Any]:
    return {
        "metrics": study.goal.needed,
        "best": list(map(best_facts, leaders(study, count))),
        "running": [trial._asdict() for trial in published(study.path) or ()],
    }


def best_facts(trial: Trial) -> dict[str, Any]:
    return {
        "id": trial.id, "value": trial.value, "metrics": trial.metrics, "params": trial.params,
        "seeds": len(trial.repeats) or 1, "seconds": trial.seconds, "trial_dir": trial.whereabouts,
    }  # fmt: skip


def text(facts: dict[str, Any]) -> str:
    lines = best_lines(facts["best"], facts["metrics"]) or ["There is no best trial yet."]
    running = running_lines([Running(**each) for each in facts["running"]], facts["metrics"][0])
    return "\n".join(lines + [""] * bool(running) + running)


def best_lines(trials: list[dict[str, Any]], metrics: list[str]) -> list[str]:
    seeds = ["seeds"] * any(trial["seeds"] > 1 for trial in trials)
    rows = [
        [t["id"], *map(t["metrics"].get, metrics), *map(t.get, seeds), duration(t["seconds"]),
         pairs(t["params"])]
        for t in trials
    ]  # fmt: skip
    return _lines(["best", *metrics, *seeds, "time", "parameters"], rows)


def running_lines(trials: list[Running], metric: str) -> list[str]:
    rows = [
        [t.id, t.step, t.value, duration(max(time.time() - t.started, 0)), t.node, pairs(t.params)]
        for t in trials
    ]
    return _lines(["running", "step", metric, "time", "node", "parameters"], rows)


def _lines(head: list[str], rows: list[list[Any]]) -> list[str]:
    cells = [
        [printable(number("-" if c in (None, "") else c)) for c in row] for row in [head, *rows]
    ]
    return aligned(cells) if rows else []
