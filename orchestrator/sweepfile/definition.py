"""A sweep file, checked and turned into what the optimizer and the workers need. No Ray yet."""

import hashlib
import math
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grovetune.errors import InputError, nearest
from grovetune.folders.storage import storage_uri
from grovetune.importers.related import read_stored_related
from grovetune.search.halving import Rungs
from grovetune.search.keywords import Keywords
from grovetune.search.starting_points import StartingPoints
from grovetune.space.space import Space
from grovetune.study.study import Study
from grovetune.sweepfile.callbacks import WANDB_KEYS, check_callbacks, names_callback
from grovetune.sweepfile.distributions import Layout
from grovetune.sweepfile.schema import SERVICE_KEYS, EarlyTerminate, Metric, SweepFile, validate
from grovetune.sweepfile.yaml_file import YamlFile
from grovetune.trials.launch import LIST_MACROS, MACRO, TEXT_MACROS, Launch
from grovetune.versions.function_digest import FunctionDigest
from grovetune.views.words import Caller

DURATION = "seconds"  # the metric of a grid or random sweep that names none
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Sweep:
    path: Path
    folder: Path  # where trials run, and what is shipped to a cluster
    file: SweepFile
    space: Space
    keywords: Keywords
    launch: Launch
    target: float | None
    notices: list[str]
    caller: Caller = "command"
    modules: tuple[Path, ...] = ()  # packages that are shipped beside the folder
    code: str | None = None  # a fingerprint of what trials run
    usual_name: str | None = None  # if it is given none, and has no file to be named for
    requests_only: bool = False  # whether this run is only for the trials that were asked for
    origin: dict[str, Any] | None = None  # how the launcher stored its launch, if it was shipped
    on_code_change: str | None = None  # one of CODE_CHANGE_POLICIES
    function_digest: FunctionDigest | None = None  # if the objective is a Python object
    untracked_files: tuple[Path, ...] = ()  # whose edits are no change of code

    @property
    def name(self) -> str:
        return self.file.name or self.usual_name or self.path.stem

    @property
    def needs(self) -> dict[str, float]:
        """The resources of one trial, by Ray's names."""
        wanted = self.file.resources
        needs = {"CPU": wanted.cpu, "GPU": wanted.gpu, **wanted.custom}
        return {name: amount for name, amount in needs.items() if amount}

    @property
    def storage(self) -> str | None:
        beside = self.path.parent if self.caller == "command" else self.folder
        return self.file.storage and storage_uri(self.file.storage, beside)

    @property
    def rungs(self) -> Rungs | None:
        if (rule := self.file.early_terminate) is None or rule.type == "auto":
            return None
        if rule.min_iter:
            return Rungs.growing(rule.min_iter, rule.eta, rule.max_iter or math.inf)
        assert rule.max_iter and rule.s
        return Rungs.shrinking(rule.max_iter, rule.eta, rule.s)

    def check_is_same(self, name: str | None, code: str | None, place: object) -> None:
        """As a stored sweep that was found for the user, which may be someone else's."""
        if name != self.name or not (self.file.name or code == self.code):
            raise InputError(
                f"{place} holds a sweep with another script, command or name. Give another --out; "
                f"or, to go on with that sweep, give it the name {name!r}"
            )

    def with_sources_from(self, stored: Path) -> "Sweep":
        """For a process that lacks the user's earlier results, but has a journal made of them."""
        related = read_stored_related(Study.open(stored))
        return replace(self, keywords=self.keywords.but(warm_start=None, related=related))

    @classmethod
    def load(cls, path: Path, folder: Path | None = None) -> "Sweep":
        source = YamlFile(path)
        file = validate(source)
        try:
            return cls._build(path, folder or _folder(file, path), file)
        except InputError as error:
            # These messages open with the key that they are about, which gives the line.
            keys = re.split(r"[\s:\[]", str(error))[0].split(".")
            nested = [part for key in keys[1:] for part in ("parameters", key)]
            place = source.place(nested if keys[0] == "parameters" else keys)
            raise InputError(f"{place}: {error}") from None

    @classmethod
    def _build(cls, path: Path, folder: Path, file: SweepFile) -> "Sweep":
        strategy = _strategy(file)
        layout = Layout(file.parameters, is_grid=strategy == "grid")
        space, notices = Space(layout.template, file.parameter_constraints), layout.notices
        if file.model_extra:
            notices.append(f"Ignoring keys that are not known: {', '.join(file.model_extra)}.")
        if ":" in strategy or file.callbacks:  # they may name a module of the user's own
            sys.path.append(str(folder))
        metrics, rule = _metrics(file, strategy, notices), file.early_terminate
        keywords = Keywords.of({
            "metric": [metric.name for metric in metrics],
            "mode": [metric.goal[:3] for metric in metrics],
            "score": metrics[0].score,
            "strategy": strategy,
            "defaults": layout.defaults or None,
            "warm_start": [path.parent / Path(each).expanduser() for each in file.warm_start],
            "related": [path.parent / Path(each).expanduser() for each in file.related],
            "budget": file.run_cap,
            "max_steps": rule and rule.max_iter,
            **{key: getattr(file, key) for key in (
                "acquisition", "options", "seed", "noisy", "points_to_evaluate",
                "outcome_constraints", "parameter_constraints", "patience", "budget_seconds",
                "repeats",
            )},
        })  # fmt: skip
        StartingPoints(space, keywords.without_sources())
        if (
            strategy == "grid"
            and not file.run_cap
            and space.cube.size() < 1e9
            and not space.cube.violation
        ):
            keywords = keywords.but(budget=int(space.cube.size()) * (file.repeats or 1))
        limits = keywords.budget, file.time_limit, file.budget_seconds, file.patience
        if not (any(limits) or strategy == "grid"):
            notices.append(
                "There is no run_cap or time_limit, so the sweep runs until you stop it."
            )
        if strategy != "grid" and (name := space.seed_name):
            notices.append(
                f"{name} is searched like any parameter, which finds a lucky one. Pass ${{seed}} "
                "instead, and use repeats or grovetune confirm."
            )
        launch = replace(
            launch_for(file, folder, keywords),
            groups=frozenset(layout.groups),
            patterns={m.name: _checked_regex(m.regex) for m in metrics if m.regex},
            timed=not (file.metric or file.metrics),
        )
        target, code = metrics[0].target, _fingerprint(launch, folder)
        return cls(path, folder, file, space, keywords, launch, target, notices, code=code)


