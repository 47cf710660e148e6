"""One run of a sweep: what may start, what is running, how each trial ended, and when it is over.

Whatever runs the trials names each by a *tag* of its own, and says what it sees. The trials'
states are the study's; only who is running what is kept here.
"""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from grovetune.errors import GrovetuneError, JournalError, SpaceExhausted
from grovetune.execution.capacity import Capacity
from grovetune.execution.feed import Pool, SuggestionFeed
from grovetune.execution.health import Health, suspect_failures
from grovetune.search.optimizer import Optimizer
from grovetune.search.time_budget import Deadline
from grovetune.study.events import Event, Requested, RunChanged
from grovetune.study.trial import Cause, Ending, Trial
from grovetune.views.live import Running
from grovetune.views.progress import Activity

MOST_LOSSES = 5  # of one trial's worker, before the trial itself is blamed
MOST_NODE_LOSSES = 50  # a node is seldom lost through a trial's fault
MOST_FALSE_STARTS = 50
NODE_RETURN_SECONDS = 600.0
BACKUP_TIMEOUT_SECONDS = 5.0  # for which an outage of storage may block the driver's loop


@dataclass(frozen=True)
class Limits:
    trials: float = math.inf  # in all, counting those of earlier runs
    seconds: float = math.inf  # of this run
    target: float | None = None
    concurrency: int | None = None
    wait_for_room: float = math.inf  # seconds, while no node can hold a trial
    stops_if_failing: bool = False
    stops_early: bool = False  # whether the optimizer is asked which trials to stop
    requests_only: bool = False  # whether it starts only the trials that someone has asked for


class Phase(Enum):
    QUEUED = 1
    WORKING = 2
    PAUSED = 3


@dataclass
class _Slot:
    trial: Trial
    phase: Phase = Phase.QUEUED
    starts_over: bool = False  # whether its next start is a new attempt
    false_starts: int = 0
    stop: Cause | None = None
    node: str = ""
    node_id: str | None = None  # on a cluster


