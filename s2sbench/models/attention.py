"""Attention over a source, for one query a row: scores become weights, and weights a context."""

import torch
from torch import Tensor, nn

from s2sbench.plugins.contract import Encoded


class Attention(nn.Module):
    """Subclasses define `scores`."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.key = nn.Linear(hidden, hidden)

    def start(self, encoded: Encoded) -> list[Tensor]:
        """The memory, which is constant: keys and values [B, S, hidden], and where the padding is [B, S]."""
        return [self.key(encoded.outputs), encoded.outputs, ~encoded.mask]

    def scores(self, query: Tensor, keys: Tensor) -> Tensor:
        """[B, S]"""
        raise NotImplementedError

    def forward(self, query: Tensor, memory: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The context [B, hidden] and the weights [B, S], for a query [B, hidden]."""
        keys, values, padding = memory[0], memory[1], memory[2]
        weights = self.scores(query, keys).masked_fill(padding, float("-inf")).softmax(1)
        return torch.bmm(weights.unsqueeze(1), values).squeeze(1), weights


class AdditiveAttention(Attention):
    """v · tanh(W query + U output + b), of Bahdanau et al. (2015)."""

    def __init__(self, hidden: int) -> None:
        super().__init__(hidden)
        self.query = nn.Linear(hidden, hidden, bias=False)
        self.energy = nn.Linear(hidden, 1, bias=False)

    def scores(self, query: Tensor, keys: Tensor) -> Tensor:
        return self.energy(torch.tanh(keys + self.query(query).unsqueeze(1))).squeeze(2)


class BilinearAttention(Attention):
    """query · W output: the "general" score of Luong et al. (2015)."""

    def __init__(self, hidden: int) -> None:
        super().__init__(hidden)
        # Scores sum over `hidden` products. At torch's usual size, W soon makes the softmax saturate.
        nn.init.uniform_(self.key.weight, -1 / hidden, 1 / hidden)

    def scores(self, query: Tensor, keys: Tensor) -> Tensor:
        return torch.bmm(query.unsqueeze(1), keys.transpose(1, 2)).squeeze(1)
