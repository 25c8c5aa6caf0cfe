"""The pointer-generator of See, Liu and Manning (2017): each token is either generated or copied."""

import torch
from torch import Tensor, nn

from s2sbench.data.vocabulary import UNK
from s2sbench.models.attention import AdditiveAttention
from s2sbench.models.attentional import Attentional
from s2sbench.models.cells import Cells
from s2sbench.models.dropout import Dropout
from s2sbench.plugins.contract import Encoded, Sizes


class Pointer(Attentional):
    """P(w) = p_gen × P_vocabulary(w) + (1 − p_gen) × the attention on the places where the source has w.

    The cell is fed the last context, which tells it how far the copy has come.
    """

    copies = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        nn.init.zeros_(self.embedding.weight[UNK])  # Training may never see it: let it resemble no token.
        self.dropout = Dropout(sizes.dropout)
        self.cells = Cells(sizes.embed, sizes.hidden, sizes)
        self.attend = AdditiveAttention(sizes.hidden)
        self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden)
        self.output = nn.Linear(sizes.hidden, sizes.vocabulary)
        self.switch = nn.Linear(2 * sizes.hidden + sizes.embed, 1)
        self.fc = nn.Identity()

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        state, copy_ids = self.cells.start(encoded.state), encoded.copy_ids
        assert copy_ids is not None
        return [torch.zeros_like(state[0])] + state, self.attend.start(encoded) + [copy_ids]

    def decode(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        context, state = state[0], state[1:]
        embedded = self.dropout(self.embedding(tokens))
        steps, alignments = [], []
        for y in self.cells.prepare(embedded):
            state = self.cells(y, context, state)
            context, weights = self.attend(state[0], constants)
            steps.append(torch.cat([state[0], context], 1))
            alignments.append(weights)
        logp = self._mix(torch.stack(steps, 1), embedded, torch.stack(alignments, 1), constants[-1])
        return logp, [context] + state, alignments

    def _mix(self, read: Tensor, embedded: Tensor, weights: Tensor, copy_ids: Tensor) -> Tensor:
        """Log-probabilities [B, T, V], in fp32 even under autocast."""
        switch = self.switch(torch.cat([read, embedded], 2)).float()  # p_gen is its sigmoid.
        generated = switch.sigmoid() * self.output(self.dropout(self.combine(read))).float().softmax(2)
        copied = (-switch).sigmoid() * weights.float()
        mixed = generated.scatter_add(2, copy_ids.unsqueeze(1).expand_as(copied), copied)
        return mixed.clamp(min=1e-30).log()  # A probability that underflows must not make the loss infinite.
