from collections import Counter

import numpy as np
import pytest
from helpers import bowl, box, run
from sklearn.cluster import KMeans

from grovetune import Optimizer
from grovetune.strategies.model.warp import normal_scores
from grovetune.strategies.partition.boundaries import learn_path, two_means
from grovetune.strategies.partition.spbopt import TrustRegion


def test_values_become_normal_quantiles_of_rank():
    scores = normal_scores(np.array([1.0, 5, 5, 9]))
    np.testing.assert_allclose(scores, [-0.8416, 0.2533, 0.2533, 0.8416], atol=1e-4)


def test_the_scan_finds_the_split_that_k_means_does():
    values = np.random.default_rng(0).lognormal(size=60)
    fitted = KMeans(2, n_init=50, random_state=0).fit(values[:, None])
    assert (two_means(values) == (fitted.labels_ == fitted.cluster_centers_.argmin())).all()


def test_a_path_is_short_and_keeps_enough_points():
    x = np.random.default_rng(0).random((3000, 2))
    for count, depths in ((100, range(1, 5)), (3000, [5])):
        points = x[:count]
        path = learn_path(points, points.sum(axis=1), 24)
        assert len(path) in depths
        assert np.all([each.side(points, points) for each in path], axis=0).sum() >= 24


def test_proposals_lie_in_the_region_and_the_trust_box():
    optimizer = Optimizer(box(4), strategy="spbopt", seed=0, budget=128)
    run(optimizer, bowl, 72, batch=8)
    points = np.array([list(optimizer.ask().config.values()) for _ in range(8)])
    leaf, cube = optimizer.strategy.partition.leaf, optimizer.space.cube
    low, high = leaf.region.bounds(cube, leaf.memory[0].hyper.lengthscales)
    assert leaf.region.sides and leaf.region.encloses(cube, points).all()
    assert ((low - 1e-9 <= points) & (points <= high + 1e-9)).all()
    assert len(np.unique(points, axis=0)) == 8


@pytest.mark.parametrize(
    ("decays", "rounds", "lengths"),
    [
        (False, "+++++++-+--", [0.8, 0.8, 1.6, 1.6, 1.6, 2, 2, 2, 2, 2, 1]),
        (True, "+--", [0.8 * 0.4994, 0.8 * 0.4994**2, 0.4 * 0.4994**3]),
    ],
)
def test_the_trust_region_follows_scripted_rounds(decays, rounds, lengths):
    trust, seen = TrustRegion(patience=2, decays=decays), []
    for outcome in rounds:
        trust.update(outcome == "+")
        seen.append(trust.length)
    assert seen == pytest.approx(lengths)


def test_eight_rounds_without_gain_forget_all_but_the_design():
    optimizer = Optimizer(box(2), strategy="spbopt", seed=0)
    run(optimizer, bowl, 24, batch=8)
    run(optimizer, lambda config: 5 + bowl(config), 64, batch=8)
    assert len(optimizer.strategy.partition.working_rows()) == 88
    optimizer.ask()
    assert optimizer.strategy.partition.working_rows().tolist() == list(range(24))
    assert len(optimizer.results.completed) == 88


def test_boxes_tile_the_cube_and_the_best_is_refined():
    optimizer = Optimizer(box(2), strategy="spbopt-axis", seed=1)
    run(optimizer, bowl, 96, batch=8)
    boxes, cube = optimizer.strategy.partition.boxes, optimizer.space.cube
    points = np.random.default_rng(0).random((500, 2))
    assert (sum(each.region.encloses(cube, points).astype(int) for each in boxes) == 1).all()
    assert sum(np.prod(each.region.box[1] - each.region.box[0]) for each in boxes) == pytest.approx(
        1
    )
    (home,) = [each for each in boxes if each.region.encloses(cube, np.full((1, 2), 0.3))[0]]
    assert home.name.count(".") > 4


def test_quotas_fill_a_round_and_a_laggard_gets_one_slot_in_five_rounds():
    optimizer = Optimizer(box(3), strategy="spbopt-axis", seed=0)
    tree, cube = optimizer.strategy.partition, optimizer.space.cube
    assert sorted(Counter(tree.deal()).values()) == [2, 2, 2, 2]
    laggard = tree.boxes[0]

    def objective(config):
        return (
            bowl(config) + 9 * laggard.region.encloses(cube, np.array([list(config.values())]))[0]
        )

    run(optimizer, objective, 56, batch=8)
    assert laggard.dormant
    rounds = [tree.deal() for _ in range(10)]
    assert {len(each) for each in rounds} == {8}
    assert {sum(each.count(laggard) for each in rounds[i : i + 5]) for i in range(6)} == {1}


def test_the_boxes_of_a_round_are_planned_together():
    optimizer = Optimizer(box(3), strategy="spbopt-axis", seed=0)
    run(optimizer, bowl, 24, batch=8)
    work = optimizer.plan(8)
    assert len(work) >= 4 and sum(each.promised for each in work) == 8
