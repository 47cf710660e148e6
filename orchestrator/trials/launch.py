"""What a worker needs to start a trial, and the command line that a config becomes."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from grovetune.errors import InputError
from grovetune.masking import find_secrets
from grovetune.stored_keys import StoredKeys

LIST_MACROS = (
    "args",
    "args_no_hyphens",
    "args_no_boolean_flags",
    "args_no_equals",
    "args_append_hydra",
    "args_override_hydra",
)
HYDRA_PREFIXES = {"args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}
TEXT_MACROS = (
    "env",
    "interpreter",
    "program",
    "args_json",
    "args_json_file",
    "trial_dir",
    "seed",
    "port",
)
MACRO = re.compile(r"\$\{([^{}]*)\}")
STOP_GRACE = 10.0
FRESH_SEED = "grovetune_fresh_seed"  # among a rerun's params, for a function that takes those


class Order(NamedTuple):
    """What sets one trial apart from the others."""

    number: int
    config: dict[str, Any]
    seed: int
    folder: Path

    @property
    def variables(self) -> dict[str, str]:
        return {
            "GROVETUNE_TRIAL": str(self.number),
            "GROVETUNE_SEED": str(self.seed),
            "GROVETUNE_TRIAL_DIR": str(self.folder),
        }


class Original(NamedTuple):
    """The folder that was shipped to a cluster, where its driver has it."""

    folder: Path
    signpost: Path  # a node that finds this shares the driver's disk
    problem: str | None  # why it could not be shipped after all


@dataclass(frozen=True)
class Launch:
    metrics: list[str]  # those that the goal needs, the first objective first
    counter: str | None = None  # the name that the step is reported under
    function: str | None = None
    command: list[str] = field(default_factory=list)  # with its macros
    program: str = ""
    groups: frozenset[str] = frozenset()  # dotted names of nested groups of parameters
    patterns: dict[str, str] = field(default_factory=dict)
    folder: str | None = None  # on a cluster, relative to where the code was shipped
    original: Original | None = None
    time_limit: float | None = None
    environment: dict[str, str] = field(default_factory=dict)  # beside the worker's own
    scratch: str | None = None  # where temporary folders go, if not in the usual place
    timed: bool = False  # whether the metric is just the trial's duration
    takes_params: bool = False  # rather than configs, which its function builds for itself
    python: str | None = None  # as the user wrote it, since it is a path on the worker
    stop_grace: float = STOP_GRACE
    log_seconds: float = 1.0  # for which output may wait on the worker
    version: str | None = None  # the id of the code and data
    snapshot: str | None = None  # the directory of that version's source files, if they may differ
    executables: tuple[str, ...] = ()  # shipped files, whose mode some releases of Ray drop

    @classmethod
    def stored(cls, parts: dict[str, Any]) -> Self:
        return cls([], **LAUNCH_KEYS.to_attributes(parts | {"groups": frozenset(parts["groups"])}))

    def to_store(self) -> dict[str, Any]:
        return LAUNCH_KEYS.encode(self) | {"groups": sorted(self.groups)}

    @property
    def interpreter(self) -> str:
        return str(find_python(self.python, self.folder or ".")) if self.python else sys.executable

    @property
    def macros(self) -> set[str]:
        return {name for word in self.command for name in MACRO.findall(word)}

    @property
    def command_variables(self) -> list[str]:
        return [name.removeprefix("envvar:") for name in self.macros if name.startswith("envvar:")]

    def find_secrets(self) -> dict[str, str]:
        """Return this node's secrets, except any whose masking would hide a report."""
        vocabulary = " ".join([*self.metrics, self.counter or "", *self.patterns.values()])
        secrets = find_secrets(os.environ, self.command_variables)
        return {
            value: name
            for value, name in secrets.items()
            if value not in f"{vocabulary} lightning trainer metric grovetune"
        }

    @property
    def passes_parameters(self) -> bool:
        """If not, they can reach the program only through ``wandb.config``."""
        return bool(self.function) or any(name.startswith("args") for name in self.macros)

    def on_this_node(self) -> Self:
        """In the user's own folder if it is within reach, so that relative paths work there."""
        folder, signpost, problem = self.original or (None, None, None)
        if folder and signpost and os.path.isdir(folder) and (problem or os.path.exists(signpost)):
            return replace(self, folder=str(folder))
        if problem:
            raise InputError(problem)
        for name in self.executables:
            path = Path(self.folder or ".", name)
            if path.is_file() and not os.access(path, os.X_OK):
                path.chmod(path.stat().st_mode | 0o111)
        return replace(self, snapshot=None) if self.original else self  # it was shipped as it is

    def check_here(self) -> None:
        """For trials that will run on this machine."""
        if not (os.access(self.interpreter, os.X_OK) and os.path.isfile(self.interpreter)):
            raise InputError(
                f"python is {self.python!r}, but there is no program at {self.interpreter}; give "
                "the path of an interpreter, or of its environment"
            )
        for name in self.macros:
            if name.startswith("envvar:"):
                _variable(name)

    def arguments(self, order: Order, scratch: Path, port: int) -> list[str]:
        """The argument list. A value is never split, expanded or seen by a shell."""
        config = order.config

        def text(macro: re.Match[str]) -> str:
            name = macro[1]
            if name.startswith("envvar:"):
                return _variable(name)
            if name == "args_json_file":
                (scratch / "config.json").write_text(json.dumps(config))
            return {
                "env": "/usr/bin/env",
                "interpreter": self.interpreter,
                "program": self.program,
                "args_json": json.dumps(config),
                "args_json_file": str(scratch / "config.json"),
                "trial_dir": str(order.folder),
                "seed": str(order.seed),
                "port": str(port),
            }.get(name, macro[0])

        arguments = []
        for word in self.command:
            macro = MACRO.fullmatch(word)
            if macro and macro[1] in LIST_MACROS:
                for name, value in self._flat(config, ""):
                    arguments += _flag(macro[1], name, value)
            else:
                arguments.append(MACRO.sub(text, word))
        return arguments

    def _flat(self, config: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in config.items():
            if prefix + key in self.groups:
                yield from self._flat(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value


def find_python(given: str, folder: str | Path) -> Path:
    """An interpreter, or its environment's folder. A link is kept: it decides the environment."""
    path = Path(folder, os.path.expanduser(given)).absolute()
    if "/" not in given and not path.exists():
        path = Path(shutil.which(given) or path)
    return path / "bin/python" if path.is_dir() else path


def _variable(macro: str) -> str:
    if (name := macro.removeprefix("envvar:")) not in os.environ:
        raise InputError(f"command uses the variable {name}, which is not set; export it")
    return os.environ[name]


def _flag(style: str, name: str, value: Any) -> list[str]:
    if style == "args_no_equals":
        return [f"--{name}", str(value)]
    if style == "args_no_boolean_flags" and isinstance(value, bool):
        return [f"--{name}"] if value else []
    if style in HYDRA_PREFIXES:  # text is left as it is, since users write Hydra's own forms in it
        text = value if isinstance(value, str) else _for_hydra(value)
        return [f"{HYDRA_PREFIXES[style]}{name}={text}"]
    return [f"--{name}={value}"]


def _for_hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_for_hydra(item)}" for key, item in value.items()) + "}"
    return "null" if value is None else repr(value)


LAUNCH_KEYS = StoredKeys(Launch, "groups function command program folder python", is_partial=True)
ENTRY_KEYS = StoredKeys(Launch, "function command program", is_partial=True)  # of a code version
