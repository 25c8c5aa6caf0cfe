"""Lets any encoder start any decoder."""

import torch
from torch import Tensor

from s2sbench.plugins.contract import Encoded


def state_parts(cell: str) -> int:
    """h, and c for an LSTM."""
    return 2 if cell == "lstm" else 1


def first_state(encoded: Encoded, parts: int, layers: int) -> list[Tensor]:
    """`parts` tensors [B, layers, hidden], from whatever state the encoder has.

    Without one, the mean of the outputs stands in. A missing c is h again, missing layers repeat the
    top one, and of too many layers the top ones stay.
    """
    state = encoded.state
    if len(state) == 0:
        state = [encoded.outputs.sum(1, keepdim=True) / encoded.mask.sum(1).view(-1, 1, 1)]
    fitted: list[Tensor] = []
    for index in range(parts):
        part = state[min(index, len(state) - 1)]
        if part.size(1) > layers:
            part = part[:, -layers:]
        elif part.size(1) < layers:
            part = torch.cat([part, part[:, -1:].expand(-1, layers - part.size(1), -1)], 1)
        # A decoder may change its state in place, so h and c must not be one tensor.
        fitted.append(part if index < len(state) else part.clone())
    return fitted
