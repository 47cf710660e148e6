"""Runs a scenario's sweep until it completes, injecting its faults and repeating the command."""

import contextlib
import errno
import json
import random
import shutil
from dataclasses import replace

from grovetune.cluster.session import open_session
from grovetune.errors import GrovetuneError, InputError
from grovetune.steering import client
from grovetune.steering.checks import event_for
from grovetune.steering.desk import Request
from grovetune.study.study import Study
from grovetune.sweepfile.definition import Sweep
from simulation.driver import HEAD, SimulatedDriver
from simulation.platform import Clock, DriverKilled, create_os_error, simulate_platform
from simulation.process import CHECKPOINT
from simulation.scenario import STEERING

DOWNTIME_SECONDS = 100_000.0
MAX_RUN_COUNT = 12
WARM_START = {0.31: -5.0, 0.7: 9.0}  # losses by x; the first beats any trial
FOREIGN_CHECKPOINT = {"x": -1, "seed": 0, "offset": 0, "epoch": 1}


class World:
    def __init__(self, scenario, root, log=lambda text: None):
        self.scenario, self.root, self.log = scenario, root, log
        self.rng = random.Random(scenario.seed)
        self.clock = Clock(self._on_clock_advance)
        self.out = root / "out"
        self.nodes = ["node-0", "node-1"] if scenario.on_cluster else [HEAD]
        self.run_cap, self.offset, self.run_count, self.uptime = scenario.run_cap, 0, 0, 0.0
        self.is_driver_dead = self.is_disk_full = self.may_have_lost_files = False
        self.outage_end, self.writes_until_kill = 0.0, None
        self.executor = self.current_script = self.last_live_study = self._driver = None
        # A lost head loses whatever a compaction discarded within the last second.
        self.compaction_bytes = 1 << 30 if scenario.has_fault("head_loss") else 250
        self._faults = list(scenario.faults)
        self._mirrors = {}  # each with the actor that owns it, or None
        self._next_mirror_time = self._run_start_time = 0.0
        self._on_code_change = None
        self._has_new_parameter = False

    def run(self):
        """Return the stored sweep."""
        with simulate_platform(self):
            self._write_project()
            self._run_until_complete()
            if self.scenario.confirm and self._request_while_stopped("confirm"):
                self._run_until_complete(requests_only=True)
        return Study.open(self.out)

    def add_mirror(self, mirror):
        self._mirrors[mirror] = self._driver and self._driver.stepping

    def remove_mirrors(self, actor):
        self._mirrors = {
            mirror: owner for mirror, owner in self._mirrors.items() if owner is not actor
        }

    def get_write_error(self, directory):
        if self.is_disk_full:
            return create_os_error(errno.ENOSPC)
        is_unavailable = self.clock.now < self.outage_end
        if is_unavailable and directory.is_relative_to(self.root / "storage"):
            return create_os_error(errno.EIO)
        return None

    def kill_driver(self):
        self.is_driver_dead = True
        for actor in list(self._driver.actors if self._driver else ()):
            self._driver.remove_actor(actor)
        raise DriverKilled

    def inject_due_faults(self, driver):
        while (
            self._faults
            and self._faults[0][0] <= self.uptime + self.clock.now - self._run_start_time
        ):
            kind = self._faults.pop(0)[1]
            self.log(f"fault at {self.clock.now:.3f}: {kind}")
            if kind in STEERING:
                self._steer(driver, kind)
            else:
                getattr(self, f"_inject_{kind}")(driver)

    def _write_project(self):
        (self.root / "code").mkdir()
        (self.root / "code/train.py").write_text("0")
        self._write_sweep_file()
        if self.scenario.warm_start:
            rows = [f"{x},{loss},{x}" for x, loss in WARM_START.items()]
            header = f"x,{self.scenario.metric},size"
            (self.root / "code/earlier.csv").write_text("\n".join([header, *rows]))
            for trial_id in range(4):  # left by a sweep whose journal was moved away
                (directory := self.out / "trials" / str(trial_id)).mkdir(parents=True)
                (directory / CHECKPOINT).write_text(json.dumps(FOREIGN_CHECKPOINT))

    def _write_sweep_file(self):
        scenario = self.scenario
        rules = {
            "auto": {"type": "auto"},
            "hyperband": {"type": "hyperband", "min_iter": 2, "eta": 2},
        }
        rule = rules.get(scenario.stopping)
        x = {"min": 0.0, "max": 1.0} | ({"default": 0.6} if scenario.has_defaults else {})
        new = {"y": {"values": [1, 2], "default": 1}} if self._has_new_parameter else {}
        rule = rule and rule | ({"step": scenario.counter} if scenario.counter else {})
        copied = ("seed", "concurrency", "strategy", "repeats", "noisy", "keep_best")
        keys = {
            "program": "train.py", "parameters": {"x": x, **new}, "run_cap": self.run_cap,
            "metric": {"name": scenario.metric, "score": scenario.score},
            "early_terminate": rule,
            "trial_time_limit": 3.0 if scenario.stopping == "time_limit" else None,
            "outcome_constraints": ["size <= 0.8"] if scenario.constraint else None,
            "warm_start": ["earlier.csv"] if scenario.warm_start else None,
            "storage": {"path": str(self.root / "storage"), "uri": "sim://bucket"}.get(scenario.storage),
            **{key: getattr(scenario, key) for key in copied},
        }  # fmt: skip
        text = json.dumps({key: value for key, value in keys.items() if value is not None})
        (self.root / "code/sweep.yaml").write_text(text)
        self._sweep = Sweep.load(self.root / "code/sweep.yaml")

    def _run_until_complete(self, requests_only=False):
        while self.run_count < MAX_RUN_COUNT:
            sweep = replace(
                self._sweep, on_code_change=self._on_code_change, requests_only=requests_only
            )
            reason = self._run_once(sweep)
            self.log(f"run {self.run_count} ended: {reason}")
            if reason in ("run_cap", "requests", "failing"):
                return
            if self.scenario.has_fault("kill") and self.rng.random() < 0.5:
                self._request_while_stopped("kill")
        raise AssertionError("repeating the command does not complete the sweep")

    def _run_once(self, sweep):
        self.run_count, self._run_start_time = self.run_count + 1, self.clock.now
        try:
            with open_session(
                sweep, self.out, "cluster" if self.scenario.on_cluster else None
            ) as session:
                self._driver = driver = SimulatedDriver(self, session)
                driver.run()
            reason, error = driver.lifecycle.reason, driver.lifecycle.error
            self.last_live_study = session.optimizer.results
            if reason == "error":
                self.log(str(error))
                assert self.is_disk_full or self.outage_end, f"it ended for no fault: {error}"
            return reason
        except DriverKilled:
            return "killed"
        except GrovetuneError as error:
            if "has changed since" not in str(error) or self._on_code_change:
                assert self.is_disk_full or self.outage_end, f"it failed for no fault: {error}"
            else:
                assert "train.py" in str(error)
                self._on_code_change = self.rng.choice(
                    ["snapshot", *["related"] * (not sweep.requests_only)]
                )
            return f"refused: {error}"
        finally:
            self._end_run()

    def _end_run(self):
        if self._driver:
            for actor in list(self._driver.actors):
                self._driver.remove_actor(actor)
        self.uptime += self.clock.now - self._run_start_time
        self._driver, self._mirrors, self.executor = None, {}, None
        self.is_driver_dead = self.is_disk_full = False
        self.outage_end = 0.0
        self.clock.sleep(DOWNTIME_SECONDS)

    def _on_clock_advance(self):
        for actor in self._driver.actors if self._driver else ():
            if actor.runner.script:
                actor.runner.script.advance()
        if self.clock.now >= self._next_mirror_time and not self.is_driver_dead:
            self._next_mirror_time = self.clock.now + 1.0
            self._mirrors = {k: v for k, v in self._mirrors.items() if not k._finishing.is_set()}
            for mirror in self._mirrors:
                mirror.update()
            if self.executor:
                self.executor.run_jobs()

    def _create_request(self, study, action):
        statuses = {"kill": ("running", "lost"), "retry": ("failed", "killed")}.get(action)
        ids = [trial.id for trial in study.trials if statuses and trial.status in statuses]
        details = {
            "id": self.rng.choice(ids or [10**6]), "top": 2, "repeats": 2,
            "settings": [f"x={self.rng.random()}", *["y=1"] * (len(study.space.names) > 1)],
        }  # fmt: skip
        return Request(action, details, key=f"{action}-{self.clock.time_ns()}")

    def _request_while_stopped(self, action):
        self.writes_until_kill = None
        with contextlib.suppress(InputError):
            return client.ask(self.out, self._create_request(Study.open(self.out), action))
        return None

    def _steer(self, driver, action):
        lifecycle, study = driver.lifecycle, driver.session.optimizer.results
        if lifecycle.reason or self.is_disk_full:
            return
        if action == "reload":
            self.run_cap, self._has_new_parameter = self.run_cap + 1, True
            self._write_sweep_file()
            driver.session.reload(None, f"reload-{self.clock.time_ns()}", None)
            return
        with contextlib.suppress(InputError):  # there is no such trial
            lifecycle.accept(event_for(study, self._create_request(study, action)))

    def _choose_busy_actor(self, driver):
        return self.rng.choice([actor for actor in driver.actors if actor.tag] or [None])

    def _inject_driver_kill(self, driver):
        self.kill_driver()

    def _inject_driver_kill_in_write(self, driver):
        self.writes_until_kill = self.rng.randrange(4)

    def _inject_interrupt(self, driver):
        driver.lifecycle.end("interrupted")
        if self.rng.random() < 0.5:  # as when a scheduler signals every process of a job
            for actor in driver.actors:
                actor.runner.send_external_signal()

    def _inject_worker_kill(self, driver):
        if actor := self._choose_busy_actor(driver):
            driver.remove_actor(actor)
            driver.report_worker_loss(actor)

    def _inject_signal(self, driver):
        if actor := self._choose_busy_actor(driver):
            actor.runner.send_external_signal()

    def _inject_full_disk(self, driver):
        self.is_disk_full = True

    def _inject_short_outage(self, driver):
        self.outage_end = max(self.outage_end, self.clock.now + self.rng.uniform(1, 8))

    def _inject_long_outage(self, driver):
        self.outage_end = float("inf")

    def _inject_edit(self, driver):
        self.offset += 10
        (self.root / "code/train.py").write_text(str(self.offset))

    def _inject_journal_replaced(self, driver):
        shutil.copy(self.out / "journal.jsonl", self.out / "copy")
        (self.out / "copy").replace(self.out / "journal.jsonl")

    def _inject_node_loss(self, driver):
        node = self.nodes.pop(self.rng.randrange(len(self.nodes)))
        self.nodes.append(f"node-{self.clock.time_ns()}")
        # Without storage, or before a pending upload, files on a node go with it.
        self.may_have_lost_files |= not self.scenario.storage or self.scenario.has_fault(
            "short_outage", "long_outage"
        )
        actors = [actor for actor in driver.actors if actor.node == node]
        for actor in actors:
            driver.remove_actor(actor, has_guard=False)
        shutil.rmtree(self.root / node, ignore_errors=True)
        for actor in actors:
            driver.report_worker_loss(actor)

    def _copy_stored_journal(self):
        (out := self.root / f"out-{self.clock.time_ns()}").mkdir()
        shutil.copy(next(self.root.glob("storage/*/journal.jsonl")), out)
        return out

    def _inject_second_driver(self, driver):
        sweep = replace(self._sweep, on_code_change="snapshot")
        try:
            with open_session(sweep, self._copy_stored_journal(), driver.session.address):
                raise AssertionError("a second driver got the storage that the first is using")
        except GrovetuneError as error:
            assert "is in use" in str(error) or self.clock.now < self.outage_end, error

    def _inject_head_loss(self, driver):
        """The sweep continues elsewhere, from storage alone."""
        self.may_have_lost_files |= self.scenario.has_fault("short_outage", "long_outage")
        with contextlib.suppress(DriverKilled):
            self.kill_driver()
        shutil.rmtree(self.out)
        self.out = self._copy_stored_journal()
        raise DriverKilled
