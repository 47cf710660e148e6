"""Numbers, times and users' text, as people read them."""

import json
import re
from typing import Any, Literal

Caller = Literal["command", "script", "notebook"]  # who is told how a sweep is going

REASONS = {
    "run_cap": "finished",
    "target": "finished: the metric reached its target",
    "exhausted": "finished every config of its space",
    "time_limit": "stopped at its time_limit",
    "budget_seconds": "had too little of its budget_seconds left for another trial",
    "patience": "finished: its patience ran out with no real gain",
    "interrupted": "interrupted",
    "stopped": "stopped on request",
    "drained": "drained on request",
    "requests": "finished the trials that were asked of it",
    "failing": "stopped because its trials keep failing",
    "error": "stopped by an error",
}
ALIKE = (
    "{} different configs gave exactly the same value. The parameters may not be reaching the "
    "program; check that it reads them."
)
_NUMBER = re.compile(r"-?\d[\d.]*(e[+-]?\d+)?")


def as_json(facts: dict[str, Any]) -> str:
    return json.dumps(facts, indent=2)


def number(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(number, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def shortened(text: str, most: int) -> str:
    """It is never cut inside a number, which would read as another."""
    if len(text) <= most:
        return text
    cut = most - 1
    inside = (n for n in _NUMBER.finditer(text, 0, most + 40) if n.start() < cut < n.end())
    return text[: next((n.start() for n in inside), cut)] + "\u2026"


def pairs(values: dict[str, Any], most: int = 30) -> str:
    shown = [f"{name}={number(value)}" for name, value in list(values.items())[:most]]
    return ", ".join(shown + ["..."] * (len(values) > most))


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours}h {minutes:02}m"
        if hours
        else f"{minutes}m {seconds:02}s"
        if minutes
        else f"{seconds}s"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def saving(stopped: int, saved: float, spent: float) -> str:
    return (
        f"{counted(stopped, 'trial')} stopped early saved about {duration(saved)} of trial time, "
        f"beside {duration(spent)} spent"
    )


def printable(text: str) -> str:
    """Text that cannot drive a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
