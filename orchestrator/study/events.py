"""Everything that can happen in a sweep. ``event_format`` gives the stored form."""

from dataclasses import dataclass, field
from time import time as now
from typing import Any

from grovetune.study.goal import Metrics

# A run declares the lowest format that reads it correctly. Format 2 adds superseded trials.
BASE_FORMAT, FORMAT = 1, 2


@dataclass(kw_only=True)
class Event:
    time: float = field(default_factory=lambda: round(now(), 3))


@dataclass(kw_only=True)
class RunBegan(Event):
    format: int = BASE_FORMAT
    goal: dict[str, Any]
    space: dict[str, Any]
    parameter_constraints: list[str]
    strategy: str
    budget: int | None = None
    defaults: dict[str, Any] | None = None
    acquisition: str | None = None
    options: dict[str, Any] | None = None
    seed: int | str | None = None  # as text if it is over 63 bits
    noisy: bool = False
    max_steps: float | None = None
    budget_seconds: float | None = None
    related: list[dict[str, Any]] | None = None
    name: str | None = None
    code: str | None = None  # a fingerprint of what trials run
    dots_nest: bool = False  # whether the program takes a.b=1 to mean {a: {b: 1}}, as Hydra does
    samples: int | None = None  # Tune's num_samples
    hidden_objects: dict[str, Any] | None = None  # labels, by the stand-ins in earlier runs
    repeats: int | None = None
    launch: dict[str, Any] | None = None  # where we ran the trials ourselves: how, and from what
    request: str | None = None  # the key of the reload that began it, in mid-run
    partial_defaults: dict[str, Any] | None = None  # if only some parameters have a default
    version: dict[str, Any] | None = None  # of code and data; only its id if stored earlier
    # Set if earlier trials ran incompatible code: the ids of those that leave the sweep.
    superseded: list[int] | None = None

    @property
    def known_defaults(self) -> dict[str, Any]:
        return self.defaults or self.partial_defaults or {}


@dataclass(kw_only=True)
class TrialStarted(Event):
    id: int
    params: dict[str, Any]
    source: str
    region: str | None = None
    tag: str | None = None
    from_step: float | None = None  # of the checkpoint that it goes on from
    seed: int | None = None
    repeat_of: int | None = None
    request: str | None = None  # the key of the one that asked for it


@dataclass(kw_only=True)
class WentBack(Event):
    id: int
    step: float | None = None  # the last that stands, if any does


@dataclass(kw_only=True)
class FolderPlaced(Event):
    """With no ``path``, the trial's folder has been removed."""

    id: int
    path: str | None = None
    node: str | None = None  # its address, unless the path is a shared one
    node_id: str | None = None
    in_results: bool | None = None
    stored: str | None = None  # the URI of a copy
    upload_pending: bool | None = None  # the final upload to storage failed, and must be retried


@dataclass(kw_only=True)
class SeedsDropped(Event):
    id: int


@dataclass(kw_only=True)
class Requested(Event):
    key: str
    action: str
    id: int | None = None
    params: dict[str, Any] | None = None
    ids: list[int] | None = None  # to confirm
    repeats: int | None = None


@dataclass(kw_only=True)
class ValuesDrawn(Event):
    id: int
    values: dict[str, Any]  # of each sample_from, by its stand-in


@dataclass(kw_only=True)
class Reported(Event):
    id: int
    step: float | None = None
    metrics: Metrics
    unread: dict[str, str] | None = None  # what stood where a needed number should
    texts: dict[str, str] | None = None
    node: str | None = None
    began: float | None = None
    position: float | None = None  # the trial's own count, where its steps are counted for it
    origin: str | None = None  # "ATTEMPT_TOKEN:INDEX", which identifies a report that is replayed


@dataclass(kw_only=True)
class TrialLost(Event):
    id: int
    node_id: str | None = None
    needs_whole_gpu: bool | None = None  # it ran out of memory on a shared GPU


@dataclass(kw_only=True)
class TrialEnded(Event):
    id: int
    status: str
    cause: str | None = None
    metrics: Metrics
    texts: dict[str, str] | None = None
    error: str | None = None
    reason: str | None = None  # why our rule stopped it
    curve: list[Any] | None = None
    repeats: list[float] | None = None  # the first objective in each run that it is the mean of
    node: str | None = None
    began: float | None = None


@dataclass(kw_only=True)
class FellBack(Event):
    counts: dict[str, int]


@dataclass(kw_only=True)
class RunChanged(Event):
    nodes: int | None = None
    slots: int | None = None
    reason: str | None = None  # why it ended
