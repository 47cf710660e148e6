"""A request as the event that stores it, if the sweep's state allows it."""

import contextlib
from typing import Any

import yaml

from grovetune.analysis.recommendation import candidates
from grovetune.errors import InputError, nearest
from grovetune.space.parameters import Choice
from grovetune.space.space import Slot
from grovetune.steering.desk import Request
from grovetune.study.events import Requested
from grovetune.study.study import Study
from grovetune.study.trial import Trial
from grovetune.views.words import pairs


def event_for(study: Study, request: Request) -> Requested:
    event, details = Requested(key=request.key, action=request.action), request.details
    if request.action == "add":
        event.params = _params(study, details["settings"])
    elif request.action == "kill":
        if not (trial := _trial(study, details["id"])).unfinished:
            raise InputError(
                f"trial {trial.id} is {trial.status} already; name one that is running"
            )
        event.id = trial.id
    elif request.action == "retry":
        event.id = _retriable(_trial(study, details["id"])).id
    elif request.action == "confirm":
        event.ids, event.repeats = _to_confirm(study, details["top"]), details["repeats"]
    elif request.action not in ("stop", "drain"):
        raise InputError(f"the sweep knows no request {request.action!r}; use its own release")
    return event


def acknowledgement(event: Requested) -> str:
    numbers = ", ".join(map(str, event.ids or ()))
    return {
        "add": f"Queued to run next: {pairs(event.params or {})}",
        "kill": f"Killing trial {event.id}.",
        "retry": f"Trial {event.id} will run again, from whatever its folder still holds.",
        "confirm": f"Queued {event.repeats} reruns under fresh seeds for each of: trial {numbers}.",
        "stop": "Stopping. Running trials get their time to save, and go on if you run again.",
        "drain": "No more trials will start. The sweep ends when the running ones have.",
    }[event.action]


def _trial(study: Study, number: int) -> Trial:
    if number not in study.by_id:
        known = f"ids go up to {max(study.by_id)}" if study.by_id else "none has started"
        raise InputError(f"there is no trial {number}; {known}")
    return study.by_id[number]


def _retriable(trial: Trial) -> Trial:
    if trial.superseded:
        raise InputError(f"trial {trial.id} ran superseded code; use add to run its config again")
    if not trial.applies:
        raise InputError(f"trial {trial.id} lies outside today's space; widen that, and reload")
    if trial.status not in ("failed", "killed") or trial.source == "added":
        remedy = "kill it first" if trial.unfinished else "use add to run its config again"
        raise InputError(
            f"trial {trial.id} is {trial.status}, and only one that has failed here or been killed "
            f"can be retried; {remedy}"
        )
    return trial


def _to_confirm(study: Study, count: int) -> list[int]:
    if len(study.goal.metrics) > 1:
        raise InputError("confirm picks one winner, so it needs a single objective; use repeats")
    if not (trials := candidates(study, count)):
        raise InputError("there is no best trial to confirm yet; let one complete")
    return [trial.id for trial in trials]


def _params(study: Study, settings: list[str]) -> dict[str, Any]:
    space, run, given = study.space, study.runs[-1], {}
    defaults = run.known_defaults
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name in given:
            raise InputError(f"{setting!r} cannot be used; write NAME=VALUE, once for each name")
        if name not in space.names:
            raise InputError(f"{name} is not a parameter that varies; {nearest(name, space.names)}")
        given[name] = text

    def pick(slot: Slot) -> Any:
        if slot.name in given:
            return slot.parameter.check(slot.name, _value(slot, given[slot.name]))
        if slot.name in defaults:
            return slot.parameter.check(slot.name, defaults[slot.name])
        if slot.options and len(slot.options) == 1:
            return 0
        raise InputError(f"{slot.name} is missing, and has no default; add {slot.name}=VALUE")

    chosen = space.choose(pick)
    params = space.params(chosen)
    for name in given.keys() - params.keys():
        raise InputError(f"{name} does not exist with the other values given; leave it out")
    if broken := space.constraints.broken_by(chosen):
        raise InputError(f"the config breaks the parameter constraint {broken!r}; change either")
    return params


def _value(slot: Slot, text: str) -> Any:
    """An option as a program would be given it, or else as a sweep file would have it."""
    for label in slot.parameter.labels if isinstance(slot.parameter, Choice) else ():
        if str(label) == text:
            return label
    for read in (int, float, yaml.safe_load):
        with contextlib.suppress(ValueError, yaml.YAMLError):
            return read(text)
    return text
