"""The decoder of Luong, Pham and Manning (2015), with global attention: step, then attend."""

import torch
from torch import Tensor, nn

from s2sbench.models.attention import BilinearAttention
from s2sbench.models.attentional import Attentional
from s2sbench.models.cells import Cells
from s2sbench.models.dropout import Dropout
from s2sbench.plugins.contract import Encoded, Sizes


class Luong(Attentional):
    """h = cell(last h, y, last h̃); c = attend(h); h̃ = tanh(W [c, h]), which is the output and is fed back."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.dropout = Dropout(sizes.dropout)
        self.cells = Cells(sizes.embed, sizes.hidden, sizes)
        self.attend = BilinearAttention(sizes.hidden)
        self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden, bias=False)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        state = self.cells.start(encoded.state)
        return [torch.zeros_like(state[0])] + state, self.attend.start(encoded)

    def decode(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        attentional, state = state[0], state[1:]
        steps, alignments = [], []
        for y in self.cells.prepare(self.dropout(self.embedding(tokens))):
            state = self.cells(y, attentional, state)
            context, weights = self.attend(state[0], constants)
            attentional = self.dropout(self.combine(torch.cat([context, state[0]], 1)).tanh())
            steps.append(attentional)
            alignments.append(weights)
        return torch.stack(steps, 1), [attentional] + state, alignments
