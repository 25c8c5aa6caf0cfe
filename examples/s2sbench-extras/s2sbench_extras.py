"""Example plugins for s2sbench, written with its public names only."""

from typing import Literal

import torch
from torch import Tensor, nn

from s2sbench import Decoder, Encoded, Recurrent, Sizes


def repeat(ids: list[int], times: int = 2) -> list[int]:
    """Lets the encoder read the source several times over."""
    return ids * times


class Attention(Decoder):
    """Global attention of Luong, Pham and Manning (2015), without input feeding."""

    def __init__(self, sizes: Sizes, score: Literal["general", "dot"] = "general") -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.dropout = nn.Dropout(sizes.dropout)
        self.lstm = Recurrent(sizes.embed, sizes)
        self.key = nn.Linear(sizes.hidden, sizes.hidden, bias=False) if score == "general" else nn.Identity()
        self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden, bias=False)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        return encoded.state, [self.key(encoded.outputs), encoded.outputs, ~encoded.mask.unsqueeze(1)]

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        keys, values, padding = constants
        queries, state = self.lstm(self.dropout(self.embedding(tokens)), state)
        # A finite floor, so that an empty source gives no NaN.
        weights = (queries @ keys.transpose(1, 2)).masked_fill(padding, -1e9).softmax(2)  # [B, T, S]
        return torch.tanh(self.combine(torch.cat([weights @ values, queries], 2))), state
