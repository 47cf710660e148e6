"""What we take for granted of Tune's insides. A failure here means that Ray has changed them."""

import inspect
import re

import pytest
import ray
from helpers import ROOT
from ray._private.node import Node
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError
from ray.tune import schedulers, stopper
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.impl import placeholder
from ray.tune.schedulers import hyperband
from ray.tune.search import ConcurrencyLimiter, Repeater, SearchGenerator, repeater

from grovetune import GrovetuneError
from grovetune.space import values
from grovetune.tune import internals

ADVICE = f"Ray {ray.__version__} differs here from what orchestrator/tune/internals.py expects"
MEMBERS = {
    TuneController: (*internals.NEEDED, "resumed", "search_alg", "request_stop_experiment"),
    RayActorManager: (
        "is_actor_started",
        "_live_actors_to_ray_actors_resources",
        "_resource_manager",
        "num_pending_actors",
    ),
    internals.PlacementGroupResourceManager: ("_request_to_ready_pgs",),
    Trial: ("run_metadata", "temporary_state", "max_failures", "latest_checkpoint_result"),
    SearchGenerator: ("searcher", "_experiment", "total_samples", "create_trial_if_possible"),
    ConcurrencyLimiter: ("batch", "live_trials"),
    stopper.TimeoutStopper: ("_budget",),
    stopper.CombinedStopper: ("_stoppers",),
    Repeater: ("repeat", "_trial_id_to_group"),
    repeater._TrialGroup: ("_trials",),
    schedulers.ASHAScheduler: ("_max_t", "_time_attr", "_stop_last_trials"),
    schedulers.HyperBandScheduler: ("_max_t_attr", "_time_attr", "_trial_info", "_state"),
    schedulers.ResourceChangingScheduler: ("_base_scheduler",),
    hyperband._Bracket: ("_halves", "_cumul_r", "_all_trials", "_n0", "finished"),
    placeholder._RefResolver: ("hash", "resolve", "get_placeholder"),
    RayActorError: ("actor_init_failed",),
    Node: internals.UNWANTED_STARTS,
    internals.ray_utils: ("get_dashboard_dependency_error",),
}


@pytest.mark.parametrize("kind", MEMBERS, ids=lambda kind: kind.__name__)
def test_the_members_that_we_use_exist(kind):
    assigned = re.findall(r"self\.(\w+)(?::[^=]+)? =", inspect.getsource(kind))
    assert not {*MEMBERS[kind]} - {*dir(kind), *assigned}, ADVICE


@pytest.mark.parametrize("name", internals._Watched.HOOKS)
def test_tune_still_calls_each_method_that_we_override_with_the_same_arguments(name):
    ours, theirs = (
        [p.name for p in inspect.signature(getattr(kind, name)).parameters.values()
         if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
        for kind in (internals._Watched, TuneController)
    )  # fmt: skip
    callers = inspect.getsource(TuneController) + inspect.getsource(ray.tune.run)
    assert ours == theirs and re.search(rf"(self|runner)\.{name}\b", callers), ADVICE


def test_every_override_is_listed():
    overrides = {name for name in vars(internals._Watched) if not name.startswith("__")}
    assert overrides & {*dir(TuneController)} == {*internals._Watched.HOOKS}


def test_stand_ins_look_as_we_expect():
    hidden = placeholder.inject_placeholders(
        {"a": len, "b": ray.tune.sample_from(len)}, placeholder.create_resolvers_map()
    )
    kinds = list(map(values.stand_in_kind, hidden.values()))
    assert kinds == [values.HIDDEN_OBJECT, values.DRAWN_LATER], ADVICE


def test_a_changed_controller_is_refused_with_the_reason():
    with pytest.raises(GrovetuneError, match="has changed Tune's _actor_cache"):
        internals.TuneLoop(TuneController.__new__(TuneController), print)


def test_no_other_file_reaches_inside_tune():
    inside = re.compile(
        r"ray\.(tune\.(execution|impl|result|callback|utils|experiment)|\w+\._internal)|_private\.node|run_metadata|temporary_state|walk_stack|inspect\.stack|unittest"
    )
    sources = (ROOT / "orchestrator").rglob("*.py")
    assert [path.name for path in sources if inside.search(path.read_text())] == ["internals.py"]
