"""Short labels for names and values, which stay distinct however alike those are."""

import html
import math
from collections import Counter
from typing import Any

import numpy as np

from grovetune.space.parameters import Choice, Number
from grovetune.space.space import Slot
from grovetune.views.words import number, shortened

LONGEST_NAME, LONGEST_OPTION = 26, 14
MOST_OPTIONS, MOST_STEPS = 16, 8  # that each get a tick


def text(words: Any) -> str:
    """Plotly reads some HTML in labels, links included, so a user's words are escaped."""
    return html.escape(str(words), quote=False)


def distinct(names: list[str], most: int) -> list[str]:
    """Each is cut at its end or, if that makes two alike, at its start or else numbered."""

    def from_end(name: str) -> str:
        return name if len(name) <= most else f"\u2026{name[1 - most :]}"

    names = [" ".join(name.split()) or repr(name) for name in names]
    starts = [shortened(name, most) for name in names]
    counts = Counter(starts)
    cut = [s if counts[s] == 1 else from_end(name) for name, s in zip(names, starts, strict=True)]
    counts = Counter(cut)
    return [s if counts[s] == 1 else f"{s} #{place}" for place, s in enumerate(cut, 1)]


def names_of(slots: list[Slot], most: int = LONGEST_NAME) -> list[str]:
    return distinct([slot.name for slot in slots], most)


def labels_at(slot: Slot, positions: list[float], most: int = LONGEST_OPTION) -> list[str]:
    """Numbers get as many digits as it takes to tell them apart."""
    parameter = slot.parameter
    settings = [parameter.setting_at(float(position)) for position in positions]
    if isinstance(parameter, Choice):
        options = [parameter.labels[int(setting)] for setting in settings]
        if not parameter.ordered:
            return distinct(list(map(number, options)), most)
        settings = options
    exact = np.array(settings, float)
    gaps = np.diff(exact, prepend=-np.inf, append=np.inf)
    slack = np.minimum(gaps[:-1], gaps[1:]) / 10
    for digits in range(3, 17):
        labels = [f"{s:.{digits}g}" if isinstance(s, float) else str(s) for s in settings]
        if (np.abs(np.array(labels, float) - exact) <= slack).all():
            break
    return labels


def ticks(slot: Slot) -> tuple[list[float], list[str]]:
    """Positions on the unit interval, labelled with the parameter's own values."""
    parameter, count = slot.parameter, slot.parameter.axis.count
    most = MOST_OPTIONS if parameter.axis.unordered else MOST_STEPS
    spots = (np.arange(count) + 0.5) / count if count <= most else np.linspace(0, 1, 5)
    if isinstance(parameter, Number) and parameter.scale == "log" and count > most:
        powers = range(
            math.ceil(math.log10(parameter.low)), math.floor(math.log10(parameter.high)) + 1
        )
        if len(powers) > 2:
            spots = np.array(
                [parameter.position_of(10**n) for n in powers[:: len(powers) // 5 + 1]]
            )
    positions = sorted({parameter.position_of(parameter.setting_at(spot)) for spot in spots})
    return positions, list(map(text, labels_at(slot, positions)))
