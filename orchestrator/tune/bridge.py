"""What Tune does with trials, told to a lifecycle. It translates, and decides nothing."""

import logging
import math
import time
from dataclasses import replace
from typing import Any

import ray
from ray.tune.search import Searcher

from grovetune.execution.capacity import Capacity
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import Lifecycle
from grovetune.space.values import branches, is_drawn_later, plain
from grovetune.study.events import ValuesDrawn
from grovetune.study.goal import flattened
from grovetune.study.trial import Cause, Ending
from grovetune.tune.internals import TUNES_OWN_KEYS, TuneLoop
from grovetune.tune.repeats import Repeats
from grovetune.tune.scheduler import GroveScheduler
from grovetune.tune.turnover import nodes_booting
from grovetune.views.words import REASONS

log = logging.getLogger("grovetune")

SURVEY_SECONDS = 1.0


class Bridge:
    """Listens to Tune's loop. Without one, the searcher's caller stands in for it."""

    _owns_cluster = False  # whether all its room is surely ours, and there will be no more

    def __init__(self, lifecycle: Lifecycle, pool: Pool) -> None:
        self.lifecycle = lifecycle
        self.loop: TuneLoop | None = None
        self.closed = False
        self._pool, self._goal = pool, lifecycle.optimizer.goal
        self._bundles: list[dict[str, float]] | None = None  # what the smallest trial needs
        self._nodes: list[dict[str, Any]] = []
        self._room = self._taken = self._most_held = 0
        self._kept_waiting = False  # whether some place has been awaited ever since the last survey
        self._surveyed = -math.inf
        self._repeats = Repeats(self._goal)

    def listen_to(self, loop: TuneLoop) -> None:
        self.loop, loop.listener = loop, self
        loop.optional_metrics = self._goal.needed
        if isinstance(loop.scheduler, GroveScheduler):
            loop.scheduler.wants_stopped = self.lifecycle.stop_wanted

    def suggest(self, tag: str) -> dict[Any, Any] | str | None:
        lifecycle = self.lifecycle
        if self.loop and self.loop.idle:  # Tune has dropped any that we still count
            for dropped in lifecycle.tags:
                lifecycle.release(dropped)
        at_once = bool(self.loop and self.loop.filling_a_bracket)
        if trial := lifecycle.next_trial(tag, at_once, self._vacancies()):
            return self.loop.hiding_objects(trial.config) if self.loop else trial.config
        if not lifecycle.reason:
            return None
        self._wind_up()
        return Searcher.FINISHED

    def step_began(self) -> None:
        assert self.loop
        self._most_held = max(self._most_held, self.loop.places.held // self.loop.repeats)
        self._kept_waiting &= self.loop.places.awaited > 0
        if self._bundles and time.monotonic() - self._surveyed > SURVEY_SECONDS:
            self._survey()
        if self.lifecycle.error:
            self._wind_up()

    def trial_added(self, tag: str, config: dict[Any, Any], bundles: list[Any]) -> None:
        assert self.loop
        optimizer, trial = self.lifecycle.optimizer, self.lifecycle.trial(tag)
        if trial and (drawn := _drawn(trial.config, config)):
            optimizer.record(ValuesDrawn(id=trial.id, values=drawn))
        bundles = bundles * self.loop.repeats
        if bundles == self._bundles:
            return
        if not self._bundles or self._capacity(bundles).room > self._capacity(self._bundles).room:
            self._bundles = bundles
            self._survey()

    def trial_started(self, tag: str, from_step: float | None) -> None:
        self._repeats.rewind(tag, from_step)
        self.lifecycle.started(self._first_of(tag), from_step)

    def trial_reported(self, tag: str, result: dict[str, Any]) -> None:
        metrics = self._metrics_in(result)
        step = result.get("training_iteration") if self._goal.metrics[0] in metrics else None
        if self._repeating:
            self._repeats.report(tag, metrics, step)
        else:
            self.lifecycle.reported(tag, metrics, step, **_whereabouts(result))
            if result.get("should_checkpoint"):  # a restored trial will not repeat these reports
                self.lifecycle.flush_reports(tag)

    def expects_more(self) -> bool:
        return self.lifecycle.trials_left > 0

    def places_wanted(self) -> int:
        assert self.loop
        return 0 if self._owns_cluster else self.lifecycle.places_wanted * self.loop.repeats

    def trial_paused(self, tag: str) -> None:
        self.lifecycle.paused(self._first_of(tag))

    def trial_retried(self, tag: str) -> None:
        self.lifecycle.starts_over(self._first_of(tag))

    def worker_failed(self, tag: str, error: str | None) -> bool:
        return error is None and self.lifecycle.lost(self._first_of(tag))

    def trial_ended(self, tag: str, ending: Ending, result: dict[str, Any]) -> None:
        """``result`` is its last report, which has been heard already."""
        metrics = self._metrics_in(result)
        if self.loop and self._repeating:
            if self._repeats.end(first := self._first_of(tag), tag, ending) == self.loop.repeats:
                self._end_group(first)
            return
        # For Tune a trial's result is its last report, so an earlier one cannot stand in for it.
        unscored = ending.cause == Cause.FINISHED and metrics.keys().isdisjoint(self._goal.needed)
        self.lifecycle.ended(tag, ending, metrics if unscored else None, **_whereabouts(result))

    def loop_ended(self) -> None:
        assert self.loop
        for first, ended in self._repeats.open_groups():  # num_samples may have left one short
            if ended == len(self.loop.group_of(first)) and self.loop.idle:
                self._end_group(first)
        self.lifecycle.tick()
        if not self.lifecycle.tags:  # Tune's own count has run out
            self.lifecycle.end("run_cap")
        unraised = None if self.closed else self.lifecycle.error
        self.close()
        if unraised:
            raise unraised

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.lifecycle.close()
            self._pool.release()

    @property
    def _repeating(self) -> bool:
        return bool(self.loop and self.loop.repeats > 1)

    def _first_of(self, tag: str) -> str:
        return self.loop.group_of(tag)[0] if self.loop else tag

    def _wind_up(self) -> None:
        lifecycle = self.lifecycle
        if lifecycle.reason == "exhausted" and not self.closed:
            count = lifecycle.optimizer.results.finished
            log.warning("Every config has been suggested, so the sweep ends at %d trials.", count)
        elif lifecycle.reason in ("patience", "budget_seconds") and not self.closed:
            log.warning("The sweep has %s.", REASONS[lifecycle.reason])
        self.close()
        if lifecycle.error:
            raise lifecycle.error

    def _vacancies(self) -> int | None:
        loop = self.loop
        return None if self._owns_cluster or not loop else -(-loop.places.vacancies // loop.repeats)

    def _survey(self) -> None:
        """Room that we have asked for all this while, and not been given, is someone else's."""
        assert self._bundles
        self._surveyed = time.monotonic()
        self._nodes = [node for node in ray.nodes() if node["Alive"]]
        capacity, waits = (
            self._capacity(self._bundles),
            bool(self.loop and self.loop.places.awaited),
        )
        unheld = max(capacity.room - self._most_held, 0)
        booting = nodes_booting() if waits and not self._owns_cluster else 0
        # Room on a node that has only just come takes a while to be ours.
        settled = self._kept_waiting and not booting and capacity.room <= self._room
        self._taken = unheld if settled else min(self._taken, unheld)
        self._most_held, self._room = 0, capacity.room
        self._kept_waiting = waits and not (self._owns_cluster or booting)
        self.lifecycle.resize(
            replace(capacity, taken=self._taken, booting=booting),
            {node["NodeID"] for node in self._nodes},
        )
        if not (self._owns_cluster or self.lifecycle.trials_left or self._pool.busy):
            self._pool.release()  # an autoscaler keeps any node that has an actor

    def _capacity(self, bundles: list[dict[str, float]]) -> Capacity:
        return Capacity.of([node["Resources"] for node in self._nodes], bundles)

    def _metrics_in(self, result: dict[str, Any]) -> dict[str, Any]:
        """What the trial itself reported, and any of Tune's own figures that the goal names."""
        flat, needed = flattened(result), self._goal.needed
        own = (name for name in flat if not (name in TUNES_OWN_KEYS or name.startswith("config/")))
        return {name: flat[name] for name in (*own, *(name for name in needed if name in flat))}

    def _end_group(self, first: str) -> None:
        ending, means, values = self._repeats.combine(first)
        self.lifecycle.ended(first, ending, means, repeats=values)


def _whereabouts(result: dict[str, Any]) -> dict[str, Any]:
    return {"node": result.get("node_ip"), "seconds": result.get("time_total_s")}


def _drawn(suggested: Any, resolved: Any) -> dict[str, Any]:
    """The value that Tune gave each ``sample_from``, by its stand-in."""
    if is_drawn_later(suggested):
        return {suggested[1]: plain(resolved)}
    inner = (_drawn(item, resolved[key]) for key, item in branches(suggested))
    return {name: value for each in inner for name, value in each.items()}
