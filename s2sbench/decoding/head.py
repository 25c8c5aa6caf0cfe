"""The output layers on a device. The Triton kernels stand in for torch once they have matched it."""

from collections.abc import Callable, Sequence
from importlib import util
from typing import Any

import torch
from torch import Tensor

from s2sbench.decoding import topk
from s2sbench.errors import first_line
from s2sbench.models import output

#: Takes features and the linear layer that reads them, or logits and None; then k, and whether EOS may come.
Kernel = Callable[[Tensor, Any, int, bool], Tensor]


def _top_k_in_triton(*question: Any) -> Tensor:
    """Triton is imported only here, where its failure is survived."""
    from s2sbench.decoding.head_kernels import top_k_in_triton

    return top_k_in_triton(*question)


def kernel_for(device: torch.device) -> Kernel | None:
    return _top_k_in_triton if device.type == "cuda" and util.find_spec("triton") else None


def _is_top_k(found: Tensor, logits: Tensor, k: int, allow_eos: bool) -> bool:
    """Tokens may swap where only rounding parts them."""
    allowed = topk.allowed_logp(logits, allow_eos)
    (tokens, logp), expected = found, allowed.topk(k).values
    used = expected.isfinite()
    known = tokens.long().clamp(0, logits.size(1) - 1)  # On a GPU, a bad index would end the process.
    ids = torch.where(used, known, -1 - torch.arange(k, device=known.device))
    return (
        bool((known == tokens)[used].all())
        and bool(ids.sort(1).values.diff(dim=1).all())
        and torch.allclose(logp, expected, 1e-5, 1e-4)
        and torch.allclose(allowed.gather(1, known)[used], expected[used], 1e-5, 1e-4)
    )


class Head:
    """Reads each member's features, which begin with its context."""

    def __init__(self, layers: Sequence[Any], kernel: Kernel | None) -> None:
        self._layers, self._kernel = layers, kernel
        self._is_one_product = len(layers) == 1 and hasattr(layers[0], "weight")
        self._checked: set[tuple[int, int, bool]] = set()
        self.failure = ""

    def logits(self, features: Sequence[Tensor]) -> Tensor:
        each = [layer(own) for layer, own in zip(self._layers, features, strict=True)]
        return each[0] if len(each) == 1 else output.mean_logp(each)

    def top_k(self, features: Sequence[Tensor], k: int, allow_eos: bool) -> Tensor:
        if self._kernel and not self.failure:
            x, layer = (
                (features[0], self._layers[0]) if self._is_one_product else (self.logits(features), None)
            )
            # Powers of two part the counts of rows for which a kernel may be built differently.
            case = (len(features[0]) - 1).bit_length(), k, allow_eos
            try:
                found = self._kernel(x, layer, k, allow_eos)
                if case in self._checked or _is_top_k(found, self.logits(features), k, allow_eos):
                    self._checked.add(case)
                    return found
                self.failure = "its results differed from torch's"
            except Exception as error:  # Triton needs a C compiler, Python's headers and a recent card.
                self.failure = first_line(error)
        return topk.top_k_in_torch(self.logits(features), k, allow_eos)
