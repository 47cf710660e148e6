"""Figures of the partition tree, drawn from the trials that each region proposed."""

from collections import defaultdict

import numpy as np

from grovetune.analysis.importance import Analysis
from grovetune.analysis.overview import evenly
from grovetune.page import plotting as plot
from grovetune.page.labels import distinct, names_of, text
from grovetune.page.plotting import Figure
from grovetune.strategies.arrays import squared_distances
from grovetune.study.trial import Trial
from grovetune.views.words import counted, number

STAGES = 6
EVERYWHERE = "all regions"
CELLS = 48  # a side of the map's background


def tree(analysis: Analysis) -> Figure | None:
    """Each region's width is its share of the budget, its descendants' included."""
    if not analysis.regions:
        return None
    regions = analysis.regions
    within: dict[str, list[Trial]] = defaultdict(list)
    for name, trials in regions.items():
        for up in range(name.count(".") + 1):
            within[name.rsplit(".", up)[0]] += trials
    if sum("." not in name for name in within) > 1:  # or Plotly adds a blank, black root
        within[EVERYWHERE] = [trial for trials in regions.values() for trial in trials]
    names, root = sorted(within), EVERYWHERE * (EVERYWHERE in within)
    bests = [analysis.best_of(within[name]) for name in names]
    found = [best for best in bests if best]
    shade = dict(zip(found, analysis.ranks(found).tolist(), strict=True))
    trace = {
        "type": "icicle",
        "ids": names,
        "parents": ["" if name == root else name.rpartition(".")[0] or root for name in names],
        "labels": list(map(text, distinct(names, 15))),
        "values": [len(regions.get(name, [])) for name in names],
        "text": [
            counted(len(within[name]), "trial")
            + (f"<br>best {number(analysis.value(best))}" if best else "")
            for name, best in zip(names, bests, strict=True)
        ],
        "hoverinfo": "label+text",
        "customdata": [best.id if best else None for best in bests],
        "pathbar": {"visible": False},
        "tiling": {"orientation": "v"},
        "maxdepth": 8,
        "root": {"color": "rgba(0,0,0,0)"},
        "marker": {
            "colors": [shade[best] if best else 1.0 for best in bests],
            "cmin": 0,
            "cmax": 1,
            "colorscale": [[0, "rgba(26,158,112,0.75)"], [1, "rgba(143,154,166,0.15)"]],
        },
    }
    return plot.figure(
        [trace],
        60 + 62 * min(8, 1 + max(name.count(".") for name in names)),
        margin={"l": 5, "r": 5, "t": 5, "b": 5},
        uniformtext={"minsize": 10, "mode": "hide"},
    )


def region_map(analysis: Analysis) -> Figure | None:
    """The two parameters that matter most. The shading extends each trial's region around it."""
    slots = [slot for slot, _ in analysis.importance if not slot.parent][:2]
    trials = [trial for trial in analysis.trials if trial.region]
    if len(slots) < 2 or not trials:
        return None
    colour = {name: index % len(plot.PALETTE) for index, name in enumerate(analysis.regions)}
    ends = sorted({max(1, len(trials) * stage // STAGES) for stage in range(1, STAGES + 1)})
    data = [
        trace
        for end in ends
        for trace in _stage(
            analysis, evenly(trials[:end], 600), [s.column for s in slots], colour, end == ends[-1]
        )
    ]
    steps = [
        {
            "label": str(end),
            "method": "restyle",
            "args": [{"visible": [each == end for each in ends for _ in range(2)]}],
        }
        for end in ends
    ]
    slider = {
        "steps": steps,
        "active": len(ends) - 1,
        "currentvalue": {"prefix": "trials from regions: "},
    }
    across, up = names_of(slots)
    xaxis = plot.parameter_axis(slots[0], across)
    slider["pad"] = {"t": 130 if xaxis["tickangle"] else 50}
    return plot.figure(
        data,
        520,
        xaxis=xaxis,
        yaxis=plot.parameter_axis(slots[1], up, upright=True),
        sliders=[slider],
    )


def _stage(
    analysis: Analysis,
    trials: list[Trial],
    columns: list[int],
    colour: dict[str, int],
    visible: bool,
) -> list[Figure]:
    points, codes = (
        analysis.points(trials)[:, columns],
        np.array([colour[t.region] for t in trials]),
    )
    side = (np.arange(CELLS) + 0.5) / CELLS
    cells = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    nearest = codes[squared_distances(cells, points).argmin(axis=1)].reshape(CELLS, CELLS)
    last = len(plot.PALETTE) - 1
    shading = {
        "type": "heatmap",
        "x": side.tolist(),
        "y": side.tolist(),
        "z": nearest.tolist(),
        "zmin": 0,
        "zmax": last,
        "colorscale": [[index / last, each] for index, each in enumerate(plot.PALETTE)],
        "opacity": 0.16,
        "showscale": False,
        "hoverinfo": "skip",
        "visible": visible,
    }
    labels = [f"region {text(t.region)}: {number(t.value)}" for t in trials]
    xs, ys = points.round(4).T.tolist()
    return [
        shading,
        plot.dots(
            trials,
            xs,
            ys,
            [plot.PALETTE[code] for code in codes],
            text=labels,
            hovertemplate="trial %{customdata}, %{text}<extra></extra>",
            visible=visible,
        ),
    ]
