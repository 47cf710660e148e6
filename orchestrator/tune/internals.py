"""All use of Tune's insides. test_internals.py checks each against the installed Ray.

Tune tells a searcher neither why a trial ended, nor that it started, nor that the sweep is over.
So the searcher finds the controller that is calling it, and listens to that.
"""

import contextlib
import math
import os
import sys
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import ray
from ray._private import utils as ray_utils
from ray._private.node import Node
from ray.air.execution.resources.placement_group import PlacementGroupResourceManager
from ray.exceptions import RayActorError, RayTaskError
from ray.experimental import internal_kv
from ray.tune import PlacementGroupFactory
from ray.tune.callback import CallbackList
from ray.tune.execution.tune_controller import TuneController
from ray.tune.result import AUTO_RESULT_KEYS, DEFAULT_METRIC, RESULT_DUPLICATE
from ray.tune.schedulers import FIFOScheduler, HyperBandForBOHB, HyperBandScheduler
from ray.tune.search import ConcurrencyLimiter, Repeater, sample
from ray.tune.stopper import TimeoutStopper

from grovetune.errors import GrovetuneError, InputError
from grovetune.space.declared import Declared
from grovetune.space.values import HIDDEN_OBJECT, branches, rebuilt, stand_in_kind
from grovetune.study.goal import flattened
from grovetune.study.trial import Cause, Ending

__all__ = ["DEFAULT_METRIC", "CallbackList"]  # which Tune does not export

TUNES_OWN_KEYS = {
    *AUTO_RESULT_KEYS, "config", "done", "trial_id", "experiment_tag", "should_checkpoint",
    "checkpoint_dir_name",
}  # fmt: skip
# The controller's own members that are used below, apart from the methods that are overridden.
NEEDED = (
    "_actor_cache", "_actor_manager", "_actor_to_trial", "_max_pending_trials", "_metric",
    "_paused_trials", "_pending_trials", "_placeholder_resolvers", "_remove_actor",
    "_resetting_trials", "_running_trials", "_schedule_trial_actor", "_scheduler_alg", "_stopper",
    "_storage", "_trial_to_actor", "_cleanup_cached_actors",
)  # fmt: skip
UNWANTED_STARTS = ("start_api_server", "start_monitor", "start_log_monitor")
MOST_PENDING = 10_000  # the lifecycle limits live trials itself
MOST_AHEAD = 1000  # places without trials, each of which slows every step of Tune's loop
SPARE_SECONDS = 2.0  # that a free worker is kept for the next suggestion
LONGEST_ERROR = 10_000


class TuneTrial(NamedTuple):
    tag: str
    config: dict[Any, Any]
    status: str  # "unfinished", "errored" or "terminated"
    result: dict[str, Any]


class Listener(Protocol):
    def step_began(self) -> None: ...
    def trial_added(self, tag: str, config: dict[Any, Any], bundles: list[Any]) -> None: ...
    def trial_started(self, tag: str, from_step: float | None) -> None: ...
    def trial_reported(self, tag: str, result: dict[str, Any]) -> None: ...
    def trial_paused(self, tag: str) -> None: ...
    def trial_ended(self, tag: str, ending: Ending, result: dict[str, Any]) -> None: ...
    def trial_retried(self, tag: str) -> None: ...
    def expects_more(self) -> bool: ...
    def places_wanted(self) -> int: ...
    def loop_ended(self) -> None: ...

    def worker_failed(self, tag: str, error: str | None) -> bool:
        """It raised ``error``, or else it died. True to run it again, despite ``max_failures``."""


