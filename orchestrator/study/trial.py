"""One evaluation of one config, and the states that it may pass through."""

import math
import os
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from grovetune.space.space import Space
from grovetune.space.values import DRAWN_LATER, filled
from grovetune.study.events import FolderPlaced, Reported
from grovetune.study.goal import Metrics

TRIALS = "trials"  # the folder of their folders, beside the journal

Curve = list[tuple[float, float | None]]  # steps, and the first objective at each


class Cause(StrEnum):
    """Why a trial ended. Whoever saw it end says so; nothing works it out afterwards."""

    FINISHED = "finished"
    RULE = "rule"
    DIVERGED = "diverged"  # and so was stopped by our rule
    TIME_LIMIT = "time_limit"
    KILLED = "killed"
    FAILED = "failed"
    LOST = "lost"  # final only once it has happened too often


@dataclass(frozen=True)
class Ending:
    """What whoever ran a trial saw of its end."""

    cause: Cause
    error: str | None = None
    names_seen: list[str] = field(default_factory=list)  # in its output, with numbers
    log_tail: str = ""
    needs_whole_gpu: bool = False  # with cause LOST: it ran out of memory on a shared GPU


STATUS_AFTER = {
    Cause.FINISHED: "completed",
    Cause.RULE: "stopped",
    Cause.DIVERGED: "stopped",
    Cause.TIME_LIMIT: "stopped",
    Cause.KILLED: "killed",
    Cause.FAILED: "failed",
    Cause.LOST: "failed",
}
ENDED = ("completed", "stopped", "killed", "failed")
UNFINISHED = ("running", "lost")  # a lost trial waits to be run again
NEXT_STATUSES = {
    "running": {*UNFINISHED, *ENDED},
    "lost": {"running", "stopped", "killed", "failed"},
    "failed": {"running"},
    "killed": {"running"},
    "completed": set(),
    "stopped": set(),
}


@dataclass(eq=False)
class Trial:
    id: int
    params: dict[str, Any]  # the active parameters, by dotted name
    space: Space = field(repr=False)
    source: str = "model"  # or default, given, added, design, fallback, repeat, confirm
    region: str = ""  # the leaf that proposed it
    status: str = "running"
    cause: str | None = None
    value: Any = None  # a float, a tuple for several objectives, or None without a result
    metrics: Metrics = field(default_factory=dict)  # until it ends, the latest of each
    texts: dict[str, str] = field(default_factory=dict)  # reported with its result
    feasible: bool = False
    error: str | None = None
    stop_reason: str | None = None
    curve: Curve = field(default_factory=list, repr=False)
    # The goal's other metrics, as they stood at each point of the curve.
    other_curves: dict[str, list[float | None]] = field(default_factory=dict, repr=False)
    first_step_seconds: float = field(default=0.0, repr=False)
    last_step_seconds: float | None = field(default=None, repr=False)  # if its report said
    reports: list[Reported] = field(default_factory=list, repr=False)  # until it ends
    repeats: list[float] = field(default_factory=list, repr=False)
    # Of its worker, since it last got further: the id of each one's node, if that is known.
    losses: list[str | None] = field(default_factory=list, repr=False)
    furthest_lost: float = field(default=-math.inf, repr=False)  # the step
    attempts: int = field(default=1, repr=False)
    resumed_after: float = field(default=0.0, repr=False)  # seconds of earlier attempts
    seed: int | None = None
    repeat_of: int | None = None  # the trial whose config it runs under another seed
    seeds_dropped: bool = field(default=False, repr=False)  # of the config that it ran first
    request: str | None = field(default=None, repr=False)  # the key, if someone asked for it
    wanted: str | None = field(default=None, repr=False)  # "kill" or "retry", until that is done
    place: FolderPlaced | None = field(default=None, repr=False)
    results_folder: Path | None = field(default=None, repr=False)  # if trials have folders
    started: float = 0.0  # seconds since the epoch
    finished: float | None = None
    node: str = ""
    tag: str = ""  # Tune's id for it
    drawn: dict[str, Any] = field(default_factory=dict, repr=False)
    applies: bool = True  # False if the space no longer holds it, or if it is superseded
    superseded: bool = field(default=False, repr=False)  # by a change of code or data
    version: str | None = None  # the id of the code and data that its latest attempt ran
    run_index: int = field(default=0, repr=False)  # of the run that started its latest attempt
    # The highest stored report index for each attempt token, until it ends.
    report_indices: dict[str, int] = field(default_factory=dict, repr=False)
    # The tokens of attempts whose reports a start from scratch has discarded.
    discarded_attempts: frozenset[str] = field(default=frozenset(), repr=False)
    # Distinguishes its files from those of other trials or versions that had the same id.
    directory_token: str = field(default="", repr=False)
    owns_directory: bool = field(default=False, repr=False)  # an attempt has run under that token
    directory_removed: bool = field(default=False, repr=False)  # by keep_best
    # The directory of a completed rerun of its config, which replaces a missing one of its own.
    rerun_location: FolderPlaced | None = field(default=None, repr=False)
    needs_whole_gpu: bool = field(default=False, repr=False)

    @property
    def unfinished(self) -> bool:
        return self.status in UNFINISHED

    @property
    def seconds(self) -> float:
        """How long it ran, or until its latest report."""
        until = self.finished or (self.reports[-1].time if self.reports else self.started)
        return max(round(until - self.started, 3), 0.0 if self.finished else self.resumed_after)

    @property
    def fresh_seed(self) -> int | None:
        """A rerun's seed, which takes the place of any parameter that is one."""
        return None if self.repeat_of is None else self.seed

    @property
    def fruitless_losses(self) -> list[str | None]:
        """Losses that it has got further since are no fault of its own."""
        return [] if self.curve and self.curve[-1][0] > self.furthest_lost else self.losses

    @property
    def trial_dir(self) -> Path | None:
        """Its folder, if it has saved anything and that is within this machine's reach."""
        if not (location := self.checkpoint_location):
            return None
        own = self.results_folder and self.results_folder / TRIALS / str(location.id)
        shared = not location.node and location.path
        return next((Path(p) for p in (own, shared) if p and os.path.isdir(p)), None)

    @property
    def checkpoint_location(self) -> FolderPlaced | None:
        """Its own directory or a rerun's. Without a ``path``, that can only be in the results."""
        if self.source == "added" or self.directory_removed:
            return self.rerun_location
        return self.place or (FolderPlaced(id=self.id, time=0) if self.owns_directory else None)

    @property
    def whereabouts(self) -> str | None:
        """Its folder, wherever that is: a path, a URI or ``NODE:PATH``."""
        if (here := self.trial_dir) or not (location := self.checkpoint_location):
            return str(here) if here else None
        return location.stored or ":".join(filter(None, (location.node, location.path))) or None

    @property
    def pace(self) -> float:
        """Seconds a step, leaving out the time to start and to save. NaN if unknown."""
        steps = self.curve[-1][0] - self.curve[0][0] if self.curve else 0
        seconds = self.last_step_seconds or self.seconds
        return max(seconds - self.first_step_seconds, 0) / steps if steps else math.nan

    @cached_property
    def config(self) -> dict[Any, Any]:
        config = self.space.config(self.space.settings_of(self.params))
        config = self.space.reseeded(config, self.fresh_seed)
        return filled(config, DRAWN_LATER, self.drawn) if self.drawn else config

    def forget_config(self) -> None:
        """Have ``config`` built afresh from ``params`` when it is next read."""
        vars(self).pop("config", None)
