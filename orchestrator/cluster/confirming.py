"""``grovetune confirm``. A sweep that is not running is started, for the reruns alone."""

import time
from dataclasses import replace
from pathlib import Path

import orjson

from grovetune.analysis.confirmation import is_under_way
from grovetune.cluster import steering
from grovetune.cluster.code_versions import check_version
from grovetune.cluster.link import Link
from grovetune.cluster.places import run_at
from grovetune.errors import GrovetuneError, InputError
from grovetune.space.description import describe
from grovetune.steering import client
from grovetune.steering.desk import Request
from grovetune.study.journal_file import has_writer, journal_path
from grovetune.study.study import Study
from grovetune.sweepfile.definition import Sweep
from grovetune.views import confirmation
from grovetune.views.words import printable

LOOK_SECONDS = 0.5


def confirm(
    out: Path, top: int, repeats: int, file: Path | None, detach: bool, on_code_change: str | None
) -> int:
    words = ["confirm", f"--top={top}", f"--repeats={repeats}", *["--detach"] * detach]
    if (code := steering.relayed(out, words, then_fetch=not detach)) is not None:
        return code
    request, journal = Request("confirm", {"top": top, "repeats": repeats}), journal_path(out)
    if detach or (journal.exists() and has_writer(journal)):
        steering.request(out, request.action, **request.details)
        if detach:
            return 0
        _await_reruns(journal)
    elif code := _run_reruns(journal, request, file, on_code_change):
        return code
    study = Study.open(out)
    if _is_under_way(study):
        raise GrovetuneError("the sweep ended before the reruns had; confirm again to finish them")
    asked = study.requests.confirmations[-1].ids or []
    if not (facts := confirmation.facts(study)) or not any(study.by_id[i].applies for i in asked):
        raise GrovetuneError("a reload has left those configs outside the space; confirm again")
    print(printable("\n".join(["", *confirmation.lines(facts)])))
    return 1 if facts["winner"] is None else 0


def _run_reruns(
    journal: Path, request: Request, file: Path | None, on_code_change: str | None
) -> int:
    study, out = Study.open(journal), journal.parent
    link, launch = Link.read(out), study.runs[-1].launch or {}
    if launch and not (file or launch["file"]):
        raise InputError(
            "the sweep was started by optimize, which alone has its function; run confirm with "
            "--detach, and then call optimize again with the same out"
        )
    stored = launch.get("file")
    if not (path := file or (stored and Path(stored))) or not path.is_file():
        problem = f"{path} is not there" if path else "is not known"
        raise InputError(f"the sweep file {problem}; name it with --sweep")
    sweep = Sweep.load(path, None if file else Path(launch["folder"]))
    sweep = replace(sweep, on_code_change=on_code_change, requests_only=True)
    _check_unchanged(sweep, study)
    check_version(sweep, out, study)  # before the request is stored
    going_on = "Going on with the reruns that were asked for before."
    print(going_on if _is_under_way(study) else client.ask(out, request)[0], flush=True)
    sweep = sweep.with_sources_from(out)
    if link:
        return run_at(sweep, out, link.address, Path(link.cluster) if link.cluster else None)
    return run_at(sweep, out, launch.get("address"))


def _check_unchanged(sweep: Sweep, study: Study) -> None:
    """Or the run would store another space, which may not hold the configs to confirm."""
    run = study.runs[-1]
    same = {
        "parameters": orjson.loads(orjson.dumps(describe(sweep.space.template))) == run.space,
        "parameter_constraints": sweep.space.constraints.texts == run.parameter_constraints,
        "metric or outcome_constraints": sweep.keywords.goal == study.goal,
        "repeats": sweep.keywords.repeats == run.repeats,
    }
    for key in (key for key in same if not same[key]):
        raise InputError(
            f"{sweep.path} has other {key} than the sweep last ran with; undo that edit, or run "
            "the sweep with it first"
        )


def _await_reruns(journal: Path) -> None:
    while has_writer(journal):
        began = time.monotonic()
        if not _is_under_way(Study.open(journal)):
            return
        time.sleep(max(LOOK_SECONDS, 10 * (time.monotonic() - began)))


def _is_under_way(study: Study) -> bool:
    return any(is_under_way(study, each) for each in study.requests.confirmations[-1:])
