"""The default strategy's leaves."""

import numpy as np
from helpers import bowl, box, jobs_of, run
from ray import tune

from grovetune import Optimizer
from grovetune.strategies.model import gp as gp_module
from grovetune.strategies.partition.climber import FIRST_LENGTH, Climber


def test_an_option_that_starts_badly_is_still_tuned():
    def objective(config):
        *numbers, kind = config.values()
        off = sum((x - 0.8) ** 2 for x in numbers)
        return {"plain": 1 + off / 50, "fussy": 8 * off, "poor": 3 + off}[kind]

    for seed in range(3):
        optimizer = Optimizer(
            {**box(4), "kind": tune.choice(["poor", "plain", "fussy"])}, seed=seed
        )
        run(optimizer, objective, 100, 4)
        assert optimizer.best.config["kind"] == "fussy"


def test_a_scout_climbs_a_better_basin_and_takes_the_lead():
    def two_basins(config):
        x = np.array(list(config.values()))
        return min(1 + 3 * np.abs(x - 0.2).sum(), 8 * np.abs(x - 0.8).sum())

    optimizer = Optimizer(box(4), seed=0, options={"leaf_size": 40})
    rng = np.random.default_rng(0)
    for point in [*rng.normal(0.2, 0.02, (200, 4)), *rng.uniform(0.55, 0.75, (200, 4))]:
        config = dict(zip(box(4), point, strict=True))
        if not (two_basins(config) < 1.3 and point[0] > 0.5):
            optimizer.add(config, two_basins(config))
    assert optimizer.best.config["x0"] < 0.5
    trials = run(optimizer, two_basins, 300, 4)
    assert optimizer.best.value < 0.05 and len({trial.region for trial in trials}) >= 4


def test_a_large_order_is_shared_between_leaves_that_can_run_at_once():
    optimizer = Optimizer(box(3), seed=0, options={"leaf_size": 30})
    run(optimizer, bowl, 60)
    work = optimizer.plan(64)
    assert len(work) >= 3 and max(len(each.job.evidence.points) for each in work) <= 30


def test_between_refits_the_lead_adds_rows_and_factorises_nothing_large(monkeypatch):
    optimizer, sizes = Optimizer(box(6), seed=0), []
    run(optimizer, lambda config: bowl(config) + np.sin(30 * config["x0"]) / 9, 260, 10)
    factorise = gp_module.inverse_factor
    monkeypatch.setattr(gp_module, "inverse_factor", lambda m: sizes.append(len(m)) or factorise(m))
    cheap = 0
    for _ in range(30):
        sizes.clear()
        jobs_of(optimizer, bowl, 1)
        cheap += max(sizes, default=0) < 10
    assert cheap >= 15


def test_a_trust_region_shrinks_grows_and_restarts():
    leaf, lengths = Climber("0"), []
    for wins in (3, 1, 0, 0, 0, 0, 0, 0):
        for result in range(10):
            leaf.adapt(result < wins, 10)
        lengths.append(leaf.length / FIRST_LENGTH)
    np.testing.assert_allclose(lengths, [1.5, 1.5, *(1.5 / 2**k for k in range(1, 6)), 1])
