"""GroveSampler under real Optuna, with Optuna's own tests of a sampler where it ships them."""

import math
import multiprocessing
import pickle

import optuna
import pytest

import grovetune
from grovetune import InputError, Optimizer
from grovetune.optuna import GroveSampler, mirror

optuna.logging.set_verbosity(optuna.logging.ERROR)

if int(optuna.__version__.split(".")[0]) >= 5:
    from optuna.testing import pytest_samplers as theirs

    class TestByOptuna(
        theirs.BasicSamplerTestCase,
        theirs.RelativeSamplerTestCase,
        theirs.MultiObjectiveSamplerTestCase,
    ):
        @pytest.fixture
        def sampler(self):
            return GroveSampler


def search(objective, trials, seed=0, jobs=1, sampler=None, **settings):
    study = optuna.create_study(
        sampler=sampler or grovetune.optuna.GroveSampler(seed=seed), **settings
    )
    study.optimize(objective, trials, n_jobs=jobs, catch=ZeroDivisionError)
    return study


def minimize_to_target(objective, max_trials, target, seed=0):
    """The best value. Trials after the first that is below ``target`` would only cost time."""
    study = optuna.create_study(sampler=GroveSampler(seed=seed))

    def stop_at_target(study, trial):
        if trial.state == optuna.trial.TrialState.COMPLETE and trial.value < target:
            study.stop()

    study.optimize(objective, max_trials, callbacks=[stop_at_target])
    return study.best_value


def bowl(trial):
    return sum((trial.suggest_float(f"x{i}", 0, 1) - 0.3) ** 2 for i in range(4))


def branching(trial):
    """A name has a range for each branch, and an integer decides how many others there are."""
    if trial.suggest_categorical("model", ["tree", "net", None]) == "tree":
        return 0.5 + abs(math.log10(trial.suggest_float("lr", 0.01, 1, log=True)) + 1)
    if trial.params["model"] is None:
        return 3
    loss = abs(math.log10(trial.suggest_float("lr", 1e-6, 1e-2, log=True)) + 3) / 4
    units = [
        trial.suggest_int(f"units{i}", 1, 99, step=2) for i in range(trial.suggest_int("n", 1, 3))
    ]
    return loss + abs(len(units) - 2) / 5 + sum(abs(each - 31) for each in units) / 400


def reporting(trial):
    final = bowl(trial)
    for step in range(9):
        trial.report(loss := final + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


@pytest.mark.parametrize("jobs", [1, 3])
def test_it_searches_far_better_than_chance(jobs):
    study = search(bowl, 40, jobs=jobs)
    assert study.best_value < 2e-3 and len({str(t.params) for t in study.trials}) == 40


def test_it_maximises_and_a_seed_repeats_it():
    first, second = (search(lambda t: -bowl(t), 30, direction="maximize") for _ in range(2))
    assert first.best_params == second.best_params and first.best_value > -0.01


@pytest.fixture(scope="module")
def branching_search():
    """The best trial and the variables after 70 trials, and the models built in 80."""
    built = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mirror, "Optimizer", lambda *a, **k: built.append(1) or Optimizer(*a, **k))
        study = search(branching, 70)
        best_trial, variables = study.best_trial, study.sampler._search.follower.mirror.variables
        study.optimize(branching, 10)
    return best_trial, variables, len(built)


def test_conditions_are_found(branching_search):
    best_trial, variables, _ = branching_search
    assert best_trial.value < 0.03 and best_trial.params["n"] == 2
    assert not any(each.optional or each.shifting for each in variables)


def test_ranges_that_appear_late_change_or_depend_on_a_float():
    def late(trial):
        x = trial.suggest_float("x", 0, 1) if trial.number < 12 else trial.suggest_float("x", 2, 3)
        y = trial.suggest_float("y", 0, x + 0.1)
        z = trial.suggest_float("z", -1, 1) if y > 0.5 else 1
        return abs(x - 2.5) + (y - 1) ** 2 + z**2

    assert minimize_to_target(late, 60, 0.05) < 0.05


