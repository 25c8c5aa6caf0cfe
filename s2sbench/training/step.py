"""One step of gradient descent."""

import math

import torch
from torch import Tensor

from s2sbench.data.batches import Indices
from s2sbench.training.averaging import Average
from s2sbench.training.gradients import Gradients
from s2sbench.training.optimizers import make_optimizers


class TrainingStep:
    def __init__(self, gradients: Gradients) -> None:
        self.gradients, self.model, self.settings = gradients, gradients.model, gradients.settings
        self.parameters, self.device = gradients.parameters, gradients.device
        self.optimizers = make_optimizers(self.model, self.parameters, self.settings)
        self.average = Average(self.parameters, self.settings.average)

    def __call__(self, rows: Indices, rate: float) -> Tensor:
        """Returns the batch's summed loss. Raises FloatingPointError, before any update, on NaN or ∞."""
        loss = self.gradients(rows)
        self._clip()
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["multiple"]
            optimizer.step()
        return loss

    def _clip(self) -> None:
        grads = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        squares = [torch.dot(flat, flat) for flat in (grad.reshape(-1) for grad in grads)]
        norm = torch.stack(squares).sum().sqrt()
        if not math.isfinite(value := norm.item()):
            raise FloatingPointError
        if value > self.settings.clip:
            factor = self.settings.clip / norm
            for grad in grads:
                grad.mul_(factor)