class TuneLoop:
    """One running Tune experiment. A trial's *tag* is Tune's id for it."""

    def __init__(self, controller: Any, before_step: Callable[[], object]) -> None:
        if missing := [
            name for name in (*NEEDED, *_Watched.HOOKS) if not hasattr(controller, name)
        ]:
            raise GrovetuneError(
                f"Ray {ray.__version__} has changed Tune's {', '.join(missing)}, on which "
                "grovetune relies; install Ray 2.61, or a later grovetune"
            )
        if isinstance(_deciding(controller._scheduler_alg), HyperBandForBOHB):
            raise InputError(
                "scheduler is HyperBandForBOHB, which works only with its own searcher; use "
                "HyperBandScheduler or ASHAScheduler"
            )
        self.listener: Listener | None = None
        self.before_step = before_step
        self.optional_metrics: list[str] = []  # that Tune must not demand of every report
        self.stopping = self.over = False
        self.starting: tuple[str, Any] | None = None  # a tag, and the worker taking it up
        self.retiring: set[str] = set()  # tags, whose workers must not be reused
        self.places = Places(controller)
        self._controller = controller
        self.declared = _take_declared(controller)
        controller.__class__ = _Watched
        vars(controller)["_grovetune"] = _Notes(self)
        if "TUNE_MAX_PENDING_TRIALS_PG" not in os.environ:
            controller._max_pending_trials = MOST_PENDING

    @classmethod
    def calling(cls, before_step: Callable[[], object]) -> "TuneLoop | None":
        """The loop that this call came from, if any."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__") == TuneController.__module__:
                controller = frame.f_locals.get("self")
                if isinstance(controller, TuneController):
                    return cls(controller, before_step)
        return None

    @property
    def resumed(self) -> bool:
        return self._controller.resumed

    @property
    def folder(self) -> Path | None:
        """The experiment's, if it is on this machine's file system."""
        storage = self._controller._storage
        local = storage.storage_filesystem.type_name == "local"
        return Path(storage.experiment_fs_path) if local else None

    @property
    def staging_folder(self) -> Path:
        """Where callbacks write. It is copied to ``folder`` with each snapshot."""
        return Path(self._controller._storage.experiment_driver_staging_path)

    @property
    def samples(self) -> int | None:
        total = self._controller.search_alg.total_samples
        return None if total >= sys.maxsize else -(-total // self.repeats)

    @property
    def repeats(self) -> int:
        return next((each.repeat for each in self._wrappers(Repeater)), 1)

    @property
    def scheduler(self) -> Any:
        return _deciding(self._controller._scheduler_alg)

    @property
    def seconds(self) -> float:
        """What is left of ``time_budget_s``."""
        stopper = self._controller._stopper
        parts = getattr(stopper, "_stoppers", [stopper])
        return min((s._budget for s in parts if isinstance(s, TimeoutStopper)), default=math.inf)

    @property
    def filling_a_bracket(self) -> bool:
        """HyperBand halves whatever trials a bracket has, so it must be given them all at once."""
        if not isinstance(scheduler := self.scheduler, HyperBandScheduler):
            return False
        bracket = scheduler._state["bracket"]
        return bool(bracket) and len(bracket._all_trials) < bracket._n0

    @property
    def idle(self) -> bool:
        loop = self._controller
        return not (loop._pending_trials or loop._running_trials or loop._paused_trials)

    @property
    def objects(self) -> dict[str, Any]:
        """What Tune took out of the space before showing it to the searcher, by stand-in."""
        return self.declared | {
            each.hash: each.resolve() for path in self._resolvers for each in self._hidden(path)
        }

    def hiding_objects(self, config: Any, path: tuple[Any, ...] = ()) -> Any:
        """A config as Tune expects it of a searcher, with stand-ins for the space's objects."""
        if not self._resolvers:
            return config
        for each in self._hidden(path):
            if each.resolve() is config:
                return each.get_placeholder()
        items = {key: self.hiding_objects(item, (*path, key)) for key, item in branches(config)}
        return rebuilt(config, items) if items else config

    def group_of(self, tag: str) -> list[str]:
        """The trials so far that repeat one suggestion. The searcher saw only the first."""
        for repeater in self._wrappers(Repeater):
            if group := repeater._trial_id_to_group.get(tag):
                return list(group._trials)
        return [tag]

    def trials(self) -> Iterator[TuneTrial]:
        for trial in self._controller.get_trials():
            status = {"ERROR": "errored", "TERMINATED": "terminated"}.get(
                trial.status, "unfinished"
            )
            yield TuneTrial(trial.trial_id, trial.config, status, trial.run_metadata.last_result)

    def forget_finished(self) -> None:
        """A restored limiter keeps places for trials that the restore has closed."""
        unfinished = {trial.tag for trial in self.trials() if trial.status == "unfinished"}
        for limiter in self._wrappers(ConcurrencyLimiter):
            if not limiter.batch:
                limiter.live_trials &= unfinished

    def add_finished(
        self, tag: str, suggested: Any, config: Any, result: dict[str, Any] | None
    ) -> None:
        """Put in Tune's table a trial that its snapshot lacks. It failed if it has no result."""
        generator, suggestion = self._controller.search_alg, self.hiding_objects(suggested)
        searcher = generator.searcher
        generator.searcher = SimpleNamespace(suggest=lambda _: suggestion)
        try:
            trial = generator.create_trial_if_possible(generator._experiment.spec)
        finally:
            generator.searcher = searcher
        trial.trial_id = tag
        trial.init_local_path()
        trial.set_status("ERROR" if result is None else "TERMINATED")
        TuneController.add_trial(self._controller, trial)
        trial.config = config  # with the values that were drawn when it ran
        if result is not None:
            trial.update_last_result({**result, "config": config, "trial_id": tag, "done": True})

    def call_worker(self, tag: str, method: str, *arguments: Any) -> list[Any]:
        """It runs before the trial's next step, as an actor keeps one caller's calls in order."""
        running = (trial for trial in self._controller._running_trials if trial.trial_id == tag)
        workers = [trial.temporary_state.ray_actor for trial in running]
        if self.starting and self.starting[0] == tag:
            workers = [self.starting[1]]
        return [getattr(worker, method).remote(*arguments) for worker in workers]

    def prefer_node(self, tag: str, node_id: str) -> None:
        """Ray places the trial there if there is room, and otherwise anywhere."""
        for trial in self._controller._pending_trials:
            if trial.trial_id == tag:
                wanted = PlacementGroupFactory(
                    _bundles(trial), "STRICT_PACK", _soft_target_node_id=node_id
                )
                trial.update_resources(wanted)
                self.places.hold(0)  # or they might take the room on that node

    def set_resources(self, tag: str, bundle: dict[str, float]) -> None:
        """For a trial that has not started."""
        for trial in self._controller._pending_trials:
            if trial.trial_id == tag:
                trial.update_resources(PlacementGroupFactory([bundle]))
                self.places.hold(0)

    def stop(self) -> None:
        self.stopping = True
        self._controller.request_stop_experiment()

    @property
    def _resolvers(self) -> dict[tuple[Any, ...], list[Any]]:
        return self._controller._placeholder_resolvers or {}

    def _hidden(self, path: tuple[Any, ...]) -> list[Any]:
        return [each for each in self._resolvers.get(path, ()) if each.TOKEN == HIDDEN_OBJECT]

    def _wrappers(self, kind: type) -> Iterator[Any]:
        wrapper = self._controller.search_alg
        while wrapper := getattr(wrapper, "searcher", None):
            if isinstance(wrapper, kind):
                yield wrapper


