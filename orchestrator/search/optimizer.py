"""Ask and tell."""

import contextlib
import functools
import logging
import math
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np

from grovetune.analysis.best import all_alike
from grovetune.analysis.patience import Patience
from grovetune.errors import InputError, JournalError
from grovetune.importers.related import RELATED_SWEEP_KEYS
from grovetune.masking import mask_text
from grovetune.results import HasResults, Results
from grovetune.search.backlog import Backlog
from grovetune.search.halving import RUNGS_KEYS, Rungs
from grovetune.search.keywords import Keywords
from grovetune.search.pickled_state import STATE_VERSION, migrate_optimizer_state
from grovetune.search.proposer import Proposer, Suggestion
from grovetune.search.reporting import ReportWriter
from grovetune.search.starting_points import StartingPoints
from grovetune.search.stopping import Stopping
from grovetune.search.time_budget import Deadline, time_left
from grovetune.space.description import describe, export_template, import_template
from grovetune.space.reading import read_space
from grovetune.space.space import Settings, Space
from grovetune.space.values import plain
from grovetune.strategies.partition.base import Work
from grovetune.strategies.strategy import Strategy
from grovetune.strategies.threads import one_thread
from grovetune.study.events import (
    Event,
    FellBack,
    Requested,
    RunBegan,
    TrialEnded,
    TrialLost,
    TrialStarted,
    WentBack,
)
from grovetune.study.goal import GOAL_KEYS
from grovetune.study.journal import Journal
from grovetune.study.scoring import final_score, texts_of, thinned
from grovetune.study.seeds import seed_for
from grovetune.study.trial import STATUS_AFTER, Cause, Trial
from grovetune.views.words import ALIKE

log = logging.getLogger("grovetune")

ALIKE_CHECKS = (5, 25)  # completed trials, after which their values are compared

DROPPED = "its config had lost under another seed"

P = ParamSpec("P")
T = TypeVar("T")


