"""A leaf's GP as a BoTorch ``Model``. Importing this module loads torch."""

from typing import Any

import torch
from botorch.models.model import Model
from botorch.posteriors.gpytorch import GPyTorchPosterior
from gpytorch.distributions import MultivariateNormal
from linear_operator import to_linear_operator

from grovetune.strategies.model.gp import GP, VARIANCE_FLOOR
from grovetune.strategies.model.kernel import Scaling, matern
from grovetune.strategies.model.rim import rise


class LeafModel(Model):
    """The posterior of the *negated* standardised objective, because BoTorch maximises.

    ``train_X`` (features) and ``train_Y`` include pending points, at their predicted values.
    ``best_f`` is the value to beat. ``width`` features describe a config, and any other the step.
    """

    num_outputs = 1
    batch_shape = torch.Size()

    def __init__(self, gp: GP, best: float | None = None, width: int | None = None) -> None:
        super().__init__()
        self._gp = gp
        self._scaling = Scaling(
            *(None if part is None else torch.tensor(part) for part in gp.scaling)
        )
        self._inputs, self._weights, self._whitener = map(
            torch.tensor, (gp.inputs, gp.weights, gp.whitener)
        )
        self.train_X = torch.tensor(gp.features[:, :width])
        self.train_Y = -torch.tensor(gp.values)[:, None]
        self.best_f = -float(gp.values.min() if best is None else best)

    def posterior(
        self,
        X: torch.Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | torch.Tensor = False,
        posterior_transform: Any = None,
    ) -> GPyTorchPosterior:
        at_last_step = torch.nn.functional.pad(X.double(), (0, self._inputs.shape[1] - X.shape[-1]))
        inputs = self._scaling(at_last_step, torch)
        cross = self._prior(inputs, self._inputs)
        whitened = cross @ self._whitener.T
        noise = VARIANCE_FLOOR + (self._gp.hyper.noise if observation_noise is True else 0.0)
        if torch.is_tensor(observation_noise):
            noise = noise + torch.as_tensor(observation_noise).squeeze(-1)
        covariance = self._prior(inputs, inputs) - whitened @ whitened.mT
        covariance = covariance + torch.diag_embed(noise * torch.ones_like(inputs[..., 0]))
        mean = -(self._gp.mean + cross @ self._weights)
        if (rim := self._gp.hyper.rim) is not None:
            mean = mean - rise(at_last_step, torch.tensor(rim))
        posterior = GPyTorchPosterior(MultivariateNormal(mean, to_linear_operator(covariance)))
        return posterior_transform(posterior=posterior, X=X) if posterior_transform else posterior

    def _prior(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        squared = a.square().sum(-1)[..., None] + b.square().sum(-1)[..., None, :] - 2 * a @ b.mT
        # The square root has no gradient at zero.
        return self._gp.hyper.variance * matern(squared.clamp_min(1e-20), torch)[0]
