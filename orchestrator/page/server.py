"""``grovetune watch``. It reads the sweep's files when a page asks, and never its driver."""

import asyncio
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web

from grovetune.analysis.importance import Analysis
from grovetune.errors import GrovetuneError, InputError
from grovetune.page import trial_data
from grovetune.page.document import document, encoded
from grovetune.page.summary import heading, summary
from grovetune.study.follower import Follower
from grovetune.study.journal_file import is_journal

# Any other name could be a stranger's, pointed at this machine. The port may be a tunnel's.
HOSTS = "127.0.0.1", "localhost", "[::1]"
START_SECONDS = 5  # for a sweep that was started at the same moment
# The heading counts every trial. It gets this share of the time, or is renewed at this age.
HEADING_SHARE, OLDEST_HEADING = 0.05, 1.5
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Elsewhere(NamedTuple):
    """What is known of a sweep that runs on a cluster."""

    running: bool = False
    trouble: str = ""


def serve(journal: Path, port: int, elsewhere: Callable[[], Elsewhere] = Elsewhere) -> None:
    """Until it is interrupted."""
    deadline = time.monotonic() + START_SECONDS
    while not is_journal(journal) and time.monotonic() < deadline:
        time.sleep(0.1)
    site = _Site(journal, elsewhere)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"--port is {port}: {error.strerror}; leave it out for any free one"
        ) from None
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={site.token}", flush=True)
    web.run_app(site.application(), sock=listener, print=None, access_log=None, shutdown_timeout=1)


class _Site:
    def __init__(self, journal: Path, elsewhere: Callable[[], Elsewhere]) -> None:
        self.token = secrets.token_urlsafe(24)
        self._elsewhere = elsewhere
        self._follower = Follower(journal)
        self._follower.catch_up()
        # Models and figures take a while, so they have a thread and a study of their own.
        self._thread, self._behind = ThreadPoolExecutor(1), Follower(journal)
        self._summary: tuple[Any, bytes] = None, b""
        self._heading: dict[str, Any] = {}
        self._heading_due = 0.0

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        routes = {"": self._page, "changes": self._changes, "summary": self._summarised}
        routes["trials/{id:[0-9]{1,19}}"] = self._trial
        application.add_routes(web.get(f"/{path}", handler) for path, handler in routes.items())
        return application

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        name, _, port = (host := request.headers.get("Host", "").lower()).rpartition(":")
        if (name if port.isdigit() else host) not in HOSTS:
            raise web.HTTPForbidden(text="Open this page at 127.0.0.1 or localhost.")
        given = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(given, self.token.encode()):
            raise web.HTTPForbidden(text="Open the whole address that grovetune watch printed.")
        try:
            response = await handler(request)
        except GrovetuneError as error:
            response = _json(encoded({"refusal": str(error)}))
        response.headers.update(HEADERS)
        return response

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(text=document(), content_type="text/html")

    async def _changes(self, request: web.Request) -> web.Response:
        self._follower.catch_up()
        study, elsewhere = self._follower.study, self._elsewhere()
        key, _, seen = request.query.get("since", "").partition(":")
        is_ours = key == study.key and seen.isdecimal() and len(seen) < 20
        changed = self._follower.changed_since(int(seen)) if is_ours else None
        trials = study.trials if changed is None else [study.by_id[number] for number in changed]
        found = {
            "version": f"{study.key}:{self._follower.version}",
            "heading": self._fresh_heading(elsewhere),
            "trouble": elsewhere.trouble,
            "table": trial_data.rows(study, trials) if trials or changed is None else None,
            "whole": changed is None,
        }
        return _json(encoded(found))

    def _fresh_heading(self, elsewhere: Elsewhere) -> dict[str, Any]:
        if (began := time.monotonic()) >= self._heading_due:
            self._heading = heading(self._follower.study, elsewhere.running)
            self._heading_due = began + min(
                (time.monotonic() - began) / HEADING_SHARE, OLDEST_HEADING
            )
        return self._heading

    async def _summarised(self, _: web.Request) -> web.Response:
        return _json(await asyncio.wrap_future(self._thread.submit(self._summarise)))

    def _summarise(self) -> bytes:
        self._behind.catch_up()
        study = self._behind.study
        if (version := (study.key, self._behind.version)) != self._summary[0]:
            self._summary = version, encoded(summary(Analysis(study)))
        return self._summary[1]

    async def _trial(self, request: web.Request) -> web.Response:
        self._follower.catch_up()
        study, number = self._follower.study, int(request.match_info["id"])
        if number not in study.by_id:
            raise InputError(f"there is no trial {number}")
        return _json(encoded(trial_data.details(study, study.by_id[number])))


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")
