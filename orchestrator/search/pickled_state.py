"""Versions of the state that a pickled ``Optimizer`` or a saved ``GroveSearch`` holds.

It has plain data and the user's own objects, and none of our internal classes. State with no
version is from a release before versions. An optimizer's then held such classes, whose instances
``pickle`` restores with the attributes that they had in that release.
"""

from typing import Any

import orjson

from grovetune.errors import JournalError
from grovetune.space.values import branches, rebuilt

STATE_VERSION = 1


def check_state_version(state: dict[str, Any], class_name: str) -> None:
    if (version := state.get("version", 0)) > STATE_VERSION:
        raise JournalError(
            f"this {class_name} was saved with state version {version}, but this grovetune reads "
            f"up to {STATE_VERSION}; upgrade grovetune"
        )


def migrate_optimizer_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state in the current version."""
    check_state_version(state, "Optimizer")
    if "version" in state:
        return state
    space, keywords, rungs = vars(state["space"]), state["keywords"], state["rungs"]
    options = {k: v for k, v in vars(keywords["options"]).items() if v is not None}
    backlogs = {key: vars(each) for key, each in vars(state["reports"])["_backlogs"].items()}
    return state | {
        "version": STATE_VERSION,
        "space": _migrate_template(space["template"]),
        "constraints": vars(space["constraints"])["texts"],
        "keywords": keywords | {"options": options},
        "rungs": rungs and vars(rungs),
        "reports": {
            trial_id: backlog | {"reports": list(map(_migrate_report, backlog["reports"]))}
            for trial_id, backlog in backlogs.items()
        },
    }


def _migrate_report(report: Any) -> bytes:
    return orjson.dumps({"event": "progress", **vars(report)})


def _migrate_template(node: Any) -> tuple[str, Any]:
    """The attributes of that release's parameters are today's stored keys."""
    if type(node).__module__.startswith("grovetune.space."):
        stored = vars(node)
        if "options" not in stored:
            return "number", stored
        return "choice", stored | {"options": list(map(_migrate_template, stored["options"]))}
    items = {key: _migrate_template(item) for key, item in branches(node)}
    if all(kind == "constant" for kind, _ in items.values()):
        return "constant", node
    return "container", rebuilt(node, items)
