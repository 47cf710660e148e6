"""A script written for a W&B sweep: what it logs is reported, and it needs no account.

W&B itself fills ``wandb.config``, from the file that ``WANDB_SWEEP_PARAM_PATH`` names.
"""

from __future__ import annotations

import atexit
import functools
import netrc
import os
import sys
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from . import lightning_relay
from .relaying import Relay
from .reporting import send

SOURCE = "wandb"
_relays: dict[int, Relay] = {}  # by the id of each run's summary
_keys_given: list[str] = []
_run_names: list[str] = []  # generated for the current trial


def adapt(wandb: Any, execute: Callable[[], None]) -> None:
    if not _has_account():
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # which even offline runs send
    execute()
    if not hasattr(wandb, "sdk"):  # a module of the user's own
        return
    real_init, real_login = wandb.init, wandb.login

    @functools.wraps(real_login)
    def login(*arguments: Any, **keywords: Any) -> bool:
        _keys_given.extend(filter(None, [*arguments, keywords.get("key")]))
        return _has_account() and real_login(*arguments, **keywords)

    @functools.wraps(real_init)
    def init(*arguments: Any, **keywords: Any) -> Any:
        settings = keywords.get("settings") or {}
        given = settings.get if isinstance(settings, Mapping) else lambda k: getattr(settings, k)
        mode = keywords.get("mode") or os.environ.get("WANDB_MODE")
        if not (_has_account() or given("api_key") or "disabled" in (mode, given("mode"))):
            keywords["mode"] = mode = "offline"
        has_name = keywords.get("name") or given("run_name") or os.environ.get("WANDB_NAME")
        if {mode, given("mode")} & {"offline", "dryrun"} and not has_name:
            keywords["name"] = _create_run_name()
        run = real_init(*arguments, **keywords)
        if not getattr(run.log, "relayed", False):  # a second call may return the same run
            _listen_to(run)
        if wandb.run is run:
            wandb.log = run.log
        return run

    def agent(sweep_id: str, function: Any = None, *_: Any, **__: Any) -> None:
        """We are the agent. A function's host makes the call itself, once for each trial."""
        if function and f"{__package__}.function_host" not in sys.modules:
            function()

    wandb.init, wandb.login, wandb.agent = init, login, agent
    wandb.sweep = lambda *_, **__: "grovetune"
    atexit.register(_flush)


def _create_run_name() -> str:
    """Only W&B's server names runs. This name is unique to a run, and the same when it resumes."""
    checksum = zlib.crc32(os.fsencode(os.environ.get("GROVETUNE_TRIAL_DIR", "")))
    suffix = f"-{len(_run_names) + 1}" if _run_names else ""
    _run_names.append(f"trial-{os.environ.get('GROVETUNE_TRIAL')}-{checksum:08x}{suffix}")
    return _run_names[-1]


def has_run() -> bool:
    """Whether a run has been started since the last ``finish``."""
    return bool(_relays)


def finish(wandb: Any) -> None:
    """Between function trials. The next run then reads its parameters afresh."""
    try:
        _flush()
    finally:
        _relays.clear()
        _run_names.clear()
        wandb.teardown()


def _flush() -> None:
    for relay in _relays.values():
        relay.flush()


def _listen_to(run: Any) -> None:
    relay, real_log, summary = Relay(SOURCE), run.log, type(run.summary)
    _relays[id(run.summary)] = relay

    @functools.wraps(real_log)
    def log(data: Any, *arguments: Any, **keywords: Any) -> None:
        _relays.pop(id(run.summary), None)  # a disabled run logs by updating its summary
        try:
            real_log(data, *arguments, **keywords)
        finally:
            _relays[id(run.summary)] = relay
        if "trainer/global_step" in data:
            relayed_names = lightning_relay.get_logged_names()
            data = {k: v for k, v in data.items() if k not in relayed_names}
        given = dict(zip(("step", "commit"), arguments), **keywords)
        is_open = given.get("commit") is False or (
            given.get("step") is not None and not given.get("commit")
        )
        relay.pass_on(data, more_to_come=is_open, step=given.get("step"))

    log.relayed = True  # type: ignore[attr-defined]
    run.log = log
    # Setting an item or an attribute of a summary calls this too.
    if not hasattr(real_update := summary.update, "relayed"):

        def update(self: Any, values: Any) -> None:
            real_update(self, values)
            if id(self) in _relays:
                _relays[id(self)].close_step()
                _relays[id(self)].pass_on(values)

        update.relayed = True  # type: ignore[attr-defined]
        summary.update = update
        if issubclass(summary, dict):  # except a disabled run's
            summary.__setitem__ = summary.__setattr__ = lambda self, k, v: update(self, {k: v})  # type: ignore[method-assign]
    send(SOURCE, {})  # which shows that the parameters have reached the script


def _has_account() -> bool:
    if _keys_given or any(map(os.environ.get, ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"))):
        return True
    try:
        hosts = netrc.netrc(os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))).hosts
    except (OSError, netrc.NetrcParseError):
        return False
    # For a server of one's own, too, `wandb login` stores the key under the name "user".
    return any("wandb" in host or login == "user" for host, (login, _, _) in hosts.items())