class Places:
    """Placement groups that are asked for ahead of their trials, in the pool that Tune draws on.

    They queue on a shared cluster and show an autoscaler the demand, with no config to grow stale.
    Unlike ``request_resources``, they overwrite nobody else's demand, and go when the driver does.
    """

    def __init__(self, controller: Any) -> None:
        self._controller, self._actors = controller, controller._actor_manager
        self._groups = self._actors._resource_manager
        self._request: Any = None
        self._alike = isinstance(self._groups, PlacementGroupResourceManager)
        self._ahead = 0  # groups that no trial has asked for
        self._ask, self._groups.request_resources = self._groups.request_resources, self._claim

    @property
    def vacancies(self) -> int:
        """How many more trials can start at once. With no places held ahead, how many may queue."""
        loop = self._controller
        homeless = sum(not loop._has_worker(trial) for trial in loop._pending_trials)
        ready = self._ready if self._holds_ahead else 1 + len(loop._running_trials) // 8
        return ready + loop._actor_cache.num_cached_objects - homeless

    @property
    def held(self) -> int:
        return self._with_workers + self._ready

    @property
    def awaited(self) -> int:
        return self._ahead + self._actors.num_pending_actors - self._ready

    def note(self, request: Any) -> None:
        """A trial's needs. Once they have been seen to vary, no place suits the next for sure."""
        self._request = self._request or request
        self._alike &= request == self._request

    def hold(self, count: int) -> None:
        """In all, counting those of live trials."""
        spoken_for = self._with_workers + self._actors.num_pending_actors
        ahead = min(max(count - spoken_for, 0), MOST_AHEAD) if count and self._holds_ahead else 0
        for _ in range(ahead - self._ahead):
            self._ask(self._request)
        for _ in range(self._ahead - ahead):
            self._groups.cancel_resource_request(self._request)
        self._ahead = ahead

    def _claim(self, resource_request: Any) -> None:
        """A trial takes one of ours, which has its place in the queue already."""
        if self._ahead and resource_request == self._request:
            self._ahead -= 1
        else:
            self._ask(resource_request)

    @property
    def _holds_ahead(self) -> bool:
        """Not while a trial waits for other resources, which they might keep from it."""
        loop = self._controller
        waiting = (trial for trial in loop._pending_trials if not loop._has_worker(trial))
        suits = all(trial.placement_group_factory == self._request for trial in waiting)
        return bool(self._request and self._alike and suits)

    @property
    def _ready(self) -> int:
        return len(self._groups._request_to_ready_pgs[self._request]) if self._alike else 0

    @property
    def _with_workers(self) -> int:
        loop = self._controller
        cached = loop._actor_cache.num_cached_objects
        return len(loop._trial_to_actor) - self._actors.num_pending_actors + cached


