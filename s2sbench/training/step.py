"""One step of gradient descent."""

import torch
from torch import Tensor

from s2sbench.data.batches import Indices, Sentences
from s2sbench.model import output
from s2sbench.model.forcing import Batch, forced_features, make_batch
from s2sbench.model.seq2seq import Seq2Seq
from s2sbench.settings import TrainSettings


class Stepper:
    """Trains a model on batches of rows of (sources, targets)."""

    def __init__(
        self, model: Seq2Seq, sources: Sentences, targets: Sentences, settings: TrainSettings
    ) -> None:
        self.model, self.sources, self.targets, self.settings = model, sources, targets, settings
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.device = self.parameters[0].device
        self.dtype = torch.bfloat16 if settings.train_precision == "bf16" else torch.float32
        kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.parameters, lr=settings.learning_rate, fused=True)
        # One divisor for all batches: their own token counts would favour the buckets of short targets.
        tokens = float(targets.lengths.mean()) + 1 if settings.loss_per == "token" else 1
        self.scale = 1 / (min(settings.batch_size, len(targets)) * tokens)

    def __call__(self, rows: Indices, rate: float) -> Tensor:
        """Returns the batch's summed loss."""
        self.optimizer.param_groups[0]["lr"] = rate
        loss = self.backward(make_batch(self.sources, self.targets, rows, self.device))
        self.update()
        return loss

    def backward(self, batch: Batch) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            features = forced_features(self.model, batch)
        loss = output.loss(self.model.decoder.fc, *features, batch.labels, self.scale, self.dtype)
        loss.backward()
        return loss.detach() / self.scale

    def update(self) -> None:
        grads = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        norm = (
            torch.stack([torch.dot(flat, flat) for flat in (grad.reshape(-1) for grad in grads)]).sum().sqrt()
        )
        # On the CPU, looking at the norm is free and usually saves a pass.
        if self.device.type != "cpu" or norm > self.settings.clip:
            factor = (self.settings.clip / norm).clamp(max=1)
            for grad in grads:
                grad.mul_(factor)
        self.optimizer.step()
