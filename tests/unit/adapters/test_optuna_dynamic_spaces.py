"""GroveSampler with fixed parameters and computed ranges, and its guard against repeats."""

import inspect
import math
import random
import runpy

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import PartialFixedSampler, RandomSampler
from optuna.trial import TrialState

from grovetune import Optimizer
from grovetune.optuna import GroveSampler, mirror
from grovetune.optuna.config_trie import ConfigTrie
from grovetune.optuna.ranges import decode_position, encode_position

optuna.logging.set_verbosity(optuna.logging.ERROR)
pytestmark = pytest.mark.filterwarnings("ignore")


class CustomWrapper(RandomSampler):
    """Fixes parameters without being a PartialFixedSampler."""

    def __init__(self, fixed, base):
        super().__init__()
        self.fixed, self.base = fixed, base

    def sample_independent(self, study, trial, name, distribution):
        if name in self.fixed:
            return self.fixed[name]
        return self.base.sample_independent(study, trial, name, distribution)


def create_study(**keywords):
    return optuna.create_study(sampler=GroveSampler(seed=0, **keywords))


def fix_params(study, fixed, method, trial_count):
    if method == "enqueue":
        for _ in range(trial_count):
            study.enqueue_trial(fixed)
    else:
        wrapper = PartialFixedSampler if method == "partial" else CustomWrapper
        study.sampler = wrapper(fixed, study.sampler)


def list_configs(trials):
    return [tuple(sorted(trial.params.items())) for trial in trials]


def get_request(seed, params):
    """The next (name, distribution, values) of a random finite space, or None at its end."""
    generator, depth = random.Random(f"{seed} {list(params.items())}"), len(params)
    if depth == 4 or (depth and generator.random() < 0.2):
        return None
    if "z" not in params and generator.random() < 0.3:
        return "z", IntDistribution(0, 2), range(3)
    low, count = generator.randint(1, 4), generator.randint(1 if depth else 2, 3)
    kind = generator.choice(["int", "log", "step", "option"])
    if kind == "option":  # Optuna requires another name for other options
        options = ["a", "b", None, "c", "d", "e"][low - 1 :][:count]
        return f"option{depth}{low}{count}", CategoricalDistribution(options), options
    if kind == "step":
        values = [(low + index) / 10 for index in range(count)]
        return f"step{depth}", FloatDistribution(values[0], values[-1], step=0.1), values
    values = range(low, low + count)
    return f"{kind}{depth}", IntDistribution(low, values[-1], log=kind == "log"), values


def enumerate_configs(seed, fixed, params):
    if not (request := get_request(seed, params)):
        yield tuple(sorted(params.items()))
        return
    name, _, values = request
    for value in [fixed[name]] if name in fixed else values:
        yield from enumerate_configs(seed, fixed, params | {name: value})


def suggest_config(seed, trial):
    params = {}
    while request := get_request(seed, params):
        value = trial._suggest(*request[:2])
        params[request[0]] = round(value, 9) if isinstance(value, float) else value
    return tuple(sorted(params.items()))


def check_coverage(seed, method, strategy):
    """``method`` is how z is fixed, or "batch" or "restart" with nothing fixed."""
    fixed = {"z": 1} if method in ("enqueue", "partial") else {}
    expected, actual = set(enumerate_configs(seed, fixed, {})), []
    study = create_study(strategy=strategy)
    if fixed:
        fix_params(study, fixed, method, len(expected))
    for index in range(len(expected)):
        if method == "restart" and index % 5 == 4:
            study.sampler = GroveSampler(seed=0, strategy=strategy)
        actual.append(suggest_config(seed, trial := study.ask()))
        outcome = random.Random(repr(actual[-1])).random()
        if method == "batch" and index % 3:
            continue
        if outcome < 0.2:
            study.tell(trial, state=TrialState.PRUNED if outcome < 0.1 else TrialState.FAIL)
        else:
            study.tell(trial, outcome)
    assert set(actual) == expected


@pytest.mark.parametrize("method", ["enqueue", "partial", "batch", "restart"])
def test_random_finite_spaces_are_enumerated_without_repeats(method):
    for seed in range(5):
        check_coverage(seed, method, "auto" if seed == 0 else "random")


@pytest.mark.parametrize("method", ["enqueue", "partial", "custom"])
def test_the_search_is_conditional_on_fixed_values(method):
    def objective(trial):
        x, z = trial.suggest_float("x", -5, 5), trial.suggest_float("z", -5, 5)
        return (x - z) ** 2 + 3 * z * z

    study = optuna.create_study(sampler=RandomSampler(0))
    study.optimize(objective, 15)
    study.sampler = GroveSampler(seed=0)
    fix_params(study, {"z": 4.0}, method, 14)
    study.optimize(objective, 14)
    assert min(abs(trial.params["x"] - 4) for trial in study.trials[15:]) < 0.05


def test_a_fixed_value_may_select_a_branch_or_lie_outside_its_range():
    def objective(trial):
        if trial.suggest_int("depth", 1, 3) < 5:
            return trial.suggest_float("x", 0, 1)
        return trial.suggest_int("a", 0, 2) + trial.suggest_int("b", 0, 2)

    study = create_study(strategy="random")
    study.optimize(objective, 4)
    fix_params(study, {"depth": 5}, "partial", 9)
    study.optimize(objective, 9)
    assert len({(trial.params["a"], trial.params["b"]) for trial in study.trials[4:]}) == 9


