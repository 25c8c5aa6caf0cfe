"""The Transformer (Vaswani et al. 2017), with each norm before its sublayer (Xiong et al. 2020).

Everything is `hidden` wide: it has no use for `embed` or `cell`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from s2sbench.models.dropout import Dropout
from s2sbench.models.positions import PositionalEmbedding
from s2sbench.models.sublayers import FeedForward, MultiHeadAttention
from s2sbench.plugins.contract import Decoder, Encoded, Encoder, Sizes


class _EncoderLayer(nn.Module):
    def __init__(self, sizes: Sizes, heads: int | None, inner: int | None) -> None:
        super().__init__()
        self.own, self.feed_forward = MultiHeadAttention(sizes, heads), FeedForward(sizes, inner)
        self.own_norm, self.last_norm = nn.LayerNorm(sizes.hidden), nn.LayerNorm(sizes.hidden)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        y = self.own_norm(x)
        x = x + self.own(y, self.own.remember(y), real)
        return x + self.feed_forward(self.last_norm(x))


class SelfAttention(Encoder):
    """In each layer, every token reads all the others. It has no state to hand on."""

    def __init__(self, sizes: Sizes, heads: int | None = None, inner: int | None = None) -> None:
        super().__init__()
        self.embedding = PositionalEmbedding(sizes.source_vocabulary, sizes.hidden)
        self.dropout, self.norm = Dropout(sizes.dropout), nn.LayerNorm(sizes.hidden)
        self.layers = nn.ModuleList(_EncoderLayer(sizes, heads, inner) for _ in range(sizes.layers))

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        places = torch.arange(ids.size(1), device=ids.device)
        mask = places < lengths.unsqueeze(1)
        x = self.dropout(self.embedding(ids, places))
        for layer in self.layers:
            x = layer(x, mask[:, None, None])
        state: list[Tensor] = []
        return Encoded(state, self.norm(x) * mask.unsqueeze(2), mask)


class _DecoderLayer(nn.Module):
    def __init__(self, sizes: Sizes, heads: int | None, inner: int | None) -> None:
        super().__init__()
        self.own, self.source = MultiHeadAttention(sizes, heads), MultiHeadAttention(sizes, heads)
        self.feed_forward = FeedForward(sizes, inner)
        self.own_norm, self.source_norm, self.last_norm = (nn.LayerNorm(sizes.hidden) for _ in range(3))

    def forward(
        self, x: Tensor, past: Tensor, so_far: Tensor, source: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The output, `past` with the keys and values of x added, and what was asked of the source."""
        y = self.own_norm(x)
        memory = torch.cat([past, self.own.remember(y)], 2)
        x = x + self.own(y, memory, so_far)
        asking = self.source_norm(x)
        x = x + self.source(asking, source, real)
        return x + self.feed_forward(self.last_norm(x)), memory, asking


class TransformerDecoder(Decoder):
    """In each layer, a token reads the tokens so far, then the source.

    The state is each layer's keys and values of the tokens so far; the constants are those of the source.
    """

    def __init__(
        self, sizes: Sizes, heads: int | None = None, inner: int | None = None, tied: bool = True
    ) -> None:
        super().__init__()
        self.embedding = PositionalEmbedding(sizes.vocabulary, sizes.hidden)
        self.dropout, self.norm = Dropout(sizes.dropout), nn.LayerNorm(sizes.hidden)
        self.layers: Any = nn.ModuleList(_DecoderLayer(sizes, heads, inner) for _ in range(sizes.layers))
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)
        if tied:
            self.fc.weight = self.embedding.table.weight

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        sources = [layer.source.remember(encoded.outputs) for layer in self.layers]
        return [source[:, :, :0] for source in sources], sources + [encoded.mask[:, None, None]]

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        features, state, _ = self._decode(tokens, state, constants)
        return features, state

    def attention(self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]) -> Tensor | None:
        """The mean of the top layer's heads."""
        _, _, asking = self._decode(tokens, state, constants)
        return self.layers[-1].source.weights(asking, constants[-2], constants[-1]).mean(1)

    def _decode(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], Tensor]:
        """The features, the next state, and what the top layer asked of the source."""
        done = state[0].size(2)
        places = torch.arange(done + tokens.size(1), device=tokens.device)
        so_far = places <= places[done:].unsqueeze(1)  # [T, done + T]
        x = asking = self.dropout(self.embedding(tokens, places[done:]))
        memories = []
        for i, layer in enumerate(self.layers):
            x, memory, asking = layer(x, state[i], so_far, constants[i], constants[-1])
            memories.append(memory)
        return self.norm(x), memories, asking