def launch_for(file: SweepFile, folder: Path, keywords: Keywords) -> Launch:
    """Checks the keys that say how trials run."""
    rule = file.early_terminate
    _check_early_terminate(rule, keywords.goal.needed)
    _check_resources(file)
    check_callbacks(file.callbacks)
    return Launch(
        metrics=keywords.goal.needed,
        counter=rule.step if rule else None,
        folder=str(folder),
        time_limit=file.trial_time_limit,
        environment=dict.fromkeys(GPU_VARIABLES, "") if _hides_gpus(file) else {},
        python=file.python,
        stop_grace=file.stop_grace,
        **_entry(file, folder),
    )


def _fingerprint(launch: Launch, folder: Path) -> str:
    """Of the command, and the scripts that it names."""
    module = (launch.function or "").rpartition(":")[0]
    words = [launch.function or "", launch.program, *launch.command]
    names = [*words, module, *(f"{each.replace('.', '/')}.py" for each in (module, *words))]
    scripts = (folder / name for name in names if name.endswith((".py", ".sh")))
    contents = [path.read_bytes() for path in scripts if os.path.isfile(path)]
    return hashlib.sha256(repr([words, contents]).encode()).hexdigest()[:16]


def _folder(file: SweepFile, path: Path) -> Path:
    """The sweep file's folder; or the current one, as with W&B, if only that holds the code."""
    named = file.program or (file.function or "").rpartition(":")[0]
    words = [named] if named else list(map(str, file.command or ()))
    names = []
    for word in (part for each in words for part in (each, *each.split())):
        module = word.replace(".", "/")  # a word may name a file, or a module that is run with -m
        names += [word, f"{module}.py", module] if re.fullmatch(r"\w[\w.]*", word) else [word]
    names = [name for name in names if name and not name.startswith("/")]
    beside, here = path.absolute().parent, Path.cwd()
    found = {p for name in names for p in (beside, here) if len(name) < 250 and (p / name).exists()}
    return here if found == {here} else beside


def _strategy(file: SweepFile) -> str:
    if file.method in ("random", "grid") and file.strategy not in (None, file.method):
        raise InputError(f"strategy is {file.strategy!r} but method is {file.method!r}; remove one")
    return file.strategy or (file.method if file.method in ("random", "grid") else None) or "auto"