class Bell(NamedTuple):
    """A call to a worker waits for its step to end. This tells it to end that now."""

    run: str
    number: int  # of the trial

    def ring(self) -> None:
        internal_kv._internal_kv_put(str(self), b"1", namespace="grovetune")

    def has_rung(self) -> bool:
        return bool(internal_kv._internal_kv_del(str(self), namespace="grovetune"))


@contextlib.contextmanager
def without_dashboard() -> Iterator[None]:
    """Keep a new node from starting what no sweep needs. Ray has no switch for any of it.

    Even with the dashboard and usage reports off, its process probes cloud metadata addresses.
    The autoscaler, the relay of workers' output and the agent's metrics only slow the start.
    """
    starts = {name: getattr(Node, name) for name in UNWANTED_STARTS}
    missing_packages = ray_utils.get_dashboard_dependency_error
    for name in starts:
        setattr(Node, name, lambda *_, **__: None)
    ray_utils.get_dashboard_dependency_error = ImportError  # for which Ray runs a minimal agent
    try:
        yield
    finally:
        ray_utils.get_dashboard_dependency_error = missing_packages
        for name, start in starts.items():
            setattr(Node, name, start)


def with_objects(space: Any, objects: dict[str, Any]) -> Any:
    """A space that Tune has passed on, with its objects back. ``KeyError`` if one is unknown."""
    if stand_in_kind(space) == HIDDEN_OBJECT:
        return objects[space[1]]
    if isinstance(space, sample.Categorical):
        return sample.Categorical([with_objects(option, objects) for option in space.categories])
    items = {key: with_objects(item, objects) for key, item in branches(space)}
    return rebuilt(space, items) if any(items[k] is not v for k, v in branches(space)) else space


class _Notes:
    """Ours, on a controller."""

    def __init__(self, loop: TuneLoop) -> None:
        self.loop = loop
        self.ended_itself: set[Any] = set()  # trials whose latest report needed no scheduler
        self.waiting: dict[Any, None] = {}  # pending trials, oldest first
        self.spares: deque[tuple[float, Any]] = deque()  # until when, and for what resources


