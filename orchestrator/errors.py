"""Errors meant for users. Each message names the field, the value and the remedy."""

import difflib
from collections.abc import Iterable

INTERRUPTED = 130  # an exit code
CODE_CHANGE_POLICIES = ("keep", "related", "snapshot")


class GrovetuneError(Exception):
    """The command line prints these without a traceback."""


class InputError(GrovetuneError, ValueError):
    """A space, setting, config or file that cannot be used."""


class JournalError(GrovetuneError):
    """A journal that cannot be read, written or continued."""


class SpaceExhausted(GrovetuneError):
    """Every config of a finite space has been tried or is running."""


def pydantics_remedy(message: str) -> str:
    return message.removeprefix("Value error, ").replace("Input should", "it should")


def nearest(word: object, known: Iterable[object]) -> str:
    """The remedy for a name that is not known: the closest known one, or else the list."""
    names = list(dict.fromkeys(map(str, known)))
    if close := difflib.get_close_matches(str(word), names, 1) or difflib.get_close_matches(
        str(word).lower(), names, 1
    ):
        return f"did you mean {close[0]!r}?"
    return f"use one of: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}"
