"""Splitting a trial's output into what it printed and what its progress bars drew."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

LONGEST_PART = 1 << 20  # bytes kept of each end of a line

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A line ends, or the cursor goes back over it. A \r at the end of a read may yet be part of \r\n.
_BREAK = re.compile(rb"\r*+\n|(?:\r++(?=[^\n])|\x08|\x1b\[[01]?G)")
# Up a line, and erase it.
_REDRAW = re.compile(rb"\x1b\[\d*[AF]\r?\x1b\[\d?[KJ]")
# tqdm's bar ends "[00:12<00:03, 19it/s, loss=2.3]", or has no time left if it has no total.
_TIMES = r"\[\d+(?::\d\d)+(?:<[\d:?]+|, +[\d.?]+ ?\w*/\w+)"
_TQDM = re.compile(rf"{_TIMES}(?:[^\[\]]++|\[[^\[\]]*+\])*+\]")
# Any other form of it: a gauge, perhaps a count and times, and figures that each follow a comma.
_GAUGE = re.compile(
    r"\d%\|[^|A-Za-z,]*\|?(?: *[\d.]+\w?/[\d.]+[kMG]?)?(?: *\[[\d:<?]*\]?)?"
    r"(?:, (?:[\w/]+=)?[-+]?[\d.?]+(?:e[-+]\d+)?(?:it/s|s/it)?)*"
)
_TOKEN = re.compile(r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\bnan\b|\binf\b)|[^\W\d]+")


class Piece(NamedTuple):
    text: str
    drawn: bool  # by a bar, rather than printed
    line: str = ""  # as it was left, if this piece ends it


class Screen:
    """The same pieces come out however the bytes are split."""

    def __init__(self) -> None:
        self._head = b""  # of a part that is too long to keep whole
        self._unfinished = b""
        self._overwritten: str | None = None  # the part of this line that the cursor last left
        self._opening: str | None = None  # this line's first part, until the next shows what it is
        self._began_with_return = False
        self._status_line = ""  # the latest that was drawn under a bar, after which the cursor rose
        self._width = 0  # of the latest gauge that was overwritten

    @property
    def unfinished(self) -> bytes:
        return self._unfinished

    def feed(self, data: bytes) -> Iterator[Piece]:
        searched = max(len(self._unfinished.rstrip(b"\r")) - 3, 0)  # less a break's first bytes
        data, start = self._unfinished + data, 0
        for found in _BREAK.finditer(data, searched):
            part, start = data[start : found.start()], found.end()
            text = self._text(part)
            yield from self._settle_opening(text)
            if found[0].endswith(b"\n"):
                yield from self._end_line(text, part, found[0])
            else:
                yield from self._go_back(text)
            if part.endswith(b"\x1b[A") and text.strip():
                self._status_line = text
        self._unfinished = data[start:]
        if len(self._unfinished) > 3 * LONGEST_PART:
            self._head = self._head or self._unfinished[:LONGEST_PART]
            self._unfinished = self._unfinished[-2 * LONGEST_PART :]

    def _text(self, part: bytes) -> str:
        if self._head or len(part) > 2 * LONGEST_PART:
            part = (self._head or part[:LONGEST_PART]) + b" ... " + part[-LONGEST_PART:]
        self._head = b""
        return ESCAPE.sub("", part.decode(errors="replace"))

    def _go_back(self, text: str) -> Iterator[Piece]:
        """What the cursor goes back over is a bar, except for a print that a bar broke into."""
        first = self._overwritten is None
        if bar := _TQDM.search(text):
            yield Piece(text[: bar.end()], drawn=True)
            yield Piece(text[bar.end() :], drawn=False)
        elif first and text:
            self._opening = text
        else:
            yield Piece(text, drawn=True)
        if first:
            self._began_with_return = not text
        if text or first:
            self._overwritten = text
        if _GAUGE.search(text):
            self._width = len(text)

    def _end_line(self, text: str, raw: bytes, ending: bytes) -> Iterator[Piece]:
        """A line may be a bar's last state, with or without a print after it."""
        before, self._overwritten, end = self._overwritten, None, 0
        if bar := _TQDM.search(text):
            end = bar.end()
        elif _REDRAW.match(raw) or raw.endswith(b"\x1b[A"):
            end = len(text)
        elif before is not None and (gauge := _GAUGE.search(text)):
            cut_to_width = text.count("[") > text.count("]") and len(text) >= self._width > 0
            end = self._width if cut_to_width else gauge.end()
        # A bar that ends each state with \r is overwritten by the next print, whatever that is.
        elif before is not None and (self._began_with_return or ending.startswith(b"\r")):
            end = _end_of_repeat(before or self._status_line, text)
        yield Piece(text[:end], drawn=True)
        yield Piece(text[end:], drawn=False, line=text)

    def _settle_opening(self, following: str) -> Iterator[Piece]:
        if self._opening is not None:
            interrupted = _TQDM.search(following) or following.isspace()
            yield Piece(self._opening, drawn=not interrupted or bool(_GAUGE.search(self._opening)))
            self._opening = None


def _end_of_repeat(earlier: str, text: str) -> int:
    """Where ``text`` has said what ``earlier`` did, but for its numbers and one word; else 0."""
    expected = list(_TOKEN.finditer(earlier))
    tokens = list(islice(_TOKEN.finditer(text), len(expected)))
    if not tokens or [bool(t[1]) for t in tokens] != [bool(t[1]) for t in expected]:
        return 0
    same = [a[0] == b[0] for a, b in zip(tokens, expected, strict=True) if not a[1]]
    return tokens[-1].end() if same.count(False) <= (len(same) > 2) else 0