class _Watched(TuneController):
    HOOKS = (
        "on_step_begin", "add_trial", "_actor_started", "_process_trial_result",
        "_validate_result_metrics", "pause_trial", "stop_trial", "_process_trial_failure",
        "_on_trial_reset", "_maybe_cache_trial_actor", "_maybe_reuse_cached_actor",
        "_maybe_add_actors", "cleanup",
    )  # fmt: skip
    _grovetune: _Notes
    _stopper: Any
    _scheduler_alg: Any

    @property
    def _listener(self) -> Listener:
        assert self._grovetune.loop.listener
        return self._grovetune.loop.listener

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_grovetune"}

    def on_step_begin(self) -> None:
        super().on_step_begin()
        spares = self._grovetune.spares
        while spares and spares[0][0] < time.monotonic():
            self._actor_cache.decrease_max(spares.popleft()[1])
        self._grovetune.loop.before_step()
        self._listener.step_began()
        if not (self._pending_trials or self._paused_trials or self._listener.expects_more()):
            self._cleanup_cached_actors(force_all=True)  # Tune keeps one, and so its node
        scheduler = _deciding(self._scheduler_alg)
        if isinstance(scheduler, HyperBandScheduler) and not self._running_trials:
            # It leaves a trial paused for ever if its bracket ended while that was being saved.
            for trial in list(self._paused_trials):
                if scheduler._trial_info[trial][0].finished():
                    self.stop_trial(trial)

    def add_trial(self, trial: Any) -> None:
        super().add_trial(trial)
        _drop_inactive(trial.config, self._grovetune.loop.declared)
        self._grovetune.waiting[trial] = None
        self._grovetune.loop.places.note(trial.placement_group_factory)
        if listener := self._grovetune.loop.listener:  # not while a snapshot is being restored
            listener.trial_added(trial.trial_id, trial.config, _bundles(trial))

    def _actor_started(self, tracked_actor: Any, *arguments: Any, **keywords: Any) -> None:
        trial = self._actor_to_trial[tracked_actor]
        checkpoint = trial.latest_checkpoint_result
        step = checkpoint and checkpoint.metrics.get("training_iteration")
        worker = self._actor_manager._live_actors_to_ray_actors_resources[tracked_actor][0]
        self._grovetune.loop.starting = trial.trial_id, worker
        self._listener.trial_started(trial.trial_id, step)
        self._grovetune.loop.starting = None
        super()._actor_started(tracked_actor, *arguments, **keywords)

    def _process_trial_result(self, trial: Any, result: dict[str, Any]) -> Any:
        """A trial's own end, and the user's ``stop``, are decided before the scheduler is asked."""
        stopper, ended_itself = self._stopper, self._grovetune.ended_itself

        def noting_stopper(tag: str, whole: dict[str, Any]) -> bool:
            if stops := stopper(tag, whole) or trial.should_stop(flattened(whole)):
                ended_itself.add(trial)
            return stops

        ended_itself.discard(trial)
        if RESULT_DUPLICATE not in result:  # a function has returned, with nothing more to say
            self._listener.trial_reported(trial.trial_id, result)
        self._stopper = noting_stopper
        try:
            return super()._process_trial_result(trial, result)
        finally:
            self._stopper = stopper

    def _validate_result_metrics(self, result: dict[str, Any]) -> None:
        """A report that lacks only the searcher's metrics must not abort the sweep."""
        demanded = (self._metric, self._scheduler_alg.metric)
        ours = [name for name in self._grovetune.loop.optional_metrics if name not in demanded]
        super()._validate_result_metrics(dict.fromkeys(ours) | result)

    def pause_trial(self, trial: Any, *arguments: Any, **keywords: Any) -> None:
        self._listener.trial_paused(trial.trial_id)
        super().pause_trial(trial, *arguments, **keywords)

    def stop_trial(self, trial: Any) -> None:
        if not trial.is_finished():
            whole = trial in self._grovetune.ended_itself or _at_limit(self._scheduler_alg, trial)
            self._grovetune.ended_itself.discard(trial)
            ending = Ending(Cause.FINISHED if whole else Cause.RULE)
            self._listener.trial_ended(trial.trial_id, ending, trial.run_metadata.last_result)
        super().stop_trial(trial)

    def _process_trial_failure(self, trial: Any, exception: Exception) -> None:
        tag, record = trial.trial_id, trial.run_metadata
        allowed, failures, error = trial.max_failures, record.num_failures, _raised(exception)
        if error and trial in self._resetting_trials:  # the worker's fault, as the trial is new
            self._on_trial_reset(trial, success=False)
            return
        self._resetting_trials.discard(trial)
        if error is None and trial.status == "PENDING":
            return  # a worker that dies while it is being reused is reported twice
        if runs_again := trial.status == "RUNNING" and self._listener.worker_failed(tag, error):
            trial.max_failures = -1
        super()._process_trial_failure(trial, exception)
        if runs_again:
            trial.max_failures, record.num_failures = allowed, failures
            record.error_filename = record.pickled_error_filename = None
        if trial.status == "PENDING":
            self._grovetune.waiting[trial] = None
            self._listener.trial_retried(tag)
        elif trial.status == "ERROR":
            self._listener.trial_ended(tag, Ending(Cause.FAILED, error or "its worker died"), {})

    def _on_trial_reset(self, trial: Any, success: bool) -> None:
        """Tune fails a trial whose worker cannot be reused. It needs only a new worker."""
        if success:
            super()._on_trial_reset(trial, success)
            return
        self._resetting_trials.remove(trial)
        worker = self._trial_to_actor.pop(trial)
        del self._actor_to_trial[worker]
        trial.set_ray_actor(None)
        worker.set_on_stop(None)
        worker.set_on_error(None)
        self._remove_actor(worker)
        self._schedule_trial_actor(trial)

    def _maybe_cache_trial_actor(self, trial: Any) -> bool:
        """Tune drops a worker that no trial is waiting for, even if one is a moment away."""
        if trial.trial_id in self._grovetune.loop.retiring:
            return False
        resources = trial.placement_group_factory
        wanted_otherwise = any(t.placement_group_factory != resources for t in self._pending_trials)
        if self._listener.expects_more() and not wanted_otherwise:
            self._actor_cache.increase_max(resources)
            self._grovetune.spares.append((time.monotonic() + SPARE_SECONDS, resources))
        return super()._maybe_cache_trial_actor(trial)

    def _maybe_reuse_cached_actor(self, trial: Any) -> bool:
        """A trial keeps a worker that is starting, if another trial is coming for the free one.

        Tune would kill the new worker each time, so that the last slot was never filled.
        """
        starting = self._has_worker(trial) and trial not in self._resetting_trials
        if starting and self._listener.expects_more():
            return False
        return super()._maybe_reuse_cached_actor(trial)

    def _has_worker(self, trial: Any) -> bool:
        worker = self._trial_to_actor.get(trial)
        return worker is not None and self._actor_manager.is_actor_started(worker)

    def _maybe_add_actors(self) -> None:
        scheduler = self._scheduler_alg
        if type(scheduler).choose_trial_to_run is FIFOScheduler.choose_trial_to_run:
            self._scheduler_alg = SimpleNamespace(choose_trial_to_run=self._next_in_queue)
        try:
            super()._maybe_add_actors()
        finally:
            self._scheduler_alg = scheduler
        self._grovetune.loop.places.hold(self._listener.places_wanted())

    def _next_in_queue(self, _: Any) -> Any:
        """The trial for a worker that has fallen free: the oldest with none on the way.

        Tune's own choice is the oldest of all, and it kills any worker starting for that trial,
        so with short trials new workers never come up. It also scans every trial, on every step.
        """
        notes = self._grovetune
        notes.waiting = {trial: None for trial in notes.waiting if trial.status == "PENDING"}
        for trial in notes.waiting:
            if not self._has_worker(trial):
                return trial
        if self._pending_trials or not self._paused_trials:
            return next(reversed(notes.waiting), None)
        return next(trial for trial in self.get_trials() if trial.status == "PAUSED")

    def cleanup(self) -> None:
        loop = self._grovetune.loop
        loop.over = True
        try:
            if loop.listener:
                loop.listener.loop_ended()
        finally:
            if loop.stopping:  # a worker would hear of the stop only after its step
                for actor, _ in self._actor_manager._live_actors_to_ray_actors_resources.values():
                    ray.kill(actor)
            super().cleanup()


