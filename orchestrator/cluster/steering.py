"""Steering a sweep, wherever it runs. For a local one this loads next to nothing."""

from pathlib import Path

from grovetune.cluster.link import Link
from grovetune.steering import client
from grovetune.steering.desk import Request, is_open


def is_remote(out: Path) -> bool:
    """Whether a cluster may know more of the sweep than this folder does."""
    link = Link.read(out)
    return bool(link and link.is_away) and not is_open(out)


def relayed(
    out: Path, words: list[str], file: Path | None = None, then_fetch: bool = False
) -> int | None:
    """The exit code of a command that was run on the head, or None if it is to be run here."""
    if not is_remote(out):
        return None
    from grovetune.cluster import commands

    return commands.relay(out, words, file, then_fetch)


def request(out: Path, action: str, **details: object) -> None:
    words, running = client.ask(out, Request(action, details))
    print(words, flush=True)
    if running and action == "stop":
        client.wait_for_end(out)
        print(f"The sweep is stopped, and its results are in {out}")
    elif not running and action not in ("stop", "drain"):
        print(f"The sweep is not running. This takes effect when it is next run into {out}")
