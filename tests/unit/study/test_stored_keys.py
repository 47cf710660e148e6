"""Stored keys do not follow the names of attributes."""

import json
import re
from dataclasses import dataclass, fields

import pytest
from helpers import ROOT

from grovetune.stored_keys import StoredKeys
from grovetune.study.event_format import decode_event, encode_event
from grovetune.study.events import Event


@dataclass
class Location:
    trial_id: int
    path: str | None = None


def test_a_renamed_attribute_keeps_its_key():
    keys = StoredKeys(Location, "id path", {"id": "trial_id"})
    assert keys.encode(Location(3), omit_none=True) == {"id": 3}
    assert keys.decode({"id": 3, "path": "a", "added_later": 1}) == Location(3, "a")


@pytest.mark.parametrize(
    ("keys", "is_partial", "named"),
    [("id path", False, "'id', 'trial_id'"), ("trial_id", False, "'path'"), ("id", True, "'id'")],
)
def test_an_attribute_without_a_key_is_refused(keys, is_partial, named):
    with pytest.raises(TypeError, match=named):
        StoredKeys(Location, keys, is_partial=is_partial)


@pytest.mark.parametrize("event_type", Event.__subclasses__())
def test_every_key_of_an_event_is_in_the_manual_and_is_read_back(event_type):
    event = event_type(**{field.name: field.name for field in fields(event_type)})
    stored = json.loads(encode_event(event))
    assert decode_event(stored) == event
    manual = (ROOT / "docs/journal.md").read_text()
    (row,) = re.findall(rf"(?m)^\| `{stored['event']}` \|(?! \|).*", manual.split("## Format")[1])
    assert stored.keys() - set(re.findall(r"`(\w+)`", row)) == {"event", "time"}


def test_the_lines_of_stored_sweeps_lose_no_key():
    paths = sorted((ROOT / "tests/stored").rglob("*.jsonl"))
    assert len(paths) > 5
    for line in (line for path in paths for line in path.read_text().splitlines()):
        stored = {key: value for key, value in json.loads(line).items() if value is not None}
        stored.pop("recommend_by_model", None)  # a setting of 525748b that no longer exists
        encoded = json.loads(encode_event(decode_event(stored)))
        assert {key: encoded.get(key) for key in stored} == stored
