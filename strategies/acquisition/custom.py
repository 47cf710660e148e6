"""A user's own BoTorch acquisition, differentiated by autograd."""

from collections.abc import Callable
from typing import Any

import torch

from grovetune.strategies.acquisition.base import Acquisition, Scores
from grovetune.strategies.arrays import Array
from grovetune.strategies.model.botorch_model import LeafModel
from grovetune.strategies.model.gp import GP


class BoTorchAcquisition(Acquisition):
    def __init__(
        self, build: Callable[[LeafModel], Any], gp: GP, best: float, width: int, seed: int
    ) -> None:
        # Monte Carlo samplers take their seed from torch's global stream, which is the user's.
        self._seed = seed
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self._function = build(LeafModel(gp, best, width))
        self.is_log = bool(getattr(self._function, "_log", False))  # BoTorch's own marker

    def __call__(self, features: Array) -> Scores:
        inputs = torch.tensor(features[:, None, :], requires_grad=True)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(self._seed)
            values = self._function(inputs)

        def gradient() -> Array:
            ones = torch.ones_like(values)
            return torch.autograd.grad(values, inputs, ones)[0][:, 0].nan_to_num().numpy()

        return Scores(values.detach().numpy(), gradient)
