import itertools

import numpy as np
import pytest
from helpers import bowl, box, jobs_of, run
from sklearn.svm import SVC

from grovetune import Optimizer
from grovetune.strategies.leaf import LeafJob
from grovetune.strategies.partition.boundaries import SupportVectors, two_medoids

SIZE = 30


def treebo(dim=3):
    return Optimizer(
        box(dim), strategy="treebo", seed=0, options={"leaf_size": SIZE, "initial": 10}
    )


def wavy(config):
    return bowl(config) + 0.3 * np.sin(9 * config["x0"])


def test_leaves_tile_the_cube_and_propose_inside_themselves():
    optimizer = treebo()
    tree, cube = optimizer.strategy.partition, optimizer.space.cube
    for _ in range(120):
        trial = optimizer.ask()
        if trial.source == "model":
            (leaf,) = [leaf for leaf in tree.leaves if leaf.name == trial.region]
            assert leaf.region.encloses(cube, np.array([list(trial.config.values())]))[0]
        optimizer.tell(trial, wavy(trial.config))
    points = np.random.default_rng(0).random((500, 3))
    assert len(tree.leaves) > 3
    assert (sum(leaf.region.encloses(cube, points).astype(int) for leaf in tree.leaves) == 1).all()


@pytest.mark.parametrize("objective", [wavy, lambda config: 1.0])
def test_no_fit_exceeds_the_leaf_size_even_with_repeated_points(objective):
    optimizer = treebo()
    optimizer.add({"x0": 0.1, "x1": 0.1, "x2": 0.1}, 0.0)  # or a plateau would need no model
    for _ in range(2 * SIZE):
        optimizer.add({"x0": 0.5, "x1": 0.5, "x2": 0.5}, 1.0)
    jobs = [
        job for ask in jobs_of(optimizer, objective, 80) for job in ask if isinstance(job, LeafJob)
    ]
    assert {len(job.evidence.points) for job in jobs} == {SIZE}


def test_a_result_causes_one_fit_and_a_split_two():
    optimizer = treebo()
    tree, kinds = optimizer.strategy.partition, set()
    run(optimizer, wavy, 11)
    for _ in range(100):
        before = len(tree.leaves)
        (jobs,) = jobs_of(optimizer, wavy, 1)
        fits = [job for job in jobs if isinstance(job, LeafJob) and job.evaluations]
        assert len(fits) == 1 + len(tree.leaves) - before
        kinds.add(len(fits))
    assert kinds == {1, 2}


def test_one_leaf_holds_everything_until_it_is_full():
    asks = jobs_of(treebo(), wavy, SIZE)
    assert [len(job.evidence.points) for ask in asks for job in ask] == list(range(10, SIZE))


def test_the_scale_of_the_objective_changes_no_split_or_choice():
    def decisions(scale, shift):
        optimizer = treebo()
        for point in np.random.default_rng(0).random((100, 3)):
            config = dict(zip(box(3), point, strict=True))
            optimizer.add(config, scale * wavy(config) + shift)
        return optimizer.ask().region, [
            leaf.members for leaf in optimizer.strategy.partition.leaves
        ]

    assert decisions(1, 0) == decisions(1e4, -77)


@pytest.mark.parametrize("count", [25, 230])
def test_pam_finds_the_best_pair(count):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(count, 2)) + 3 * (rng.random((count, 1)) < 0.4)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    a, b = min(
        itertools.combinations(range(count), 2), key=lambda p: distances[list(p)].min(0).sum()
    )
    assert (two_medoids(vectors) == (distances[b] < distances[a])).all()


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_stored_boundary_predicts_as_scikit_learn_does(kernel):
    x, query = np.random.default_rng(0).random((2, 80, 3))
    labels = x[:, 0] * x[:, 1] > 0.2
    ours = SupportVectors.fit(x, labels, 10, 2.0, cubic=kernel == "poly").side(query, query)
    assert (ours == SVC(C=10, gamma=2.0, kernel=kernel).fit(x, labels).predict(query)).all()
