"""Recurrent layers that read a sentence in both directions."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from s2sbench.models.dropout import Dropout
from s2sbench.models.recurrent import Recurrent
from s2sbench.plugins.contract import Sizes


def mirror(x: Tensor, mask: Tensor) -> Tensor:
    """x [B, S, F] with each row's real tokens in reverse order. Padding stays on the right."""
    places = torch.arange(x.size(1), device=x.device)
    mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
    return x.gather(1, mirrored.unsqueeze(2).expand_as(x))


class _Layer(nn.Module):
    def __init__(self, inputs: int, sizes: Sizes) -> None:
        super().__init__()
        half = replace(sizes, hidden=(sizes.hidden + 1) // 2, layers=1)
        self.rightward, self.leftward = Recurrent(inputs, half), Recurrent(inputs, half)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Either direction meets the padding last, so neither needs packed sequences, which are slow.
        rightward, _ = self.rightward(x, self.rightward.zero_state(x))
        leftward, _ = self.leftward(mirror(x, mask), self.leftward.zero_state(x))
        return torch.cat([rightward, mirror(leftward, mask)], 2)


class BothWays(nn.Module):
    """`sizes.layers` layers, with dropout between them. Each direction has half of the `hidden` cells.

    If `hidden` is odd, the last leftward cell is not passed on.
    """

    def __init__(self, inputs: int, sizes: Sizes) -> None:
        super().__init__()
        self.hidden = sizes.hidden
        self.layers = nn.ModuleList(_Layer(sizes.hidden if i else inputs, sizes) for i in range(sizes.layers))
        self.dropout = Dropout(sizes.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """[B, S, hidden] from x [B, S, inputs]: [rightward h, leftward h], and zero on padding."""
        for i, layer in enumerate(self.layers):
            x = layer(self.dropout(x) if i > 0 else x, mask)[:, :, : self.hidden]
        return x * mask.unsqueeze(2)
