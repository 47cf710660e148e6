"""Places in a space, in words."""

import numpy as np

from grovetune.analysis.importance import Analysis
from grovetune.analysis.overview import evenly
from grovetune.page.labels import labels_at
from grovetune.study.trial import Trial


def ranges(analysis: Analysis, trials: list[Trial], most: int = 4) -> str:
    """Where most of these trials lie, for the parameters in which that is narrowest."""
    points = analysis.points(evenly(trials, 100))
    active, found = analysis.space.cube.active(points), []
    for slot, share in analysis.importance[:40]:
        positions = points[active[:, slot.column], slot.column]
        if len(positions) < len(points) / 2:
            continue
        if slot.parameter.axis.unordered:
            options, counts = np.unique(positions, return_counts=True)
            common = options[counts >= 0.1 * len(positions)]
            width = len(common) / slot.parameter.axis.count
            words = " or ".join(labels_at(slot, common.tolist(), 60))
        else:
            low, high = np.quantile(positions, [0.05, 0.95], method="nearest")
            width = high - low + 1 / slot.parameter.axis.count
            words = " to ".join(labels_at(slot, sorted({low, high})))
        if 0 <= width < 0.7 and words:
            found.append((width - share, f"{slot.name} {words}"))
    return "; ".join(words for _, words in sorted(found)[:most]) or "anywhere"