class Lifecycle:
    """``reason`` says why the run is over, once it is. ``error`` is set if that is a fault."""

    def __init__(
        self,
        optimizer: Optimizer,
        limits: Limits,
        pool: Pool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.optimizer, self.limits = optimizer, limits
        # Takes a timeout, and returns why the upload failed if it did.
        self.back_up_journal: Callable[[float | None], str | None] = lambda timeout: None
        self.reason: str | None = None
        self.error: GrovetuneError | None = None
        self._study, self._clock = optimizer.results, clock
        self._health = Health(self._study) if limits.stops_if_failing else None
        if self._health and not limits.requests_only:  # which would leave them unfinished
            optimizer.retry(suspect_failures(self._study))
        self._feed = SuggestionFeed(optimizer, pool)
        self._slots: dict[str, _Slot] = {}
        self._phases: Counter[Phase] = Counter()
        self._capacity: Capacity | None = None
        self._node_ids: Container[str] = ()  # of those alive
        self._exhausted = self._awaits_suggestion = self.draining = self._closed = False
        self._new_stops: list[str] = []
        self._search_error: GrovetuneError | None = None
        self._has_journal_failed = False
        self._awaiting_whole_gpu: set[int] = set()  # trial ids
        self._start_clock()
        self._check_limits()

    @property
    def trials_left(self) -> float:
        """How many more to start, counting those that must be run again."""
        backlog, limits = self.optimizer.backlog, self.limits
        if self.reason or self.draining:
            return 0
        if self._search_error or self._at_target or self._limit_reached or limits.requests_only:
            return backlog.requested
        # A config that was added past the cap must not take the place of an unfinished trial.
        added = self._study.requests.added * backlog.repeats.size
        allowed = limits.trials + added - self._study.finished - len(self._slots)
        unstarted = max(limits.trials - self._study.counts.total(), 0)
        if self._exhausted:
            unstarted = min(unstarted, backlog.unstarted)
        return max(min(len(backlog.idle) + unstarted, allowed), backlog.requested)

    @property
    def places_wanted(self) -> int:
        """On a cluster, for the trials that are live and those that could be."""
        concurrency, capacity = self.limits.concurrency, self._capacity or Capacity()
        most = capacity.places_to_ask_for(concurrency, self._feed.trial_seconds)
        return int(min(most, self._unpaused + self.trials_left))

    @property
    def tags(self) -> list[str]:
        return list(self._slots)

    @property
    def activity(self) -> Activity:
        capacity = self._capacity or Capacity()
        return Activity(
            capacity.nodes, capacity.slots(self.limits.concurrency), self._phases[Phase.WORKING],
            self._phases[Phase.QUEUED], self._awaits_suggestion, capacity.taken, capacity.booting,
        )  # fmt: skip

    def running(self) -> list[Running]:
        working = (slot for slot in self._slots.values() if slot.phase == Phase.WORKING)
        return [Running.of(slot.trial, slot.node) for slot in working]

    def tags_on(self, node_ids: Container[str]) -> dict[str, str]:
        """The trials that are working on these nodes, each with its node's id."""
        working = ((t, s.node_id) for t, s in self._slots.items() if s.phase == Phase.WORKING)
        return {tag: node for tag, node in working if node and node in node_ids}

    def trial(self, tag: str) -> Trial | None:
        return self._slots[tag].trial if tag in self._slots else None

    def next_trial(
        self, tag: str, at_once: bool = False, vacancies: int | None = None
    ) -> Trial | None:
        """A trial for a free slot. With none live, this waits for one or ends the run.

        Where others may hold slots, the caller says how many ``vacancies`` it has secured.
        One that is wanted ``at_once`` is waited for too, and is queued if no slot is free.
        """
        self._awaits_suggestion, trial = False, None
        self._check_limits()
        # A new trial would take each share of a GPU as it fell free.
        free = 0 if self._awaiting_whole_gpu else max(self._free_slots(vacancies), at_once)
        if free > 0 and (left := self.trials_left) > 0:
            with self._storing(), self._searching():
                if trial := self._feed.next(tag, free, 0 if at_once else len(self._slots), left):
                    self._occupy(tag, _Slot(trial))
                    self._feed.order_more(free - 1, len(self._slots), left - 1)
                self._awaits_suggestion = trial is None
        if not self._slots:
            self.tick()
        return trial

    def adopt(self, tag: str, trial: Trial) -> None:
        """Follow an unfinished trial that the caller is going to run again of its own accord."""
        self.optimizer.withhold(trial)
        self._occupy(tag, _Slot(trial, starts_over=True))

    def started(self, tag: str, from_step: float | None = None) -> None:
        """A worker has taken the trial up, perhaps from a checkpoint."""
        if slot := self._live(tag):
            with self._storing():
                if slot.starts_over:
                    self.optimizer.restart(slot.trial, tag, from_step)
                    slot.starts_over = False
                self._move(slot, Phase.WORKING)

    def runs_on(self, tag: str, node: str, node_id: str | None = None) -> None:
        if slot := self._slots.get(tag):
            slot.node, slot.node_id = node, node_id

    def went_back(self, tag: str, step: float | None) -> None:
        """A trial that is being run again goes on from this step, or from none."""
        if tag in self._slots and self._can_store:
            with self._storing():
                self.optimizer.rewind(self._slots[tag].trial, step)

    def flush_reports(self, tag: str) -> bool:
        """Returns whether the journal now has every report of the trial that it needs."""
        if tag in self._slots and self._can_store:
            with self._storing():
                self.optimizer.flush_reports(self._slots[tag].trial)
        return self._can_store

    def persist_reports(self, tag: str) -> bool:
        """Like ``flush_reports``, but storage's copy of the journal must have them too."""
        return self.flush_reports(tag) and self.back_up_journal(BACKUP_TIMEOUT_SECONDS) is None

    def record(self, event: Event) -> None:
        if self._can_store:
            with self._storing():
                self.optimizer.record(event)

    def paused(self, tag: str) -> None:
        if slot := self._live(tag):
            self._move(slot, Phase.PAUSED)

    def reported(self, tag: str, metrics: Any, step: float | None = None, **where: Any) -> None:
        """``where`` is as for ``Optimizer.report``. One made after the run's end counts too."""
        if self._can_store and (slot := self._slots.get(tag)):
            with self._storing():
                self.optimizer.report(slot.trial, metrics, step, **where)
                may_stop = self.limits.stops_early and not slot.stop
                if may_stop and self.optimizer.should_stop(slot.trial):
                    slot.stop = Cause.RULE

    def stop_wanted(self, tag: str) -> Cause | None:
        """Why the trial should be stopped, if it should. It may still end by itself first."""
        return self._slots[tag].stop if tag in self._slots else None

    def take_new_stops(self) -> list[str]:
        """The tags of trials that should be stopped, other than for their own reports."""
        tags, self._new_stops = self._new_stops, []
        return tags

    def ended(self, tag: str, ending: Ending, metrics: Any = None, **details: Any) -> None:
        """``metrics`` are the last, if not yet reported. ``details`` are ``Optimizer.end``'s."""
        if ending.cause == Cause.LOST:
            self.lost(tag, needs_whole_gpu=ending.needs_whole_gpu)
            self.release(tag)
        elif slot := self._live(tag, ending.cause):
            self._end(tag, slot, ending, metrics, **details)

    def lost(self, tag: str, error: str | None = None, needs_whole_gpu: bool = False) -> bool:
        """Its worker has gone, which is no fault of its config. True if it is to run again."""
        if not (slot := self._live(tag)):
            return False
        losses = [*slot.trial.fruitless_losses, slot.node_id]
        if slot.stop:
            self._end(tag, slot, Ending(slot.stop))
        elif slot.phase != Phase.WORKING:  # such as a spare worker of a node that has gone
            slot.false_starts += 1
            if slot.false_starts >= (MOST_LOSSES if error else MOST_FALSE_STARTS):
                error = f"no worker could start it: {error or 'each one died'}"
                self._end(tag, slot, Ending(Cause.LOST, error))
        elif len(losses) >= MOST_NODE_LOSSES or self._with_node_spared(losses) >= MOST_LOSSES:
            error = f"its worker was lost {len(losses)} times: {error or 'perhaps out of memory'}"
            self._end(tag, slot, Ending(Cause.LOST, error))
        else:
            with self._storing():
                self.optimizer.lose(slot.trial, slot.node_id, needs_whole_gpu)
            self.starts_over(tag)
        return tag in self._slots

    def starts_over(self, tag: str) -> None:
        """The caller will make a new attempt at the trial, under the same tag."""
        if slot := self._live(tag):
            slot.starts_over, slot.node_id = True, None
            self._move(slot, Phase.QUEUED)

    def release(self, tag: str) -> None:
        """The caller has let go of an unfinished trial, which will be given out again."""
        if tag in self._slots:
            self.optimizer.hand_back(self._vacate(tag).trial)

    def accept(self, request: Requested) -> None:
        """Store a request that has been checked, and act on it."""
        self.optimizer.accept(request)
        trial = self._study.by_id.get(-1 if request.id is None else request.id)
        tag = next((tag for tag, slot in self._slots.items() if slot.trial is trial), None)
        if request.action == "kill" and tag and self._slots[tag].phase == Phase.QUEUED:
            self._end(tag, self._slots[tag], Ending(Cause.KILLED))
        elif request.action == "kill" and tag:
            self._want_stopped(tag, Cause.KILLED)
        elif request.action == "kill" and trial:
            self.optimizer.end(trial, Cause.KILLED)
        elif request.action == "retry" and trial:
            self.optimizer.retry([trial])
        elif request.action == "stop":
            self.end("stopped")
        self.draining |= request.action == "drain"

    def revise(self, limits: Limits) -> None:
        """Go on under new limits, with an optimizer that has been revised."""
        self.limits, self._exhausted, self._search_error = limits, False, None
        self._check_limits()
        self._record_size()

    def resize(self, capacity: Capacity, node_ids: Container[str] = ()) -> None:
        if self._capacity is None:  # the time that a cluster took to start does not count
            self._start_clock()
        earlier = self._capacity and self.activity[:2]
        self._capacity, self._node_ids = capacity, node_ids
        if self.activity[:2] != earlier:
            self._record_size()

    def tick(self) -> None:
        """Call this often. It ends the run when that is due."""
        now, health, capacity = self._clock(), self._health, self._capacity
        self._check_limits()
        done = not self._slots and self.trials_left <= 0
        if health and health.is_failing(self.activity.slots, at_end=done):
            self.end("failing", GrovetuneError(health.diagnosis()))
        elif done and self._search_error:
            self.end("error", self._search_error)
        elif done:
            self.end(self._why_done())
        elif now - self._began > self.limits.seconds:
            self.end("time_limit")
        elif capacity and self.limits.wait_for_room < math.inf:
            if capacity.room or capacity.booting:
                self._no_room_deadline = now + max(NODE_RETURN_SECONDS, self.limits.wait_for_room)
            elif now >= self._no_room_deadline:
                self.end("error", GrovetuneError(capacity.shortage()))

    def end(self, reason: str, error: GrovetuneError | None = None) -> None:
        """Safe to call from a signal handler or another thread. The first reason stands."""
        if self.reason is None:
            self.error, self.reason = error, reason

    def fail(self, error: GrovetuneError) -> None:
        """Turn a run that has ended well into a failed one."""
        self.error, self.reason = self.error or error, "error"

    def close(self) -> None:
        """Record why the run ended, and let go of the journal."""
        if self._closed:
            return
        self.end("interrupted")
        self._closed = True
        with contextlib.suppress(JournalError):
            self.optimizer.record(RunChanged(reason=self.reason))
        self.optimizer.close()

    @property
    def _can_store(self) -> bool:
        """After a failed write, a successful one would leave a gap in a trial's reports."""
        return not (self._closed or self._has_journal_failed)

    @property
    def _at_target(self) -> bool:
        target = self.limits.target
        best = None if target is None else self._study.leader
        if not (best and self._study.groups.is_whole(best)):
            return False
        return bool(self._study.goal.signs[0] * (best.value - target) <= 0)

    @property
    def _unpaused(self) -> int:
        """A paused trial holds no worker, and may be waiting for others to catch up."""
        return len(self._slots) - self._phases[Phase.PAUSED]

    def _free_slots(self, vacancies: int | None) -> int:
        concurrency, live, capacity = self.limits.concurrency, self._unpaused, self._capacity
        if capacity is None:
            return concurrency - live if concurrency else 1
        free = capacity.slots(concurrency) - live
        if vacancies is not None:
            # A trial that is to run again has its config already, so it loses nothing by waiting.
            again = min(len(self.optimizer.backlog.idle), free)
            free = min(max(vacancies, again), (concurrency or 2**31) - live)
        return max(free, not live)  # nor does any, while no result can come

    def _with_node_spared(self, losses: list[str | None]) -> int:
        return sum(node is None or node in self._node_ids for node in losses)

    def _check_limits(self) -> None:
        if (whole := self.limits.seconds) < math.inf:
            left = self._began + whole - self._clock()
            self.optimizer.deadline = Deadline(left, whole, max(self.activity.slots, 1))
        self._limit_reached = self.optimizer.limit_reached()

    def _why_done(self) -> str:
        if self.draining or self.limits.requests_only:
            return "drained" if self.draining else "requests"
        if self._at_target:
            return "target"
        if self._exhausted:
            return "exhausted"
        capped = self._study.finished >= self.limits.trials
        return "run_cap" if capped else self._limit_reached or "run_cap"

    def _record_size(self) -> None:
        self.record(RunChanged(nodes=self.activity.nodes, slots=self.activity.slots))

    def _want_stopped(self, tag: str, cause: Cause) -> None:
        self._slots[tag].stop = cause
        self._new_stops.append(tag)

    def _stop_other_seeds(self) -> None:
        for tag, slot in self._slots.items():
            if not slot.stop and self.optimizer.backlog.is_dropped(slot.trial):
                self._want_stopped(tag, Cause.RULE)

    def _start_clock(self) -> None:
        self._began = self._clock()
        self._no_room_deadline = self._began + self.limits.wait_for_room

    def _live(self, tag: str, cause: Cause | None = None) -> _Slot | None:
        """Once the run is over, an ending may be only a trial's answer to the same signal."""
        slot = self._slots.get(tag)
        as_decided = slot and cause and cause == slot.stop and self._can_store
        return slot if as_decided or not self.reason else None

    def _end(
        self, tag: str, slot: _Slot, ending: Ending, metrics: Any = None, **details: Any
    ) -> None:
        if slot.phase == Phase.QUEUED:  # it has not been running since its last report
            details.setdefault("seconds", slot.trial.seconds)
        with self._storing():
            self.optimizer.end(slot.trial, ending.cause, metrics, error=ending.error, **details)
            self._vacate(tag)
            if self._health:
                self._health.ended(slot.trial, ending)
            if self.optimizer.backlog.is_dropped(slot.trial):
                self._stop_other_seeds()
            self._check_limits()
            with self._searching():
                self._feed.trial_ended(details.get("seconds"), self.trials_left)

    def _occupy(self, tag: str, slot: _Slot) -> None:
        self._slots[tag] = slot
        self._phases[slot.phase] += 1
        if slot.trial.needs_whole_gpu:
            self._awaiting_whole_gpu.add(slot.trial.id)
        if self._health:
            self._health.started(slot.trial)

    def _vacate(self, tag: str) -> _Slot:
        slot = self._slots.pop(tag)
        self._awaiting_whole_gpu.discard(slot.trial.id)
        self._phases[slot.phase] -= 1
        return slot

    def _move(self, slot: _Slot, phase: Phase) -> None:
        self._phases[slot.phase] -= 1
        self._phases[phase] += 1
        slot.phase = phase
        if phase == Phase.WORKING:
            self._awaiting_whole_gpu.discard(slot.trial.id)

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """A result that cannot be stored ends the run at once: the next could not be either."""
        try:
            yield
        except JournalError as error:
            self._has_journal_failed = True
            self.end("error", error)

    @contextlib.contextmanager
    def _searching(self) -> Iterator[None]:
        """When the search can offer no more, the running trials still get to finish."""
        try:
            yield
        except SpaceExhausted:
            self._exhausted = True
        except JournalError:
            raise
        except GrovetuneError as error:
            self._search_error = error