def _locked(
    method: Callable[Concatenate["Optimizer", P], T],
) -> Callable[Concatenate["Optimizer", P], T]:
    @functools.wraps(method)
    def call(self: "Optimizer", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        with self._lock:
            return method(self, *arguments, **keywords)

    return call


@dataclass(frozen=True)
class Run:
    """What a front door adds to the user's keywords."""

    stored: bytes = b""  # a journal's contents to begin from
    rungs: Rungs | None = None
    retries_points: bool = True  # whether points_to_evaluate that have only failed run again
    notes: Callable[[Results], dict[str, Any]] = field(default=lambda earlier: {})  # for RunBegan


class Optimizer(HasResults):
    """Suggests configs from a search space, and learns from their results.

    docs/optimizer.md describes the ``keywords``. It starts no Ray, may be shared between threads,
    and can be pickled.
    """

    backlog: Backlog
    _outside: set[Trial]  # running, in a space that has since been revised

    def __init__(self, space: dict[Any, Any] | Space, **keywords: Any) -> None:
        self._open(space, Keywords.of(keywords), Run())

    @classmethod
    def for_run(cls, space: Space, keywords: Keywords, run: Run) -> Self:
        optimizer = cls.__new__(cls)
        optimizer._open(space, keywords, run)
        return optimizer

    @property
    def results(self) -> Results:
        return self._results

    @_locked
    def ask(self) -> Trial:
        """The next trial to run. Any number may be outstanding."""
        with one_thread():
            while not (trial := self.poll()):
                self.plan(1)
                self.strategy.finish_a_job()
        return trial

    @_locked
    def report(
        self,
        trial: Trial | int,
        value: Any,
        step: float | None = None,
        *,
        node: str | None = None,
        seconds: float | None = None,
        position: float | None = None,
        origin: str | None = None,
    ) -> None:
        """Record an intermediate result, such as the loss after an epoch."""
        trial = self._unfinished(trial)
        report = self._reports.read(trial, value, step, node, seconds)
        report.position, report.origin = position, origin
        self._reports.write(self._journal, trial, report)
        self._follow(trial)

    @_locked
    def should_stop(self, trial: Trial | int) -> bool:
        """Whether a trial is not worth going on with. Ask after each of its reports."""
        trial = self._unfinished(trial)
        point = self._reports.last_point(trial)
        if not trial.applies or trial.source == "confirm":
            return False
        return self.backlog.is_dropped(trial) or bool(point and self._stopping.judge(trial, point))

    @_locked
    def should_end(self) -> str | None:
        """Why no more trials should start, if so: a limit's keyword, or "exhausted"."""
        exhausted = not self.backlog.waiting and self._proposer.exhausted
        return self.limit_reached() or ("exhausted" if exhausted else None)

    @_locked
    def tell(
        self,
        trial: Trial | int,
        value: Any,
        *,
        stopped: bool = False,
        error: str | None = None,
        step: float | None = None,
        node: str | None = None,
        seconds: float | None = None,
    ) -> None:
        """Record a trial's result: a number, one for each objective, or a dict of metrics.

        None, NaN and infinities mean that it failed, as does an ``error``. ``stopped`` marks a
        trial that was cut short. ``node`` and ``seconds`` say where and how long it ran.
        """
        trial = self._unfinished(trial)
        if value is None and not (stopped and trial.curve):
            error = error or self.goal.fault({})
        cause = Cause.FAILED if error else Cause.RULE if stopped else Cause.FINISHED
        self.end(trial, cause, value, error=error, step=step, node=node, seconds=seconds)

    @_locked
    def add(
        self,
        config: Mapping[Any, Any],
        value: Any,
        *,
        stopped: bool = False,
        curve: Sequence[Any] = (),
    ) -> Trial:
        """Learn from a result obtained elsewhere. ``curve`` has its value at each step."""
        return self._add(self._starts.read("config", config), value, stopped, curve)

    @_locked
    def enqueue(self, config: Mapping[Any, Any]) -> None:
        """Have a config run next, even if it has been run before."""
        settings = self._starts.read_allowed("config", config)
        params = self.space.params(settings)
        self.accept(Requested(key=secrets.token_hex(8), action="add", params=params))

    @_locked
    def close(self) -> None:
        """Let another process take the journal."""
        with contextlib.suppress(JournalError):  # the write that first failed has raised it
            self._reports.flush_all(self._journal)
        self._journal.close()

    # The rest serves a lifecycle, which runs the trials and the leaves' work somewhere else.

    @property
    def strategy(self) -> Strategy:
        return self._proposer.strategy

    @_locked
    def accept(self, request: Requested) -> None:
        """Store a request, and queue any trials that it asks for."""
        queue = self.results.requests.queue
        before = len(queue)
        self._journal.write(request)
        self.backlog.queue(queue[before:])

    @_locked
    def revise(self, space: Space, keywords: Keywords, notes: dict[str, Any]) -> None:
        """Go on in another space, or with another budget. Running trials are still expected."""
        starts, related = StartingPoints(space, keywords), self.results.runs[-1].related
        held = (t for t in self.results.trials if t.unfinished and t.id not in self.backlog.idle)
        self._outside |= {trial for trial in held if trial.applies}
        self.space, self._starts, self._keywords = space, starts, keywords.without_sources()
        self._begin_run(notes | {"related": related})
        unfinished = (t for t in self.results.trials if t.unfinished and t not in self._outside)
        idle = {trial.id: trial for trial in unfinished if trial.applies}
        self._outside = {trial for trial in self._outside if trial.unfinished and not trial.applies}
        self._rebuild(idle)

    @_locked
    def adopt(self, config: Mapping[Any, Any]) -> Trial:
        """A trial for a config that someone else has chosen and is running."""
        return self._adopt(self._starts.read("config", config))

    @_locked
    def limit_reached(self) -> str | None:
        if self._patience and self._patience.since_gain >= self._keywords.patience:
            return "patience"
        limit = self._check_time()
        return limit if limit and self.strategy.costs.out_of_time else None

    @_locked
    def plan(self, count: int) -> list[Work]:
        """Work that brings the suggestions ready or under way up to ``count``."""
        self._check_time()
        return self._proposer.plan(
            math.ceil((count - self.backlog.waiting) / self.backlog.repeats.size)
        )

    @_locked
    def poll(self, tag: str | None = None) -> Trial | None:
        """The next trial if one is ready now."""
        if isinstance(waiting := self.backlog.take(), Trial):
            self.restart(waiting, tag)
            return waiting
        suggestion = waiting or self._proposer.take()
        return suggestion and self._start(suggestion, tag)

    @_locked
    def end(
        self,
        trial: Trial,
        cause: Cause,
        value: Any = None,
        *,
        error: str | None = None,
        step: float | None = None,
        node: str | None = None,
        seconds: float | None = None,
        repeats: list[float] | None = None,
    ) -> None:
        """Record how a trial ended. It has failed, whatever the cause, if it has no result."""
        writer = self._reports
        if seconds is None and (trial.id in self.backlog.idle or trial.status == "lost"):
            seconds = trial.seconds  # it has not been running since its last report
        last, final = writer.last_point(trial), writer.read(trial, value, step, node, seconds)
        if step is None and last and final.metrics.get(self.goal.metrics[0], "") == last[1]:
            final.step = last[0]  # the last report, repeated as the result
        writer.flush(self._journal, trial)
        if (final.metrics or final.unread) and (trial.reports or step is not None):
            self._journal.write(final)
        verdict = self._stopping.close(trial, last)
        dropped = DROPPED if cause == Cause.RULE and self.backlog.is_dropped(trial) else None
        cause, reason = verdict if verdict and cause == Cause.RULE else (cause, dropped)
        metrics, fault = final_score(trial.reports, final, self.goal, cause)
        reports = trial.reports if trial.reports[-1:] == [final] else [*trial.reports, final]
        texts = texts_of(reports, metrics, self.goal) or None
        error = mask_text(str(error)) if error else fault
        cause = Cause.FAILED if error and cause != Cause.LOST else cause
        self._journal.write(
            TrialEnded(
                id=trial.id, status=STATUS_AFTER[cause], cause=cause.value, metrics=metrics,
                error=error, reason=reason, curve=thinned(trial.curve), repeats=repeats,
                texts=texts, node=node, began=final.began, time=final.time,
            )
        )  # fmt: skip
        writer.forget(trial)
        self.backlog.ended(trial)
        if not trial.applies:
            return
        self._proposer.learn(trial)
        if self._patience:
            self._patience.note(trial)
        due = trial.status == "completed" and self.results.counts["completed"] in ALIKE_CHECKS
        if due and trial.source != "added" and (alike := all_alike(self.results)):
            log.warning("warning: %s", ALIKE.format(alike))

    @_locked
    def flush_reports(self, trial: Trial) -> None:
        """Store the buffered reports of a trial that has made very many."""
        self._reports.flush(self._journal, trial)

    @_locked
    def lose(self, trial: Trial, node_id: str | None = None, needs_whole_gpu: bool = False) -> None:
        """Record that a trial's worker has gone. The search goes on expecting its result."""
        self._reports.flush(self._journal, trial)
        self._journal.write(
            TrialLost(id=trial.id, node_id=node_id, needs_whole_gpu=needs_whole_gpu or None)
        )

    @_locked
    def restart(self, trial: Trial, tag: str | None, from_step: float | None = None) -> None:
        """Run an unfinished trial again under its id, afresh or from a checkpoint."""
        self._reports.flush(self._journal, trial)
        self._journal.write(self._started_again(trial, tag, from_step))
        self.backlog.idle.pop(trial.id, None)
        self._read_afresh(trial)

    @_locked
    def rewind(self, trial: Trial, step: float | None) -> None:
        """A trial that was run again has turned out to go on from this step, or from none."""
        self._reports.flush(self._journal, trial)
        self._journal.write(WentBack(id=trial.id, step=step))
        self._read_afresh(trial)

    @_locked
    def hand_back(self, trial: Trial) -> None:
        """Have ``poll`` give out an unfinished trial again."""
        if trial.applies:
            self.backlog.idle[trial.id] = trial
        self._outside.discard(trial)

    @_locked
    def withhold(self, trial: Trial) -> None:
        """Keep ``poll`` from giving out an unfinished trial."""
        self.backlog.idle.pop(trial.id, None)

    @_locked
    def retry(self, trials: Iterable[Trial]) -> None:
        """Set aside the failures of these trials, which are then given out again."""
        if trials := [trial for trial in trials if trial.applies]:
            for trial in trials:
                self._journal.write(self._started_again(trial))
                self.hand_back(trial)
            self._rebuild(self.backlog.idle)

    @_locked
    def record(self, event: Event) -> None:
        """Store an event that changes nothing in the search."""
        self._journal.write(event)

    @_locked
    def journal_contents(self) -> bytes:
        return self._journal.contents()

    @_locked
    def __getstate__(self) -> dict[str, Any]:
        """Return the settings and the events. Models are fitted again from them."""
        return {
            "version": STATE_VERSION,
            "space": export_template(self.space.template),
            "constraints": self.space.constraints.texts,
            "keywords": self._keywords.to_dict(),
            "seed": self._seed,
            "rungs": self._rungs and RUNGS_KEYS.encode(self._rungs),
            "journal": self._journal.contents(),
            "path": self.results.path,
            "reports": self._reports.export_state(),
            "to_repeat": list(self.backlog.idle),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate_optimizer_state(state)
        space = Space(import_template(state["space"]), state["constraints"])
        rungs = state["rungs"] and RUNGS_KEYS.decode(state["rungs"])
        self._configure(space, Keywords.of(state["keywords"]), rungs)
        self._seed, self._reports = state["seed"], ReportWriter(self.goal)
        self._reports.import_state(state["reports"])
        self._journal = Journal.copied(self.results, state["path"], state["journal"], self.space)
        self._rebuild({number: self.results.by_id[number] for number in state["to_repeat"]})

    def _configure(self, space: Space, keywords: Keywords, rungs: Rungs | None) -> None:
        self.space, self.goal = space, keywords.goal
        self.deadline: Deadline | None = None
        self._keywords, self._rungs = keywords.without_sources(), rungs
        self._starts = StartingPoints(space, keywords)
        self._results, self._lock = Results(), threading.RLock()
        self._outside = set()

    def _open(self, space: dict[Any, Any] | Space, keywords: Keywords, run: Run) -> None:
        if not isinstance(space, Space):
            space = read_space(space, keywords.parameter_constraints)
        self._configure(space, keywords, run.rungs)
        self._seed = secrets.randbits(53) if keywords.seed is None else keywords.seed
        self._reports = ReportWriter(self.goal)
        self._journal = Journal(self.results, keywords.journal, run.stored)
        try:
            self._starts.check_partial_defaults(self.results)
            self._begin_run(run.notes(self.results))
        except InputError:
            self._journal.close()
            raise
        trials = self.results.trials
        self._rebuild({t.id: t for t in trials if t.unfinished and t.applies})
        for trial in [trial for trial in trials if trial.wanted == "kill"]:
            self.end(trial, Cause.KILLED)
        self.retry(trial for trial in trials if trial.wanted == "retry")
        self.retry(self._starts.failed_points(trials) if run.retries_points else ())
        with self._journal.in_bulk():
            for earlier in self._starts.earlier_results(trials):
                self._add(*earlier)

    def _begin_run(self, notes: dict[str, Any]) -> None:
        keywords, space, results = self._keywords, self.space, self.results
        related: Any = list(map(RELATED_SWEEP_KEYS.encode, self._starts.related)) or None
        event = RunBegan(
            goal=GOAL_KEYS.encode(self.goal), space=describe(space.template),
            parameter_constraints=space.constraints.texts, defaults=self._starts.default_params,
            strategy=keywords.strategy_name, acquisition=plain(keywords.acquisition),
            options=plain(keywords.options.given), seed=plain(self._seed), noisy=keywords.noisy,
            max_steps=keywords.max_steps, budget_seconds=keywords.budget_seconds,
            repeats=keywords.repeats, partial_defaults=self._starts.partial_defaults,
            **{"budget": keywords.budget, "related": related, **notes},
        )  # fmt: skip
        self._journal.begin_run(event, space)
        self._keywords = keywords.but(budget=event.budget)
        current = [trial for trial in results.trials if not trial.superseded]
        kept = sum(trial.applies for trial in current)
        if results.runs[-2:][0].space != event.space or kept < len(current):
            log.warning(
                "The space has changed: %d of the %d stored trials still apply and are kept in "
                "the search.%s",
                kept,
                len(current),
                " The others stay in the journal." * (kept < len(current)),
            )

    def _check_time(self) -> str | None:
        """Tell the search how long it has. Returns the name of the limit that leaves it least."""
        results, seconds = self.results, self._keywords.budget_seconds
        if not (seconds or self.deadline):
            return None
        ids = self.strategy.history.running.keys() - self.backlog.idle.keys()
        limits = time_left(results, seconds, self.deadline, map(results.by_id.__getitem__, ids))
        name = min(limits, key=lambda name: limits[name].for_one)
        self.strategy.costs.left = limits[name]
        return name

    def _rebuild(self, idle: dict[int, Trial]) -> None:
        results = self.results
        self._next_id = max(results.by_id, default=-1) + 1
        self._proposer = Proposer(results, self._keywords, self._starts, self._seed)
        history, milestones = self.strategy.history, self._proposer.milestones
        self._stopping = Stopping(results, history, milestones, self._rungs)
        self._patience = Patience(results) if self._keywords.patience else None
        self.backlog = Backlog(self._journal, self._proposer, idle)

    def _follow(self, trial: Trial) -> None:
        if trial.applies:
            self._proposer.milestones.follow(trial)

    def _read_afresh(self, trial: Trial) -> None:
        self._reports.forget(trial)
        self._stopping.start_over(trial)
        self._follow(trial)

    def _add(
        self, settings: Settings, value: Any, stopped: bool, curve: Sequence[Any] = ()
    ) -> Trial:
        for each in (value, *curve):  # refuse a bad one before anything is stored
            self.goal.read(each)
        trial = self._adopt(settings)
        for each in curve:
            self.report(trial, each)
        self.tell(trial, value, stopped=stopped)
        return trial

    def _adopt(self, settings: Settings) -> Trial:
        return self._start(Suggestion(settings, self.space.point(settings), "added"), None)

    def _start(self, suggestion: Suggestion, tag: str | None) -> Trial:
        settings, point, source, region, repeat_of, request = suggestion
        if counts := self._proposer.new_fallbacks():
            self._journal.write(FellBack(counts=counts))
        number, params = self._next_id, self.space.params(settings)
        self._journal.write(
            TrialStarted(
                id=number, params=params, source=source, region=region, tag=tag,
                seed=self._seed_for(number, source), repeat_of=repeat_of, request=request,
            )
        )  # fmt: skip
        self._next_id += 1
        trial = self.results.by_id[number]
        self._proposer.begin(trial, point)
        self.backlog.repeats.started(trial)
        if repeat_of is None:
            trial.config = self.space.config(settings)
        return trial

    def _unfinished(self, trial: Trial | int) -> Trial:
        number = trial.id if isinstance(trial, Trial) else trial
        known = self.results.by_id.get(number) if isinstance(number, int | np.integer) else None
        if known is None or (isinstance(trial, Trial) and trial.params != known.params):
            raise InputError(f"trial {number!r} is not from ask(); use add() for other results")
        if not (known.unfinished and (known.applies or known in self._outside)):
            raise InputError(f"trial {number} already has a result; use add() for a repeat")
        return known

    def _seed_for(self, number: int, source: str) -> int | None:
        runs = self.results.runs
        seeded = runs[-1].launch or runs[-1].repeats or source == "confirm"
        return seed_for(runs[0], number) if seeded and source != "added" else None

    def _started_again(
        self, trial: Trial, tag: str | None = None, from_step: float | None = None
    ) -> TrialStarted:
        """A trial with a folder keeps its reports, until it shows where it goes on from."""
        if self.results.runs[-1].launch and trial.reports and trial.owns_directory:
            from_step = trial.curve[-1][0] if trial.curve else 0
        return TrialStarted(
            id=trial.id, params=trial.params, source=trial.source, region=trial.region or None,
            tag=tag, from_step=from_step, seed=self._seed_for(trial.id, trial.source),
            repeat_of=trial.repeat_of,
        )  # fmt: skip
