"""A batch's gradients, by plain PyTorch on any device."""

from typing import Any

import torch
from torch import Tensor, nn

from s2sbench.data.batches import Indices, Sentences, pieces
from s2sbench.graphs.replay import quiet_cuda
from s2sbench.models import onednn, output
from s2sbench.models.forcing import Batch, forced_features, make_batch
from s2sbench.models.seq2seq import Seq2Seq
from s2sbench.plugins.contract import Loss
from s2sbench.settings import TrainSettings


class Objective(nn.Module):
    """A batch's summed loss, times `scale`."""

    def __init__(self, model: Seq2Seq, settings: TrainSettings, loss: Loss | None = None) -> None:
        super().__init__()
        self.loss, self.progress = loss, 0.0
        self.model, self.smoothing = model, settings.label_smoothing
        self.dtype = torch.bfloat16 if settings.train_precision == "bf16" else torch.float32

    def forward(self, batch: Batch, scale: float) -> Tensor:
        bf16 = self.dtype == torch.bfloat16
        # Autocast hands an LSTM to oneDNN even where that has no bf16, and then fails.
        # On a GPU, autocast may run cuDNN's layers in fp16, which would need loss scaling: they keep fp32.
        with (
            onednn.avoided(bf16 and not onednn.HAS_BF16),
            torch.autocast("cpu", torch.bfloat16, enabled=bf16),
        ):
            features = forced_features(self.model, batch)
        if self.loss is None:
            fused = output.CrossEntropy(batch.labels, batch.counted, scale, self.dtype, self.smoothing)
            return fused(self.model.decoder.fc, *features)
        with torch.autocast(batch.labels.device.type, torch.bfloat16, enabled=bf16):
            logits = output.logits(self.model.decoder.fc, *features)
        return self.loss(logits.float(), batch.labels, self.progress) * (len(batch.labels) * scale)


class Gradients:
    """Of a model's loss on rows of (sources, targets). Without `loss`, that is cross-entropy."""

    note = ""  # Anything that results should say about how it ran.

    def __init__(
        self,
        model: Seq2Seq,
        sources: Sentences,
        targets: Sentences,
        settings: TrainSettings,
        loss: Loss | None = None,
    ) -> None:
        self.model, self.sources, self.targets, self.settings = model, sources, targets, settings
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.device = self.parameters[0].device
        self.objective = Objective(model, settings, loss)
        # One divisor for all batches: their own token counts would favour the buckets of short targets.
        tokens = float(targets.lengths.mean()) + 1 if settings.loss_per == "token" else 1
        self.scale = 1 / (min(settings.batch_size, len(targets)) * tokens)

    @quiet_cuda()
    def __call__(self, rows: Indices) -> Tensor:
        """Sets each parameter's `grad`, which the caller may change in place. Returns the summed loss."""
        self.model.zero_grad()
        total = torch.zeros((), device=self.device)
        for piece in pieces(rows, self.sources, self.targets):
            loss = self.objective(make_batch(self.sources, self.targets, piece, self.device), self.scale)
            loss.backward()
            total += loss.detach()
        return total / self.scale

    def set_progress(self, progress: float) -> None:
        """Tells the loss and the decoder the share of the steps that is done."""
        decoder: Any = self.model.decoder
        self.objective.progress = progress
        decoder.set_progress(progress)

    def recheck(self) -> None:
        """Called after each validation and resume. Plain steps have nothing to check."""
