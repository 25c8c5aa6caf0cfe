"""A base for decoders whose attention weights are a by-product of their features."""

import torch
from torch import Tensor

from s2sbench.plugins.contract import Decoder


class Attentional(Decoder):
    """Subclasses define `decode`, instead of `forward` and `attention`."""

    def decode(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The features [B, T, F], the next state, and each step's weights [B, S]."""
        raise NotImplementedError

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        features, state, _ = self.decode(tokens, state, constants)
        return features, state

    def attention(self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]) -> Tensor | None:
        return torch.stack(self.decode(tokens, state, constants)[2], 1)
