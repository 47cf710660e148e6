"""Results and progress as a notebook shows them. Users' text is always escaped."""

from collections.abc import Iterable
from html import escape
from typing import Any

from grovetune.analysis.best import pareto_front
from grovetune.analysis.importance import Analysis
from grovetune.study.study import Study
from grovetune.views import advice, answer, status
from grovetune.views.progress import LINE
from grovetune.views.words import counted, number, shortened

MOST_ROWS, MOST_PARAMETERS, LONGEST_CELL = 10, 20, 60


def one_line(study: Study) -> str:
    best = study.leader
    found = f", best {number(best.value)} in trial {best.id}" if best else ""
    if len(study.goal.metrics) > 1:
        found = f", {len(pareto_front(study)):,} on the Pareto front"
    return f"<Results: {counted(len(study.by_id), 'trial')}{found}>"


def summary(study: Study) -> str:
    """The state of the sweep, the answer, and a table of the best trials."""
    goal, facts = study.goal, answer.facts(study)
    lines = status.text(status.facts(study)).splitlines()[1:]
    if several := len(goal.metrics) > 1:
        trials, title = pareto_front(study), "The Pareto front"
    else:
        trials = sorted((t for t in study.full_length if t.feasible), key=study.order)
        title = "The best trials"
    lines += [] if several and trials else ["", *answer.notes(facts)]
    lines += [each["text"] for each in advice.facts(Analysis(study))]
    text = f"<pre>{escape(chr(10).join(lines))}</pre>"
    if not trials:
        return text
    names = study.space.names[:MOST_PARAMETERS]
    rows = (
        _row("td", [t.id, *map(t.metrics.get, goal.needed), *(t.params.get(k, "") for k in names)])
        for t in trials[:MOST_ROWS]
    )
    head = _row("th", ["trial", *goal.needed, *names])
    caption = f"{title}: {min(len(trials), MOST_ROWS)} of {len(trials):,}"
    return f"{text}<table><caption>{caption}</caption>{head}{''.join(rows)}</table>"


def progress_bar(line: str) -> str | None:
    """A bar for one of the driver's lines, if that is a line of progress."""
    if not (found := LINE.match(line)):
        return None
    done, total = (count and count.replace(",", "") for count in found.groups())
    bar = f'<progress value="{done}" max="{total}"></progress> ' if total else ""
    return f"{bar}<code>{escape(line.strip())}</code>"


def _row(tag: str, cells: Iterable[Any]) -> str:
    texts = (escape(shortened(number(cell), LONGEST_CELL)) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"
