"""Maps a record's attributes to the keys that it is stored under, which never change."""

import inspect
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

Record = TypeVar("Record")


class StoredKeys(Generic[Record]):
    """The keys of a dataclass or a named tuple, in their stored order.

    Each of ``keys`` is a stored key. It is also the attribute's name, unless ``attributes`` gives
    another by that key. Every attribute needs a key unless ``is_partial`` is set, so renaming or
    adding one without updating its keys raises ``TypeError`` on import.
    """

    def __init__(
        self,
        record_type: type[Record],
        keys: str,
        attributes: Mapping[str, str] | None = None,
        is_partial: bool = False,
    ) -> None:
        self._record_type = record_type
        self._attributes = {key: (attributes or {}).get(key, key) for key in keys.split()}
        declared, mapped = set(inspect.signature(record_type).parameters), self._attributes.values()
        if unmatched := set(mapped) - declared if is_partial else declared ^ set(mapped):
            raise TypeError(
                f"the attributes of {record_type.__name__} and its stored keys differ in "
                f"{sorted(unmatched)}; map each stored key to its attribute"
            )

    def encode(self, record: Record, omit_none: bool = False) -> dict[str, Any]:
        return {
            key: value
            for key, name in self._attributes.items()
            if (value := getattr(record, name)) is not None or not omit_none
        }

    def to_attributes(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values by attribute name. Keys that a later release added are ignored."""
        attributes = self._attributes
        return {attributes[key]: value for key, value in stored.items() if key in attributes}

    def decode(self, stored: Mapping[str, Any]) -> Record:
        """Raises ``TypeError`` if a required key is missing."""
        return self._record_type(**self.to_attributes(stored))
