"""The lifecycle under any order of events, beside a plain record of what really happened."""

import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from helpers import box, events_in, state_of
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from grovetune import Optimizer, Results
from grovetune.execution.feed import Pool
from grovetune.execution.lifecycle import MOST_LOSSES, Lifecycle, Limits
from grovetune.search.halving import Rungs
from grovetune.search.keywords import Keywords
from grovetune.search.optimizer import Run
from grovetune.study.events import Requested
from grovetune.study.trial import Cause, Ending

SPACE = box(2)
picks = st.integers(0, 99)
values = st.one_of(st.integers(0, 20).map(float), st.sampled_from([float("nan"), "n/a"]))


@dataclass
class Truth:
    status: str = "running"
    said: list = field(default_factory=list)  # in its latest attempt
    losses: int = 0
    furthest: int = 0  # at any loss
    doomed: bool = False

    def end(self, status):
        has_number = bool(self.said) and isinstance(self.said[-1], float) and self.said[-1] >= 0
        excused = status == "killed" or (status == "stopped" and not self.said)
        self.status = status if has_number or excused else "failed"


class AnyOrder(RuleBasedStateMachine):
    @initialize(budget=st.integers(1, 9), slots=st.integers(1, 4))
    def begin(self, budget, slots):
        self.folder = Path(tempfile.mkdtemp())
        self.limits = Limits(budget, concurrency=slots, stops_early=True)
        self.truths, self.tags_made, self.now = {}, 0, 0.0
        self.open()

    def open(self):
        keywords = Keywords.of({"journal": self.folder, "seed": 0, "options": {"initial": 4}})
        self.optimizer = Optimizer.for_run(SPACE, keywords, Run(rungs=Rungs.growing(1, 2)))
        self.lifecycle = Lifecycle(self.optimizer, self.limits, Pool(), lambda: self.now)
        self.ids, self.working, self.fresh = {}, set(), set()

    def pick(self, index, tags):
        tag = sorted(tags)[index % len(tags)]
        return tag, self.truths[self.ids[tag]]

    def drop(self, tag):
        del self.ids[tag]
        self.working.discard(tag)

    @rule()
    def ask(self):
        self.tags_made += 1
        tag = f"tag {self.tags_made}"
        waiting = [
            number
            for number, truth in self.truths.items()
            if truth.status in ("running", "lost") and number not in self.ids.values()
        ]
        due = len(self.ids) < self.limits.concurrency and (
            waiting or len(self.truths) < self.limits.trials
        )
        trial = self.lifecycle.next_trial(tag)
        assert bool(trial) == bool(due)
        if trial:
            assert trial.id in waiting if waiting else trial.id not in self.truths
            truth = self.truths.setdefault(trial.id, Truth())
            truth.status, truth.said, self.ids[tag] = "running", [], trial.id

    @precondition(lambda self: self.ids.keys() - self.working)
    @rule(index=picks)
    def start(self, index):
        tag, truth = self.pick(index, self.ids.keys() - self.working)
        self.lifecycle.started(tag)
        self.working.add(tag)
        if truth.status == "lost":
            truth.status, truth.said = "running", []

    @rule()
    def ask_and_start(self):
        self.ask()
        while self.ids.keys() - self.working:
            self.start(0)

    @precondition(lambda self: self.working)
    @rule(index=picks, value=values, seconds=st.floats(0, 1e4))
    def report(self, index, value, seconds):
        tag, truth = self.pick(index, self.working)
        self.now += seconds
        self.lifecycle.reported(tag, {"value": value}, node="here", seconds=1.0)
        truth.said.append(value)

    @precondition(lambda self: self.working)
    @rule(index=picks, cause=st.sampled_from([Cause.FINISHED, Cause.RULE, Cause.FAILED]))
    def end(self, index, cause):
        tag, truth = self.pick(index, self.working)
        self.lifecycle.ended(tag, Ending(cause, "it crashed" if cause == Cause.FAILED else None))
        truth.end({"finished": "completed", "rule": "stopped", "failed": "failed"}[cause])
        self.drop(tag)

    @precondition(lambda self: any(map(self.lifecycle.stop_wanted, self.ids)))
    @rule(index=picks)
    def obey_a_stop(self, index):
        tag, truth = self.pick(index, list(filter(self.lifecycle.stop_wanted, self.ids)))
        cause = self.lifecycle.stop_wanted(tag)
        self.lifecycle.ended(tag, Ending(cause))
        truth.end("killed" if cause == Cause.KILLED else "stopped")
        self.drop(tag)

    @precondition(lambda self: self.ids)
    @rule(index=picks, keeps_tag=st.booleans(), times=st.sampled_from([1, 1, 1, MOST_LOSSES]))
    def lose_the_worker(self, index, keeps_tag, times):
        tag, truth = self.pick(index, self.ids)
        stop = self.lifecycle.stop_wanted(tag)
        if keeps_tag:
            again = self.lifecycle.lost(tag)
        else:
            self.lifecycle.ended(tag, Ending(Cause.LOST))
        if stop:
            truth.end("killed" if stop == Cause.KILLED else "stopped")
        elif tag in self.working:
            steps = sum(isinstance(each, float) for each in truth.said)
            truth.losses = 1 if steps > truth.furthest else truth.losses + 1
            truth.furthest = max(truth.furthest, steps)
            truth.status = "lost" if truth.losses < MOST_LOSSES else "failed"
        self.working.discard(tag)
        goes_on = truth.status in ("running", "lost")
        assert not keeps_tag or again == goes_on
        if not (keeps_tag and goes_on):
            self.drop(tag)
        elif times > 1:
            self.start(sorted(self.ids.keys() - self.working).index(tag))
            self.lose_the_worker(sorted(self.ids).index(tag), True, times - 1)

    @precondition(lambda self: any(t.status in ("running", "lost") for t in self.truths.values()))
    @rule(index=picks)
    def kill(self, index):
        numbers = [k for k, truth in self.truths.items() if truth.status in ("running", "lost")]
        number = numbers[index % len(numbers)]
        self.lifecycle.accept(Requested(key=f"kill {number}", action="kill", id=number))
        tag = next((tag for tag, each in self.ids.items() if each == number), None)
        self.truths[number].doomed = tag in self.working
        if tag not in self.working:
            self.truths[number].end("killed")
            self.ids.pop(tag, None)

    @rule(how=st.sampled_from(["in good order", "by a crash", "in the middle of a line"]))
    def restart(self, how):
        if how == "in good order":
            self.lifecycle.close()
        elif how == "in the middle of a line":
            with (self.folder / "journal.jsonl").open("ab") as journal:
                journal.write(b'{"event":"result","id":0,"sta')
        self.open()
        for truth in self.truths.values():
            if truth.doomed and truth.status == "running":
                truth.end("killed")

    @rule(index=picks)
    def hear_of_a_tag_that_has_gone(self, index):
        if (tag := f"tag {index % (self.tags_made + 1)}") not in self.ids:
            self.lifecycle.started(tag)
            self.lifecycle.reported(tag, -1.0)
            self.lifecycle.ended(tag, Ending(Cause.FINISHED), -1.0)
            assert not self.lifecycle.lost(tag)

    @invariant()
    def each_trial_has_its_true_status_and_value(self):
        trials = self.optimizer.results.by_id
        assert {k: t.status for k, t in trials.items()} == {
            k: truth.status for k, truth in self.truths.items()
        }
        whole = {k: t.said[-1] for k, t in self.truths.items() if t.status == "completed"}
        assert {trial.id: trial.value for trial in self.optimizer.results.completed} == whole
        best = self.optimizer.best
        assert (best and best.id) == min(whole, key=lambda k: (whole[k], k), default=None)

    @invariant()
    def the_counts_are_exact(self):
        assert +self.optimizer.results.counts == Counter(t.status for t in self.truths.values())
        assert len(self.truths) <= self.limits.trials
        activity = self.lifecycle.activity
        assert activity.working == len(self.working)
        assert activity.working + activity.queued == len(self.ids) <= self.limits.concurrency

    @invariant()
    def the_journal_replays_to_the_live_state(self):
        assert state_of(Results.open(self.folder)) == state_of(self.optimizer.results)

    def teardown(self):
        if not hasattr(self, "folder"):
            return
        for _ in range(self.limits.trials):
            self.ask_and_start()
            while self.working:
                self.report(0, 1.0, 0)
                self.end(0, Cause.FINISHED)
        self.lifecycle.tick()
        assert (self.lifecycle.reason, self.lifecycle.error) == ("run_cap", None)
        ended = sorted(event["id"] for event in events_in(self.folder, "result"))
        assert ended == list(range(self.limits.trials))
        shutil.rmtree(self.folder)


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=120, stateful_step_count=40)
