"""``grovetune logs``. It replays no journal, so it is as quick for a huge sweep as for any."""

import codecs
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from grovetune.errors import InputError
from grovetune.study.journal_file import has_writer, journal_path
from grovetune.study.skimming import latest_event, mapped
from grovetune.trials.logs import log_path

LOOK_SECONDS = 0.2
# Colours and a bar's returns are let through, and nothing else that could drive a terminal.
_UNSAFE = re.compile(
    r"\x1b(?!\[[0-9;]*[mK])(\[[0-9;?]*[A-Za-z])?|[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]"
)


def show_log(place: Path, number: int, follow: bool) -> None:
    journal = journal_path(place)
    if not (journal.is_file() and journal.stat().st_size):
        raise InputError(f"{place} holds no sweep; give the --out folder of a run")
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for data in _pieces(journal, number, follow):
        print(_UNSAFE.sub("", decoder.decode(data)), end="", flush=True)


def _pieces(journal: Path, number: int, follow: bool) -> Iterator[bytes]:
    path, shown, looked = log_path(journal.parent, number), 0, 0
    latest = None
    while True:
        goes_on = follow and has_writer(journal)
        if goes_on or not path.exists():
            with mapped(journal) as data:
                latest, looked = latest_event(data, number, looked) or latest, data.rfind(b"\n")
            if latest is None:
                raise InputError(f"there is no trial {number}; grovetune top lists some")
            if goes_on and latest == "result":
                goes_on = False
                time.sleep(LOOK_SECONDS)  # a note on how it ended comes just after
        if path.exists():
            with path.open("rb") as file:
                file.seek(shown)
                yield (piece := file.read())
            shown += len(piece)
        elif not goes_on:
            print(f"Trial {number} has no log here.", file=sys.stderr)
        if not goes_on:
            return
        time.sleep(LOOK_SECONDS)
