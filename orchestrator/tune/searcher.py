"""``Optimizer`` as a Ray Tune searcher."""

import contextlib
import math
import os
import time
from pathlib import Path
from typing import Any, Self

from ray import cloudpickle
from ray.tune.search import Searcher

from grovetune.errors import InputError
from grovetune.execution.lifecycle import Lifecycle, Limits
from grovetune.importers.earlier import Evaluated
from grovetune.results import HasResults, Results
from grovetune.search.keywords import Keywords
from grovetune.search.optimizer import Optimizer, Run
from grovetune.search.pickled_state import STATE_VERSION, check_state_version
from grovetune.search.starting_points import StartingPoints
from grovetune.space.parameters import Choice, varies
from grovetune.space.reading import read_space, template_of
from grovetune.space.space import Space
from grovetune.space.values import HIDDEN_OBJECT, plain
from grovetune.study.journal_file import journal_path
from grovetune.study.trial import Cause, Ending
from grovetune.tune.bridge import Bridge
from grovetune.tune.internals import DEFAULT_METRIC, TuneLoop, with_objects
from grovetune.tune.pool import LeafPool
from grovetune.tune.restoring import reconcile
from grovetune.tune.scheduler import GroveScheduler


class GroveSearch(HasResults, Searcher):
    """A Tune searcher whose local models are fitted in parallel on Ray actors.

    It takes the keywords of ``Optimizer``, and ``actors``: the size of the pool, or 0 to fit in
    the driver. ``space``, ``metric`` and ``mode`` may instead come from the ``Tuner``.
    """

    def __init__(
        self, space: dict[Any, Any] | None = None, *, actors: int | None = None, **keywords: Any
    ) -> None:
        if actors is not None and not (isinstance(actors, int) and 0 <= actors <= 256):
            raise InputError(f"actors is {actors!r}; give a whole number from 0 to 256")
        self._keywords = Keywords.of(keywords)
        super().__init__()
        self._metric, self._mode = keywords.get("metric"), keywords.get("mode")
        self._space, self._owns_space, self._actors = space, space is not None, actors
        self._objects: dict[str, Any] = {}  # that Tune has hidden in the space
        self._total = self._keywords.budget  # trials in all, counting those of earlier runs
        self._first_id = 0  # of this Tune experiment's trials
        self._cap: int | None = None
        self._evaluated: list[Evaluated] = []
        self._stored = b""  # the journal's contents, while no optimizer holds them
        self._loop: TuneLoop | None = None
        self._bridge: Bridge | None = None
        self._owns_bridge = True
        self._check()

    @classmethod
    def serving(cls, bridge: Bridge) -> Self:
        """A searcher for a lifecycle that exists already, and has a journal."""
        searcher = cls(journal=bridge.lifecycle.optimizer.results.path)
        searcher._bridge, searcher._owns_bridge = bridge, False
        return searcher

    @property
    def optimizer(self) -> Optimizer:
        return (self._bridge or self._open()).lifecycle.optimizer

    @property
    def results(self) -> Results:
        return self.optimizer.results

    @property
    def scheduler(self) -> GroveScheduler:
        """Give this to ``TuneConfig`` too, and the searcher stops trials that will not win."""
        return GroveScheduler()

    def close(self) -> None:
        """Release the actors and the journal. The results can still be read."""
        if self._bridge:
            self._bridge.close()

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[Any, Any], **spec: Any
    ) -> bool:
        self._set_aside()  # a second sweep with the same searcher continues the first
        if self._mode is None and self._metric in (None, metric):
            self._mode = mode
        self._metric = self._metric or metric or (DEFAULT_METRIC if self._mode else None)
        if not self._owns_space:
            self._space, self._objects = config, {}
        elif _searched(config) - _searched(self._space):
            return False  # Tune explains that the space was given twice
        self._check()
        return True

    def set_max_concurrency(self, max_concurrent: int) -> bool:
        self._cap = max_concurrent
        return False  # Tune's limiter goes on enforcing it, in batches if it is set to

    def suggest(self, trial_id: str) -> dict[Any, Any] | str | None:
        if self._loop and self._loop.over:
            self._set_aside()
        self._loop = self._loop or TuneLoop.calling(self._follow)
        return self._follow().suggest(trial_id)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Under Tune, this and the next are heard from its loop, which says more."""
        if self._loop is None:
            self._follow().trial_reported(trial_id, result)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if self._loop is None:
            if result:
                self.on_trial_result(trial_id, result)
            failure = Ending(Cause.FAILED, "the trial raised an error")
            ending = Ending(Cause.FINISHED) if result else failure if error else Ending(Cause.RULE)
            self._follow().trial_ended(trial_id, ending, result or {})

    def add_evaluated_point(
        self,
        parameters: dict[Any, Any],
        value: Any,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        value, curve = None if error else value, list(intermediate_values or ())
        if self._bridge:
            self.optimizer.add(parameters, value, stopped=pruned and not error, curve=curve)
            return
        if starts := self._check():
            starts.read("add_evaluated_point", parameters)
        self._evaluated.append(Evaluated(parameters, value, pruned and not error, curve))

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        self.set_state(cloudpickle.loads(Path(checkpoint_path).read_bytes()))
        self._loop = TuneLoop.calling(self._follow)

    def get_state(self) -> dict[str, Any]:
        """Plain data and Tune's own domains: none of our classes, which may change."""
        own_copy = self._bridge and not self._keywords.journal
        return {
            "space": self._space, "metric": self._metric, "mode": self._mode, "total": self._total,
            "first_id": self._first_id, "version": STATE_VERSION,
            "journal": self.optimizer.journal_contents() if own_copy else self._stored,
        }  # fmt: skip

    def set_state(self, state: dict[str, Any]) -> None:
        check_state_version(state, "GroveSearch")
        self._set_aside()
        self._space = state["space"] if self._space is None else self._space
        self._metric, self._mode, self._total = state["metric"], state["mode"], state["total"]
        self._stored, self._first_id = state["journal"], state.get("first_id", 0)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "keywords": self._keywords.to_dict(),
            "actors": self._actors, "cap": self._cap, "owns_space": self._owns_space,
            "evaluated": list(map(tuple, self._evaluated)), "objects": self._objects,
            **self.get_state(),
        }  # fmt: skip

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_state_version(state, "GroveSearch")
        GroveSearch.__init__(self, actors=state["actors"], **state["keywords"])
        self._cap, self._owns_space = state["cap"], state["owns_space"]
        self._evaluated = [Evaluated(*each) for each in state["evaluated"]]
        self._objects = state.get("objects", {})
        self.set_state(state)

    def _check(self) -> StartingPoints | None:
        """Refuse a bad space or starting point now, unless Tune is still hiding some of it."""
        with contextlib.suppress(KeyError):
            if self._space is not None:
                return StartingPoints(self._real_space(), self._keywords.without_sources())
        return None

    def _real_space(self) -> Space:
        space = with_objects(self._space, self._objects)
        return read_space(space, self._keywords.parameter_constraints)

    def _set_aside(self) -> None:
        """Keep only the journal's contents, for the next sweep to go on from."""
        self._stored = self.get_state()["journal"]
        self.close()
        self._bridge = self._loop = None

    def _follow(self) -> Bridge:
        """The bridge, opened again if that is needed to listen to the loop."""
        loop, bridge = self._loop, self._bridge
        if bridge and loop and bridge.loop is None:
            if self._owns_bridge:
                self._set_aside()
                self._loop = loop
            else:
                bridge.listen_to(loop)
        return self._bridge or self._open()

    def _open(self) -> Bridge:
        """The journal is taken only now, so that a searcher can be pickled before it is used."""
        loop = self._loop
        if self._space is None:
            raise InputError("GroveSearch has no space; give param_space to the Tuner")
        if self._metric is None or self._mode is None:
            raise InputError(
                f"GroveSearch has metric={self._metric!r} and mode={self._mode!r}; give both to "
                "GroveSearch, or to TuneConfig along with a param_space"
            )
        self._objects = (loop and loop.objects) or self._objects
        try:
            space = self._real_space()
        except KeyError:
            raise InputError(
                "the space holds objects, which Tune does not store; give param_space to "
                "Tuner.restore, or ask for the results once the sweep has started"
            ) from None
        keywords = self._keywords.but(metric=self._metric, mode=self._mode)
        earlier = (
            keywords.warm_start if isinstance(keywords.warm_start, list) else [keywords.warm_start]
        )
        if loop and loop.folder and not keywords.journal:
            place = journal_path(loop.folder)
            earlier = earlier if loop.resumed else _clear_place(place, earlier)
            keywords = keywords.but(journal=place)
        run = Run(
            self._stored,
            retries_points=not (loop and loop.resumed),
            notes=lambda stored: self._notes(stored, space),
        )
        optimizer = Optimizer.for_run(
            space, keywords.but(warm_start=[*earlier, *self._evaluated]), run
        )
        pool = LeafPool(self._actors)
        limits = Limits(
            self._total or math.inf, loop.seconds if loop else math.inf, concurrency=self._cap,
            stops_early=_stops_early(loop),
        )  # fmt: skip
        self._bridge = bridge = Bridge(Lifecycle(optimizer, limits, pool), pool)
        if loop:
            bridge.listen_to(loop)
            if loop.resumed:
                reconcile(bridge, loop, self._first_id)
        return bridge

    def _notes(self, stored: Results, space: Space) -> dict[str, Any]:
        loop, samples = self._loop, None
        if loop and not loop.resumed:
            samples = loop.samples
            self._total = self._keywords.budget or _total_for(samples, stored)
            self._first_id = max(stored.by_id, default=-1) + 1
        hidden = any(HIDDEN_OBJECT in str(run.space) for run in stored.runs)
        labels = _labels(space, self._objects) if hidden else None
        return {"budget": self._total, "samples": samples, "hidden_objects": labels}


