"""A sweep's state, which only its events can change. Needs neither Ray nor torch."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from grovetune.errors import JournalError
from grovetune.space.description import template_from
from grovetune.space.space import Space
from grovetune.study.carry_over import CarryOver
from grovetune.study.events import (
    Event,
    FellBack,
    FolderPlaced,
    Reported,
    Requested,
    RunBegan,
    RunChanged,
    SeedsDropped,
    TrialEnded,
    TrialLost,
    TrialStarted,
    ValuesDrawn,
    WentBack,
)
from grovetune.study.goal import GOAL_KEYS, Goal
from grovetune.study.journal_file import decode, journal_path
from grovetune.study.reports import add_report, go_on_from
from grovetune.study.requests import Requests
from grovetune.study.seeds import SeedGroups
from grovetune.study.trial import ENDED, NEXT_STATUSES, UNFINISHED, Cause, Trial

# For results stored without one.
_CAUSE_OF = {"completed": Cause.FINISHED, "stopped": Cause.RULE, "failed": Cause.FAILED}
UNBUDGETED = ("added", "confirm")  # sources


class Study:
    space: Space
    goal: Goal
    groups: SeedGroups

    def __init__(self) -> None:
        self.runs: list[RunBegan] = []  # each start or resume
        self.state = RunChanged(time=0)  # the driver's latest word on itself and its cluster
        self.last_reason: str | None = None  # why the latest run that ran anything ended
        self.counts: Counter[str] = Counter()  # of trials by status, leaving out the UNBUDGETED
        self.requests = Requests()
        self.fallbacks: Counter[str] = Counter()
        self.seconds_spent = 0.0  # by trials and attempts that are over
        self.by_id: dict[int, Trial] = {}
        self.path: Path | None = None
        self._starts: dict[int, tuple[int, TrialStarted]] = {}  # each trial's run, and its event
        self._causes: Counter[str | None] = Counter()  # of the trials that the space holds
        self._leaders: dict[str | None, Trial] = {}  # by cause
        self._group_roots: dict[int, int] = {}  # by the id of a first seed whose start is missing
        self.versions: dict[str, dict[str, Any]] = {}  # of code and data, by id

    @classmethod
    def open(cls, place: str | os.PathLike[str]) -> Self:
        """Read the sweep in a folder, or a journal file."""
        study = cls()
        study.path = path = journal_path(place)
        try:
            study.replay(decode(path.read_bytes(), path))
        except OSError as error:
            raise JournalError(
                f"cannot read {path}: {error.strerror}; name a sweep's folder"
            ) from None
        if not study.runs:
            raise JournalError(f"{path} is empty; run the sweep first")
        return study

    @classmethod
    def excerpt(cls, path: Path, events: Iterable[Event], causes: Counter[str | None]) -> Self:
        """Of only some trials. ``causes`` counts how all of them ended."""
        study = cls()
        study.path = path
        study.replay(events)
        study._causes = causes
        study._group()
        return study

    @property
    def key(self) -> str:
        """A name that no other sweep has, for its files outside its own folder."""
        first = self.runs[0]
        mark = hashlib.sha256(f"{first.time} {first.seed} {first.space}".encode()).hexdigest()
        return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(first.time))}-{mark[:8]}"

    @property
    def trials(self) -> list[Trial]:
        return list(self.by_id.values())

    @property
    def finished(self) -> int:
        """How many trials have ended, of those that count toward a budget."""
        return sum(self.counts[status] for status in ENDED)

    @property
    def completed(self) -> list[Trial]:
        """The trials that ran to their end, in today's space."""
        return [trial for trial in self.trials if trial.status == "completed" and trial.applies]

    @property
    def outside_space(self) -> list[Trial]:
        """The trials that an edit of the space excludes. A wider space may include them again."""
        return [trial for trial in self.trials if not (trial.applies or trial.superseded)]

    @property
    def full_length(self) -> list[Trial]:
        """The trials that may be an answer. One stands for all the seeds of its config."""
        if self.groups.in_use:
            return self.groups.means
        return [t for t in self.trials if t.source != "confirm" and self.is_full_length(t)]

    @property
    def leader(self) -> Trial | None:
        """The best of those that is feasible, by the first objective."""
        if self.groups.in_use:
            return self.groups.leader
        leaders = filter(None, map(self._leaders.get, self._full_length_causes))
        return min(leaders, key=self.order, default=None)

    def is_full_length(self, trial: Trial) -> bool:
        return self._has_result(trial, self._full_length_causes)

    def order(self, trial: Trial) -> tuple[float, int]:
        """Lower is better. A tie goes to the earlier trial, whichever ended first."""
        return self.goal.first(trial.metrics), trial.id

    def check(self, event: Event) -> None:
        """Refuse an event that would take a trial to a status that cannot follow its own."""
        match event:
            case TrialEnded():
                status = event.status
            case TrialStarted() | TrialLost():
                status = "lost" if isinstance(event, TrialLost) else "running"
            case _:
                return
        trial = self.by_id.get(event.id)
        if status not in (NEXT_STATUSES[trial.status] if trial else ["running"]):
            now = trial.status if trial else "unknown"
            raise JournalError(f"trial {event.id} is {now}, so it cannot become {status}")

    def replay(self, events: Iterable[Event], space: Space | None = None) -> None:
        """Take in any events. ``space`` is the latest run's live one, with its real objects."""
        for event in events:
            if isinstance(event, RunBegan):
                self._begin_run(event)
            else:
                self._change(event)
        if self.runs:
            run = self.runs[-1]
            self.space = space or Space(template_from(run.space), run.parameter_constraints)
            self._settle()

    def apply(self, event: Event) -> None:
        """Take in one event of the run that is going on."""
        before = self.by_id.get(getattr(event, "id", -1))
        changes_status = isinstance(event, TrialStarted | TrialLost | TrialEnded)
        had_time_limited_results = self._counts_time_limit
        if before and changes_status:
            self._count(before, -1)
        if (trial := self._change(event)) and changes_status:
            self._count(trial, 1)
        if self._counts_time_limit != had_time_limited_results:
            self._group()
        elif trial and (changes_status or isinstance(event, FolderPlaced)):
            # A group's mean is a copy of its first trial, including that trial's directories.
            is_rerun = trial.source == "confirm" and trial.repeat_of is not None
            self._join_group(self.by_id.get(trial.repeat_of or 0, trial) if is_rerun else trial)

    def list_potential_answers(self) -> list[Trial]:
        """Return ``full_length`` under the opposite rule for trials that reach their time limit.

        They count as full-length only while they are the majority, which can change.
        """
        if not self._causes[Cause.TIME_LIMIT]:
            return []
        causes = set(self._full_length_causes) ^ {Cause.TIME_LIMIT}
        groups = SeedGroups(self.runs, self.space, self.goal, lambda t: self._has_result(t, causes))
        for trial in (trial for trial in self.by_id.values() if trial.source != "confirm"):
            groups.note(trial)
        return groups.means

    def _has_result(self, trial: Trial, causes: Collection[Cause]) -> bool:
        return trial.cause in causes and trial.applies and not self.goal.fault(trial.metrics)

    @property
    def _counts_time_limit(self) -> bool:
        """Where most trials train until their time limit, that limit is what ends a whole one."""
        return self._causes[Cause.TIME_LIMIT] > self._causes[Cause.FINISHED]

    @property
    def _full_length_causes(self) -> list[Cause]:
        usual = self._counts_time_limit
        # A run that has diverged has its best step behind it, so stopping it changed nothing.
        by_best = self.goal.score == "best" and len(self.goal.metrics) == 1
        return [Cause.FINISHED, *[Cause.TIME_LIMIT] * usual, *[Cause.DIVERGED] * by_best]

    def _begin_run(self, run: RunBegan) -> None:
        self.runs.append(run)
        self.goal, self.state = GOAL_KEYS.decode(run.goal), RunChanged(time=run.time)
        if run.version:
            self.versions[run.version["id"]] = run.version | self.versions.get(
                run.version["id"], {}
            )
        if run.superseded is None:
            return
        self.seconds_spent, superseded_ids = 0.0, set(run.superseded)
        for trial in self.by_id.values():
            trial.superseded |= trial.id in superseded_ids
            if not trial.superseded:  # it may run again, but not from the old code's checkpoint
                trial.directory_token, trial.owns_directory, trial.place = (
                    str(run.time),
                    False,
                    None,
                )
                if trial.unfinished:
                    go_on_from(trial, None, [], self.goal, run.time)

    def _change(self, event: Event) -> Trial | None:
        trial = self.by_id.get(getattr(event, "id", -1))
        match event:
            case Reported() if trial:
                trial.owns_directory = True
                if event.origin:
                    token, _, index = event.origin.partition(":")
                    trial.report_indices[token] = int(index)
                    if token in trial.discarded_attempts:  # it rewound itself, and continues
                        trial.discarded_attempts -= {token}
                add_report(trial, event, self.goal)
            case TrialStarted():
                trial = self._start(event, trial)
            case TrialEnded() if trial:
                self._end(trial, event)
            case TrialLost() if trial:
                self._lose(trial, event)
            case WentBack() if trial:
                if event.step is None:
                    trial.discarded_attempts |= frozenset(trial.report_indices)
                self.seconds_spent += trial.seconds
                go_on_from(trial, event.step, trial.reports, self.goal, event.time)
                self.seconds_spent -= trial.seconds
            case FolderPlaced() if trial:
                trial.place, trial.owns_directory = event if event.path else None, True
                trial.directory_removed = not event.path
                self._link_rerun(trial)
            case SeedsDropped() if trial:
                trial.seeds_dropped = True
            case Requested():
                # The user may have deleted a damaged line that started one of these trials.
                known_ids = event.ids and [each for each in event.ids if each in self.by_id]
                self.requests.note(replace(event, ids=known_ids), trial)
                if trial and event.action == "retry":
                    trial.request = trial.request or event.key
            case ValuesDrawn() if trial:
                trial.drawn = event.values
                trial.forget_config()
            case RunChanged():
                self.state, self.last_reason = event, event.reason
            case FellBack():
                self.fallbacks.update(event.counts)
        return trial

    def _start(self, event: TrialStarted, earlier: Trial | None) -> Trial:
        # During a replay there is no space yet; _settle gives each trial its own.
        space: Any = vars(self).get("space")
        trial = Trial(event.id, event.params, space, event.source, event.region or "")
        trial.tag, trial.started = event.tag or "", event.time
        trial.seed, trial.repeat_of, trial.request = event.seed, event.repeat_of, event.request
        run, trial.run_index = self.runs[-1], len(self.runs) - 1
        trial.results_folder = self.path.parent if self.path and run.launch else None
        trial.version = run.version["id"] if run.version and event.source != "added" else None
        trial.directory_token = str(event.time)
        if event.source == "repeat" and event.repeat_of is not None:
            if event.repeat_of not in self.by_id:
                self._group_roots.setdefault(event.repeat_of, event.id)
            trial.repeat_of = self._group_roots.get(event.repeat_of, event.repeat_of)
        if earlier:
            self._start_again(earlier, trial, event)
        elif event.request:
            self.requests.met_by(event)
        # One that a reload has left outside the space goes on in the space that it began in.
        if earlier and event.params == self._starts[event.id][1].params:
            return earlier
        self._starts[event.id] = len(self.runs) - 1, event
        return self.by_id.setdefault(event.id, trial)

    def _start_again(self, earlier: Trial, trial: Trial, event: TrialStarted) -> None:
        """The earlier object is changed, as whoever holds it must see that it runs again."""
        lasting = ["repeat_of", "seeds_dropped", "request", "place", "space", "applies"]
        lasting += ["directory_token", "owns_directory", "report_indices", "needs_whole_gpu"]
        lasting += ["discarded_attempts"]
        if earlier.unfinished:
            lasting += ["losses", "furthest_lost", "wanted"]
            self.seconds_spent += earlier.seconds
        lasting += ["drawn"] * (event.tag == earlier.tag) + ["seed"] * (event.seed is None)
        vars(trial).update({name: getattr(earlier, name) for name in lasting})
        trial.attempts = earlier.attempts + 1
        go_on_from(trial, event.from_step, earlier.reports, self.goal, event.time)
        self.seconds_spent -= trial.seconds
        earlier.forget_config()
        vars(earlier).update(vars(trial))

    def _lose(self, trial: Trial, event: TrialLost) -> None:
        trial.status, trial.losses = "lost", [*trial.fruitless_losses, event.node_id]
        trial.needs_whole_gpu |= bool(event.needs_whole_gpu)
        if trial.curve:
            trial.furthest_lost = max(trial.curve[-1][0], trial.furthest_lost)

    def _end(self, trial: Trial, event: TrialEnded) -> None:
        trial.status, trial.cause = event.status, event.cause or _CAUSE_OF[event.status]
        trial.metrics, trial.error, trial.finished = event.metrics, event.error, event.time
        trial.node, trial.started = event.node or trial.node, event.began or trial.started
        trial.repeats, trial.value, trial.wanted = event.repeats or [], None, None
        trial.owns_directory |= event.node is not None
        if "running" not in NEXT_STATUSES[trial.status]:
            trial.reports, trial.report_indices = [], {}
        self._link_rerun(trial)
        trial.stop_reason, trial.texts = event.reason, event.texts or {}
        self.seconds_spent += 0 if trial.source == "added" else trial.seconds
        if event.cause is None:  # such journals stored few reports, and the curve only here
            trial.curve = [(step, value) for step, value in event.curve or ()]
        trial.forget_config()  # the trial may have changed its copy
        metrics = map(trial.metrics.get, self.goal.metrics)
        values = tuple(None if value is None else float(value) for value in metrics)
        if trial.status != "failed" and values[0] is not None:
            trial.value = values[0] if len(values) == 1 else values

    def _link_rerun(self, rerun: Trial) -> None:
        """A confirmed trial refers to a rerun's directory: the first to complete or, failing that,
        the first to reach its time limit."""
        if rerun.source != "confirm" or rerun.cause not in (Cause.FINISHED, Cause.TIME_LIMIT):
            return
        if confirmed := self.by_id.get(-1 if rerun.repeat_of is None else rerun.repeat_of):
            linked = confirmed.rerun_location and self.by_id[confirmed.rerun_location.id]
            is_first_completed = linked and linked.cause != rerun.cause == Cause.FINISHED
            if not linked or linked is rerun or is_first_completed:
                confirmed.rerun_location = rerun.checkpoint_location
                confirmed.results_folder = confirmed.results_folder or rerun.results_folder

    def _settle(self) -> None:
        """Put every trial in the latest run's space, in one pass however many runs there were."""
        carry_over = CarryOver(self.runs, self.space, self.goal)
        self.counts, self._causes, self._leaders = Counter(), Counter(), {}
        for trial in self.by_id.values():
            run, start = self._starts[trial.id]
            trial.space, trial.params, trial.applies = carry_over(trial, start.params, run)
            trial.applies &= not trial.superseded
            trial.forget_config()
            self._count(trial, 1)
        self._group()

    def _group(self) -> None:
        self.groups = SeedGroups(self.runs, self.space, self.goal, self.is_full_length)
        for trial in self.by_id.values() if self.groups.in_use else ():
            self._join_group(trial)

    def _join_group(self, trial: Trial) -> None:
        if self.groups.in_use and trial.source != "confirm":
            self.groups.note(trial)

    def _count(self, trial: Trial, change: int) -> None:
        # An unfinished trial that the space no longer holds will never be run again.
        is_budgeted = trial.source not in UNBUDGETED and not trial.superseded
        if is_budgeted and (trial.applies or trial.status not in UNFINISHED):
            self.counts[trial.status] += change
        self._causes[trial.cause] += change * trial.applies
        trial.feasible = change > 0 and self._is_feasible(trial)
        leader = self._leaders.get(trial.cause)
        competes = trial.feasible and trial.source != "confirm"
        if competes and not (leader and self.order(leader) < self.order(trial)):
            self._leaders[trial.cause] = trial

    def _is_feasible(self, trial: Trial) -> bool:
        goal, space = self.goal, self.space
        if not trial.applies or trial.value is None or goal.fault(trial.metrics):
            return False
        checked = trial.source != "added" or not space.constraints.texts
        return not goal.excess(trial.metrics) and (
            checked or not space.constraints.broken_by(space.settings_of(trial.params))
        )
