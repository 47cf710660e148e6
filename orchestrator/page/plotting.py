"""What the figures share. A figure is Plotly's plain dict, which is far quicker to build.

A mark's ``customdata`` is the id of its trial, which a click on it opens.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from grovetune.page.labels import LONGEST_NAME, text, ticks
from grovetune.space.space import Slot
from grovetune.study.trial import Trial
from grovetune.views.words import shortened

Figure = dict[str, Any]

# SVG needs no graphics card, and stays smooth up to about this many marks in a figure.
MOST_MARKS = 1500
EARLY_VALUES = 16

# Each of these shows on a light ground and on a dark one.
GREEN, GREY, AMBER, RED, BLUE = "#1a9e70", "#8f9aa6", "#d99a1e", "#d9534a", "#4a83d0"
GRID = "rgba(143,154,166,0.22)"
STATUS_COLOURS = {
    "completed": GREEN, "stopped": AMBER, "killed": AMBER, "failed": RED,
    "running": BLUE, "lost": GREY,
}  # fmt: skip
PALETTE = [GREEN, BLUE, AMBER, "#9a68c2", RED, "#2aa5b8", "#9c7a48", "#d672a5"]


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": text(shortened(title, LONGEST_NAME + 8)), "standoff": 8},
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "e",
        **more,
    }


def value_axis(title: str, values: list[float], sign: float) -> dict[str, Any]:
    """A log scale for values of very different size; otherwise one that leaves out wild ones."""
    if len(values) < 2:
        return axis(title)
    low, high = min(values), max(values)
    if low > 0 and np.quantile(values, 0.75, method="lower") > 30 * low:
        return axis(title, type="log", dtick=int(np.log10(high) - np.log10(low)) // 7 + 1)
    # After a guided search most values are near the best, so the first ones have a say too.
    signed = sign * np.array(values)
    poor = max(np.quantile(each, 0.75, method="lower") for each in (signed, signed[:EARLY_VALUES]))
    best, usual = low if sign > 0 else high, sign * poor
    if 0 < 4 * abs(usual - best) < high - low:
        return axis(title, range=sorted([best - 0.1 * (usual - best), best + 3 * (usual - best)]))
    return axis(title)


def parameter_axis(slot: Slot, name: str, upright: bool = False) -> dict[str, Any]:
    positions, labels = ticks(slot)
    # About 38 characters fit across the narrowest figure.
    is_crowded = not upright and len(labels) * (max(map(len, labels)) + 1) > 38
    return axis(
        name, tickvals=positions, ticktext=labels, range=[-0.03, 1.03], tickangle=-90 * is_crowded,
        # These keep the first label clear of the other axis's.
        ticks="" if upright else "outside", ticklen=7, tickcolor=GRID,
    )  # fmt: skip


def subplot(index: int) -> tuple[str, dict[str, Any]]:
    """The ending of its axes' names, and what puts a trace on them."""
    suffix = str(index + 1) if index else ""
    return suffix, {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def grid(count: int, columns: int) -> dict[str, Any]:
    rows, columns = -(-count // columns), min(count, columns)
    return {"rows": rows, "columns": columns, "pattern": "independent", "xgap": 0.2, "ygap": 0.45}


def dots(
    trials: Iterable[Trial], x: Any, y: Any, colour: Any, name: str = "", size: float = 6,
    **more: Any,
) -> dict[str, Any]:  # fmt: skip
    return {
        **_trace("markers", x, y, name),
        "marker": {"color": colour, "size": size, "opacity": 0.75},
        **opening([trial.id for trial in trials]),
        **more,
    }


def line(
    x: Any, y: Any, colour: str, name: str = "", width: float = 2, **more: Any
) -> dict[str, Any]:
    return {**_trace("lines", x, y, name), "line": {"color": colour, "width": width}, **more}


def strands(
    paths: list[tuple[int, list[Any], list[Any]]], colour: str, name: str, width: float, **more: Any
) -> dict[str, Any]:
    """Many trials' lines as one, with gaps: a trace each would make the page crawl."""
    ids = [each for number, xs, _ in paths for each in (*[number] * len(xs), None)]
    xs = [x for _, xs, _ in paths for x in (*xs, None)]
    ys = [y for _, _, ys in paths for y in (*ys, None)]
    return line(xs, ys, colour, name, width, **opening(ids) | more)


def opening(ids: list[Any], shown: str = ": %{y}") -> dict[str, Any]:
    return {"customdata": ids, "hovertemplate": f"trial %{{customdata}}{shown}<extra></extra>"}


def figure(data: list[dict[str, Any]], height: int = 340, **layout: Any) -> Figure:
    return {
        "data": data,
        "layout": {
            "height": height,
            "margin": {"l": 50, "r": 20, "t": 30, "b": 45},
            "font": {"family": "system-ui, sans-serif", "size": 12},
            "plot_bgcolor": "rgba(0,0,0,0)",
            "hovermode": "closest",
            "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
            **layout,
        },
    }


def time_unit(seconds: float) -> tuple[str, float]:
    if seconds > 10_000:
        return "hours", 3600
    return ("minutes", 60) if seconds > 300 else ("seconds", 1)


def _trace(mode: str, x: Any, y: Any, name: str) -> dict[str, Any]:
    return {"type": "scatter", "mode": mode, "x": x, "y": y, "name": name, "showlegend": bool(name)}