def _take_declared(controller: Any) -> dict[str, Declared]:
    """Tune hides a ``Float`` as it does any object, and would put it back over the suggestion."""
    declared, others = {}, defaultdict(list)
    for path, resolvers in (controller._placeholder_resolvers or {}).items():
        for each in resolvers:
            if each.TOKEN == HIDDEN_OBJECT and isinstance(each.resolve(), Declared):
                declared[each.hash] = each.resolve()
            else:
                others[path].append(each)
    controller._placeholder_resolvers = others
    return declared


def _drop_inactive(config: Any, declared: dict[str, Declared]) -> None:
    """Tune lays a suggestion over the space, so an inactive parameter's stand-in shows through."""
    for key, item in list(config.items()) if declared and isinstance(config, dict) else ():
        _drop_inactive(item, declared)
        if stand_in_kind(item) and item[1] in declared:
            del config[key]


def _bundles(trial: Any) -> list[dict[str, float]]:
    return trial.placement_group_factory.bundles


def _raised(exception: Exception) -> str | None:
    """The error that a worker raised, or None if it just died."""
    # An error of the trial's own is wrapped in a class that also has the error's own type.
    died = isinstance(exception, RayActorError) and not isinstance(exception, RayTaskError)
    if died and not getattr(exception, "actor_init_failed", False):
        return None
    cause = getattr(exception, "cause", None) or exception
    return "".join(traceback.format_exception_only(cause)).strip()[-LONGEST_ERROR:]


def _deciding(scheduler: Any) -> Any:
    """``ResourceChangingScheduler`` leaves stopping to the one that it wraps."""
    return getattr(scheduler, "_base_scheduler", scheduler)


def _at_limit(scheduler: Any, trial: Any) -> bool:
    """Whether a scheduler is ending a trial for having run as long as any may."""
    scheduler = _deciding(scheduler)
    limit = getattr(scheduler, "_max_t", getattr(scheduler, "_max_t_attr", None))
    if limit is None or not getattr(scheduler, "_stop_last_trials", True):
        return False
    if trial in getattr(scheduler, "_trial_info", ()):  # HyperBand's last round may fall short
        bracket = scheduler._trial_info[trial][0]
        limit = limit if bracket._halves else bracket._cumul_r
    reached = flattened(trial.run_metadata.last_result).get(getattr(scheduler, "_time_attr", ""))
    return reached is not None and reached >= limit
