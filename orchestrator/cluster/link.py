"""Where a folder's sweep runs, if that is on a cluster."""

import json
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from grovetune.stored_keys import StoredKeys

LINK_FILE = "remote.json"
ON_HEAD = "grovetune-sweeps"  # in its home


@dataclass
class Link:
    address: str | None = None
    cluster: str | None = None
    folder: str = field(default_factory=lambda: f"{ON_HEAD}/{uuid.uuid4().hex[:12]}")
    job: str | None = None
    sweep: str | None = None  # its file, on this machine
    fetched: bool = False  # whether the job has ended, and all its results are here

    @property
    def is_away(self) -> bool:
        """Whether the cluster may know more of the sweep than its folder here does."""
        return bool(self.job and not self.fetched)

    @classmethod
    def read(cls, out: Path) -> "Link | None":
        path = out / LINK_FILE
        return _KEYS.decode(json.loads(path.read_text())) if path.exists() else None

    def save(self, out: Path) -> None:
        draft = out / f"{LINK_FILE}.new"
        draft.write_text(json.dumps(_KEYS.encode(self), indent=2))
        draft.replace(out / LINK_FILE)


_KEYS = StoredKeys(Link, "address cluster folder job sweep fetched")
