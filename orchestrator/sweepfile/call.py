"""A sweep whose objective is a Python object, packed for other processes and machines."""

import marshal
import os
import pickle
import site
import sys
import sysconfig
import types
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import cloudpickle

from grovetune.errors import InputError
from grovetune.space.space import Space
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.launch import FRESH_SEED

PACKAGE = "grovetune_call"
FUNCTION = f"{PACKAGE}.objective:objective"
SWEEP_FILE, OBJECTIVE_FILE = "sweep.pickle", "objective.pickle"

# Folders under the working one go with it to a cluster, so they are named relative to it.
_INIT = """import os, sys
sys.path[:0] = [os.path.abspath(each) for each in {folders!r}]
"""
# pickle stores a class or function by name, so the caller's must be found in the trial's __main__.
# A process that multiprocessing spawns makes its own __main__ by running `__main__.__file__`.
_OBJECTIVE = """import pathlib, pickle, sys
with pathlib.Path(__file__).with_name("objective.pickle").open("rb") as _file:
    _unpickler = pickle.Unpickler(_file)
    _objective, _definitions = _unpickler.load(), _unpickler.load()
if __name__ == "__mp_main__":
    globals().update(_definitions)
else:
    vars(sys.modules["__main__"]).update(_definitions, __file__=__file__)
    objective = _objective
"""


def pack_objective(function: Callable[..., Any], space: Space, staging: Path) -> None:
    """Make a package in which trials find ``FUNCTION``, which takes a trial's ``params``.

    The space goes in one pickle with the function. Sent apart, each would get its own copy of a
    script's classes, and ``config["kind"] == Kind.A`` would never hold.
    """

    def objective(params: dict[str, Any]) -> Any:
        return function(
            space.reseeded(space.config(space.settings_of(params)), params.get(FRESH_SEED))
        )

    (package := staging / PACKAGE).mkdir()
    own = [os.path.relpath(each) for each in own_folders() if each.is_relative_to(Path.cwd())]
    (package / "__init__.py").write_text(_INIT.format(folders=own), encoding="utf-8")
    (package / "objective.py").write_text(_OBJECTIVE)
    _dump(objective, package / OBJECTIVE_FILE, "the function, or something that it uses,")


def save(sweep: Sweep) -> None:
    _dump(sweep, sweep.path, "the space or a keyword")


def load(path: Path, folder: Path) -> Sweep:
    __import__(PACKAGE)  # the space's objects may come from the user's own modules
    sweep = pickle.loads(path.read_bytes())
    return replace(sweep, path=path, folder=folder)


def own_folders() -> list[Path]:
    """Those on the import path that a new Python would not look in by itself."""
    folders = (Path(each).absolute() for each in sys.path if os.path.isdir(each or "."))
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [each for each in folders if not any(map(each.is_relative_to, installed))]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.main_definitions: dict[str, Any] = {}  # the caller's top-level classes and functions

    def reducer_override(self, value: Any) -> Any:
        """cloudpickle drops the name of a function's file, and so its lines from tracebacks."""
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, type | types.FunctionType) and value.__module__ == "__main__":
            name = value.__qualname__
            if getattr(sys.modules["__main__"], name, None) is value:
                self.main_definitions[name] = value
        return super().reducer_override(value)


def _dump(value: Any, path: Path, what: str) -> None:
    try:
        with path.open("wb") as file:
            (pickler := _Pickler(file)).dump(value)
            pickler.dump(dict(pickler.main_definitions))  # references to the objects just written
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{what} cannot be sent to another process ({error}); make that object inside the "
            "function instead"
        ) from None
