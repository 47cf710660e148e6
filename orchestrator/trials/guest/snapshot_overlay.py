"""Makes Python read a sweep's snapshot in place of source files that have since been edited.

Files keep their original paths, so the working directory and ``__file__`` are the user's own. This
module imports nothing of ours, and installs itself if it is loaded as ``sitecustomize``.
"""

from __future__ import annotations

import builtins
import importlib.machinery
import io
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SNAPSHOT_VARIABLE = "GROVETUNE_SNAPSHOT"  # the directory of the copies
ROOT_VARIABLE = "GROVETUNE_SOURCE_ROOT"  # the directory that they were copied from
START_TIME_VARIABLE = "GROVETUNE_TRIAL_START_TIME"
FILE_CLOCK_LAG_SECONDS = 0.01  # Linux stamps files with the time of the last timer tick
PARENT = "%2E%2E"  # stands for ".." in the path of a copy
# Beside the directory of the copies: the paths of other config files that trials have written.
WRITTEN_FILES, MAX_WRITTEN_FILES_BYTES = "written-files.txt", 1 << 20
CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin", ".jsonnet", ".json")

# A JSON file without one of these in its name may be a model that native code saves.
CONFIG_WORDS = ("conf", "cfg", "param", "setting", "option")

_open, _open_code, _stat, _unlink = io.open, io.open_code, os.stat, os.unlink
_PROCESS_START_TIME = time.time()
_snapshot, _root = os.environ.get(SNAPSHOT_VARIABLE, ""), os.environ.get(ROOT_VARIABLE, "")
_copies: dict[str, str] = {}  # by the real path of the original
_names: set[str] = set()
_written: set[str] = set()  # the paths that this process has recorded in WRITTEN_FILES
_commands: list[str] = []  # that this process has started, and that may write source files


def list_copies(snapshot: str, root: str) -> dict[str, str]:
    """Return the path of each copy, by the real path of its original."""
    copies = {}
    for directory, _, names in os.walk(snapshot):
        for name in names:
            copy = os.path.join(directory, name)
            relative = os.path.relpath(copy, snapshot).replace(PARENT, "..")
            copies[os.path.realpath(os.path.join(root, relative))] = copy
    return copies


def differs(path: str, copy: str) -> bool:
    """Whether the original has changed. False if the copy has been discarded."""
    try:
        with _open(copy, "rb") as file:
            expected = file.read()
    except FileNotFoundError:
        return False
    try:
        with _open(path, "rb") as file:
            return file.read(len(expected) + 1) != expected
    except OSError:
        return True


def install() -> None:
    if not _snapshot:
        return
    _copies.update(list_copies(_snapshot, _root))
    _names.update(os.path.basename(path) for pair in _copies.items() for path in pair)
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def get_snapshot_code(self: Any, name: str) -> Any:
        copy = _find_override(self.path)
        return _compile(copy, self.path) if copy else get_code(self, name)

    loader.get_code = get_snapshot_code
    builtins.open = io.open = _Builtin(_open_with_overlay, "io", "open")
    if tokenize := sys.modules.get("tokenize"):  # a .pth file has imported it, and it binds `open`
        vars(tokenize)["_builtin_open"] = builtins.open
    io.open_code = lambda path: _open_code(_find_override(path) or path)
    _replace_os_function("stat", _stat_with_overlay)
    for name in ("remove", "unlink"):
        _replace_os_function(name, _unlink_with_overlay)
    for name in ("replace", "rename"):
        _replace_os_function(name, _wrap_move(getattr(os, name)))
    sys.addaudithook(_record_command)
    sys.meta_path.append(_DeletedModuleFinder())
    if _find_override(getattr(sys, "argv", [""])[0]):
        # The interpreter opens the main script itself, so it is restarted without one.
        flags = importlib.import_module("subprocess")._args_from_interpreter_flags()
        code = f"__import__('sys').modules[{__name__!r}].run_main()"
        os.execv(sys.executable, [sys.executable, *flags, "-c", code, *sys.argv])


def run_main() -> None:
    del sys.argv[0]
    path, namespace = os.path.abspath(sys.argv[0]), vars(sys.modules["__main__"])
    if sys.path[:1] == [""]:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    namespace["__file__"] = path
    exec(_compile(_copies[os.path.realpath(path)], path), namespace)


def _compile(copy: str, path: str) -> Any:
    with _open(copy, "rb") as file:
        return compile(file.read(), path, "exec", dont_inherit=True)


