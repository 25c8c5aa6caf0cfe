"""A Transformer's sublayers. Each ends with dropout; norms and residual connections are the caller's."""

import math

from torch import Tensor, nn
from torch.nn import functional

from s2sbench.errors import UsageError
from s2sbench.models.dropout import Dropout
from s2sbench.plugins.contract import Sizes


def _positive(name: str, value: int | None, default: int) -> int:
    if value is not None and (type(value) is not int or value < 1):
        raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}")
    return default if value is None else value


class MultiHeadAttention(nn.Module):
    """By default, heads of 64 values but at least 4. Their width is rounded up, so any number will do."""

    def __init__(self, sizes: Sizes, heads: int | None = None) -> None:
        super().__init__()
        self.heads = _positive("heads", heads, max(4, sizes.hidden // 64))
        width = self.heads * math.ceil(sizes.hidden / self.heads)
        self.query, self.key_value = nn.Linear(sizes.hidden, width), nn.Linear(sizes.hidden, 2 * width)
        self.out = nn.Linear(width, sizes.hidden)
        self.dropout = Dropout(sizes.dropout)

    def remember(self, x: Tensor) -> Tensor:
        """The memory of x [B, S, hidden]: each head's keys, then its values, [B, 2 × heads, S, width]."""
        return self.key_value(x).unflatten(2, (2 * self.heads, -1)).transpose(1, 2)

    def _queries(self, x: Tensor) -> Tensor:
        return self.query(x).unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(self, x: Tensor, memory: Tensor, allowed: Tensor) -> Tensor:
        """x [B, T, hidden] reads the memory where `allowed`, which broadcasts to [B, heads, T, S]."""
        keys, values = memory.chunk(2, 1)
        # In bf16, the CPU's fused kernel trains several times slower. Only long inputs need it, for memory.
        if self.training and x.is_cpu and keys.size(2) <= 256:
            read = self.weights(x, memory, allowed) @ values
        else:
            read = functional.scaled_dot_product_attention(self._queries(x), keys, values, allowed)
        return self.dropout(self.out(read.transpose(1, 2).flatten(2)))

    def weights(self, x: Tensor, memory: Tensor, allowed: Tensor) -> Tensor:
        """[B, heads, T, S]"""
        scores = self._queries(x) @ memory[:, : self.heads].transpose(2, 3) / math.sqrt(memory.size(3))
        return scores.masked_fill(~allowed, float("-inf")).softmax(3)


class FeedForward(nn.Module):
    """Two layers with a ReLU between. `inner` is twice `hidden` by default, which suits small data."""

    def __init__(self, sizes: Sizes, inner: int | None = None) -> None:
        super().__init__()
        inner = _positive("inner", inner, 2 * sizes.hidden)
        self.up, self.down = nn.Linear(sizes.hidden, inner), nn.Linear(inner, sizes.hidden)
        self.dropout = Dropout(sizes.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.down(self.up(x).relu()))
