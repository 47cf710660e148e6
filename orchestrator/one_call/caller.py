"""Turning a call into a sweep, and following the process that runs it."""

import contextlib
import inspect
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import ValidationError

from grovetune.cluster import steering
from grovetune.cluster.backup import restoring
from grovetune.cluster.in_job import lasting_for
from grovetune.cluster.places import is_remote, new_folder
from grovetune.cluster.session import open_sweep
from grovetune.errors import (
    CODE_CHANGE_POLICIES,
    INTERRUPTED,
    GrovetuneError,
    InputError,
    nearest,
    pydantics_remedy,
)
from grovetune.one_call import child
from grovetune.results import Results
from grovetune.search.keywords import Keywords
from grovetune.search.starting_points import StartingPoints
from grovetune.space.reading import read_space
from grovetune.space.values import fingerprint
from grovetune.sweepfile import call
from grovetune.sweepfile.definition import Sweep, launch_for
from grovetune.sweepfile.schema import SweepFile
from grovetune.versions.function_digest import digest_function
from grovetune.views.notebook import progress_bar

log = logging.getLogger("grovetune")

USUAL_TRIALS = 100  # with no other limit
FILE_KEYS = (
    "early_terminate",
    "resources",
    "trial_time_limit",
    "callbacks",
    "name",
    "stop_grace",
    "storage",
    "keep_best",
    "data_version",
)
OWN_NAMES = {
    "run_cap": "trials", "concurrency": "workers", "budget": "trials", "journal": "out",
    "n_trials": "trials", "num_samples": "trials", "n_jobs": "workers", "timeout": "time_limit",
    "direction": "mode",
}  # fmt: skip


def optimize(
    function: Callable[[dict[Any, Any]], Any],
    space: dict[Any, Any],
    *,
    trials: int | None = None,
    workers: int | None = None,
    time_limit: float | str | None = None,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    on_code_change: Literal["keep", "related", "snapshot"] | None = None,
    **keywords: Any,
) -> Results:
    """Tune ``function(config)`` on this machine, or on the Ray cluster at ``address``.

    Calling again with the same ``out`` continues the sweep, up to ``trials`` in all.
    docs/optimize.md describes the ``keywords``.
    """
    _check_function(function)
    is_remote("address", address)
    if on_code_change not in (None, *CODE_CHANGE_POLICIES):
        remedy = nearest(on_code_change, CODE_CHANGE_POLICIES)
        raise InputError(f"on_code_change is {on_code_change!r}; {remedy}")
    if not any(
        (trials is not None, time_limit, *map(keywords.get, ("budget_seconds", "patience")))
    ):
        trials = USUAL_TRIALS
    keys = {"run_cap": trials, "concurrency": workers, "time_limit": time_limit}
    name = getattr(function, "__name__", "sweep").strip("<>")
    with tempfile.TemporaryDirectory(prefix="grovetune-") as staging:
        sweep = _sweep(space, keys, keywords, Path(staging))
        call.pack_objective(function, sweep.space, Path(staging))
        # The calling script is edited to raise `trials`. What trials use of it is in the digest.
        script = getattr(sys.modules["__main__"], "__file__", None)
        sweep = replace(
            sweep, usual_name=name, code=fingerprint(getattr(function, "__code__", None)),
            on_code_change=on_code_change, function_digest=digest_function(function),
            untracked_files=(Path(script).absolute(),) if script else (),
        )  # fmt: skip
        call.save(replace(sweep, keywords=sweep.keywords.without_sources()))
        folder = (
            new_folder(sweep.name) if out is None else lasting_for(sweep, Path(out).expanduser())
        )
        if not steering.is_remote(folder):  # or the two copies of the journal would part ways
            _begin_run(sweep, folder, address)
        elif sweep.keywords.warm_start or sweep.keywords.related:
            log.warning("%s is still on a cluster, so it keeps its warm_start and related.", folder)
        _run(sweep, folder, address)
    results = Results.open(folder)
    results.replay([], sweep.space)  # so that configs hold the caller's own objects
    return results


