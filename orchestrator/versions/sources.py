"""Finds the source files that a sweep's trials can run or read as configuration.

A file counts if its name, and the name of each directory that leads to it, is mentioned by the
command, by a parameter or by another such file. That covers imports, including those by a name in a
string or a config file, and leaves out unrelated scripts and data.
"""

import ast
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from grovetune.errors import InputError
from grovetune.trials.guest.snapshot_overlay import CONFIG_SUFFIXES

CODE_SUFFIXES = (".py", ".sh", ".bash", ".r", ".R", ".jl", ".lua", ".js", ".rb", ".pl")
MAX_SOURCE_FILE_COUNT, MAX_SOURCE_BYTES = 10_000, 200 << 20
MAX_CONFIG_BYTES, MAX_PROGRAM_BYTES = 1 << 20, 50 << 20  # a larger file is data
MAX_DIRECTORY_ENTRIES = 20_000  # that are examined; a larger directory holds data
MAX_UNMENTIONED_CONFIGS = 200  # in one directory; more are data, such as annotations

IMPORT_ROOTS = ("src", "lib")  # which an installation may put on the import path
OUTPUT_DIRECTORIES = {
    "__pycache__", "node_modules", "site-packages", "grovetune", "wandb", "mlruns",
    "lightning_logs", "outputs", "multirun", "ray_results",
}  # fmt: skip
# These describe a sweep or a cluster, and are edited between runs.
_SWEEP_FILE = re.compile(
    rb"(?ms)^cluster_name:|\A(?=.*^parameters:)(?=.*^(program|command|function):)"
)


def split_words(text: str) -> set[str]:
    """Return the words in ``text``, and the end of each JSON file's name."""
    return {*re.findall(r"\w+", text), *re.findall(r"\b\w+\.json\b", text)}


def find_repository(directory: Path) -> Path | None:
    return next(
        (each for each in (directory, *directory.parents) if (each / ".git").exists()), None
    )


def find_sources(
    directory: Path,
    arguments: Iterable[str],
    words: Iterable[str] = (),
    import_paths: Iterable[Path] = (),
    excluded: Iterable[Path] = (),
    tracked: Iterable[Path] = (),
) -> dict[str, bytes]:
    """Return the contents of each source file, by its path relative to ``directory``.

    ``arguments`` are the command's. ``words`` are other names that may refer to files. ``tracked``
    are the files that git tracks although they match ``.gitignore``.
    """
    directory = directory.resolve()
    tracked_directories = {parent for path in tracked for parent in path.resolve().parents}
    search = _SourceSearch({path.resolve() for path in excluded}, set(words), tracked_directories)
    repository = find_repository(directory)
    parents = [each for each in directory.parents if repository and each.is_relative_to(repository)]
    # Installed packages are tracked by their versions, even if PYTHONPATH names their directory.
    own_paths = [path for path in import_paths if not any(path.glob("*.dist-info"))]
    for root in (directory, *parents, *own_paths):
        search.add_root(root.resolve())
    for argument in arguments:
        search.words |= split_words(argument)
        for name in {argument, *re.split(r"[\s=:]", argument)}:
            path = Path(os.path.normpath(directory / os.path.expanduser(name)))
            if _is_program_file(path, repository or directory):
                search.add_file(path)
                search.add_root(path.parent)
    search.run(directory)
    return {os.path.relpath(path, directory): data for path, data in sorted(search.files.items())}


def _is_program_file(path: Path, project: Path) -> bool:
    """Whether a path in the command is the user's script, config file or executable."""
    if not os.path.isfile(path) or any((each / "pyvenv.cfg").exists() for each in path.parents):
        return False
    is_executable = path.is_relative_to(project) and not path.suffix and os.access(path, os.X_OK)
    return is_executable or path.name.endswith(CODE_SUFFIXES + CONFIG_SUFFIXES)


