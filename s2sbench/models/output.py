"""The output layer over real tokens only, with each sentence's context projected once."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from s2sbench.models import onednn

_CHUNK_LOGITS = 1 << 24
_RULED_OUT = -1e3  # No softmax learns such a log-probability: it is a mask.
_SMALLEST_FUSED = 1 << 14  # Weights. A smaller layer costs little, and stays in fp32.


def logits(fc: Any, features: Tensor, context: Tensor, owners: Tensor) -> Tensor:
    """[N, V] from features [N, F], contexts [B, C] and each token's sentence [N]."""
    if context.size(1) == 0:
        return fc(features)
    width = context.size(1)
    constant = functional.linear(context, fc.weight[:, :width], fc.bias)
    return torch.addmm(constant.index_select(0, owners), features, fc.weight[:, width:].t())


def mean_logp(members: list[Tensor]) -> Tensor:
    """The log of an ensemble's mean probabilities, from each member's logits [N, V]."""
    each = [member.log_softmax(1) for member in members]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - math.log(len(each))


def _product(a: Tensor, b: Tensor, base: Tensor | None = None) -> Tensor:
    """a @ b + base. On AMD CPUs, oneDNN multiplies fp32 twice as fast as the library that torch picks."""
    by_onednn = onednn.AVAILABLE and a.is_cpu and (a.dtype == torch.float32 or onednn.HAS_BF16)
    if by_onednn and base is not None and base.dim() == 1:  # addmm would first copy a bias into every row.
        return torch.ops.mkldnn._linear_pointwise(a, b.t(), base, "none", [], "")
    if not by_onednn or a.dtype != torch.float32:
        return a @ b if base is None else torch.addmm(base, a, b)
    if base is None and not a.is_contiguous() and a.numel() > b.numel():
        # oneDNN would copy the large one to transpose it.
        return _product(b.t().contiguous(), a.t()).t()
    product = torch.ops.mkldnn._linear_pointwise(a, b.t(), None, "none", [], "")
    return product if base is None else product.add_(base)


def _sum_of_rows(matrix: Tensor) -> Tensor:
    """On a CPU, `sum` reads a wide matrix column by column. A bag is read in order, several times as fast."""
    if not matrix.is_cpu:
        return matrix.sum(0)
    return functional.embedding_bag(torch.arange(len(matrix))[None], matrix, mode="sum")[0]


@dataclass(frozen=True)
class CrossEntropy:
    """The summed cross-entropy of `labels` [N], each times `counted` if given, all times `scale`."""

    labels: Tensor
    counted: Tensor | None
    scale: float
    dtype: torch.dtype  # Of the large products.
    smoothing: float = 0.0  # The share of each label that is spread evenly over the vocabulary.

    def __call__(self, fc: Any, features: Tensor, context: Tensor, owners: Tensor) -> Tensor:
        if isinstance(fc, nn.Identity) or fc.weight.numel() < _SMALLEST_FUSED:
            scores = logits(fc, features.float(), context.float(), owners)
            if self.smoothing:  # A decoder may rule words out with −∞, and then they get no share.
                logp = scores.log_softmax(1)
                allowed = logp > _RULED_OUT
                spread = logp.where(allowed, 0).sum(1) / allowed.sum(1)
                losses = -torch.lerp(logp.gather(1, self.labels[:, None])[:, 0], spread, self.smoothing)
            else:
                losses = functional.cross_entropy(scores, self.labels, reduction="none")
            return self._total(losses) * self.scale
        width, x, weight = context.size(1), features.to(self.dtype), fc.weight.to(self.dtype)
        bias = weight.new_zeros(weight.size(0)) if fc.bias is None else fc.bias.to(self.dtype)
        if width == 0:
            fused = _Fused.apply(x, weight, bias, None, self)
        else:
            context_weight, weight = (part.contiguous() for part in weight.split([width, x.size(1)], 1))
            bias = functional.linear(context.to(self.dtype), context_weight, bias)  # One for each sentence.
            fused = _Fused.apply(x, weight, bias, owners, self)
        if not self.smoothing:
            return fused
        # Smoothing's share goes with the sum of a token's logits, which one summed row of weights gives.
        sums = bias.sum(-1).float()
        sums = (x * weight.sum(0)).sum(1).float() + (sums.index_select(0, owners) if width else sums)
        return fused - self._total(sums) * (self.scale * self.smoothing / weight.size(0))

    def _total(self, values: Tensor, rows: slice = slice(None)) -> Tensor:
        return (values if self.counted is None else values * self.counted[rows]).sum()

    def of_logits(self, scores: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """Some rows' summed loss, and its gradient with respect to their logits, which it overwrites.

        Neither is scaled, and both lack smoothing's share.
        """
        # By index: in bf16, scatter would copy the whole matrix.
        labels = torch.arange(len(scores), device=scores.device), self.labels[rows]
        smoothed = self.smoothing * scores[labels].float()
        grad = torch.softmax(scores, 1, out=scores)
        right = grad[labels].float()
        if self.smoothing:
            grad[labels] = (right - (1 - self.smoothing)).to(grad.dtype)
        else:  # As p nears 1, p − 1 loses all its digits in bf16; minus the sum of the others does not.
            grad[labels] = grad.new_zeros(())
            grad[labels] = -grad.sum(1)
        if self.counted is not None:
            grad.mul_(self.counted[rows, None])
        return self._total(smoothed - right.clamp(min=1e-38).log(), rows), grad


class _Fused(torch.autograd.Function):
    """Computes the gradients with the loss, chunk by chunk, so that logits are never kept."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, constant: Tensor, owners: Tensor | None, loss: CrossEntropy
    ) -> Tensor:
        """The logits are x @ weight.T + constant, or + constant[owners]."""
        total = x.new_zeros((), dtype=torch.float32)
        x_grads, weight_grad, constant_grad = [], None, torch.zeros_like(constant)
        size = max(256, _CHUNK_LOGITS // weight.size(0))
        for rows in (slice(first, first + size) for first in range(0, x.size(0), size)):
            base = constant if owners is None else constant.index_select(0, owners[rows])
            value, grad = loss.of_logits(_product(x[rows], weight.t(), base), rows)
            if owners is None:
                constant_grad += _sum_of_rows(grad)
            else:
                constant_grad.index_add_(0, owners[rows], grad)
            total += value
            x_grads.append(_product(grad, weight))
            part = _product(grad.t(), x[rows] * loss.scale)
            weight_grad = part if weight_grad is None else weight_grad.add_(part)
        ctx.save_for_backward(torch.cat(x_grads) * loss.scale, weight_grad, constant_grad * loss.scale)
        return total * loss.scale

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *outer: Tensor) -> Any:
        return *(grad * outer[0] for grad in ctx.saved_tensors), None, None
