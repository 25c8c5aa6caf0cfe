"""Example plugins for s2sbench, written with its public names only."""

from typing import Literal

import torch
from torch import Tensor, nn

from s2sbench import Decoder, Encoded, Encoder, Recurrent, Sizes, Standard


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


class ScheduledSampling(Standard):
    """Of Bengio et al. (2015): as training goes on, ever more inputs are the model's own samples."""

    def __init__(self, sizes: Sizes, most: float = 0.25) -> None:
        super().__init__(sizes)
        self.most, self.share = most, 0.0

    def set_progress(self, progress: float) -> None:
        self.share = self.most * progress

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        if not self.training or self.share == 0:
            return self.lstm(self.dropout(self.embedding(tokens)), state)
        steps: list[Tensor] = []
        for token in tokens.split(1, 1):
            if len(steps) > 0:
                sampled = self.fc(steps[-1][:, 0]).detach().float().softmax(1).multinomial(1)
                token = torch.where(torch.rand(token.shape, device=token.device) < self.share, sampled, token)
            features, state = self.lstm(self.dropout(self.embedding(token)), state)
            steps.append(features)
        return torch.cat(steps, 1), state


class Convolutional(Encoder):
    """Gated convolutions with residuals, as in Gehring et al. (2017), but without position embeddings."""

    def __init__(self, sizes: Sizes, reach: int = 2) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.source_vocabulary, sizes.hidden)
        self.dropout = nn.Dropout(sizes.dropout)
        self.layers = nn.ModuleList(
            nn.Conv1d(sizes.hidden, 2 * sizes.hidden, 2 * reach + 1, padding=reach)
            for _ in range(sizes.layers)
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        mask = torch.arange(ids.size(1), device=ids.device) < lengths.unsqueeze(1)
        real = mask.unsqueeze(1)  # Padding must be zero before each layer, or its neighbours would read it.
        x = self.embedding(ids).transpose(1, 2) * real  # [B, hidden, S]
        for layer in self.layers:
            x = (x + nn.functional.glu(layer(self.dropout(x)), 1)) * real
        return Encoded([], x.transpose(1, 2), mask)


def focal(logits: Tensor, labels: Tensor, progress: float, gamma: float = 2.0) -> Tensor:
    """The focal loss of Lin et al. (2017), in which tokens that are nearly learnt count for less."""
    losses = nn.functional.cross_entropy(logits, labels, reduction="none")
    # The floor keeps the gradient finite at a probability of 1, where gamma is below 1.
    return ((1 - (-losses).exp()).clamp(min=1e-6) ** gamma * losses).mean()
