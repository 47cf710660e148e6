"""A template as JSON, so that a journal can be read without the program that wrote it."""

import math
from typing import Any

from grovetune.space.parameters import Choice, Number, varies
from grovetune.space.values import HIDDEN_OBJECT, branches, filled, plain, rebuilt
from grovetune.stored_keys import StoredKeys

NUMBER_KEYS = StoredKeys(
    Number, "scale a b low high step integer excludes_high when excludes_low origin knots default"
)
CHOICE_KEYS = StoredKeys(Choice, "options weights when labels fingerprints default")


def describe(template: Any) -> dict[str, Any]:
    if isinstance(template, Number):
        given = NUMBER_KEYS.encode(template) | {"default": None}  # the run stores the defaults
        unset = (None, math.inf, -math.inf)
        return {
            "number": {k: plain(v) for k, v in given.items() if v is not False and v not in unset}
        }
    if isinstance(template, Choice):
        # A fixed option is stored as its label, which tells apart objects that have one name.
        options = [
            describe(option) if varies(option) else {"constant": label}
            for option, label in zip(template.options, template.labels, strict=True)
        ]
        stored = CHOICE_KEYS.encode(template)
        more = {key: plain(stored[key]) for key in ("labels", "weights", "when")}
        if template.fingerprints:
            more["fingerprints"] = template.fingerprints
        return {"choice": {"options": options, **more}}
    if not varies(template):
        return {"constant": plain(template)}
    if isinstance(template, dict):
        return {"dict": {str(key): describe(item) for key, item in template.items()}}
    return {"list": [describe(item) for _, item in branches(template)]}


def template_from(description: dict[str, Any]) -> Any:
    ((kind, body),) = description.items()
    if kind == "number":
        return NUMBER_KEYS.decode(body)
    if kind == "choice":
        return CHOICE_KEYS.decode(body | {"options": list(map(template_from, body["options"]))})
    if kind == "dict":
        return {key: template_from(item) for key, item in body.items()}
    return [template_from(item) for item in body] if kind == "list" else body


def export_template(template: Any) -> tuple[str, Any]:
    """Return a template with none of our classes. Unlike ``describe``, it keeps users' objects."""
    if isinstance(template, Number):
        return "number", NUMBER_KEYS.encode(template)
    if isinstance(template, Choice):
        options = list(map(export_template, template.options))
        return "choice", CHOICE_KEYS.encode(template) | {"options": options}
    if not varies(template):
        return "constant", template
    items = {key: export_template(item) for key, item in branches(template)}
    return "container", rebuilt(template, items)


def import_template(exported: tuple[str, Any]) -> Any:
    kind, body = exported
    if kind == "number":
        return NUMBER_KEYS.decode(body)
    if kind == "choice":
        return CHOICE_KEYS.decode(body | {"options": list(map(import_template, body["options"]))})
    if kind == "constant":
        return body
    return rebuilt(body, {key: import_template(item) for key, item in branches(body)})


def relabelled(stored: Any, current: Any, hidden: dict[str, Any]) -> Any:
    """A stored description, with each object under the label that it has in the current one.

    ``hidden`` gives the labels of objects that were stored as Tune's stand-ins.
    """
    ((kind, body),) = stored.items()
    now = current.get(kind) or {}
    if kind == "constant":
        return {kind: filled(body, HIDDEN_OBJECT, hidden)}
    if kind == "dict":
        return {kind: {k: relabelled(v, now.get(k, {}), hidden) for k, v in body.items()}}
    if kind == "list":
        return {kind: [relabelled(v, _at(now, i), hidden) for i, v in enumerate(body)]}
    if kind == "number":
        return stored
    labels_now = {mark: now["labels"][int(i)] for i, mark in now.get("fingerprints", {}).items()}
    branches_now = dict(zip(map(str, now.get("labels", [])), now.get("options", []), strict=True))
    marks = body.get("fingerprints", {})
    options = [
        relabelled(option, branches_now.get(str(label), {}), hidden)
        for option, label in zip(body["options"], body["labels"], strict=True)
    ]
    if len(labels_now) == len(now.get("fingerprints", {})):  # equal contents leave only the order
        every_label = [*body["labels"], *now.get("labels", [])]
        for index, mark in marks.items():
            label = body["labels"][int(index)]
            if " #" in str(label) or f"{label} #2" in every_label:  # else its name is enough
                options[int(index)] = {"constant": labels_now.get(mark, f"{label} ({mark})")}
    return {kind: {**body, "options": options}}


def _at(items: Any, index: int) -> Any:
    return items[index] if index < len(items) else {}
