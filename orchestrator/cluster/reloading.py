"""Applying an edited sweep file to a sweep that is running."""

from dataclasses import replace
from pathlib import Path

from grovetune.errors import InputError
from grovetune.search.optimizer import Optimizer
from grovetune.search.starting_points import StartingPoints
from grovetune.space.matching import given_settings
from grovetune.space.values import plain
from grovetune.study.study import Study
from grovetune.sweepfile.definition import Sweep
from grovetune.sweepfile.schema import SweepFile

LIVE_KEYS = ("parameters", "parameter_constraints", "run_cap", "concurrency")


def revised(sweep: Sweep, other_file: Path | None) -> tuple[Sweep, list[str]]:
    """The sweep as its file now has it, and the keys that have changed."""
    if sweep.caller != "command":
        raise InputError("the sweep was started by optimize, so it has no file; call that again")
    edited = Sweep.load(other_file or sweep.path, sweep.folder)
    old, new = (each.file.model_dump() for each in (sweep, edited))
    changed = [key for key in SweepFile.model_fields if old[key] != new[key]]
    fixed = [key for key in changed if key not in (*LIVE_KEYS, "description")]
    if fixed or edited.launch.groups != sweep.launch.groups:
        what = fixed[0] if fixed else "the nesting of parameters"
        raise InputError(
            f"{what} has changed, but only {', '.join(LIVE_KEYS)} can while a sweep runs; undo "
            "that, or stop the sweep and run it again"
        )
    # Earlier results are in the journal already, and their files may be on another machine.
    keywords = edited.keywords.without_sources()
    return replace(sweep, file=edited.file, space=edited.space, keywords=keywords), changed


def check_new_parameters(study: Study, before: Sweep, after: Sweep) -> None:
    """Refuse a new parameter that would exclude earlier results for lack of a default."""
    starts = StartingPoints(after.space, after.keywords)
    new_names = set(after.space.names) - set(before.space.names) - starts.known_defaults.keys()
    kept = (t for t in study.trials if t.applies and (t.value is not None or t.unfinished))
    for trial in kept if new_names else ():
        try:
            given = given_settings(after.space, plain(trial.config), by_name=True)
        except InputError:  # another edit excludes it
            continue
        if starts.read_params(after.space.params(given)) is None:
            missing = sorted(new_names - after.space.params(given).keys())
            if missing:
                raise InputError(
                    f"parameters.{missing[0]} is new, so earlier trials have no value for it; add "
                    "default: with the value that they ran with"
                )


def left_out(optimizer: Optimizer) -> list[str]:
    """What today's space does not hold, in words."""
    study = optimizer.results
    counts = {
        f"of the {len(study.by_id):,} trials": len(study.outside_space),
        "of the trials that were asked for": optimizer.backlog.outside_space,
    }
    return [
        f"the space leaves out {count:,} {which}, until it is widened again"
        for which, count in counts.items()
        if count
    ]
