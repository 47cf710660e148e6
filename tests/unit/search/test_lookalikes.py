"""Near copies of the best trial are stopped only once such copies are known to gain nothing."""

import pytest
from ray import tune

from grovetune import Optimizer

STEPS = 20
SPACE = {name: tune.uniform(0, 1) for name in ("lr", "unused", "decay")}


def loss(lr, unused, decay, step):
    """``decay`` acts only in the second half."""
    return lr + 1 / step - decay * (step > STEPS / 2)


def search(configs, **keywords):
    """The step at which each config ends, after some poor ones."""
    poor = [(lr, 0.5, 0.0) for lr in (0.9, 0.8, 0.7)]
    points = [dict(zip(SPACE, config, strict=True)) for config in poor + configs]
    return Optimizer(SPACE, max_steps=STEPS, points_to_evaluate=points, seed=0, **keywords), len(
        poor
    )


def advance(optimizer, trial, steps, curve=loss):
    for step in steps:
        optimizer.report(trial, value := curve(**trial.config, step=step), step)
        if step == STEPS or optimizer.should_stop(trial):
            optimizer.tell(trial, value, stopped=step < STEPS)
            break
    return step


def lengths(configs, curve=loss, **keywords):
    optimizer, poor = search(configs, **keywords)
    steps = range(1, STEPS + 1)
    found = [advance(optimizer, optimizer.ask(), steps, curve) for _ in range(poor + len(configs))]
    return found[poor:], optimizer


def test_a_copy_runs_whole_until_one_has_shown_that_its_difference_makes_none():
    found, optimizer = lengths(
        [(0.1, 0.2, 0.0), (0.1, 0.3, 0.0), (0.1, 0.9, 0.0), (0.09, 0.9, 0.0)]
    )
    assert found == [STEPS, STEPS, 2, STEPS]
    assert "followed that of trial 3" in optimizer.results.trials[5].stop_reason


@pytest.mark.parametrize("earlier_decay", [0.0, 1e-6])
def test_a_parameter_that_acts_late_is_not_written_off(earlier_decay):
    configs = [(0.1, 0.2, 0.0), (0.1, 0.3, earlier_decay), (0.09, 0.2, 0.0), (0.1, 0.3, 0.5)]
    found, optimizer = lengths(configs)
    assert found[-1] == STEPS and optimizer.best.config["decay"] == 0.5


def test_a_copy_that_may_yet_win_on_another_objective_goes_on():
    def both(lr, unused, decay, step):
        return loss(lr, unused, decay, step), unused * (step > STEPS / 2)

    configs = [(0.1, 0.5, 0.0), (0.1, 0.6, 0.0), (0.1, 0.2, 0.0)]
    assert lengths(configs, both, mode=["min", "min"])[0][-1] == STEPS


@pytest.mark.parametrize("constraints", [[], ["size <= 0.35"]])
def test_of_two_running_copies_the_one_behind_is_stopped_unless_it_alone_may_be_feasible(
    constraints,
):
    def curve(lr, unused, decay, step):
        return {
            "loss": loss(lr, unused, decay, step),
            **({"size": unused} if step == STEPS else {}),
        }

    configs = [(0.2, 0.2, 0.0), (0.2, 0.3, 0.0), (0.1, 0.4, 0.0), (0.1, 0.3, 0.0)]
    optimizer, poor = search(configs, metric="loss", outcome_constraints=constraints)
    for _ in range(poor + 2):
        advance(optimizer, optimizer.ask(), range(1, STEPS + 1), curve)
    first, second = optimizer.ask(), optimizer.ask()
    assert advance(optimizer, first, range(1, 6), curve) == 5
    assert advance(optimizer, second, range(1, STEPS + 1), curve) == (STEPS if constraints else 2)
    advance(optimizer, first, range(6, STEPS + 1), curve)
    assert optimizer.best.id == (second if constraints else first).id