def _metrics(file: SweepFile, strategy: str, notices: list[str]) -> list[Metric]:
    if file.metric and file.metrics:
        raise InputError("metrics and metric are both given; keep one")
    metrics = file.metric or file.metrics or []
    used = WANDB_KEYS if names_callback(file, "wandb") else ()
    unused = [key for key in SERVICE_KEYS if key in file.model_fields_set and key not in used]
    unused += sorted({f"metric.{k}" for m in metrics for k in m.model_fields_set if "impute" in k})
    unused += ["early_terminate.strict"] * (
        bool(file.early_terminate)
        and "strict" in getattr(file.early_terminate, "model_fields_set", ())
    )
    if unused:
        notices.append(f"Ignoring keys that concern only W&B's service: {', '.join(unused)}.")
    if len(metrics) > 1 and any(metric.target is not None for metric in metrics):
        raise InputError(
            "metric.target needs a single metric; remove it, or use outcome_constraints"
        )
    if any(metric.score != "last" for metric in metrics[1:]):
        raise InputError("metric.score picks one report for all metrics; set it on the first only")
    if metrics:
        return metrics
    if strategy not in ("random", "grid") or file.early_terminate:
        raise InputError("metric is missing; add one, such as metric: {name: loss, goal: minimize}")
    notices.append(f"There is no metric, so each trial's duration is recorded as {DURATION!r}.")
    return [Metric(name=DURATION)]


def _entry(file: SweepFile, folder: Path) -> dict[str, Any]:
    """The function, or else the command, that a trial runs."""
    if not (file.function or file.program or file.command):
        raise InputError("program is missing; add one, such as program: train.py")
    if file.function and (file.program or file.command):
        raise InputError("give either program (or command) or function, and not both")
    if file.function:
        if not re.fullmatch(r".+:\w+", file.function):
            raise InputError(f"function is {file.function!r}; write it like package.module:train")
        return {"function": file.function}
    program = file.program or ""
    if file.command:
        command = [str(word) for word in file.command]
    elif (folder / program).is_file():
        program = str(Path(program))
        interpreter = {".py": ["${interpreter}"], ".sh": ["bash"]}.get(Path(program).suffix)
        command = [*(interpreter or ()), "${program}", "${args}"]
        program = (
            program
            if interpreter
            else str(Path("./", program) if "/" in program else f"./{program}")
        )
    else:
        try:
            command = [*shlex.split(program), "${args}"]
        except ValueError:
            command = [program]
        if not (file.python or shutil.which(command[0]) or (folder / command[0]).is_file()):
            others = [each.name for each in folder.iterdir() if each.is_file()]
            raise InputError(
                f"program is {program!r}, which is not in {folder} or on the PATH; "
                f"{nearest(program, others)}"
            )
        if command[0].endswith(".py"):
            command.insert(0, "${interpreter}")
    for word in command:
        for macro in MACRO.finditer(word):
            if macro[1] in LIST_MACROS and macro[0] != word:
                raise InputError(f"command has {word!r}; {macro[0]} must be a list item of its own")
            if (
                macro[0] == word
                and macro[1] not in (*LIST_MACROS, *TEXT_MACROS)
                and not macro[1].startswith("envvar:")
            ):
                raise InputError(
                    f"command has the unknown macro {word}; "
                    f"{nearest(macro[1], (*LIST_MACROS, *TEXT_MACROS))}"
                )
            if macro[1] == "program" and not program:
                raise InputError("command uses ${program}, but there is no program; add it")
    return {"command": command, "program": program}


def _checked_regex(pattern: str) -> str:
    try:
        if re.compile(pattern).groups == 1:
            return pattern
    except re.error:
        pass
    raise InputError(
        f"metric.regex is {pattern!r}; give a valid one with one group, around the number"
    )


def _check_early_terminate(rule: EarlyTerminate | None, metrics: list[str]) -> None:
    if rule and rule.step == metrics[0]:
        raise InputError(f"early_terminate.step is the metric, {rule.step!r}; name a counter")
    if rule and rule.type == "auto":
        if unused := sorted(rule.model_fields_set & {"min_iter", "s", "eta"}):
            raise InputError(
                f"early_terminate.{unused[0]} would have no effect with type auto; leave it out"
            )
    elif rule and not (rule.min_iter or (rule.max_iter and rule.s)):
        raise InputError("early_terminate needs min_iter, or max_iter with s; add them")
    if rule and rule.min_iter and rule.max_iter and rule.min_iter >= rule.max_iter:
        raise InputError(f"early_terminate.min_iter is {rule.min_iter}; make it less than max_iter")


def _hides_gpus(file: SweepFile) -> bool:
    return "gpu" in file.resources.model_fields_set and not file.resources.gpu


def _check_resources(file: SweepFile) -> None:
    wanted = file.resources
    if not (wanted.cpu or wanted.gpu or wanted.custom):
        raise InputError("resources.cpu is 0 and nothing else is asked for; try 0.1")
    for name, amount in {"cpu": wanted.cpu, "gpu": wanted.gpu}.items():
        if 0 < amount < 0.001 or (name == "gpu" and amount > 1 and not amount.is_integer()):
            raise InputError(f"resources.{name} is {amount}; give 0.001 to 1, or a whole number")
