"""The output layer over real tokens only, with each sentence's context projected once."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
_CHUNK_LOGITS = 1 << 24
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
    if not (_HAS_ONEDNN and a.is_cpu and a.dtype == torch.float32):
        return a @ b if base is None else torch.addmm(base, a, b)
    if base is None and not a.is_contiguous() and a.numel() > b.numel():
        # oneDNN would copy the large one to transpose it.
        return _product(b.t().contiguous(), a.t()).t()
    product = torch.ops.mkldnn._linear_pointwise(a, b.t(), None, "none", [], "")
    return product if base is None else product.add_(base)


@dataclass(frozen=True)
class Loss:
    """The summed cross-entropy of `labels` [N], each times `counted` if given, all times `scale`."""

    labels: Tensor
    counted: Tensor | None
    scale: float
    dtype: torch.dtype  # Of the large products.

    def __call__(self, fc: Any, features: Tensor, context: Tensor, owners: Tensor) -> Tensor:
        """Call `backward` on the result as it is."""
        if isinstance(fc, nn.Identity) or fc.weight.numel() < _SMALLEST_FUSED:
            scores = logits(fc, features.float(), context.float(), owners)
            losses = functional.cross_entropy(scores, self.labels, reduction="none")
            return (losses if self.counted is None else losses * self.counted).sum() * self.scale
        width, x, weight = context.size(1), features.to(self.dtype), fc.weight.to(self.dtype)
        bias = weight.new_zeros(weight.size(0)) if fc.bias is None else fc.bias.to(self.dtype)
        if width == 0:
            return _Fused.apply(x, weight, bias, None, self)
        context_weight, weight = (part.contiguous() for part in weight.split([width, x.size(1)], 1))
        return _Fused.apply(
            x, weight, functional.linear(context.to(self.dtype), context_weight, bias), owners, self
        )

    def of_logits(self, scores: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """Some rows' summed loss, and its gradient with respect to their logits; neither is scaled."""
        grad, labels = scores.softmax(1), self.labels[rows, None]
        losses = -grad.gather(1, labels).float().clamp(min=1e-38).log()
        # p − 1 would lose all its digits in bf16; minus the sum of the others is the same number.
        grad.scatter_(1, labels, 0)
        grad.scatter_(1, labels, -grad.sum(1, keepdim=True))
        if self.counted is None:
            return losses.sum(), grad
        return (losses * self.counted[rows, None]).sum(), grad.mul_(self.counted[rows, None])


class _Fused(torch.autograd.Function):
    """Computes the gradients with the loss, chunk by chunk, so that logits are never kept."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, constant: Tensor, owners: Tensor | None, loss: Loss
    ) -> Tensor:
        """The logits are x @ weight.T + constant, or + constant[owners]."""
        total = x.new_zeros((), dtype=torch.float32)
        x_grads, weight_grad, constant_grad = [], None, torch.zeros_like(constant)
        size = max(256, _CHUNK_LOGITS // weight.size(0))
        for rows in (slice(first, first + size) for first in range(0, x.size(0), size)):
            base = constant if owners is None else constant.index_select(0, owners[rows])
            value, grad = loss.of_logits(_product(x[rows], weight.t(), base), rows)
            if owners is None:
                constant_grad += grad.sum(0)
            else:
                constant_grad.index_add_(0, owners[rows], grad)
            total += value
            x_grads.append(_product(grad, weight))
            part = _product(grad.t(), x[rows] * loss.scale)
            weight_grad = part if weight_grad is None else weight_grad.add_(part)
        ctx.grads = torch.cat(x_grads) * loss.scale, weight_grad, constant_grad * loss.scale
        return total * loss.scale

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        """Right only at the root of the graph, which spares a pass over the weights."""
        grads, ctx.grads = ctx.grads, None
        return *grads, None, None
