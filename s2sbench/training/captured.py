"""Gradients on a GPU: batches padded to a few shapes, whose forward and backward passes are graphs."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from s2sbench.data.batches import Indices, Sentences, pieces
from s2sbench.graphs.replay import Graphs, Outputs, padded_size, quiet_cuda, random_mark
from s2sbench.models.forcing import Batch, make_batch
from s2sbench.models.seq2seq import Seq2Seq
from s2sbench.plugins.contract import Decoder, Loss
from s2sbench.settings import TrainSettings
from s2sbench.training.gradients import Gradients

_HOST = torch.device("cpu")
_PROBE_ROWS = 8
# A GPU adds in no fixed order, and cuDNN rounds fp32 products to TF32's 11 bits; bf16 has 8.
_FP32_TOLERANCE, _BF16_TOLERANCE = 2e-3, 3e-2
#: Where each function takes its rate of dropout: by position, and by name.
_DROPOUT_RATES: dict[Any, tuple[int, str]] = {
    torch.dropout: (1, "p"),
    functional.dropout: (1, "p"),
    functional.dropout1d: (1, "p"),
    functional.scaled_dot_product_attention: (4, "dropout_p"),
    functional.multi_head_attention_forward: (10, "dropout_p"),
}


class _WithoutDropout(TorchFunctionMode):
    """Unlike `eval`, it leaves on whatever else a model does in training."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = list(args), dict(kwargs or {})
        if function in _DROPOUT_RATES:
            position, name = _DROPOUT_RATES[function]
            if position < len(args):
                args[position] = 0.0
            else:
                kwargs[name] = 0.0
        return function(*args, **kwargs)


class _Shape(NamedTuple):
    rows: int
    source: int
    target: int
    tokens: int


def _shape(batch: Batch) -> _Shape:
    return _Shape(len(batch.source), batch.source.size(1), batch.inputs.size(1), len(batch.places))


def _padded(batch: Batch, shape: _Shape) -> Batch:
    """Spare rows and tokens repeat real ones, so they are as finite as those; they count for nothing."""
    real = _shape(batch)
    rows, tokens = torch.arange(shape.rows) % real.rows, torch.arange(shape.tokens) % real.tokens
    places = batch.places // real.target * shape.target + batch.places % real.target
    return Batch(
        functional.pad(batch.source[rows], (0, shape.source - real.source)),
        batch.lengths[rows],
        functional.pad(batch.inputs[rows], (0, shape.target - real.target)),
        places[tokens],
        batch.labels[tokens],
        (torch.arange(shape.tokens) < real.tokens).float(),
    )


def _agree(found: Outputs, expected: Outputs, tolerance: float) -> bool:
    """Of a loss and its gradients, each by its own norm. A gradient that should be zero is all rounding,
    so a little of the largest is allowed too."""
    if [tensor is None for tensor in found] != [tensor is None for tensor in expected]:
        return False
    pairs = [(ours, theirs) for ours, theirs in zip(found, expected, strict=True) if theirs is not None]
    errors = torch.stack([(ours - theirs).norm() for ours, theirs in pairs])
    norms = torch.stack([theirs.norm() for _, theirs in pairs])
    return bool((errors <= tolerance * (norms + 1e-3 * norms[1:].max())).all())


class CapturedGradients(Gradients):
    """Falls back on plain steps. A step's result is the same whether or not it is checked."""

    def __init__(
        self,
        model: Seq2Seq,
        sources: Sentences,
        targets: Sentences,
        settings: TrainSettings,
        loss: Loss | None = None,
    ) -> None:
        super().__init__(model, sources, targets, settings, loss)
        tolerance = _BF16_TOLERANCE if settings.train_precision == "bf16" else _FP32_TOLERANCE
        self.graphs = Graphs(model, partial(_agree, tolerance=tolerance))
        if loss or inspect.getattr_static(model.decoder, "set_progress") is not Decoder.set_progress:
            self.graphs.give_up("a plugin is told training's progress, which a graph would freeze")
        self._model_checked = False
        # No wider than the data, which a table of positions may just fit.
        self._widest = max(1, int(sources.lengths.max())), int(targets.lengths.max()) + 1

    @property
    def note(self) -> str:  # type: ignore[override]
        return self.graphs.failure and f"trained without CUDA graphs: {self.graphs.failure}"

    def recheck(self) -> None:
        self._model_checked = False
        self.graphs.recheck()

    @quiet_cuda()
    def __call__(self, rows: Indices) -> Tensor:
        is_cut = len(pieces(rows, self.sources, self.targets)) > 1
        if not self.graphs.failure and (is_cut or not self._model_checked):
            # A model that remembers its calls shows it in this real step, before any check has called it.
            rewind = random_mark(self.device)
            with self.graphs.watch():
                loss = super().__call__(rows)
            if is_cut or self.graphs.failure:
                return loss
            with self.graphs.attempt():
                self._check_padding()
            self._model_checked = True
            rewind()
        if not self.graphs.failure:
            with self.graphs.attempt():
                return self._padded_step(rows)
        return super().__call__(rows)

    def _padded_step(self, rows: Indices) -> Tensor:
        batch = make_batch(self.sources, self.targets, rows, _HOST)
        real = _shape(batch)
        shape = _Shape(
            max(real.rows, min(padded_size(real.rows, 1), self.settings.batch_size)),
            min(padded_size(max(8, real.source), 1), self._widest[0]),
            min(padded_size(max(8, real.target)), self._widest[1]),
            padded_size(real.tokens, 1),
        )
        loss, *grads = self.graphs.call(self._differentiate, *_padded(batch, shape))
        for parameter, grad in zip(self.parameters, grads, strict=True):
            parameter.grad = grad
        return loss / self.scale

    def _on_device(self, batch: Batch) -> list[Tensor]:
        return [tensor.to(self.device, non_blocking=True) for tensor in batch if tensor is not None]

    def _differentiate(self, *batch: Tensor) -> Outputs:
        """The scaled loss, then each parameter's gradient."""
        self.model.zero_grad()
        loss = self.objective(Batch(*batch), self.scale)
        loss.backward()
        outputs = [loss.detach(), *(parameter.grad for parameter in self.parameters)]
        self.model.zero_grad()
        return outputs

    def _check_padding(self) -> None:
        """On a few pairs that leave room for it. Dropout is off, since its masks follow the shapes."""
        fills = [side.lengths == side.lengths.max() for side in (self.sources, self.targets)]
        rows = np.argsort(np.sum(fills, 0), kind="stable")[: min(_PROBE_ROWS, self.settings.batch_size)]
        batch = make_batch(self.sources, self.targets, pieces(rows, self.sources, self.targets)[0], _HOST)
        real = _shape(batch)
        source, target = min(2 * real.source, self._widest[0]), min(2 * real.target, self._widest[1])
        padded = _padded(batch, _Shape(real.rows + 1, source, target, real.tokens + 1))
        with _WithoutDropout():
            found, expected = (self._differentiate(*self._on_device(each)) for each in (padded, batch))
        if not self.graphs.agree(found, expected):
            self.graphs.give_up("a padded batch's gradients differed from a plain one's")


def gradients_for(
    model: Seq2Seq, sources: Sentences, targets: Sentences, settings: TrainSettings, loss: Loss | None = None
) -> Gradients:
    """The kind that suits the model's device."""
    kind = Gradients if next(model.parameters()).is_cpu else CapturedGradients
    return kind(model, sources, targets, settings, loss)
