"""A user's own strategy or acquisition."""

import numpy as np
import pytest
from botorch.acquisition import LogNoisyExpectedImprovement, qKnowledgeGradient
from botorch.acquisition.thompson_sampling import PathwiseThompsonSampling
from helpers import bowl, box, events_in, run

from grovetune import GrovetuneError, InputError, Optimizer
from grovetune.strategies.partition.base import Leaf, Partition


class Idle(Partition):
    def start(self):
        self.leaf = Leaf("0")

    def observe(self, rows):
        pass

    def plan(self, count):
        return []


class Nudge(Idle):
    def plan(self, count):
        best = self.history.points[self.best(np.arange(len(self.history)), 1)]
        self.offer(self.leaf, self.cube.snap(best + self.rng.normal(0, 0.05, best.shape))[0])
        return []


@pytest.mark.parametrize("strategy", [Nudge, f"{__name__}:Nudge"])
def test_a_strategy_is_a_class_or_its_name(strategy, tmp_path):
    optimizer = Optimizer(box(2), strategy=strategy, journal=tmp_path, seed=0)
    assert run(optimizer, bowl, 60)[-1].source == "model" and optimizer.best.value < 2e-3
    assert events_in(tmp_path, "sweep")[0]["strategy"] == f"{__name__}:Nudge"


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        ("nowhere:Thing", "cannot be loaded.*nowhere"),
        (dict, "a subclass of Partition"),
        (Partition, "give it the methods observe, plan, start"),
    ],
)
def test_what_is_no_strategy_is_refused(strategy, words):
    with pytest.raises(InputError, match=words):
        Optimizer(box(2), strategy=strategy)


def test_a_strategy_that_plans_nothing_is_an_error_and_not_a_hang():
    with pytest.raises(GrovetuneError, match="returns no work"):
        run(Optimizer(box(2), strategy=Idle), bowl, 20)
    with pytest.raises(GrovetuneError, match=r"Mute cannot go on: its plan\(\) returned None"):
        run(Optimizer(box(2), strategy=type("Mute", (Idle,), {"plan": lambda *_: None})), bowl, 20)


@pytest.mark.parametrize(
    "build",
    [
        lambda model: qKnowledgeGradient(model, num_fantasies=4),
        lambda model: LogNoisyExpectedImprovement(model, model.train_X),
        PathwiseThompsonSampling,
        lambda model: None,
    ],
)
def test_an_acquisition_that_cannot_work_is_refused_before_any_trial(build):
    with pytest.raises(InputError, match=r"acquisition is .* failed on made-up results"):
        Optimizer(box(2), acquisition=build)