def _begin_run(sweep: Sweep, out: Path, address: str | None) -> None:
    """Here, since only this process has the warm start."""
    uses_storage = not is_remote("address", address)
    with restoring(sweep, out, address) if uses_storage else contextlib.nullcontext():
        open_sweep(sweep, out)[0].close()


def _check_function(function: Any) -> None:
    try:
        if inspect.isfunction(function) or not callable(function):
            inspect.signature(function, follow_wrapped=False).bind({})
    except TypeError:
        raise InputError(
            f"function is {function!r}; give one whose only argument is the config, a dict"
        ) from None


def _sweep(space: Any, keys: dict[str, Any], given: dict[str, Any], staging: Path) -> Sweep:
    own = inspect.getfullargspec(optimize).kwonlyargs
    known = [name for name in (*own, *FILE_KEYS, *Keywords.model_fields) if name not in OWN_NAMES]
    for name in sorted(given.keys() - known):
        remedy = f"use {OWN_NAMES[name]}" if name in OWN_NAMES else nearest(name, known)
        raise InputError(f"{name} is not a keyword of optimize; {remedy}")
    keys |= {name: given.pop(name) for name in FILE_KEYS if name in given}
    if isinstance(rule := keys.get("early_terminate"), str):
        keys["early_terminate"] = {"type": rule}
    elif not isinstance(rule, dict | None):
        raise InputError(f"early_terminate is {rule!r}; give 'auto', or a dict as in a sweep file")
    try:
        stated = {name: value for name, value in keys.items() if value is not None}
        file = SweepFile(function=call.FUNCTION, parameters={}, **stated)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = ".".join(OWN_NAMES.get(str(key), str(key)) for key in error["loc"])
        remedy = pydantics_remedy(error["msg"])
        raise InputError(f"{name} is {error['input']!r}; {remedy}") from None
    last_step = file.early_terminate and file.early_terminate.max_iter
    keywords = Keywords.of({"max_steps": last_step, **given, "budget": file.run_cap})
    space, here = read_space(space, keywords.parameter_constraints), Path.cwd()
    StartingPoints(space, keywords.without_sources())
    launch = replace(launch_for(file, here, keywords), takes_params=True)
    return Sweep(
        staging / call.SWEEP_FILE, here, file, space, keywords, launch,
        target=None, notices=[], caller="notebook" if _in_notebook() else "script",
        modules=(staging / call.PACKAGE,),
    )  # fmt: skip


def _run(sweep: Sweep, out: Path, address: str | None) -> None:
    command = [sys.executable, "-P", "-m", child.__name__, str(sweep.path), str(out), address or ""]
    # The function may use any module that the caller can import.
    folders = [sweep.path.parent, *call.own_folders()]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    on_terminal = sweep.caller == "script" and sys.stdout is sys.__stdout__ and os.isatty(1)
    sys.stdout.flush()
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            command, env=variables, start_new_session=True, encoding="utf-8", errors="replace",
            stdin=subprocess.PIPE, stdout=None if on_terminal else subprocess.PIPE, stderr=errors,
        ) as process,
    ):  # fmt: skip
        show = _Lines(sweep.caller == "notebook").show
        try:
            show(process.stdout)
            process.wait()
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            show(process.stdout)
            process.wait()
            raise
        errors.seek(0)
        said = errors.read()[-8000:].strip()
    if process.returncode == INTERRUPTED:
        raise GrovetuneError(f"the sweep was interrupted; call again with out={str(out)!r}")
    if process.returncode:
        kind = InputError if process.returncode == child.BAD_INPUT else GrovetuneError
        words = said.removeprefix("error: ") or f"the driver ended with code {process.returncode}"
        raise kind(f"{words}\nThe results so far are in {out}.")


class _Lines:
    """Passes the driver's lines on. In a notebook, those of progress redraw one bar."""

    def __init__(self, in_notebook: bool) -> None:
        self._in_notebook = in_notebook
        self._bar: Any = None

    def show(self, stream: IO[str] | None) -> None:
        for line in stream or ():
            if self._in_notebook and (html := progress_bar(line)):
                from IPython.display import HTML, display

                if self._bar:
                    self._bar.update(HTML(html))
                else:
                    self._bar = display(HTML(html), display_id=True)
            else:
                print(line, end="", flush=True)


def _in_notebook() -> bool:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")
