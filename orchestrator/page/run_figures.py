"""Figures of how the sweep went. Each is None when the sweep has nothing to put in it."""

import heapq
from collections import defaultdict
from typing import Any

from grovetune.analysis.best import pareto_front
from grovetune.analysis.confirmation import confirmation
from grovetune.analysis.overview import Overview, evenly
from grovetune.page import plotting as plot
from grovetune.page.labels import distinct, text
from grovetune.page.plotting import AMBER, GREEN, GREY, MOST_MARKS, RED, STATUS_COLOURS, Figure
from grovetune.study.trial import Trial

ID_ONLY = "trial %{customdata}<extra></extra>"
MOST_CURVES, MOST_POINTS = 200, 60  # of each
MOST_REPEATED = 10


def progress(analysis: Overview, by_time: bool = False) -> Figure | None:
    valued = [(count, t) for count, t in enumerate(analysis.ended, 1) if t.value is not None]
    if not valued:
        return None
    start = min(trial.started for trial in analysis.ended)
    unit, size = plot.time_unit((analysis.ended[-1].finished or 0) - start)

    def x(count: int, trial: Trial) -> float:
        return round(((trial.finished or 0) - start) / size, 4) if by_time else count

    kinds = defaultdict(list)
    for count, trial in evenly(valued, MOST_MARKS):
        whole = "completed" if trial.feasible else "infeasible"
        kinds[whole if trial.status == "completed" else "stopped"].append((count, trial))
    data = [
        plot.dots(
            (trial for _, trial in kinds[kind]), [x(*pair) for pair in kinds[kind]],
            [analysis.value(trial) for _, trial in kinds[kind]], colour, kind, 5,
        )
        for kind, colour in {"completed": GREY, "stopped": AMBER, "infeasible": RED}.items()
        if kind in kinds
    ]  # fmt: skip
    if records := analysis.records:
        xs = [x(*pair) for pair in (*records, (len(analysis.ended), analysis.ended[-1]))]
        trials = [trial for _, trial in (*records, records[-1])]
        ids = plot.opening([trial.id for trial in trials])
        data.append(plot.line(xs, list(map(analysis.value, trials)), GREEN, "best", 2.5, **ids))
        data[-1]["line"]["shape"] = "hv"
    values = [analysis.value(trial) for _, trial in valued]
    return plot.figure(
        data,
        xaxis=plot.axis(unit if by_time else "trials ended"),
        yaxis=plot.value_axis(analysis.metric, values, analysis.sign),
    )


