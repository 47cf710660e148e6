"""Figures of what the parameters do. Each is None when the sweep has nothing to put in it."""

from typing import Any

import numpy as np

from grovetune.analysis.importance import Analysis
from grovetune.analysis.overview import evenly
from grovetune.page import plotting as plot
from grovetune.page.labels import names_of, text, ticks
from grovetune.page.plotting import BLUE, GREEN, GREY, MOST_MARKS, RED, Figure
from grovetune.page.run_figures import ID_ONLY

MOST_BARS, MOST_EFFECTS, MOST_COORDINATES = 12, 6, 8
COORDINATE_WIDTH = 125  # pixels; a narrow page scrolls sideways to give each as many


def importance(analysis: Analysis) -> Figure | None:
    if not analysis.surface:
        return None
    slots, shares = zip(*analysis.importance[:MOST_BARS][::-1], strict=True)
    rows = list(range(len(slots)))
    bars = {
        "type": "bar", "orientation": "h", "x": list(shares), "y": rows, "marker": {"color": GREEN},
        "text": [f"{share:.0%}" for share in shares], "textposition": "outside",
        "cliponaxis": False, "hovertext": [text(slot.name) for slot in slots],
        "hoverinfo": "text",
    }  # fmt: skip
    labels = [f"{text(name)} " for name in names_of(list(slots))]
    return plot.figure(
        [bars],
        20 + 28 * len(rows),
        margin={"l": 20, "r": 45, "t": 10, "b": 10},
        xaxis={"visible": False, "fixedrange": True},
        yaxis=plot.axis(tickvals=rows, ticktext=labels, showgrid=False, fixedrange=True),
    )


def effects(analysis: Analysis) -> Figure | None:
    if not analysis.surface:
        return None
    slots = [slot for slot, _ in analysis.importance[:MOST_EFFECTS]]
    trials, best = evenly(analysis.whole, MOST_MARKS // 5), analysis.best_of(analysis.completed)
    points, values = analysis.points(trials), np.array([analysis.value(trial) for trial in trials])
    active, data = analysis.space.cube.active(points), []
    layout: dict[str, Any] = {"grid": plot.grid(len(slots), 3)}
    lines = [("on average", None, BLUE), *[("at the best config", best, GREEN)] * bool(best)]
    for index, (slot, name) in enumerate(zip(slots, names_of(slots), strict=True)):
        (suffix, on), shown = plot.subplot(index), np.flatnonzero(active[:, slot.column])
        xs, ys = points[shown, slot.column].round(4).tolist(), values[shown].tolist()
        data.append(plot.dots((trials[row] for row in shown), xs, ys, GREY, size=4, **on))
        axis = slot.parameter.axis
        mode = "markers" if axis.unordered else "lines+markers" if axis.count <= 20 else "lines"
        for label, around, colour in lines:
            xs, ys = (each.tolist() for each in analysis.effect(slot, around))
            style = {"mode": mode, "marker": {"size": 8}, "hoverinfo": "skip", "legendgroup": label}
            data.append(plot.line(xs, ys, colour, "" if index else label, **on) | style)
        layout[f"xaxis{suffix}"] = plot.parameter_axis(slot, name)
    # One scale for all, so that a small effect looks small. Wild values are left off it.
    modelled = np.array([y for trace in data if "line" in trace for y in trace["y"]])
    low, high = np.nanmin(modelled), np.nanmax(modelled)
    low, high = (
        max(2 * low - high, min(low, values.min())),
        min(2 * high - low, max(high, values.max())),
    )
    span = [low - (high - low) / 20, high + (high - low) / 20]
    for index in range(len(slots)):
        title = "" if index % 3 else analysis.metric
        layout[f"yaxis{plot.subplot(index)[0]}"] = plot.axis(title, range=span)
    return plot.figure(data, 320 * layout["grid"]["rows"], **layout)


def parallel_coordinates(analysis: Analysis) -> Figure | None:
    slots = [slot for slot, _ in analysis.importance[:MOST_COORDINATES]]
    if len(analysis.whole) < 2 or len(slots) < 2:
        return None
    answers = {trial for trial in analysis.completed if trial.feasible}
    ranked = sorted(analysis.whole, key=lambda t: (t not in answers, analysis.study.order(t)))
    top = min(len(ranked) // 10, 30, len(answers))
    xs, columns, data = list(range(len(slots))), [slot.column for slot in slots], []
    for name, trials, colour, width in (
        ("the rest", evenly(ranked[top:], 200), "rgba(140,152,165,0.3)", 1),
        (f"best {top}", ranked[1:top], "rgba(26,158,112,0.6)", 1.5),
        ("the best", [trial for trial in ranked[:1] if trial in answers], RED, 2.5),
    ):
        points = analysis.points(trials)
        rows = np.where(analysis.space.cube.active(points), points.round(4), np.array(None))
        paths = [(t.id, xs, row) for t, row in zip(trials, rows[:, columns].tolist(), strict=True)]
        data += [plot.strands(paths, colour, name, width, hovertemplate=ID_ONLY)] * bool(paths)
    style = {"showarrow": False, "xanchor": "left", "font": {"size": 10}}
    labels = [
        {"x": x, "y": y, "text": label, **style}
        for x, slot in enumerate(slots)
        for y, label in zip(*ticks(slot), strict=True)
    ]
    longest = max(len(str(label["text"])) for label in labels)
    names = list(map(text, names_of(slots, 14)))
    return plot.figure(
        data,
        400,
        xaxis=plot.axis(
            tickvals=xs, ticktext=names, tickangle=0, range=[-0.4, len(xs) - 0.2], gridcolor=GREY
        ),
        yaxis={"visible": False, "range": [-0.05, 1.05]},
        annotations=labels,
        margin={"l": 5, "r": 5, "t": 30, "b": 30},
        meta={"least_width": max(COORDINATE_WIDTH, 9 * longest) * len(slots)},
    )
