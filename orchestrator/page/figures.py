"""Every figure, by name."""

from collections.abc import Callable
from typing import Any

from grovetune.analysis.importance import Analysis
from grovetune.page import parameter_figures, region_figures, run_figures
from grovetune.page.plotting import Figure
from grovetune.study.study import Study

BUILDERS: dict[str, Callable[[Analysis], Figure | None]] = {
    "progress": run_figures.progress,
    "progress_by_time": lambda analysis: run_figures.progress(analysis, by_time=True),
    "pareto": run_figures.pareto,
    "repeats": run_figures.repeats,
    "importance": parameter_figures.importance,
    "effects": parameter_figures.effects,
    "parallel_coordinates": parameter_figures.parallel_coordinates,
    "learning_curves": run_figures.learning_curves,
    "tree": region_figures.tree,
    "region_map": region_figures.region_map,
    "timeline": run_figures.timeline,
}


def plain_figures(analysis: Analysis) -> dict[str, Figure]:
    return {name: figure for name, build in BUILDERS.items() if (figure := build(analysis))}


def figures(study: Study) -> dict[str, Any]:
    from plotly import graph_objects

    return {
        name: graph_objects.Figure(each) for name, each in plain_figures(Analysis(study)).items()
    }
