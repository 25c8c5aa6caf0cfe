"""One step of gradient descent."""

import torch
from torch import Tensor

from s2sbench.data.batches import Indices
from s2sbench.training.averaging import Average
from s2sbench.training.gradients import Gradients


class TrainingStep:
    def __init__(self, gradients: Gradients) -> None:
        self.gradients, self.model, self.settings = gradients, gradients.model, gradients.settings
        self.parameters, self.device = gradients.parameters, gradients.device
        kind = torch.optim.Adam if self.settings.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.parameters, lr=self.settings.learning_rate, fused=True)
        self.average = Average(self.parameters, self.settings.average)

    def __call__(self, rows: Indices, rate: float) -> Tensor:
        """Returns the batch's summed loss."""
        loss = self.gradients(rows)
        self._clip()
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return loss

    def _clip(self) -> None:
        grads = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = (
            torch.stack([torch.dot(flat, flat) for flat in (grad.reshape(-1) for grad in grads)]).sum().sqrt()
        )
        # On the CPU, looking at the norm is free and usually saves a pass.
        if self.device.type != "cpu" or norm > self.settings.clip:
            factor = (self.settings.clip / norm).clamp(max=1)
            for grad in grads:
                grad.mul_(factor)
