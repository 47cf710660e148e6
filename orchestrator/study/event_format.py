"""The journal's kinds of event and their keys, as docs/journal.md describes them."""

from typing import Any

import orjson

from grovetune.stored_keys import StoredKeys
from grovetune.study import events
from grovetune.study.events import Event

# Stored sweeps depend on these names, and ``skimming`` on the order of the keys.
_FORMATS: dict[str, tuple[type[Event], str]] = {
    "sweep": (
        events.RunBegan,
        "format goal space parameter_constraints strategy budget defaults acquisition options seed "
        "noisy max_steps budget_seconds related name code dots_nest samples hidden_objects repeats "
        "launch request partial_defaults version superseded",
    ),
    "start": (events.TrialStarted, "id params source region tag from_step seed repeat_of request"),
    "rewind": (events.WentBack, "id step"),
    "folder": (events.FolderPlaced, "id path node node_id in_results stored upload_pending"),
    "dropped": (events.SeedsDropped, "id"),
    "request": (events.Requested, "key action id params ids repeats"),
    "drawn": (events.ValuesDrawn, "id values"),
    "progress": (events.Reported, "id step metrics unread texts node began position origin"),
    "lost": (events.TrialLost, "id node_id needs_whole_gpu"),
    "result": (
        events.TrialEnded,
        "id status cause metrics texts error reason curve repeats node began",
    ),
    "fallback": (events.FellBack, "counts"),
    "state": (events.RunChanged, "nodes slots reason"),
}
_KINDS = {event_type: kind for kind, (event_type, _) in _FORMATS.items()}
_KEYS = {kind: StoredKeys(each, f"time {keys}") for kind, (each, keys) in _FORMATS.items()}


def encode_event(event: Event) -> bytes:
    """Return the event's line. A run's has every key, since readers look its settings up."""
    kind = _KINDS[type(event)]
    values = _KEYS[kind].encode(event, omit_none=kind != "sweep")
    return orjson.dumps({"event": kind, **values}, option=orjson.OPT_APPEND_NEWLINE)


def decode_event(stored: dict[str, Any]) -> Event | None:
    """Return None for a kind that a later release added. Raises ``TypeError`` for a missing key."""
    keys = _KEYS.get(stored["event"])
    return keys.decode(stored) if keys else None
