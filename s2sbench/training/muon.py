"""Muon (Jordan et al. 2024): momentum whose singular values are evened out, for hidden matrices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Each step's a·s + b·s³ + c·s⁵ is the minimax fit to 1 over the singular values that the last step left
# (Amsel et al. 2025). Together they take any from 0.001 to 1 to between 0.4 and 1.6.
_QUINTICS = ((7.501, -20.948, 15.059), (4.121, -3.473, 0.754), (4.12, -3.472, 0.753), (3.403, -2.643, 0.559))
_UPDATE_RMS = 0.2  # That of AdamW's usual update, so that one learning rate serves both.


def _factor(gram: Tensor, quintics: Sequence[tuple[float, float, float]]) -> Tensor:
    """What some steps multiply x by, from its Gram matrix xᵀx alone."""
    (a, b, c), *later = quintics
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor @ _factor(factor @ gram @ factor, later) if later else factor


def orthogonalise(x: Tensor) -> Tensor:
    """Newton–Schulz steps on matrices [N, rows, columns] of norm at most 1, with rows ≥ columns."""
    # A step on the Gram matrix alone takes three square products instead of two with x. The more such
    # steps follow each other, the more they magnify its rounding errors.
    together = 2 if 2 * x.size(1) > 3 * x.size(2) else 1
    for first in range(0, len(_QUINTICS), together):
        gram = x.mT @ x
        scale: Any = 1
        if first == 0:  # The Gram matrix bounds the largest singular value more tightly, for free.
            bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=1e-12)
            gram, scale = gram / bound, bound.rsqrt()
        x = x @ (_factor(gram, _QUINTICS[first : first + together]) * scale)
    return x


def _tall(tensor: Tensor) -> Tensor:
    matrix = tensor.flatten(1)
    return matrix if matrix.size(0) >= matrix.size(1) else matrix.t()


def _norms(matrices: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-20)


class Muon(torch.optim.Optimizer):
    """Unlike torch's, it batches matrices of one shape, and runs in fp32 where bf16 is slow.

    Each group has its own `lr` and decoupled `weight_decay`. A step overwrites the gradients.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        by_shape = defaultdict(list)
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[_tall(weight).shape].append((weight, group))
        for shape, alike in by_shape.items():
            directions = alike[0][0].new_empty((len(alike), *shape), dtype=self._dtype)
            for direction, (weight, _) in zip(directions, alike, strict=True):
                direction.copy_(_tall(self._nesterov(weight)))
            updates = orthogonalise(directions / _norms(directions))
            updates *= _UPDATE_RMS * shape.numel() ** 0.5 / _norms(updates)
            for update, (weight, group) in zip(updates, alike, strict=True):
                if group["weight_decay"]:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                update = update if len(update) == len(weight) else update.t()
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"])

    def _nesterov(self, weight: Any) -> Tensor:
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
        return weight.grad.lerp_(state["momentum"], _MOMENTUM)
