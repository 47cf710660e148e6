"""The page's answer, advice, figures and small tables, as plain data."""

from typing import Any

from grovetune.analysis.importance import Analysis
from grovetune.page.figures import plain_figures
from grovetune.page.ranges import ranges
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.views import advice, answer, confirmation, status
from grovetune.views.words import counted, number, pairs, saving, shortened

MOST_ROWS = 200  # of a table
LONGEST_CELL = 300

Table = dict[str, Any]


def heading(study: Study, runs_elsewhere: bool = False) -> dict[str, Any]:
    facts = status.facts(study, runs_elsewhere)
    title, *lines = status.text(facts).splitlines()
    stopping = facts["stopping"]
    saved = saving(stopping["trials"], stopping["seconds_saved"], facts["seconds_spent"])
    return {
        "title": title,
        "lines": [[line[: status.INDENT].strip(), line[status.INDENT :]] for line in lines],
        "saved": f"{saved}." if stopping["trials"] else "",
    }


def summary(analysis: Analysis) -> dict[str, Any]:
    facts = answer.facts(analysis.study)
    return {
        "headline": _headline(analysis, facts),
        "best": facts["id"],
        "config": facts["config"] and answer.config_text(facts),
        "advice": advice.facts(analysis),
        "no_model": _why_no_model(analysis),
        "figures": plain_figures(analysis),
        "tables": {
            "steps": _steps(facts),
            "confirmation": _confirmation(facts),
            "front": _front(facts),
            "regions": _regions(analysis),
            "errors": _errors(analysis),
        },
    }


def _headline(analysis: Analysis, facts: dict[str, Any]) -> list[str]:
    if front := facts.get("pareto_front"):
        return [f"The Pareto front has {counted(len(front), 'trial')}."]
    if facts["config"] is None:
        failed = sum(trial.status == "failed" for trial in analysis.trials)
        errors = [f"{counted(failed, 'trial')} failed; the errors are below."] * bool(failed)
        return answer.notes(facts) + errors
    lines = [line for line in answer.notes({**facts, "steps": []}) if not line.startswith(" ")]
    lines = [line for line in lines if line != answer.FRESH_SEEDS]  # they have a table here
    lines[0] = lines[0].replace("Trial", "Use trial", 1)
    if answer.is_confirmed(facts) and facts["estimate"]:
        mean = number(facts["estimate"]["value"])
        lines[0] = f"Use trial {facts['id']}: {analysis.metric} = {mean} under fresh seeds"
    if (default := facts["default_value"]) is None:
        return lines
    value = facts["estimate"]["value"] if facts["estimate"] else facts["value"]
    if not facts["default_is_feasible"]:
        return [*lines, f"The defaults gave {number(default)}, but break the constraints."]
    if (gain := analysis.sign * (default - value)) <= 0:
        return [*lines, "Nothing has beaten the defaults."]
    estimated = "an estimated " * bool(facts["estimate"])
    share = f" ({gain / abs(default):.1%})" if default else ""
    return [
        *lines,
        f"With {counted(len(facts['changes']), 'change')}, it beats the defaults' "
        f"{number(default)} by {estimated}{number(gain)}{share}.",
    ]


def _why_no_model(analysis: Analysis) -> str:
    if analysis.surface:
        return ""
    have, needed = len(analysis.results), analysis.results_needed
    if have < needed:
        return f"There is too little data to tell: {counted(have, 'result')}, of {needed} needed."
    return (
        "There is too little data to tell: a model of these results cannot yet predict them. They "
        "may be mostly noise, or all alike."
    )


def _table(header: list[str], rows: list[list[Any]], note: str = "") -> Table | None:
    cells = [list(map(_cell, row)) for row in rows]
    return {"header": header, "rows": cells, "note": note} if rows else None


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    return "" if value is None else shortened(number(value), LONGEST_CELL)


def _links(*ids: int) -> dict[str, Any]:
    return {"trials": ids}


def _steps(facts: dict[str, Any]) -> Table | None:
    rows = [
        [
            _links(step["id"]), len(step["changes"]), step["value"], answer.step_label(step, facts),
            pairs(step["changes"]) or "the defaults",
        ]
        for step in facts.get("steps", [])
    ]  # fmt: skip
    note = "What each further change from the defaults buys"
    note += ", as estimated." if facts.get("estimate") else "."
    return _table(["trial", "changes", *facts["objectives"], "", "settings"], rows, note)


def _confirmation(facts: dict[str, Any]) -> Table | None:
    if not (confirmed := facts.get("confirmation")):
        return None
    header, *rows = confirmation.rows(confirmed)
    note = " ".join([answer.FRESH_SEEDS, *confirmation.verdict(confirmed)])
    return _table(header, [[_links(int(number)), *rest] for number, *rest in rows], note)


def _front(facts: dict[str, Any]) -> Table | None:
    front = facts.get("pareto_front", [])
    rows = [[_links(each["id"]), *each["value"], pairs(each["params"])] for each in front]
    return _table(["trial", *facts["objectives"], "settings"], rows)


def _regions(analysis: Analysis) -> Table | None:
    def row(name: str, trials: list[Trial]) -> list[Any]:
        best, failed = analysis.best_of(trials), sum(t.status == "failed" for t in trials)
        found = [analysis.value(best), _links(best.id)] if best else [None, None]
        return [name, len(trials), failed, *found, ranges(analysis, trials)]

    largest = sorted(analysis.regions.items(), key=lambda pair: -len(pair[1]))[:MOST_ROWS]
    header = ["region", "its own trials", "failed", "best", "in trial", "most of its trials lie in"]
    return _table(header, [row(*each) for each in largest])


def _errors(analysis: Analysis) -> Table | None:
    rows = []
    for trials, place in analysis.failures[:MOST_ROWS]:
        where = advice.place_text(place) if place else "no clear place"
        rows.append([len(trials), _links(*(t.id for t in trials[:3])), where, trials[0].error])
    return _table(["trials", "such as", "where", "the first one's error"], rows)
