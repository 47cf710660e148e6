"""The page as one HTML document. Python gathers plain data, and scripts put it there as text."""

import base64
import gzip
from importlib import resources
from pathlib import Path
from typing import Any

import orjson
from plotly.offline import get_plotlyjs

from grovetune.analysis.importance import Analysis
from grovetune.errors import InputError
from grovetune.page import trial_data
from grovetune.page.plotting import PALETTE
from grovetune.page.summary import heading, summary
from grovetune.study.study import Study

SCRIPTS = "elements", "filter", "table", "figures", "trial", "sources", "main"
PACK = 100  # trials whose details are compressed together, and unpacked when one is opened
IN_FULL, LEAST_SHARE = 1000, 0.05  # past so many trials, each one's log and curve are shortened


def encoded(data: Any) -> bytes:
    return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


def document(data: Any = None) -> str:
    """With no data, it asks its server."""

    def asset(name: str) -> str:
        return (resources.files(__package__) / "assets" / name).read_text("utf-8")

    # With every "<" escaped, nothing in the data can close its script element.
    payload = encoded(data).decode().replace("<", "\\u003c")
    code = f"const PALETTE = {PALETTE};" + "".join(asset(f"{name}.js") for name in SCRIPTS)
    scripts = f'<script id="data" type="application/json">{payload}</script>'
    scripts += f'<script>{get_plotlyjs()}</script><script>"use strict";{code}</script>'
    page = asset("page.html").replace("/* styles */", asset("page.css"))
    page = page.replace("CONNECT", "'none'" if data else "'self'")
    return page.replace("<!-- scripts -->", scripts)


def write_report(study: Study, path: Path) -> None:
    if study.path and path.resolve() == study.path.resolve():
        raise InputError(f"{path} is the journal itself; name another file, such as report.html")
    analysis = Analysis(study)
    data = {
        "heading": heading(study),
        "summary": summary(analysis),
        "table": trial_data.rows(study, study.trials, [s.name for s, _ in analysis.importance]),
        "pack": PACK,
        "packs": _packs(study),
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(document(data), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another file") from None


def _packs(study: Study) -> dict[str, str]:
    share = max(min(IN_FULL / max(len(study.by_id), 1), 1), LEAST_SHARE)
    packs: dict[str, list[Any]] = {}
    for trial in study.trials:
        # The few that failed are the ones whose logs are wanted.
        own = min(1, 4 * share) if trial.error else share
        packs.setdefault(str(trial.id // PACK), []).append(trial_data.details(study, trial, own))
    return {
        key: base64.b64encode(gzip.compress(encoded(p), 4)).decode() for key, p in packs.items()
    }
