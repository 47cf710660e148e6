"""200 simulated sweeps hold, and the simulation finds each of the faults that it was built for."""

import itertools
import re

import pytest

from grovetune.execution import retention
from grovetune.folders.lease import StorageLease
from grovetune.search.optimizer import Optimizer
from grovetune.study.events import FolderPlaced
from grovetune.study.trial import Trial
from grovetune.trials import attempt
from simulation.process import SimulatedRunner
from simulation.run import simulate
from simulation.scenario import LONG_EPOCH_COUNT, draw_scenario

SEED_COUNT, BATCH_SIZE = 200, 50
MAX_SEEDS_TO_FIND_FAULT = 60  # among those whose scenario can show it


@pytest.mark.parametrize("first_seed", range(0, SEED_COUNT, BATCH_SIZE))
def test_simulated_sweeps_store_what_undisturbed_ones_do(first_seed):
    failures = filter(None, map(simulate, range(first_seed, first_seed + BATCH_SIZE)))
    assert list(failures) == []


@pytest.mark.parametrize("seed", [736, 2203, 4909, 6047, 8824, 11557, 15625, 19444, 19474])
def test_a_rare_schedule_of_faults(seed):
    assert simulate(seed) is None


def test_a_seed_replays_the_same_faults_and_runs():
    seed = next(seed for seed in itertools.count() if len(draw_scenario(seed).faults) == 4)
    first, second = [], []
    assert simulate(seed, first.append) is simulate(seed, second.append) is None
    assert len(first) > 4 and first == second


def discard_spool_before_reports_are_stored(patch):
    listen = attempt.Attempt.listen

    def listen_after_discarding(self, *arguments):
        if self._began is not None:
            self.compact_spool()
        return listen(self, *arguments)

    patch.setattr(attempt.Attempt, "listen", listen_after_discarding)


def know_signals_only_by_exit_code(patch):
    ignored = property(lambda _: False, lambda *_: None)
    patch.setattr(SimulatedRunner, "was_signalled", ignored, raising=False)


def blame_configs_for_a_full_disk(patch):
    patch.setattr(attempt, "find_disk_fault", lambda *_: None)


def name_any_directory_with_the_trials_id(patch):
    location = property(lambda trial: trial.place or FolderPlaced(id=trial.id))
    patch.setattr(Trial, "checkpoint_location", location)


def charge_downtime_to_a_killed_trial(patch):
    end = Optimizer.end

    def end_now(self, trial, *arguments, seconds=None, **keywords):
        elapsed = retention.time.time() - trial.started
        end(self, trial, *arguments, seconds=seconds or elapsed, **keywords)

    patch.setattr(Optimizer, "end", end_now)


def never_retry_uploads(patch):
    patch.setattr(retention, "find_pending_uploads", lambda _: [])


def share_storage_without_a_lease(patch):
    patch.setattr(StorageLease, "_wait_until_free", lambda _: {})


# Each has a filter of the scenarios to try, and its symptom. Long curves are slow to simulate, so
# the first starts near a seed that shows it.
REGRESSIONS = {
    discard_spool_before_reports_are_stored: (
        lambda s: s.epoch_count == LONG_EPOCH_COUNT and s.has_fault("driver_kill") and s.seed > 550,
        r"AssertionError\(.trial \d+ \(completed",
    ),
    know_signals_only_by_exit_code: (
        lambda s: s.has_fault("signal") and s.on_sigterm == "save_and_exit_0",
        r"completed, None\) has the curve",
    ),
    blame_configs_for_a_full_disk: (lambda s: s.has_fault("full_disk"), "is blamed wrongly"),
    name_any_directory_with_the_trials_id: (
        lambda s: s.warm_start,
        "a warm start has the dir|best names the checkpoint",
    ),
    charge_downtime_to_a_killed_trial: (
        lambda s: s.has_fault("kill") and s.has_fault("driver_kill"),
        "downtime was charged",
    ),
    never_retry_uploads: (
        lambda s: s.storage == "uri" and s.has_fault("short_outage"),
        "storage (lacks|has)",
    ),
    share_storage_without_a_lease: (lambda s: s.has_fault("second_driver"), "a second driver got"),
}


@pytest.mark.parametrize("reintroduce", REGRESSIONS, ids=lambda each: each.__name__)
def test_the_simulation_finds_a_reintroduced_fault(reintroduce, monkeypatch):
    can_show_fault, symptom = REGRESSIONS[reintroduce]
    candidates = (seed for seed in itertools.count() if can_show_fault(draw_scenario(seed)))
    with monkeypatch.context() as patch:
        reintroduce(patch)
        outcomes = (
            (seed, simulate(seed)) for seed in itertools.islice(candidates, MAX_SEEDS_TO_FIND_FAULT)
        )
        seed, failure = next(((seed, text) for seed, text in outcomes if text), (None, ""))
    assert re.search(symptom, failure), failure
    assert simulate(seed) is None
