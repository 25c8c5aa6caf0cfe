"""The decoder of Bahdanau, Cho and Bengio (2015): attend, then step."""

import torch
from torch import Tensor, nn

from s2sbench.models.attention import AdditiveAttention
from s2sbench.models.attentional import Attentional
from s2sbench.models.cells import Cells
from s2sbench.models.dropout import Dropout
from s2sbench.plugins.contract import Encoded, Sizes


class Bahdanau(Attentional):
    """c = attend(last s); s = cell(last s, y, c); a maxout layer reads s, y and c."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.dropout = Dropout(sizes.dropout)
        self.attend = AdditiveAttention(sizes.hidden)
        self.cells = Cells(sizes.embed, sizes.hidden, sizes)
        self.maxout = nn.Linear(sizes.embed + 2 * sizes.hidden, 2 * sizes.hidden)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        return self.cells.start(encoded.state), self.attend.start(encoded)

    def decode(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        embedded = self.dropout(self.embedding(tokens))
        steps, alignments = [], []
        for y in self.cells.prepare(embedded):
            context, weights = self.attend(state[0], constants)
            state = self.cells(y, context, state)
            steps.append(torch.cat([state[0], context], 1))
            alignments.append(weights)
        first, second = self.maxout(torch.cat([torch.stack(steps, 1), embedded], 2)).chunk(2, 2)
        return self.dropout(torch.maximum(first, second)), state, alignments