def _stops_early(loop: TuneLoop | None) -> bool:
    if not (loop and isinstance(loop.scheduler, GroveScheduler)):
        return False
    if loop.repeats > 1:
        raise InputError(
            "scheduler is GroveSearch's, which cannot judge a Repeater's trials; leave either out"
        )
    return True


def _total_for(samples: int | None, earlier: Results) -> int | None:
    """An interrupted sweep is finished, and a finished one gets ``samples`` more."""
    if samples is None:
        return None
    done = earlier.finished
    last = next((run for run in reversed(earlier.runs) if run.samples), None)
    if last and last.samples and last.budget and done < last.budget:
        return max(last.budget - last.samples + samples, done + 1)
    return done + samples


def _clear_place(place: Path, warm_start: list[Any]) -> list[Any]:
    """A new experiment under an old name is a new sweep. The old one's journal is kept beside."""
    if not place.exists():
        return warm_start
    moved = place.with_name(
        f"journal-until-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**6}.jsonl"
    )
    place.rename(moved)
    paths = [each if isinstance(each, str | os.PathLike) else None for each in warm_start]
    names_it = [path and journal_path(path).resolve() == place.resolve() for path in paths]
    return [moved if named else each for each, named in zip(warm_start, names_it, strict=True)]


def _labels(space: Space, objects: dict[str, Any]) -> dict[str, Any]:
    choices = [slot.parameter for slot in space.slots if isinstance(slot.parameter, Choice)]
    labels = {id(k): v for each in choices for k, v in zip(each.options, each.labels, strict=True)}
    return {stand_in: labels.get(id(each), plain(each)) for stand_in, each in objects.items()}


def _searched(space: Any) -> set[str]:
    template = template_of(space)
    return set(Space(template).names) if varies(template) else set()
