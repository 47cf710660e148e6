"""A lease on a sweep's directory in ``storage``, so that one driver at a time writes there.

Object stores have no locks. The holder rewrites a file periodically, and another driver takes over
only if that file stops changing. No clocks of different machines are compared.
"""

import json
import logging
import secrets
import socket
import time
from pathlib import Path
from typing import Any

from grovetune.errors import GrovetuneError
from grovetune.folders.mirrors import Mirror
from grovetune.folders.storage import Storage

log = logging.getLogger("grovetune")

LEASE_FILE = "driver.json"
RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 30.0
POLL_SECONDS = 0.5


class StorageLease(Mirror):
    """The holder is a host and an output directory, whose journal lock admits one process."""

    def __init__(self, storage: Storage, output_directory: Path) -> None:
        """Acquire the lease, or raise ``GrovetuneError`` if another driver is renewing it."""
        self.lost_to: str | None = None
        self._storage = storage
        self._holder = f"{socket.gethostname()}:{output_directory.absolute()}"
        with storage.first_use():
            previous = self._wait_until_free()
            self._write(is_released=False)
            if previous and previous["holder"] != self._holder:
                time.sleep(POLL_SECONDS)  # of two drivers that take over at once, the later wins
                if (holder := self._read()["holder"]) != self._holder:
                    raise self._create_conflict_error(holder)
        super().__init__()

    def verify(self) -> None:
        """Raise ``OSError`` if another driver has taken over."""
        if (
            not self.lost_to
            and (holder := self._read().get("holder", self._holder)) != self._holder
        ):
            self.lost_to = holder
        if self.lost_to:
            raise OSError(f"the driver of {self.lost_to} has taken over this sweep")

    def _update(self) -> None:
        is_final = self._finishing.is_set()
        if is_final or self.error or time.monotonic() - self._renewed_at >= RENEWAL_SECONDS:
            self.verify()
            self._write(is_released=is_final)

    def _wait_until_free(self) -> dict[str, Any]:
        first = self._read()
        if not first or first["is_released"] or first["holder"] == self._holder:
            return first
        log.warning(
            "Waiting up to %g s to see whether the driver of %s is still running.",
            EXPIRY_SECONDS, first["holder"],
        )  # fmt: skip
        deadline = time.monotonic() + EXPIRY_SECONDS
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if not (latest := self._read()) or latest["is_released"]:
                break
            if latest != first:
                raise self._create_conflict_error(latest["holder"])
        return first

    def _create_conflict_error(self, holder: str) -> GrovetuneError:
        return GrovetuneError(
            f"storage {self._storage.address()} is in use by the driver of {holder}. Stop that "
            "sweep first, or start a new one with this journal as warm_start"
        )

    def _read(self) -> dict[str, Any]:
        return json.loads(self._storage.get(LEASE_FILE) or "{}")

    def _write(self, is_released: bool) -> None:
        record = {"holder": self._holder, "is_released": is_released, "nonce": secrets.token_hex(8)}
        self._storage.put(json.dumps(record).encode(), LEASE_FILE)
        self._renewed_at = time.monotonic()
