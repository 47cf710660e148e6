"""Decides which version of the code and data a run uses, and what becomes of earlier results."""

import json
import logging
import os
import shutil
import site
from dataclasses import replace
from pathlib import Path
from typing import Any

from grovetune.errors import InputError
from grovetune.space.description import describe
from grovetune.study.events import FORMAT, RunBegan
from grovetune.study.study import Study
from grovetune.study.trial import TRIALS
from grovetune.sweepfile import call
from grovetune.sweepfile.definition import Sweep
from grovetune.trials.launch import ENTRY_KEYS
from grovetune.versions.snapshot import SNAPSHOTS, Snapshot, hash_bytes, list_packages, run_git
from grovetune.versions.sources import find_sources, split_words
from grovetune.views.words import counted

log = logging.getLogger("grovetune")

MAX_NAMED_CHANGES = 10
MAX_STORED_FUNCTION_BYTES = 200 << 20  # of a pickled function, with its data


def check_version(
    sweep: Sweep, output_directory: Path, study: Study
) -> tuple[str | None, list[str]]:
    """Return the policy that applies, and what has changed since the latest run.

    Raises ``InputError`` if that policy cannot be followed, or if one is needed and none is given.
    """
    run, previous = _find_previous(study)
    if previous:
        changes = _find_changes(sweep, previous, Snapshot(output_directory, previous))
    else:  # a release without snapshots stored only a fingerprint of the command and its scripts
        changes = [_describe_entry(sweep)] if run and run.code != sweep.code else []
    policy = _get_policy(sweep, has_snapshot=bool(previous)) if changes else None
    if policy == "snapshot":
        _check_snapshot(sweep, output_directory, previous, changes)
    if policy or not changes:
        return policy, changes
    own = (trial for trial in study.trials if trial.source != "added" and not trial.superseded)
    if count := sum(trial.status == "completed" or study.is_full_length(trial) for trial in own):
        meanings = {
            "keep": "the results remain valid",
            "related": "they only guide the search of the new code",
            "snapshot": "continue with the stored code",
        }
        unavailable = ["related"] * sweep.requests_only + ["snapshot"] * (not previous)
        options = [
            f"\n  {_format_option(sweep, k)}: {v}"
            for k, v in meanings.items()
            if k not in unavailable
        ]
        raise InputError(
            f"the code or data has changed since {counted(count, 'trial')} in {output_directory} "
            f"completed: {_join(changes)}. Undo that, use another output directory, or give one "
            f"of:{''.join(options)}"
        )
    return policy, changes


def resolve_version(sweep: Sweep, output_directory: Path, study: Study) -> dict[str, Any]:
    """Return the fields of the next ``RunBegan``, and store a snapshot of any new version."""
    policy, changes = check_version(sweep, output_directory, study)
    run, previous = _find_previous(study)
    if policy == "snapshot" and run and previous:
        log.warning(
            "note: running snapshot %s, without the changes to %s.", previous["id"], _join(changes)
        )
        return {"version": {"id": previous["id"]}, "code": run.code}
    fields = {
        "version": _store_version(sweep, output_directory, study, previous),
        "code": sweep.code,
    }
    if not changes or policy == "keep" or not study.by_id:
        return fields
    ended = [trial for trial in study.trials if not (trial.superseded or trial.unfinished)]
    if policy == "related":
        log.warning(
            "note: %s from before the changes to %s will only guide the search.",
            counted(len(ended), "result"), _join(changes),
        )  # fmt: skip
    else:  # failed trials run again, but a stopped one's value is the old code's
        ended = [trial for trial in ended if trial.source != "added" and trial.value is not None]
    return fields | {"superseded": [trial.id for trial in ended], "format": FORMAT}


def _find_previous(study: Study) -> tuple[RunBegan | None, dict[str, Any] | None]:
    """Return the latest run that ran known code, and its version if it stored one."""
    run = next((run for run in reversed(study.runs) if run.version or run.code), None)
    version = study.versions[run.version["id"]] if run and run.version else None
    return run, version if version and "files" in version else None


