"""The public face of a study, with its analysis and its views. Needs neither Ray nor torch."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grovetune.analysis import best
from grovetune.analysis.recommendation import Recommendation, recommend
from grovetune.analysis.savings import seconds_saved
from grovetune.study.study import Study
from grovetune.study.trial import Trial

if TYPE_CHECKING:
    import pandas as pd


class Results(Study):
    """The trials of a running or finished sweep, and the answers that they give."""

    @property
    def best(self) -> Trial | None:
        """The best full-length trial that meets the constraints; None if there is none yet."""
        return best.best(self)

    @property
    def pareto_front(self) -> list[Trial]:
        """The feasible trials that no other beats on every objective, best first by the first."""
        return best.pareto_front(self)

    @property
    def seconds_saved(self) -> float:
        """An estimate of how much longer the trials would have taken with none stopped early."""
        return sum(seconds_saved(self).values())

    def recommend(self, noisy: bool | None = None) -> Recommendation | None:
        """The simplest trial that is nearly the best, allowing for noise."""
        return recommend(self, noisy)

    def importance(self) -> dict[str, float]:
        """Each parameter's share of the first objective's variation over the space, largest first.

        It is empty while there is too little data to tell.
        """
        from grovetune.analysis.importance import Analysis

        shares: Counter[str] = Counter()
        for slot, share in Analysis(self).importance:  # two options' parameters may have one name
            shares.update({slot.name: share})
        return dict(shares.most_common()) if shares.total() else {}

    def to_dataframe(self) -> "pd.DataFrame":
        from grovetune.views.table import to_dataframe

        return to_dataframe(self)

    def figures(self) -> dict[str, Any]:
        """The report's Plotly figures, by name."""
        from grovetune.page.figures import figures

        return figures(self)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        from grovetune.page.document import write_report

        write_report(self, Path(path))

    def __repr__(self) -> str:
        from grovetune.views import notebook

        return notebook.one_line(self)

    def _repr_html_(self) -> str:
        from grovetune.views import notebook

        return notebook.summary(self)


class HasResults(ABC):
    """Shortcuts to the commonest members of ``results``."""

    @property
    @abstractmethod
    def results(self) -> Results: ...

    @property
    def best(self) -> Trial | None:
        return self.results.best

    @property
    def pareto_front(self) -> list[Trial]:
        return self.results.pareto_front

    def recommend(self, noisy: bool | None = None) -> Recommendation | None:
        return self.results.recommend(noisy)

    def to_dataframe(self) -> "pd.DataFrame":
        return self.results.to_dataframe()