def pareto(analysis: Overview) -> Figure | None:
    first, *others = analysis.study.goal.metrics
    if not (others and analysis.completed):
        return None
    groups = (
        ("completed", [t for t in analysis.completed if t.feasible], GREY, 5),
        ("infeasible", [t for t in analysis.completed if not t.feasible], RED, 5),
        ("Pareto front", pareto_front(analysis.study), GREEN, 8),
    )
    data, layout = [], dict[str, Any](grid=plot.grid(len(others), 3))
    for index, name in enumerate(others):
        suffix, on = plot.subplot(index)
        for label, trials, colour, size in groups:
            trials = evenly(trials, MOST_MARKS // len(others))
            xs, ys = ([trial.metrics[each] for trial in trials] for each in (first, name))
            data.append(plot.dots(trials, xs, ys, colour, "" if index else label, size, **on))
        layout |= {f"xaxis{suffix}": plot.axis(first), f"yaxis{suffix}": plot.axis(name)}
    return plot.figure(data, 400 * layout["grid"]["rows"], **layout)


def learning_curves(analysis: Overview) -> Figure | None:
    curved = [trial for trial in analysis.trials if len(trial.curve) > 1]
    if not curved:
        return None
    running = [trial for trial in curved if trial.status == "running"][:MOST_CURVES]
    shown, best = (
        list(dict.fromkeys(evenly(curved, MOST_CURVES) + running)),
        analysis.best_of(curved),
    )

    def strands(trials: list[Trial], colour: str, name: str, width: float) -> Figure:
        curves = ((t.id, evenly(t.curve[:-1], MOST_POINTS) + t.curve[-1:]) for t in trials)
        paths = [(n, [step for step, _ in c], [value for _, value in c]) for n, c in curves]
        return plot.strands(paths, colour, name, width, opacity=0.55 if width == 1 else 1)

    data = [
        strands(trials, colour, status, 1)
        for status, colour in (STATUS_COLOURS | {"completed": GREY}).items()
        if (trials := [trial for trial in shown if trial.status == status])
    ]
    data += [strands([best], GREEN, f"best: trial {best.id}", 3)] if best else []
    values = [value for trace in data for value in trace["y"] if value is not None]
    return plot.figure(
        data, xaxis=plot.axis("step"), yaxis=plot.value_axis(analysis.metric, values, analysis.sign)
    )


def repeats(analysis: Overview) -> Figure | None:
    """The leading configs that have been run under several seeds: each run, and their mean."""
    study, runs = analysis.study, defaultdict(list)
    if confirmed := confirmation(study):
        for trial in study.trials:
            runs[trial.repeat_of if trial.source == "confirm" else None].append(trial)
        groups = {each.trial.id: runs[each.trial.id] for each in confirmed.configs[:MOST_REPEATED]}
    else:
        means = (trial for trial in analysis.completed if len(trial.repeats) > 1)
        leading = heapq.nsmallest(MOST_REPEATED, means, key=study.order)
        groups = {mean.id: study.groups.members(mean) for mean in leading if study.groups.in_use}
    groups = {
        n: kept for n, ts in groups.items() if (kept := list(filter(study.is_full_length, ts)))
    }
    if not groups:
        return None
    rows = [(row, trial) for row, trials in enumerate(groups.values()) for trial in trials]
    centres = [sum(map(analysis.value, trials)) / len(trials) for trials in groups.values()]
    places, hover = list(range(len(groups))), plot.opening([], ": %{x}")["hovertemplate"]
    each = plot.dots(
        (trial for _, trial in rows), [analysis.value(trial) for _, trial in rows],
        [row for row, _ in rows], GREY, "one seed", 7, hovertemplate=hover,
    )  # fmt: skip
    mean = plot.dots(map(study.by_id.__getitem__, groups), centres, places, GREEN, "mean", 11)
    mean |= {"hovertemplate": hover, "marker": mean["marker"] | {"symbol": "diamond"}}
    names = plot.axis(tickvals=places, ticktext=[f"trial {n} " for n in groups])
    names["range"] = [len(groups) - 0.5, -0.5]
    return plot.figure(
        [each, mean], 110 + 28 * len(groups), xaxis=plot.axis(analysis.metric), yaxis=names
    )


def timeline(analysis: Overview) -> Figure | None:
    trials = [
        trial
        for trial in analysis.study.trials
        if trial.source != "added" and (trial.finished or trial.node)
    ]
    if not trials:
        return None
    start, end = min(t.started for t in trials), max(t.finished or t.started for t in trials)
    unit, size = plot.time_unit(end - start)
    by_node, spans, marks, top = defaultdict(list), defaultdict(list), {}, 0
    latest: dict[int, tuple[str, list[float]]] = {}  # each lane's last bar
    pixel = (end - start) / size / 1000 + 1e-4
    for trial in sorted(trials, key=lambda trial: trial.started):
        by_node[trial.node or "this process"].append(trial)
    names = dict(zip(by_node, map(text, distinct(list(by_node), 16)), strict=True))
    for node, ran in sorted(by_node.items()):
        lanes: list[tuple[float, int]] = []  # when each falls free
        for trial in ran:
            lane = (
                heapq.heappop(lanes)[1]
                if lanes and lanes[0][0] <= trial.started + 0.005
                else len(lanes)
            )
            heapq.heappush(lanes, (trial.finished or end, lane))
            times = [round((at - start) / size, 4) for at in (trial.started, trial.finished or end)]
            # Bars less than a pixel apart are drawn as one, which bounds the size of the page.
            status, last = latest.get(top + lane, ("", [0.0, 0.0]))
            if len(trials) > MOST_MARKS and status == trial.status and times[0] - last[1] < pixel:
                last[1] = times[1]
            else:
                latest[top + lane] = trial.status, times
                spans[trial.status].append((trial.id, times, top + lane))
        marks[top + (len(lanes) - 1) / 2] = names[node]
        top += len(lanes) + 1
    height = min(max(130 + 14 * top, 200), 640)
    width = min(max(0.7 * (height - 80) / top, 0.5), 14)
    data = [
        plot.strands(
            [(number, [a, round((a + b) / 2, 4), b], [y] * 3) for number, (a, b), y in bars],
            STATUS_COLOURS[status], status, width, hovertemplate=ID_ONLY,
        )
        for status, bars in spans.items()
    ]  # fmt: skip
    marks = dict(evenly(list(marks.items()), (height - 80) // 28))
    nodes = plot.axis(
        tickvals=list(marks),
        ticktext=list(marks.values()),
        range=[top - 1 + top / 40, -1],
        showgrid=False,
    )
    return plot.figure(data, height, xaxis=plot.axis(unit), yaxis=nodes, showlegend=True)