def pin_version(sweep: Sweep, output_directory: Path, study: Study) -> Sweep:
    """Return ``sweep`` with a launch that runs the version of the journal's latest run."""
    if not (stored := study.runs[-1].version):
        return sweep
    version = study.versions[stored["id"]]
    snapshot = Snapshot(output_directory, version)
    if (
        sweep.function_digest
        and sweep.function_digest.digests != version["function"]
        and not sweep.origin
    ):
        shutil.copyfile(snapshot.path / call.OBJECTIVE_FILE, sweep.modules[0] / call.OBJECTIVE_FILE)
    source = str(snapshot.source) if snapshot.exists() and not sweep.origin else None
    entry = ENTRY_KEYS.to_attributes(version["entry"])
    launch = replace(sweep.launch, version=version["id"], snapshot=source, **entry)
    return replace(sweep, launch=launch)


def _get_policy(sweep: Sweep, has_snapshot: bool) -> str | None:
    """Nobody is there to decide when Slurm requeues a job, whatever its first start was told."""
    is_requeued = os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")
    return "snapshot" if is_requeued and has_snapshot else sweep.on_code_change


def _describe_entry(sweep: Sweep) -> str:
    if sweep.function_digest:
        return "the function's code"
    launch = sweep.launch
    return f"{launch.function or launch.program or ' '.join(launch.command)}, or its command"


def _find_changes(sweep: Sweep, previous: dict[str, Any], snapshot: Snapshot) -> list[str]:
    changes = snapshot.find_changes(sweep.folder)
    if ENTRY_KEYS.encode(sweep.launch) != previous["entry"]:
        changes.append("the command")
    before, now = (
        previous["function"],
        sweep.function_digest.digests if sweep.function_digest else {},
    )
    changes += [name for name in now if name in before and now[name] != before[name]]
    if before.keys() != now.keys() and not changes:
        changes.append("the function")
    if (data_version := sweep.file.data_version) != previous["data_version"]:
        changes.append(f"data_version ({previous['data_version']!r} to {data_version!r})")
    return changes


def _check_snapshot(
    sweep: Sweep, output_directory: Path, previous: dict[str, Any] | None, changes: list[str]
) -> None:
    snapshot = previous and Snapshot(output_directory, previous)
    digest, problem = sweep.function_digest, None
    if not (previous and snapshot and snapshot.exists()):
        problem = f"{output_directory} has no snapshot of the earlier code"
    elif sweep.file.data_version != previous["data_version"]:
        problem = "a snapshot holds no data"
        changes = changes[-1:]
    elif bool(digest) != bool(previous["function"]):
        problem = "only one of the two versions is a function that was passed to optimize"
    elif digest and digest.digests != previous["function"]:
        if not (snapshot.path / call.OBJECTIVE_FILE).exists():
            problem = f"the function and its data were over {MAX_STORED_FUNCTION_BYTES >> 20} MiB"
        elif previous["space"] != _hash_json(describe(sweep.space.template)):
            problem = "the stored function is bound to another space"
    if problem:
        raise InputError(
            f"the snapshot cannot be run, because {problem}. Undo the changes to {_join(changes)}, "
            f"or give {_format_option(sweep, 'keep')} or {_format_option(sweep, 'related')}"
        )


