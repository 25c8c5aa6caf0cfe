"""Token embeddings that also tell each token's place, by the sinusoids of Vaswani et al. (2017)."""

import math

import torch
from torch import Tensor, nn


def sinusoids(places: Tensor, width: int) -> Tensor:
    """[T, width] for places [T]: sines and cosines in turn. With no table, there is no longest input."""
    rates = torch.exp(torch.arange(0, width, 2, device=places.device) * (-math.log(10_000.0) / width))
    angles = places.unsqueeze(1) * rates
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :width]


class PositionalEmbedding(nn.Module):
    """√width × embedding + sinusoids. The table starts small enough to serve as an output layer too."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.table.weight, std=width**-0.5)

    def forward(self, ids: Tensor, places: Tensor) -> Tensor:
        """[B, T, width] for ids [B, T] at places [T]."""
        width = self.table.embedding_dim
        return self.table(ids) * math.sqrt(width) + sinusoids(places, width)
