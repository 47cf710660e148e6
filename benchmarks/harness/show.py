"""Intervals, Markdown tables and plots."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

IMAGES = Path(__file__).parent.parent.parent / "docs" / "images"


def bootstrap(samples: Any, geometric: bool = False) -> np.ndarray:
    """The mean over the first axis, and the ends of its 95% bootstrap interval."""
    samples = np.log(samples) if geometric else np.asarray(samples, float)
    picks = np.random.default_rng(0).multinomial(
        len(samples), np.ones(len(samples)) / len(samples), 2000
    )
    found = np.array(
        [samples.mean(axis=0), *np.quantile(picks @ samples / len(samples), [0.025, 0.975], axis=0)]
    )
    return np.exp(found) if geometric else found


def interval(samples: Any, geometric: bool = False) -> str:
    return "{:.3g} ({:.3g} to {:.3g})".format(*bootstrap(samples, geometric))


def reached(curve: np.ndarray, level: float) -> str:
    """The first trial at which a falling curve is at or under a level."""
    found = np.flatnonzero(curve <= level)
    return str(found[0] + 1) if len(found) else "never"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (
            f"{cell:,.0f}"
            if isinstance(cell, float) and cell >= 999.5
            else f"{cell:.3g}"
            if isinstance(cell, float)
            else str(cell)
            for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def plot(
    name: str, panels: dict[str, dict[str, Any]], y: str, x: str = "trials", geometric: bool = True
) -> None:
    """Save docs/images/NAME.png: a panel a task, and in each a curve a player, over its seeds."""
    from matplotlib.figure import Figure

    columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4)
    rows = -(-len(panels) // columns)
    figure = Figure((3.3 * columns, 2.6 * rows + 0.4), layout="constrained")
    colours = list(dict.fromkeys(label for curves in panels.values() for label in curves))
    lines = {}
    for index, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        for label, samples in curves.items():
            mean, low, high = bootstrap(samples, geometric)
            steps, colour = np.arange(1, len(mean) + 1), f"C{colours.index(label)}"
            (lines[label],) = axes.plot(steps, mean, color=colour, linewidth=1.4)
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set(
            title=title,
            xlabel=x,
            ylabel="" if index % columns else y,
            yscale="log" if geometric else "linear",
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        lines.values(), lines, loc="outside upper center", ncols=len(lines), frameon=False
    )
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / f"{name}.png", dpi=80)
