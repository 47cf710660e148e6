"""Search quality for the features that test_stopping.py tests."""

import math

import numpy as np
import pytest
from helpers import bowl
from problems import STEPS, blind, noisy, plain, train


def late_bloomers(config, step):
    """The better a config ends, the worse it is for the first third of its run."""
    return bowl(config) + 2 * (1 - bowl(config)) / (1 + math.exp((step - 14) / 2))


def late_drop(config, step):
    """Every curve is level until its learning rate falls."""
    return bowl(config) + 0.5 * (step < 30)


@pytest.mark.parametrize("max_steps", [STEPS, None])
@pytest.mark.parametrize(
    ("curve", "most_spent"), [(plain, 0.25), (late_drop, 0.35), (noisy, 0.5), (late_bloomers, 0.8)]
)
def test_it_saves_steps_and_keeps_one_of_the_best_trials(curve, most_spent, max_steps):
    places, spent = [], []
    for seed in range(5):
        optimizer = blind(seed, max_steps=max_steps)
        spent.append(np.mean(train(optimizer, curve, 60)) / STEPS)
        finals = [curve(trial.config, STEPS) for trial in optimizer.results.trials]
        places.append(sorted(finals).index(optimizer.best.value))
    assert np.mean(spent) < most_spent and np.median(places) <= 1 and max(places) <= 5
