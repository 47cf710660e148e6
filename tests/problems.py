"""Spaces and objectives that unit tests and quality tests share."""

import numpy as np
from helpers import MODELLED, bowl, box
from ray import tune

from grovetune import Optimizer

SPACE = {
    **box(10),
    "lr": tune.loguniform(1e-5, 1),
    "n": tune.randint(1, 30),
    "kind": tune.choice("abc"),
}


DEFAULTS = {**dict.fromkeys(box(10), 0.1 + 0.2), "lr": 3e-3, "n": 7, "kind": "b"}


def two_matter(config):
    return (config["x0"] - 0.8) ** 2 + 0.5 * (config["x1"] - 0.9) ** 2


def changes(trial):
    return {name for name, value in trial.config.items() if value != DEFAULTS[name]}


def trade_off(config):
    """The front is x1 = x2 = 0.3, for any x0."""
    off = (config["x1"] - 0.3) ** 2 + (config["x2"] - 0.3) ** 2
    return {"cost": config["x0"] + off, "quality": config["x0"] ** 0.5 - off}


def monte_carlo(model):
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.sampling import SobolQMCNormalSampler

    sampler = SobolQMCNormalSampler(torch.Size([16]))  # the default of 512 takes most of the time
    return qLogExpectedImprovement(model, best_f=model.best_f, sampler=sampler)


SEARCHES = [{"strategy": name} for name in MODELLED] + [
    {"acquisition": name} for name in ("ucb", "thompson", "ovr", "rovr", monte_carlo)
]


STEPS = 40


def plain(config, step):
    return bowl(config) + 1 / step


def noisy(config, step):
    noise = np.random.default_rng([step, int(1e9 * config["x0"])]).normal()
    return plain(config, step) + 0.1 * noise * (step < STEPS)


def train(optimizer, curve, trials, length=lambda config: STEPS, step_of=lambda step: step):
    """Returns how many steps each trial ran. A step takes 2 s, after 5 s to start."""
    lengths = []
    for _ in range(trials):
        trial = optimizer.ask()
        for step in range(1, (end := length(trial.config)) + 1):
            value, seconds = curve(trial.config, step), 5 + 2 * step
            optimizer.report(trial, value, step_of(step), seconds=seconds)
            if step < end and optimizer.should_stop(trial):
                break
        optimizer.tell(trial, value, stopped=step < end, seconds=seconds)
        lengths.append(step)
    return lengths


def blind(seed=0, **keywords):
    """Its configs do not depend on what is stopped."""
    return Optimizer(box(2), strategy="random", seed=seed, **keywords)
