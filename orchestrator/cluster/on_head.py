"""The jobs that run on a cluster's head. It may lack our requirements, so imports come late."""

import gzip
import json
import platform
import socket
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib import resources
from pathlib import Path

from grovetune.errors import GrovetuneError

SEED = "grovetune_seed"  # a package shipped with a job: a ``Brief``, the journal, the sweep file
BRIEF, PACKED_JOURNAL = "brief.json", "journal.jsonl.gz"
OFFER = ".offer.json"
ORIGIN = ".origin"  # the path of the launcher's folder
FOUND = "found: "


@dataclass
class Brief:
    out: str  # as the user typed it
    origin: str
    storage: str | None
    sweep_name: str
    python: str
    patience: float = 0.0
    requests_only: bool = False
    executables: tuple[str, ...] = ()

    def save(self, seed: Path) -> None:
        (seed / BRIEF).write_text(json.dumps(asdict(self)))


def served_as(out: Path) -> str:
    return f"grovetune/{out.name}"


def drive(out: Path) -> int:
    from grovetune.cluster import driver
    from grovetune.study.study import Study
    from grovetune.sweepfile import call
    from grovetune.sweepfile.definition import Sweep

    seed, brief = _take_seed(out)
    _serve(out)
    own, is_call = platform.python_version(), brief.sweep_name == call.SWEEP_FILE
    if is_call and own.split(".")[:2] != brief.python.split(".")[:2]:
        raise GrovetuneError(
            f"the head, {socket.gethostname()}, has Python {own}, which cannot run a function made "
            f"by Python {brief.python}; use the same minor version, or a sweep file"
        )
    sweep = (call.load if is_call else Sweep.load)(seed / brief.sweep_name, Path.cwd())
    origin = Study.open(out).runs[-1].launch
    sweep = replace(sweep, launch=replace(sweep.launch, executables=tuple(brief.executables)))
    sweep = replace(sweep.with_sources_from(out), requests_only=brief.requests_only, origin=origin)
    return driver.drive(sweep, out, "auto", brief.patience, brief.out)


def recover(out: Path) -> int:
    """On a new head: put together all that the launcher and storage have."""
    from grovetune.cluster.backup import find_storage, restore
    from grovetune.folders.storage import storage_uri

    uri = _take_seed(out)[1].storage
    if storage := uri and find_storage(out, storage_uri(uri, out)):
        restore(out, storage)
    return offer(out)


def offer(out: Path) -> int:
    """Make the results so far ready to be fetched."""
    if not (out / "journal.jsonl").exists():
        return _found(False)
    from grovetune.cluster.offering import describe
    from grovetune.cluster.outbox import post

    (out / OFFER).write_text(json.dumps(describe(out)))
    post(out, {})
    _serve(out)
    return _found(True)


def inventory(home: Path) -> int:
    """Each sweep on this head's disk, with its launcher's folder if it has one."""
    folders = (journal.parent for journal in home.glob("**/journal.jsonl"))
    origins = {folder: folder / ORIGIN for folder in folders}
    known = {
        str(k.relative_to(home)): v.read_text() if v.exists() else "" for k, v in origins.items()
    }
    return _found(known)


def _take_seed(out: Path) -> tuple[Path, Brief]:
    from grovetune.study.journal_file import catch_up

    seed = Path(str(resources.files(SEED)))
    brief = Brief(**json.loads((seed / BRIEF).read_text()))
    if not catch_up(out / "journal.jsonl", gzip.decompress((seed / PACKED_JOURNAL).read_bytes())):
        raise GrovetuneError(
            f"the sweep has gone on both in {brief.out} and on the cluster; grovetune fetch saves "
            "the cluster's results"
        )
    (out / ORIGIN).write_text(brief.origin)
    return seed, brief


def _serve(out: Path) -> None:
    """The dashboard serves files from Ray's folder of logs, beside which we were unpacked."""
    unpacked = next(each for each in Path(__file__).parents if each.name == "py_modules_files")
    link = unpacked.parents[1] / "logs" / served_as(out)
    link.parent.mkdir(exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(out)


def _found(answer: object) -> int:
    print(FOUND + json.dumps(answer))
    return 0


TASKS: dict[str, Callable[[Path], int]] = {
    each.__name__: each for each in (drive, recover, offer, inventory)
}

if __name__ == "__main__":
    task, folder = sys.argv[1:]
    try:
        sys.exit(TASKS[task](Path(folder).expanduser()))
    except GrovetuneError as error:
        sys.exit(f"error: {error}")
    except ImportError as error:
        sys.exit(
            f"error: the head, {socket.gethostname()}, cannot import what the sweep needs "
            f"({error}); install that, and grovetune's requirements, for {sys.executable} on "
            "every node"
        )
