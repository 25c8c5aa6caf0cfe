"""One step of gradient descent."""

import torch
from torch import Tensor, nn

from s2sbench.data.batches import Indices, Sentences
from s2sbench.model import output
from s2sbench.model.forcing import Batch, forced_features, make_batch
from s2sbench.model.seq2seq import Seq2Seq
from s2sbench.settings import TrainSettings
from s2sbench.training.averaging import Average


class Objective(nn.Module):
    def __init__(self, model: Seq2Seq, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype

    def forward(self, batch: Batch, scale: float) -> Tensor:
        # On a GPU, autocast may run cuDNN's layers in fp16, which would need loss scaling: they keep fp32.
        with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            features = forced_features(self.model, batch)
        return output.Loss(batch.labels, batch.counted, scale, self.dtype)(self.model.decoder.fc, *features)


class Stepper:
    """Trains a model on batches of rows of (sources, targets)."""

    note = ""  # Anything that results should say about how it ran.

    def __init__(
        self, model: Seq2Seq, sources: Sentences, targets: Sentences, settings: TrainSettings
    ) -> None:
        self.model, self.sources, self.targets, self.settings = model, sources, targets, settings
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.device = self.parameters[0].device
        self.objective: nn.Module = Objective(
            model, torch.bfloat16 if settings.train_precision == "bf16" else torch.float32
        )
        kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.SGD
        self.optimizer = kind(self.parameters, lr=settings.learning_rate, fused=True)
        self.average = Average(self.parameters, settings.average)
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
        loss = self.objective(batch, self.scale)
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