def test_a_model_is_not_rebuilt_for_each_trial(monkeypatch, branching_search):
    built = []
    monkeypatch.setattr(mirror, "Optimizer", lambda *a, **k: built.append(1) or Optimizer(*a, **k))
    search(bowl, 20)
    assert len(built) == 1
    *_, model_count = branching_search
    assert model_count < 24


def test_enqueued_and_added_trials_teach_it():
    study = optuna.create_study(sampler=GroveSampler(seed=0))
    study.add_trials(search(bowl, 30, sampler=optuna.samplers.RandomSampler(0)).trials)
    study.enqueue_trial({"x0": 0.9})
    study.optimize(bowl, 8)
    assert study.trials[30].params["x0"] == 0.9 and study.best_value < 5e-3


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner, optuna.pruners.HyperbandPruner])
def test_it_learns_from_pruned_trials(pruner):
    study = search(reporting, 60, pruner=pruner(), study_name="fixed")
    pruned = sum(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials)
    assert study.best_value < 1 / 9 + 0.01 and pruned > 5
    assert study.sampler._search.follower.mirror._optimizer.strategy.history.stopped >= pruned - 1


def test_two_objectives_give_a_front():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + (y - 0.3) ** 2, x - (y - 0.3) ** 2

    front = search(objective, 40, directions=["minimize", "maximize"]).best_trials
    assert sum(abs(trial.params["y"] - 0.3) < 0.05 for trial in front) > 15


@pytest.mark.filterwarnings("ignore")
def test_constraints_and_crashes_are_kept_away_from():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + abs(y - 0.7) + 0 / (y > 0.3)

    sampler = GroveSampler(seed=0, constraints_func=lambda trial: [0.4 - trial.params["x"]])
    late = search(objective, 50, sampler=sampler).trials[25:]
    assert min(t.value for t in late if t.value and t.params["x"] >= 0.4) < 0.42
    assert sum(trial.value is None or trial.params["x"] < 0.3 for trial in late) < 6


def test_a_small_space_is_covered_before_any_config_repeats():
    study = search(lambda t: t.suggest_int("a", 1, 3) * t.suggest_categorical("b", [1, 2]), 8)
    assert len({str(trial.params) for trial in study.trials[:6]}) == 6


def run_worker(url):
    study = optuna.load_study(study_name="shared", storage=url, sampler=GroveSampler(seed=0))
    study.optimize(bowl, 20)


def test_processes_with_one_seed_share_a_storage_and_a_pickled_study_goes_on(tmp_path):
    url = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(study_name="shared", storage=url, sampler=GroveSampler(seed=0))
    context = multiprocessing.get_context("fork")  # a new interpreter's imports take seconds
    workers = [context.Process(target=run_worker, args=(url,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    study.optimize(bowl, 1)
    (study := pickle.loads(pickle.dumps(study))).optimize(bowl, 1)
    assert len({str(trial.params) for trial in study.trials}) >= 38 and study.best_value < 0.01


def test_another_samplers_keyword_is_refused():
    with pytest.raises(InputError, match="multivariate is not a keyword of GroveSampler"):
        GroveSampler(multivariate=True)


def test_a_config_that_the_objective_refuses_by_pruning_is_kept_away_from():
    def objective(trial):
        loss = bowl(trial)
        if trial.params["x0"] + trial.params["x1"] > 0.8:
            raise optuna.TrialPruned
        return loss

    study = search(objective, 60)
    assert study.best_value < 0.01 and sum(trial.value is None for trial in study.trials) < 25


@pytest.mark.parametrize("seed", range(3))
def test_reports_may_be_on_another_scale_than_results(seed):
    target = 100 / 9 + 1
    assert minimize_to_target(lambda t: 100 * reporting(t), 60, target, seed) < target


@pytest.mark.filterwarnings("ignore")
def test_options_may_be_lists_and_dicts():
    options = [[64], [64, 64], {0: 1}]
    study = search(lambda t: len(t.suggest_categorical("h", options)) + bowl(t), 20)
    assert study.best_value < 1.1
