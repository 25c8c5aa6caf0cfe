"""Which optimiser trains each parameter, and at what multiple of the learning rate."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from s2sbench.models.seq2seq import Seq2Seq
from s2sbench.settings import TrainSettings
from s2sbench.training.muon import Muon

_USUAL_RMS = 0.04  # About how torch starts a layer of 200 inputs.
_LEAST_MULTIPLE = 1 / 16  # A matrix that starts almost at zero must still be able to grow.
# Tables, whose rows are seldom all in use, move faster than hidden matrices. Chosen on validation data.
_EMBEDDING, _OUTPUT = 0.4, 3.0
_TIED = 1.0  # A table that is both lies between them.
_BETAS = 0.9, 0.99


def _multiple(weight: Tensor) -> float:
    """Steps follow the size at which a matrix starts, so that the units it is written in do not matter."""
    rms = float(weight.detach().square().mean().sqrt())
    return max(rms / _USUAL_RMS, _LEAST_MULTIPLE) if rms else 1.0


def _group(parameters: list[Any], multiple: float, decay: float) -> dict[str, Any]:
    """torch decays by the group's own rate, so the multiple is divided out of that."""
    return {"params": parameters, "multiple": multiple, "weight_decay": decay / multiple}


def _output_weights(decoder: Any) -> set[Tensor]:
    """A decoder that gives log-probabilities has its own output layer, known by its size."""
    if isinstance(decoder.fc, nn.Linear):
        return {decoder.fc.weight}
    sizes = {module.num_embeddings for module in decoder.modules() if isinstance(module, nn.Embedding)}
    return {m.weight for m in decoder.modules() if isinstance(m, nn.Linear) and m.out_features in sizes}


def _muon_with_adamw(model: Seq2Seq, parameters: list[Any], settings: TrainSettings) -> list[Optimizer]:
    """Tables with a row for each token, and vectors, are no linear maps between features: they get AdamW."""
    embeddings = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    outputs = _output_weights(model.decoder)
    hidden, others, vectors = [], [], []
    for weight in parameters:
        if sum(size > 1 for size in weight.shape) < 2:
            vectors.append(weight)
        elif weight in outputs or weight in embeddings:
            kind = _EMBEDDING if weight not in outputs else _TIED if weight in embeddings else _OUTPUT
            others.append(_group([weight], kind * _multiple(weight), settings.weight_decay))
        else:
            hidden.append(_group([weight], _multiple(weight), settings.weight_decay))
    adamw = torch.optim.AdamW([*others, _group(vectors, 1, 0)], betas=_BETAS, fused=True)
    dtype = torch.bfloat16 if settings.train_precision == "bf16" else torch.float32
    return [Muon(hidden, dtype), adamw] if hidden else [adamw]


def make_optimizers(model: Seq2Seq, parameters: list[Any], settings: TrainSettings) -> list[Optimizer]:
    """Each of their groups has a `multiple` of the learning rate."""
    if settings.optimizer == "muon":
        return _muon_with_adamw(model, parameters, settings)
    groups = [_group(parameters, 1, settings.weight_decay)]
    return [(torch.optim.AdamW if settings.optimizer == "adam" else torch.optim.SGD)(groups, fused=True)]