class _SourceSearch:
    def __init__(self, excluded: set[Path], words: set[str], tracked: set[Path]) -> None:
        self._tracked_directories = tracked
        self.files: dict[Path, bytes] = {}
        self.words, self._excluded = words, excluded
        self._candidates: dict[Path, set[str]] = {}  # each with the words that must be mentioned
        self._listed: set[tuple[Path, bool]] = set()
        self._ignore_rules: dict[Path, GitIgnoreSpec] = {}  # by the file that they are from
        self._byte_count = 0

    def run(self, directory: Path) -> None:
        while True:
            if "sys.path" in self.words:  # as for a script that adds ".." to it
                self.add_root(directory.parent)
            mentioned = [path for path, words in self._candidates.items() if words <= self.words]
            if not mentioned:
                return
            for path in mentioned:
                del self._candidates[path]
                if path.is_dir():
                    self._list(path, is_root=False)
                else:
                    self.add_file(path)

    def add_root(self, directory: Path) -> None:
        self._list(directory, is_root=True)
        for name in IMPORT_ROOTS:
            self._list(directory / name, is_root=True)

    def add_file(self, path: Path) -> None:
        if path in self.files or path.resolve() in self._excluded:
            return
        if ".rayignore" in self._find_ignoring_files(path):
            return
        is_config = path.name.endswith(CONFIG_SUFFIXES)
        try:
            if path.stat().st_size > (MAX_CONFIG_BYTES if is_config else MAX_PROGRAM_BYTES):
                return
            data = path.read_bytes()
        except OSError:  # no trial can read it either
            return
        if is_config and _SWEEP_FILE.search(data):
            return
        self.files[path], self._byte_count = data, self._byte_count + len(data)
        if len(self.files) > MAX_SOURCE_FILE_COUNT or self._byte_count > MAX_SOURCE_BYTES:
            raise InputError(
                f"the sweep's source has over {MAX_SOURCE_FILE_COUNT:,} files or "
                f"{MAX_SOURCE_BYTES >> 20} MiB, the last in {path.parent}; list the directories "
                "that trials do not run in .rayignore"
            )
        self.words.update(_extract_words(path, data))

    def _list(self, directory: Path, is_root: bool) -> None:
        if (key := (directory.resolve(), is_root)) in self._listed:
            return
        self._listed.add(key)
        try:
            with os.scandir(directory) as iterator:
                entries = list(itertools.islice(iterator, MAX_DIRECTORY_ENTRIES))
        except OSError:
            return
        names = {entry.name for entry in entries}
        if not is_root and names & {"pyvenv.cfg", "conda-meta", "journal.jsonl"}:
            return
        for name in names & {".gitignore", ".rayignore"}:
            lines = (directory / name).read_text("utf-8-sig", "replace").splitlines()
            self._ignore_rules[directory / name] = GitIgnoreSpec.from_lines(lines)
        config_count = sum(name.endswith(CONFIG_SUFFIXES) for name in names)
        for entry in (entry for entry in entries if not entry.name.startswith(".")):
            name = entry.name
            if entry.is_dir():
                if name not in OUTPUT_DIRECTORIES and not self._is_ignored(Path(entry.path)):
                    is_subpackage = not is_root and "__init__.py" in names
                    self._candidates[Path(entry.path)] = (
                        set() if is_subpackage else split_words(name)
                    )
            elif name.endswith(CODE_SUFFIXES + CONFIG_SUFFIXES):
                is_data = name.endswith(CONFIG_SUFFIXES) and config_count > MAX_UNMENTIONED_CONFIGS
                # JSON is more often data or output, so it must be mentioned with its suffix.
                words = split_words(name if name.endswith(".json") else Path(name).stem)
                needs_mention = is_root or is_data or name.endswith(".json")
                self._candidates[Path(entry.path)] = words if needs_mention else set()

    def _find_ignoring_files(self, path: Path, suffix: str = "") -> set[str]:
        return {
            file.name
            for file, spec in self._ignore_rules.items()
            if path.is_relative_to(file.parent)
            and spec.match_file(f"{path.relative_to(file.parent)}{suffix}")
        }

    def _is_ignored(self, directory: Path) -> bool:
        """A pattern such as ``data/`` in .gitignore often matches a package too."""
        listed_in = self._find_ignoring_files(directory, "/")
        if ".rayignore" in listed_in or directory.resolve() in self._excluded:
            return True
        is_tracked = directory.resolve() in self._tracked_directories
        return bool(listed_in) and not (is_tracked or os.path.exists(directory / "__init__.py"))


def _extract_words(path: Path, data: bytes) -> Iterator[str]:
    """Of Python, only imports and strings can name a file: ``model.eval()`` is not ``eval.py``."""
    if path.suffix != ".py":
        yield from () if b"\0" in data else split_words(data.decode(errors="replace"))
        return
    if b"sys.path" in data:
        yield "sys.path"
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(data)))
    except (SyntaxError, ValueError, RecursionError):  # it may be for a later Python
        yield from split_words(data.decode(errors="replace"))
        return
    prose = {
        id(node.value)
        for node in nodes
        if isinstance(node, ast.Expr) or (isinstance(node, ast.keyword) and node.arg == "help")
    }
    for node in nodes:
        if isinstance(node, ast.alias):
            yield from node.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module or "").split(".")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            is_option = re.fullmatch(r"--[\w-]+", node.value)
            yield from () if is_option or id(node) in prose else split_words(node.value)
