"""Choosing and packing the user's files. Ray's own ``excludes`` would cut into our package too."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pathspec import GitIgnoreSpec

from grovetune.errors import InputError
from grovetune.study.journal_file import JOURNAL, is_journal
from grovetune.study.trial import TRIALS
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.logs import LOGS
from grovetune.trials.pinned_files import find_edited_files
from grovetune.versions.snapshot import SNAPSHOTS

NEVER_SHIPPED = [".git", ".venv", "venv", "__pycache__", "node_modules", "/sweeps", "/wandb"]
ENTRY_BYTES = 100  # that a zip file spends on each, besides its name twice over

Rules = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that it starts from


def chosen(sweep: Sweep, out: Path, largest: int) -> list[Path]:
    """The files and empty folders to ship, if they come to no more than ``largest`` bytes."""
    code, out = sweep.folder.resolve(), out.resolve()
    own = {out / name for name in (TRIALS, LOGS, JOURNAL, SNAPSHOTS)} if out == code else {out}
    own |= (
        {Path(sweep.storage).resolve()} if sweep.storage and "://" not in sweep.storage else set()
    )
    with _reading():
        paths = list(_inside(code, [(code, GitIgnoreSpec.from_lines(NEVER_SHIPPED))], own))
    sizes: Counter[str] = Counter()
    for path in paths:
        name = path.relative_to(code)
        sizes[name.parts[0]] += path.stat().st_size + ENTRY_BYTES + 2 * len(bytes(name))
    if sizes.total() >= largest:
        heaviest = ", ".join(f"{name} ({n / 2**20:,.0f} MiB)" for name, n in sizes.most_common(3))
        raise InputError(
            f"{sweep.folder} comes to {sizes.total() / 2**20:,.0f} MiB, but Ray ships at most "
            f"{largest >> 20} MiB this way. The largest: {heaviest}. List what trials do not need "
            "in .rayignore there, and keep data where the nodes can already read it"
        )
    program = Path(os.path.normpath(code / sweep.launch.program))
    if program.is_file() and not os.path.isabs(sweep.launch.program) and program not in paths:
        raise InputError(
            f"program is {sweep.launch.program!r}, which would not be shipped to the cluster; keep "
            f"it inside {sweep.folder}, and out of .gitignore and .rayignore"
        )
    return paths


def packed(sweep: Sweep, out: Path, staging: Path, largest: int) -> Path:
    """A folder of links, which Ray follows. Ray 2.49 cannot send a job an archive."""
    code, copy = sweep.folder.resolve(), staging / "shipped"
    copy.mkdir()
    edited = find_edited_files(sweep.launch)
    deleted = [
        path for path in map(Path, edited) if not path.exists() and path.is_relative_to(code)
    ]
    for path in [*chosen(sweep, out, largest), *deleted]:
        (link := copy / path.relative_to(code)).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            link.mkdir()
        else:
            link.symlink_to(edited.get(os.path.realpath(path), path))
    return copy


def list_executables(directory: Path) -> tuple[str, ...]:
    files = (path for path in directory.rglob("*") if path.is_file())
    return tuple(str(path.relative_to(directory)) for path in files if os.access(path, os.X_OK))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{error.filename} cannot be read; list it in .rayignore") from None


def _inside(folder: Path, rules: Rules, own: set[Path]) -> Iterator[Path]:
    heeds_git = os.environ.get("RAY_RUNTIME_ENV_IGNORE_GITIGNORE") != "1"
    for path in (folder / name for name in [".gitignore"] * heeds_git + [".rayignore"]):
        if path.is_file():
            lines = path.read_text("utf-8-sig", "replace").splitlines()
            rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
    for path in sorted(folder.iterdir()):
        slash = "/" * path.is_dir()
        if path in own or any(s.match_file(f"{path.relative_to(at)}{slash}") for at, s in rules):
            continue
        if path.is_file():
            path.open("rb").close()  # Ray would fail on it later, and less clearly
            yield path
        elif slash and not (
            _leads_back(path) or _is_environment(path) or is_journal(path / JOURNAL)
        ):
            yield from list(_inside(path, rules, own)) or [path]


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.resolve() == up.resolve() for up in folder.parents)


def _is_environment(folder: Path) -> bool:
    """Under whatever name, it cannot work on another machine."""
    return os.path.exists(folder / "pyvenv.cfg")
