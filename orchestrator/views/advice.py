"""What to do next, for ``status``, ``best`` and the page. In doubt, it says nothing."""

from typing import Any

import numpy as np

from grovetune.analysis.best import all_alike
from grovetune.analysis.edges import Edge, edges
from grovetune.analysis.failures import Place
from grovetune.analysis.importance import Analysis
from grovetune.analysis.patience import Patience
from grovetune.analysis.standings import too_close_to_call
from grovetune.analysis.trend import trend
from grovetune.study.trial import Trial
from grovetune.views.words import counted, number, shortened

MOST_OF_A_KIND = 3
LEAST_MARGIN = 1e-4  # of the lead over a poor result, for a best value that is all but 0
TRENDS = {
    "early": "It is too early to say whether more trials would help.",
    "improving": "The search is still improving: its last real gain was {}. More trials may "
    "well help.",
    "unclear": "The last real gain was {}. That does not show whether more trials would help.",
    "hemmed_in": "The last real gain was {}. But the search keeps away from where trials failed, "
    "and a better config may lie near there.",
    "levelled_off": "The search has levelled off: its last real gain was {}. More trials in "
    "this space are unlikely to help.",
}

Advice = dict[str, Any]  # its kind, its text, and the facts in that


def facts(analysis: Analysis) -> list[Advice]:
    study = analysis.study
    found: list[Advice] = []
    places = [(place, trials[0]) for trials, place in analysis.failures[:MOST_OF_A_KIND] if place]
    if (best := study.leader) and not all_alike(study):
        patience = Patience(study)
        if len(study.goal.metrics) == 1:
            record = np.array([study.goal.first(best.metrics)])
            margin = max(patience.margin(record)[0], LEAST_MARGIN * patience.lead(record)[0])
            failing = {limit.name for place, _ in places for limit in place.limits}
            found = _on_the_best(analysis, best, margin, failing)
        kind, since = trend(analysis, patience.since_gain), patience.since_gain
        # A search that is held back by a range has not run out of gains.
        is_held_back = kind in ("levelled_off", "hemmed_in") and any(
            each["kind"] == "edge" for each in found
        )
        if not (is_held_back or study.last_reason == "exhausted"):
            text = TRENDS[kind].format(f"{counted(since, 'trial')} ago" if since else "its latest")
            found.insert(0, {"kind": kind, "text": text, "trials_since_gain": since})
    return found + [_on_failures(*each) for each in places]


def place_text(place: Place) -> str:
    return " and ".join(f"{name} {sign} {number(value)}" for name, sign, value in place.limits)


def _on_the_best(analysis: Analysis, best: Trial, margin: float, failing: set[str]) -> list[Advice]:
    found = list(map(_on_edge, edges(analysis, best, margin)))[:MOST_OF_A_KIND]
    # A parameter that leaves the objective alone may still be what meets a constraint.
    idle = [] if analysis.study.goal.constraints else analysis.idle(best, margin)
    if names := [slot.name for slot in idle if slot.name not in failing]:
        text = f"No effect on {analysis.metric} was found for {', '.join(names)}. You could fix "
        text += f"{'them' if len(names) > 1 else 'it'} as in the best config."
        found.append({"kind": "no_effect", "text": text, "parameters": names})
    if ids := [trial.id for trial in too_close_to_call(analysis.study)]:
        text = f"Trials {number(ids[:-1])} and {ids[-1]} are too close to call, given the noise. "
        text += "'grovetune confirm' reruns the leaders under fresh seeds."
        found.append({"kind": "too_close", "text": text, "trials": ids})
    return found


def _on_edge(edge: Edge) -> Advice:
    text = (
        f"The best {edge.name}, {number(edge.value)}, is at the {edge.side} end of its range, and "
        f"results improve toward it. Try {number(edge.low)} to {number(edge.high)}."
    )
    details = {"parameter": edge.name, "side": edge.side, "range": [edge.low, edge.high]}
    return {"kind": "edge", "text": text, **details}


def _on_failures(place: Place, example: Trial) -> Advice:
    error = shortened(" ".join((example.error or "").split()), 100)
    text = (
        f"Failures lie at {place_text(place)}: {place.failed:,} of the {place.inside:,} trials "
        f"there, and {place.failed_elsewhere:,} elsewhere, ended like trial {example.id} "
        f"({error}). Mend that, or narrow the space."
    )
    limits = [list(limit) for limit in place.limits]
    return {"kind": "failures", "text": text, "limits": limits, "trials": [example.id]}
