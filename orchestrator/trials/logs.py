"""Each trial's output, kept beside the journal."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from grovetune.masking import mask_text
from grovetune.trials.guest import ranks
from grovetune.trials.screen import ESCAPE

LARGEST_LOG = 50_000_000  # bytes; past this only the end is added, when the trial finishes
TAIL = 8000
READ_BACK = 8  # times as much as is wanted, since most of it may be a bar's redraws
LOGS = "logs"
AT_ONCE = 8  # logs that are downloaded
SAME_START = 200  # bytes


def log_path(out: Path, number: int) -> Path:
    return out / LOGS / f"{number}.log"


def log_end(out: Path, number: int, size: int) -> str | None:
    """Of a progress bar, only its last state is kept."""
    try:
        with log_path(out, number).open("rb") as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - READ_BACK * size, 0))
            lines = mask_text(_as_text(file.read(READ_BACK * size))).split("\n")
    except OSError:
        return None
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()
    if not start and len(text) <= size:
        return text
    return "\u2026\n" + (text[-size:].partition("\n")[2] or text[-size:])


def decode_output(data: bytes) -> str:
    """Return output as lines of text, with each redraw of a progress bar on a line of its own."""
    return _as_text(data).replace("\r", "\n")


def _as_text(data: bytes) -> str:
    """Control characters in a log must not drive whatever it is shown on."""
    text = ESCAPE.sub("", data.decode(errors="replace"))
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", "", text)


def complete_logs(out: Path, sizes: dict[str, int], read: Callable[[str], bytes]) -> None:
    """From another copy of the sweep, given the sizes of its logs and a way to read its files."""

    def complete(name: str) -> None:
        path = out / LOGS / name
        if sizes[name] > (path.stat().st_size if path.exists() else 0):
            ours, theirs = path.read_bytes() if path.exists() else b"", read(f"{LOGS}/{name}")
            # A head that was lost may have had an earlier attempt, which the other lacks.
            is_of_same_start = theirs.startswith(ours[:SAME_START])
            path.write_bytes(theirs if is_of_same_start else ours + theirs)

    (out / LOGS).mkdir(exist_ok=True)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(complete, (name for name in sizes if re.fullmatch(r"[0-9]+\.log", name))))


class Logs:
    def __init__(self, out: Path, listeners: Sequence[Callable[[int, bytes], None]] = ()) -> None:
        self._out, self._listeners = out, listeners
        log_path(out, 0).parent.mkdir(exist_ok=True)
        self._tails: dict[int, bytes] = {}
        self._sizes: dict[int, int] = {}

    def add(self, number: int, data: bytes) -> None:
        data = data.replace(ranks.MARK + b"[rank ", b"[rank ")
        self._tails[number] = (self._tails.get(number, b"") + data[-TAIL:])[-TAIL:]
        room = LARGEST_LOG - self._sizes.get(number, 0)
        self._sizes[number] = self._sizes.get(number, 0) + len(data)
        if room > 0 and (data or room == LARGEST_LOG):
            self._write(number, data[:room])

    def note(self, number: int, words: str) -> None:
        """A line of our own."""
        self._write(number, f"\n[{words}]\n".encode())

    def finish(self, number: int) -> str:
        """The end of a trial's log."""
        tail = self._tails.pop(number, b"")
        if self._sizes.pop(number, 0) > LARGEST_LOG:
            self._write(number, b"\n[... output left out ...]\n" + tail)
        return decode_output(tail)

    def _write(self, number: int, data: bytes) -> None:
        # A full disk is reported by the journal, which matters more.
        with contextlib.suppress(OSError), log_path(self._out, number).open("ab") as file:
            file.write(data)
        for listener in self._listeners:
            listener(number, data)
