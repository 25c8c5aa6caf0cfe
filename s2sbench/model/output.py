"""The output layer over real tokens only, with each sentence's context projected once."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_CHUNK_LOGITS = 1 << 24
_SMALLEST_FUSED = 1 << 14  # Weights. A smaller layer costs little, and stays in fp32.


def logits(fc: Any, features: Tensor, context: Tensor, owners: Tensor) -> Tensor:
    """[N, V] from features [N, F], contexts [B, C] and each token's sentence [N]."""
    if isinstance(fc, nn.Identity) or context.size(1) == 0:
        return fc(features)
    width = context.size(1)
    constant = functional.linear(context, fc.weight[:, :width], fc.bias)
    return torch.addmm(constant.index_select(0, owners), features, fc.weight[:, width:].t())


class _FusedLoss(torch.autograd.Function):
    """Computes the gradients with the loss, chunk by chunk, so that logits are never kept."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        constant: Tensor,
        owners: Tensor | None,
        labels: Tensor,
        scale: float,
    ) -> Tensor:
        """The logits are x @ weight.T + constant, or + constant[owners]."""
        loss = x.new_zeros((), dtype=torch.float32)
        x_grads, weight_grad, constant_grad = [], None, torch.zeros_like(constant)
        rows = max(256, _CHUNK_LOGITS // weight.size(0))
        for first in range(0, x.size(0), rows):
            chunk, label = x[first : first + rows], labels[first : first + rows, None]
            owner = None if owners is None else owners[first : first + rows]
            if owner is None:
                grad = torch.addmm(constant, chunk, weight.t()).softmax(1)
            else:
                grad = constant.index_select(0, owner).addmm_(chunk, weight.t()).softmax(1)
            loss -= grad.gather(1, label).float().clamp(min=1e-38).log().sum()
            # p − 1 would lose all its digits in bf16; minus the sum of the others is the same number.
            grad.scatter_(1, label, 0)
            grad.scatter_(1, label, -grad.sum(1, keepdim=True))
            x_grads.append(grad @ weight)
            part = grad.t() @ (chunk * scale)
            weight_grad = part if weight_grad is None else weight_grad.add_(part)
            constant_grad = (
                constant_grad.add_(grad.sum(0)) if owner is None else constant_grad.index_add_(0, owner, grad)
            )
        ctx.grads = torch.cat(x_grads) * scale, weight_grad, constant_grad * scale
        return loss * scale

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        """Right only at the root of the graph, which spares a pass over the weights."""
        return *ctx.grads, None, None, None


def loss(
    fc: Any,
    features: Tensor,
    context: Tensor,
    owners: Tensor,
    labels: Tensor,
    scale: float,
    dtype: torch.dtype,
) -> Tensor:
    """The summed cross-entropy times `scale`, to call `backward` on as it is."""
    if isinstance(fc, nn.Identity) or fc.weight.numel() < _SMALLEST_FUSED:
        scores = logits(fc, features.float(), context.float(), owners)
        return functional.cross_entropy(scores, labels, reduction="sum") * scale
    width, weight = context.size(1), fc.weight.to(dtype)
    bias = weight.new_zeros(weight.size(0)) if fc.bias is None else fc.bias.to(dtype)
    if width == 0:
        return _FusedLoss.apply(features.to(dtype), weight, bias, None, labels, scale)
    context_weight, weight = (part.contiguous() for part in weight.split([width, features.size(1)], 1))
    constant = functional.linear(context.to(dtype), context_weight, bias)
    return _FusedLoss.apply(features.to(dtype), weight, constant, owners, labels, scale)
