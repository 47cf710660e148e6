"""Search quality for the features that test_contract.py tests."""

import numpy as np
import pytest
from helpers import run
from problems import SEARCHES, monte_carlo

from grovetune import Optimizer
from grovetune.workloads.synthetic import problem

BUDGET, BATCH_SIZE = 128, 8


def measure_regret_on_hartmann(target=0.0, **keywords):
    """The mean of three seeds. Regret never rises, so the searches end once it is below target."""
    hartmann = problem("hartmann")
    optimizers = [
        Optimizer(hartmann.space, seed=seed, budget=BUDGET, **keywords) for seed in range(3)
    ]
    for _ in range(BUDGET // BATCH_SIZE):
        for optimizer in optimizers:
            run(optimizer, hartmann, BATCH_SIZE, BATCH_SIZE)
        if (regret := np.mean([optimizer.best.value for optimizer in optimizers])) < target:
            break
    return regret


@pytest.fixture(scope="module")
def random_regret():
    return measure_regret_on_hartmann(strategy="random")


@pytest.mark.parametrize(
    "keywords",
    [each for each in SEARCHES if each != {"acquisition": monte_carlo}],
    ids=lambda k: str(*k.values()),
)
def test_it_halves_random_searchs_regret_on_hartmann(keywords, random_regret):
    assert measure_regret_on_hartmann(random_regret / 2, **keywords) < random_regret / 2