def test_distinct_fixed_values_share_one_model(monkeypatch):
    spaces = []
    monkeypatch.setattr(mirror, "Optimizer", lambda s, **k: spaces.append(s) or Optimizer(s, **k))
    study = create_study(strategy="random")
    for index in range(20):
        study.enqueue_trial({"z": index / 20})
    study.optimize(lambda t: t.suggest_float("x", 0, 1) + t.suggest_float("z", 0, 1), 20)
    assert len(spaces) == 1


def test_computed_ranges_are_searched_in_their_interior():
    def objective(trial):
        remainder, loss = 1.0, 0.0
        for name, target in zip("abc", (0.5, 0.3, 0.1), strict=True):
            weight = trial.suggest_float(name, 0, remainder)
            remainder, loss = remainder - weight, loss + (weight - target) ** 2
        return loss

    study = create_study()
    study.optimize(objective, 25)
    assert len(set(list_configs(study.trials))) == 25 and study.best_value < 5e-3
    for trial in study.trials[3:]:
        high = trial.distributions["c"].high
        assert high == 0 or 0 < trial.params["c"] < high


@pytest.mark.parametrize(
    ("distribution", "midpoint"),
    [
        (FloatDistribution(1e-4, 1, log=True), 1e-2),
        (FloatDistribution(0, 1, step=0.25), 0.5),
        (IntDistribution(1, 200, log=True), 10),
        (IntDistribution(-3, 9, step=3), 3),
    ],
)
def test_positions_follow_the_distributions_scale(distribution, midpoint):
    assert decode_position(distribution, 0.5) == pytest.approx(midpoint)
    for value in (distribution.low, midpoint, distribution.high):
        position = encode_position(distribution, value)
        assert decode_position(distribution, position) == pytest.approx(value, rel=1e-4)


def test_a_grid_covers_computed_ranges():
    study = create_study(strategy="grid")
    study.optimize(lambda t: t.suggest_int("b", 0, t.suggest_int("a", 0, 40) % 2), 61)
    assert len(set(list_configs(study.trials))) == 61


def test_added_trials_count_whatever_the_order_of_their_parameters():
    study = create_study()
    for b, a in [(0, 0), (0, 1), (1, 1)]:
        distributions = {"b": IntDistribution(0, a), "a": IntDistribution(0, 3)}
        params = {"b": b, "a": a}
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=0))
    study.optimize(lambda t: t.suggest_int("b", 0, t.suggest_int("a", 0, 3)), 7)
    assert len(set(list_configs(study.trials))) == 10


def test_a_widened_range_reopens_exhausted_prefixes():
    study = create_study(strategy="random")
    study.optimize(lambda t: t.suggest_int("a", 0, 2) + t.suggest_int("b", 0, 1), 6)
    study.optimize(lambda t: t.suggest_int("a", 0, 2) + t.suggest_int("b", 0, 3), 6)
    assert len(set(list_configs(study.trials))) == 12


def test_an_added_parameter_reopens_tried_configs():
    study = create_study(strategy="random")
    study.optimize(lambda t: t.suggest_int("a", 0, 39), 30)
    tried = {trial.params["a"] for trial in study.trials}
    study.optimize(lambda t: t.suggest_int("a", 0, 39) + t.suggest_float("x", 0, 1), 20)
    assert tried & {trial.params["a"] for trial in study.trials[30:]}


def test_a_transient_failure_does_not_exclude_a_branch():
    def objective(trial):
        trial.suggest_categorical("model", ["tree", "net"])
        return 1 / trial.number * trial.suggest_float("x", 0, 1)

    study = create_study(strategy="random")
    study.optimize(objective, 15, catch=ZeroDivisionError)
    assert {trial.params["model"] for trial in study.trials[1:]} == {"tree", "net"}


def test_the_guards_cost_does_not_grow_with_the_trial_count(monkeypatch):
    calls, is_exhausted = [], ConfigTrie._is_exhausted
    monkeypatch.setattr(ConfigTrie, "_is_exhausted", lambda *a: calls.append(1) or is_exhausted(*a))
    trie, distribution, counts = ConfigTrie(), IntDistribution(0, 1), []
    trial = optuna.create_trial(value=0)
    for number in range(256):  # always prefers 0, so most prefixes are exhausted
        trial.number, trial.params, trial.distributions = number, {}, {}
        for name in "abcdefgh":
            trial.params[name] = trie.reserve_value(trial, name, distribution, iter([0, 1]), {})
            trial.distributions[name] = distribution
        assert int("".join(map(str, trial.params.values())), 2) == number
        counts.append(len(calls))
        calls.clear()
    assert max(counts) < 200 and sum(counts[128:]) < 1.5 * sum(counts[:128])


def test_constraints_are_stored_and_nan_is_refused():
    study = create_study(constraints_func=lambda trial: [math.nan if trial.number else -1, 2])
    with pytest.raises(ValueError, match="NaN"):
        study.optimize(lambda t: t.suggest_float("x", 0, 1), 2)
    stored = [trial.system_attrs["constraints"] for trial in study.trials]
    assert stored == [(-1, 2), None]


def test_the_sampler_does_not_need_optunas_constraints_helper(monkeypatch):
    monkeypatch.delattr(optuna.samplers._base, "_process_constraints_after_trial", raising=False)
    sampler_class = runpy.run_path(inspect.getfile(GroveSampler))["GroveSampler"]
    study = optuna.create_study(sampler=sampler_class(constraints_func=lambda trial: [1]))
    study.optimize(lambda t: t.suggest_float("x", 0, 1), 1)
    assert study.trials[0].system_attrs["constraints"] == (1,)
