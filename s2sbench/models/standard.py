"""The standard decoder, and the two that peek at the context."""

import torch
from torch import Tensor, nn

from s2sbench.models.dropout import Dropout
from s2sbench.models.recurrent import Recurrent
from s2sbench.plugins.contract import Decoder, Encoded, Sizes


class Standard(Decoder):
    """Embedding → recurrent layers → affine. Only the first state tells it of the source."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.dropout = Dropout(sizes.dropout)
        self.lstm = Recurrent(sizes.embed, sizes)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        return self.lstm(self.dropout(self.embedding(tokens)), state)


class PeekyOutput(Standard):
    """The affine layer also reads the context: the top encoder layer's final h."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.fc = nn.Linear(2 * sizes.hidden, sizes.vocabulary)

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        return encoded.state, [encoded.state[0][:, -1]]

    def context(self, constants: list[Tensor]) -> Tensor | None:
        return constants[0]


class Peeky(PeekyOutput):
    """The first recurrent layer reads the context too, beside each embedding."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.lstm = Recurrent(sizes.hidden + sizes.embed, sizes)

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        context = constants[0].unsqueeze(1).expand(-1, tokens.size(1), -1)
        return self.lstm(torch.cat([context, self.dropout(self.embedding(tokens))], 2), state)