def _find_copy(path: Any) -> str | None:
    if not isinstance(path, (str, os.PathLike)):
        return None
    path = os.fsdecode(path)
    return _copies.get(os.path.realpath(path)) if os.path.basename(path) in _names else None


def _find_override(path: Any) -> str | None:
    """Return the copy to read instead of ``path``, unless the trial may have generated ``path``."""
    copy = _find_copy(path)
    return copy if copy and differs(path, copy) and not _may_be_generated(path, copy) else None


def _may_be_generated(path: Any, copy: str) -> bool:
    """Whether a part of the trial that is not Python may have made the latest change."""
    try:
        change_time = _stat(path).st_ctime
    except OSError:
        return False
    if change_time < float(os.environ.get(START_TIME_VARIABLE, "inf")) - FILE_CLOCK_LAG_SECONDS:
        return False
    if change_time <= _PROCESS_START_TIME:  # as by the shell script that then started Python
        return True
    name = os.path.basename(copy)
    if name.endswith(".json") and not any(word in name.lower() for word in CONFIG_WORDS):
        return True
    return not name.endswith(".py") and any(name in each or ".sh" in each for each in _commands)


def _record_command(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("os.system", "subprocess.Popen"):
        command = repr(arguments[:2])
        if ".sh" in command or any(name in command for name in _names):
            _commands.append(command)


def _discard_copy(path: Any) -> None:
    """A process reads back what it writes. A config file that a trial writes is output for good."""
    if not (copy := _find_copy(path)):
        if isinstance(path, (str, os.PathLike)) and os.fsdecode(path).endswith(CONFIG_SUFFIXES):
            _record_written_file(os.path.realpath(os.fsdecode(path)))
        return
    del _copies[os.path.realpath(os.fsdecode(path))]
    if not copy.endswith((".py", ".sh")):
        try:  # noqa: SIM105 (contextlib is slow to import)
            _unlink(copy)
        except OSError:
            pass


def _record_written_file(path: str) -> None:
    """Keep the next run from taking a file that a trial has created for source."""
    trial_directory = os.path.realpath(os.environ.get("GROVETUNE_TRIAL_DIR") or os.devnull)
    if path in _written or path.startswith(trial_directory + os.sep):
        return
    _written.add(path)
    try:
        with _open(os.path.join(os.path.dirname(_snapshot), WRITTEN_FILES), "ab") as file:
            if file.tell() < MAX_WRITTEN_FILES_BYTES:
                file.write(os.fsencode(os.path.relpath(path, _root)) + b"\n")
    except OSError:  # the file then counts as source, which mixes no results
        pass


class _Builtin:
    """Replaces a built-in function. A Python function would become a method if a class stored it.

    pathlib does that before Python 3.11.
    """

    def __init__(self, function: Any, module: str, name: str) -> None:
        self._function, self.__module__ = function, module
        self.__name__ = self.__qualname__ = name

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__name__


def _open_with_overlay(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
    if isinstance(mode, str) and mode.strip("rbtU"):
        _discard_copy(file)
    else:
        file = _find_override(file) or file
    return _open(file, mode, *arguments, **keywords)


def _stat_with_overlay(path: Any, **keywords: Any) -> os.stat_result:
    """A source file that the user has deleted still exists for the trial."""
    try:
        return _stat(path, **keywords)
    except FileNotFoundError:
        if keywords.get("dir_fd") is None and (copy := _find_override(path)):
            return _stat(copy)
        raise


def _unlink_with_overlay(path: Any, *, dir_fd: int | None = None) -> None:
    is_only_copy = dir_fd is None and _find_override(path) and not os.path.lexists(path)
    if dir_fd is None:
        _discard_copy(path)
    if not is_only_copy:
        _unlink(path, dir_fd=dir_fd)


def _wrap_move(move: Any) -> Any:
    def move_file(src: Any, dst: Any, **keywords: Any) -> None:
        move(src, dst, **keywords)
        _discard_copy(src)
        _discard_copy(dst)

    return move_file


def _replace_os_function(name: str, function: Any) -> None:
    wrapper = _Builtin(function, "os", name)
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if getattr(os, name) in supported:
            supported.add(wrapper)
    setattr(os, name, wrapper)


class _DeletedModuleFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        stem = name.rpartition(".")[2]
        for directory in path or sys.path:
            for parts in ((stem, "__init__.py"), (f"{stem}.py",)):
                location = os.path.abspath(os.path.join(directory, *parts))
                if _find_override(location):
                    return importlib.import_module("importlib.util").spec_from_file_location(
                        name, location
                    )
        return None


if __name__ == "sitecustomize":
    install()
