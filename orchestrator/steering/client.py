"""Making a request of the sweep in a folder on this machine, whether or not it is running."""

import time
from pathlib import Path

from grovetune.errors import GrovetuneError, InputError
from grovetune.steering import desk
from grovetune.steering.desk import Request
from grovetune.study.journal_file import has_writer, journal_path

OPENING_SECONDS = 3.0  # between a driver's taking the journal and opening its desk


def ask(place: Path, request: Request) -> tuple[str, bool]:
    """The answer, and whether a running sweep gave it."""
    journal = journal_path(place)
    if not journal.is_file():
        raise InputError(f"{place} holds no sweep; give the --out folder of a run")
    desk.check_owner(journal)
    deadline = time.monotonic() + OPENING_SECONDS
    while has_writer(journal):
        if desk.is_open(journal.parent):
            if answer := desk.send(journal.parent, request):
                return answer, True
            deadline = time.monotonic() + OPENING_SECONDS
        elif time.monotonic() > deadline:
            raise GrovetuneError(
                f"the program that is writing to {journal} takes no requests. Only grovetune run "
                "and optimize do, once they have read their journal"
            )
        time.sleep(desk.LOOK_SECONDS)
    return _store(journal, request), False


def wait_for_end(place: Path) -> None:
    while desk.is_open(journal_path(place).parent):
        time.sleep(5 * desk.LOOK_SECONDS)


def _store(path: Path, request: Request) -> str:
    """For the next run to carry out. A driver that has just died may have stored it already."""
    if request.action in ("stop", "drain"):
        return "The sweep is not running."
    if request.action == "reload":
        raise InputError("the sweep is not running; run it again, and it reads the file afresh")
    from grovetune.steering.checks import acknowledgement, event_for
    from grovetune.study.journal import Journal
    from grovetune.study.study import Study

    journal = Journal(study := Study(), path)
    try:
        if not study.runs:
            raise InputError(f"{path} is empty; run the sweep first")
        if request.key not in study.requests.by_key:
            journal.write(event_for(study, request))
    finally:
        journal.close()
    return acknowledgement(study.requests.by_key[request.key])
