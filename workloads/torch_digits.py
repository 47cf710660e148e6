"""A small torch training loop that gives its validation loss after each epoch."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from sklearn.datasets import load_digits

import grovetune

EPOCHS = 27


def train(config: dict[str, Any]) -> None:
    for epoch, loss in enumerate(losses(config), 1):
        grovetune.report(loss=loss, epoch=epoch)


def losses(config: dict[str, Any]) -> Iterator[float]:
    images, labels = _digits()
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(64, config["width"]),
        torch.nn.ReLU(),
        torch.nn.Dropout(config["dropout"]),
        torch.nn.Linear(config["width"], 10),
    )
    optimizer = torch.optim.SGD(
        model.parameters(), config["lr"], config["momentum"], weight_decay=config["weight_decay"]
    )
    for _ in range(EPOCHS):
        model.train()
        for batch in torch.randperm(1000).split(config["batch_size"]):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            loss = torch.nn.functional.cross_entropy(model(images[1000:]), labels[1000:])
        yield loss.item()


def space() -> dict[str, Any]:
    from ray import tune

    return {
        "lr": tune.loguniform(1e-4, 1),
        "momentum": tune.uniform(0, 0.98),
        "weight_decay": tune.loguniform(1e-6, 1e-1),
        "dropout": tune.uniform(0, 0.8),
        "width": tune.lograndint(8, 257),
        "batch_size": tune.choice([64, 128, 256]),
    }


@cache
def _digits() -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    return torch.tensor(images / 16, dtype=torch.float32)[order], torch.tensor(labels)[order]
