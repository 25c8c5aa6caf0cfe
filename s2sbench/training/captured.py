"""Training on a GPU: batches padded to a few shapes, and each shape's step replayed as a graph."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from s2sbench.data.batches import Indices, Sentences
from s2sbench.model.forcing import Batch, make_batch
from s2sbench.model.seq2seq import Seq2Seq
from s2sbench.replay import Graphs, bucket, quiet_cuda
from s2sbench.settings import TrainSettings
from s2sbench.training.gradients import Gradients

_MOST_SHAPES = 64


def _padded(batch: Batch, rows: int) -> Batch:
    """Spare sentences are empty, and spare tokens do not count."""
    widths = bucket(max(8, batch.source.size(1)), 1), bucket(max(8, batch.inputs.size(1)))
    tokens = bucket(len(batch.places), 1)
    spare_rows, spare_tokens = rows - len(batch.source), (0, tokens - len(batch.places))
    source, inputs = (
        functional.pad(ids, (0, w - ids.size(1), 0, spare_rows))
        for ids, w in zip((batch.source, batch.inputs), widths, strict=True)
    )
    places = batch.places // batch.inputs.size(1) * widths[1] + batch.places % batch.inputs.size(1)
    places, labels = functional.pad(places, spare_tokens), functional.pad(batch.labels, spare_tokens)
    counted = functional.pad(torch.ones(len(batch.places)), spare_tokens)
    return Batch(source, functional.pad(batch.lengths, (0, spare_rows)), inputs, places, labels, counted)


class CapturedGradients(Gradients):
    def __init__(
        self, model: Seq2Seq, sources: Sentences, targets: Sentences, settings: TrainSettings
    ) -> None:
        super().__init__(model, sources, targets, settings)
        self.graphs = Graphs(self.device)
        self._loss = torch.zeros((), device=self.device)
        self._steps: dict[tuple[torch.Size, ...], tuple[list[Tensor], Callable[[], None]]] = {}

    def _step(self, batch: Batch) -> None:
        self.model.zero_grad(set_to_none=False)
        loss = self.objective(batch, self.scale)
        loss.backward()
        self._loss.copy_(loss.detach() / self.scale)

    def __call__(self, rows: Indices) -> Tensor:
        host = _padded(
            make_batch(self.sources, self.targets, rows, torch.device("cpu")),
            min(self.settings.batch_size, len(self.targets)),
        )
        tensors = [tensor for tensor in host if tensor is not None]
        shape = tuple(tensor.shape for tensor in tensors)
        if shape not in self._steps:
            if len(self._steps) == _MOST_SHAPES:
                del self._steps[next(iter(self._steps))]
            kept = [torch.empty_like(tensor, device=self.device) for tensor in tensors]
            self._steps[shape] = kept, self.graphs.replay(lambda: self._step(Batch(*kept)))
        inputs, step = self._steps[shape]
        for there, here in zip(inputs, tensors, strict=True):
            there.copy_(here, non_blocking=True)
        with quiet_cuda():
            step()
        self.note = self.graphs.failure and f"trained without CUDA graphs, since {self.graphs.failure}"
        return self._loss


def gradients_for(
    model: Seq2Seq, sources: Sentences, targets: Sentences, settings: TrainSettings
) -> Gradients:
    """The kind that suits the model's device."""
    kind = Gradients if next(model.parameters()).is_cpu else CapturedGradients
    return kind(model, sources, targets, settings)
