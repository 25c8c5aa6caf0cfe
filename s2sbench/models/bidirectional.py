"""The bidirectional encoder (Schuster and Paliwal 1997), as Bahdanau et al. (2015) use it."""

import torch
from torch import Tensor, nn

from s2sbench.data.vocabulary import UNK
from s2sbench.models.both_ways import BothWays, mirror
from s2sbench.models.bridge import state_parts
from s2sbench.models.dropout import Dropout
from s2sbench.plugins.contract import Encoded, Encoder, Sizes


class Bidirectional(Encoder):
    """Each token's output has read the whole sentence. A tanh layer makes the decoder's first state."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.source_vocabulary, sizes.embed)
        nn.init.zeros_(self.embedding.weight[UNK])  # Training may never see it: let it resemble no token.
        self.dropout = Dropout(sizes.dropout)
        self.recurrent = BothWays(sizes.embed, sizes)
        self.state_shape = [state_parts(sizes.cell), sizes.layers, sizes.hidden]
        self.bridge = nn.Linear(sizes.hidden, self.state_shape[0] * sizes.layers * sizes.hidden)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        mask = torch.arange(ids.size(1), device=ids.device) < lengths.unsqueeze(1)
        outputs = self.recurrent(self.dropout(self.embedding(ids)), mask)
        # The rightward half has read everything at the last token, and the leftward half at the first.
        half = (outputs.size(2) + 1) // 2
        ends = torch.cat([mirror(outputs, mask)[:, 0, :half], outputs[:, 0, half:]], 1)
        state = self.bridge(ends).tanh().unflatten(1, self.state_shape)
        return Encoded(list(state.unbind(1)), outputs, mask)