def _store_version(
    sweep: Sweep, output_directory: Path, study: Study, previous: dict[str, Any] | None
) -> dict[str, Any]:
    digest, launch, space = sweep.function_digest, sweep.launch, describe(sweep.space.template)
    outputs = (
        [*previous["outputs"], *Snapshot(output_directory, previous).find_outputs()]
        if previous
        else []
    )
    excluded = [sweep.path, output_directory / TRIALS, output_directory / SNAPSHOTS, *sweep.modules]
    excluded += [sweep.folder / name for name in outputs] + list(sweep.untracked_files)
    excluded += [Path(sweep.storage)] if sweep.storage else []
    arguments = [launch.function or "", launch.program, *launch.command] if not digest else []
    words = {word for text in _find_texts(space) for word in split_words(text)}
    ignored = run_git(sweep.folder, "ls-files", "-z", "-c", "-i", "--exclude-standard", ":/") or ""
    sources = find_sources(
        sweep.folder, [each for each in arguments if not each.startswith("${")],
        words | (digest.words if digest else set()), _list_import_paths(sweep), excluded,
        [sweep.folder / name for name in ignored.split("\0") if name],
    )  # fmt: skip
    if previous:
        written = Snapshot(output_directory, previous).read_written_files()
        outputs += sorted(written & (sources.keys() - previous["files"].keys()))
        sources = {name: data for name, data in sources.items() if name not in outputs}
    files = {name: hash_bytes(data) for name, data in sources.items()}
    identity = {
        "entry": ENTRY_KEYS.encode(launch), "function": digest.digests if digest else {},
        "data_version": sweep.file.data_version, "files": files,
    }  # fmt: skip
    # A version keeps its id when one of its files turns out to be output.
    known = previous and previous | {
        "files": {k: v for k, v in previous["files"].items() if k not in outputs}
    }
    is_same = known and all(known[key] == value for key, value in identity.items())
    version: dict[str, Any] = {"id": known["id"] if known and is_same else _hash_json(identity)[:8]}
    if "files" not in study.versions.get(version["id"], ()):
        commit = run_git(sweep.folder, "rev-parse", "HEAD")
        is_dirty = bool(
            commit and run_git(sweep.folder, "status", "--porcelain", "--untracked-files=no")
        )
        version |= identity | {
            "commit": commit and commit.strip(), "is_dirty": is_dirty, "outputs": outputs,
            "space": _hash_json(space),
        }  # fmt: skip
    if not (snapshot := Snapshot(output_directory, version)).exists():
        pickled = [each / call.OBJECTIVE_FILE for each in sweep.modules]
        extras = {p.name: p for p in pickled if p.stat().st_size <= MAX_STORED_FUNCTION_BYTES}
        snapshot.write(sweep.folder, sources, extras)
    return version | _record_packages(sweep, study)


def _list_import_paths(sweep: Sweep) -> list[Path]:
    """A function that was passed to ``optimize`` has its caller's. Other trials inherit none."""
    if sweep.function_digest:
        return call.own_folders()
    python_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [*(sweep.folder / each for each in python_path if each), *_list_editable_paths()]


def _list_editable_paths() -> list[Path]:
    """Return the directories that ``.pth`` files add, as those of editable installs do."""
    directories = [*site.getsitepackages(), site.getusersitepackages()]
    files = (file for directory in directories for file in Path(directory).glob("*.pth"))
    lines = (line for file in files for line in file.read_text(errors="replace").splitlines())
    return [Path(line) for line in lines if os.path.isabs(line) and os.path.isdir(line)]


def _record_packages(sweep: Sweep, study: Study) -> dict[str, Any]:
    """They are stored with the first run, and with each run in which they differ."""
    now = list_packages(sweep.launch.interpreter)
    stored = (
        run.version["packages"]
        for run in reversed(study.runs)
        if "packages" in (run.version or ()) and run.version
    )
    before = next(stored, None)
    upgraded = [f"{k} {v} to {now[k]}" for k, v in (before or {}).items() if now.get(k, v) != v]
    if upgraded:
        log.warning("note: packages have changed since the last run: %s.", _join(upgraded))
    return {} if now == before else {"packages": now}


def _find_texts(node: Any) -> list[str]:
    """Return the constants and options of a described space, which may name modules or files."""
    if isinstance(node, dict) and node.keys() == {"number"}:
        return []
    items = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return (
        [node] if isinstance(node, str) else [text for item in items for text in _find_texts(item)]
    )


def _hash_json(value: Any) -> str:
    return hash_bytes(json.dumps(value, sort_keys=True).encode())


def _format_option(sweep: Sweep, policy: str) -> str:
    return (
        f"--on-code-change {policy}" if sweep.caller == "command" else f"on_code_change={policy!r}"
    )


def _join(names: list[str]) -> str:
    omitted = len(names) - MAX_NAMED_CHANGES
    return ", ".join(names[:MAX_NAMED_CHANGES]) + (f" and {omitted:,} more" if omitted > 0 else "")
