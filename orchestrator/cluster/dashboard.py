"""A cluster's dashboard: the one way in that every cluster has, for jobs and for files."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import requests
from ray.job_submission import JobSubmissionClient

TIMEOUT = 10, 60  # seconds to connect, and between bytes
WHOLE_FILE_SECONDS = 24 * 3600
CHUNK = 1 << 20


class Dashboard(JobSubmissionClient):
    """Raises ``ConnectionError`` if nothing answers at ``address``."""

    def __init__(self, address: str) -> None:
        for name in ("ray", "ray.dashboard.modules.dashboard_sdk", JobSubmissionClient.__module__):
            logging.getLogger(name).setLevel(logging.WARNING)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray lets these override an address
            os.environ.pop(name, None)
        self.address = address = address.rstrip("/")
        try:
            is_open = requests.get(f"{address}/api/version", timeout=TIMEOUT).ok
        except requests.RequestException as error:
            raise ConnectionError(error) from None
        # A cluster that asks for no token refuses one. An empty header keeps Ray from adding it.
        super().__init__(address, headers={"Authorization": ""} if is_open else None)

    def file(self, node_id: str, name: str, last_lines: int = -1) -> requests.Response:
        """One that is named from the node's folder of logs. Ray follows links out of that."""
        query = {"node_id": node_id, "filename": name, "lines": last_lines}
        query["timeout"] = WHOLE_FILE_SECONDS
        response = self._do_request("GET", "/api/v0/logs/file", params=query, stream=True)
        if not response.ok:
            kind = FileNotFoundError if "not found" in response.text else OSError
            raise kind(response.text.strip())
        return response

    def lines(self, node_id: str, name: str, last: int) -> Iterator[bytes]:
        with self.file(node_id, name, last) as response:
            yield from response.iter_lines(CHUNK)

    def _do_request(self, *arguments: Any, **keywords: Any) -> Any:
        """Ray sets no timeout, and would wait for ever on a head that has vanished."""
        return super()._do_request(*arguments, **{"timeout": TIMEOUT, **keywords})
