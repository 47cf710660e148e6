"""The version of code and data that a trial ran."""

from collections import Counter
from typing import Any

from grovetune.study.study import Study
from grovetune.study.trial import Trial


def describe_version(study: Study, trial: Trial) -> dict[str, Any] | None:
    if not trial.version:
        return None
    version = study.versions[trial.version]
    return {key: version.get(key) for key in ("id", "commit", "is_dirty", "data_version")}


def count_results_by_version(study: Study) -> dict[str, int]:
    """Count the full-length trials, which compete with one another after ``keep``."""
    own = (trial for trial in study.trials if trial.source != "confirm")
    return dict(Counter(t.version for t in own if t.version and study.is_full_length(t)))


def format_version_counts(counts: dict[str, int]) -> str:
    listed = ", ".join(f"{count:,} of {version}" for version, count in counts.items())
    return f"Results of {len(counts)} versions of code or data are ranked together: {listed}."


def format_version(version: dict[str, Any]) -> str:
    commit, data_version = version["commit"], version["data_version"]
    details = (
        [f"commit {commit[:10]}{' with uncommitted changes' * version['is_dirty']}"]
        if commit
        else []
    )
    details += [f"data {data_version}"] if data_version else []
    return version["id"] + (f" ({', '.join(details)})" if details else "")
