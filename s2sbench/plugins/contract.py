"""What a decoder plugin is given, and what it provides."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn


@dataclass(frozen=True)
class Sizes:
    vocabulary: int  # Of the target.
    embed: int
    hidden: int
    layers: int = 1
    cell: str = "lstm"
    dropout: float = 0.0


class Encoded(NamedTuple):
    """The encoder's result for B sentences of at most S tokens."""

    state: list[Tensor]  # Final h, and c for an LSTM: each [B, layers, hidden].
    outputs: Tensor  # The top layer's h at each token: [B, S, hidden], zero on padding.
    mask: Tensor  # [B, S], true on real tokens. Padding is on the right.


class Decoder(nn.Module):
    """Subclasses take `Sizes`, then any options, and define `fc` and `forward`.

    Every tensor has rows first. The toolkit applies `fc`, an nn.Linear, to [context, features];
    with `fc = nn.Identity()` the features are log-probabilities.
    """

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        """The first state, which follows each hypothesis, and the constants of each sentence."""
        constants: list[Tensor] = []
        return encoded.state, constants

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Reads tokens [B, T] and returns features [B, T, F] and the next state. In search, T is 1."""
        raise NotImplementedError

    def context(self, constants: list[Tensor]) -> Tensor | None:
        """Features [B, C] that stay the same for a whole sentence, and so are projected only once."""
        return None
