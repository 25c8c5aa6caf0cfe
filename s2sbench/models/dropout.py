"""Dropout that is quick on a CPU, where torch's draws a random number for each value, one at a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import has_torch_function


class Dropout(nn.Dropout):
    """Each 64 random bits decide four values, so `p` is met to within 2⁻¹⁶."""

    def forward(self, x: Tensor) -> Tensor:
        # Whatever watches torch's functions, as the check of a GPU's padding does, must see a dropout.
        if (
            not torch.jit.is_scripting()
            and self.training
            and x.is_cpu
            and 0 < self.p < 1
            and not has_torch_function((x,))
        ):
            bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
            draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
            return x * (draws >= int(self.p * 2**16) - 2**15).to(x.dtype) / (1 - self.p)
        return functional.dropout(x, self.p, self.training)
