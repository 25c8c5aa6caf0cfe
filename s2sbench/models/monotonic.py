"""Exact hard monotonic attention (Wu and Cotterell 2019), of order zero."""

import torch
from torch import Tensor, nn

from s2sbench.models.attentional import Attentional
from s2sbench.models.dropout import Dropout
from s2sbench.models.recurrent import Recurrent
from s2sbench.plugins.contract import Encoded, Sizes


def _only(allowed: Tensor, logp: Tensor) -> Tensor:
    """Elsewhere the log of 0, but finite: −∞ would make gradients NaN."""
    return logp.masked_fill(~allowed, -1e9)


class Monotonic(Attentional):
    """Each token is written from one place in the source, which never moves left. The forward algorithm
    of hidden Markov models sums over all such paths, in logs and in fp32 even under autocast.

    The state begins with log p(place, next token | tokens so far), which is [B, S, V].
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.dropout = Dropout(sizes.dropout)
        self.recurrent = Recurrent(sizes.embed, sizes)
        self.key = nn.Linear(sizes.hidden, sizes.hidden, bias=False)
        self.from_source = nn.Linear(sizes.hidden, sizes.hidden)
        self.from_target = nn.Linear(sizes.hidden, sizes.hidden, bias=False)
        self.output = nn.Linear(sizes.hidden, sizes.vocabulary)
        self.fc = nn.Identity()

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        outputs, mask = self.dropout(encoded.outputs), encoded.mask
        anywhere = torch.zeros(mask.size(0), mask.size(1), self.output.out_features, device=mask.device)
        first = _only(torch.arange(mask.size(1), device=mask.device).unsqueeze(1) == 0, anywhere)
        return [first] + encoded.state, [self.key(outputs), self.from_source(outputs), mask]

    def decode(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        joint, keys, sources, mask = state[0], constants[0], constants[1], constants[2]
        h, state = self.recurrent(self.dropout(self.embedding(tokens)), state[1:])
        h = self.dropout(h)
        # A move from place i to j ≥ i has the log-probability scores[j] − totals[i]. Both are [B, T, S].
        scores = _only(mask.unsqueeze(1), torch.bmm(h, keys.transpose(1, 2)).float())
        totals = scores.flip(2).logcumsumexp(2).flip(2)
        pairs = torch.tanh(self.from_target(h).unsqueeze(2) + sources.unsqueeze(1))
        emissions = self.output(pairs).float().log_softmax(3)  # [B, T, S, V]
        joints, alignments = [], []
        for token, score, total, emission in zip(  # noqa: B905 (TorchScript has no `strict`)
            tokens.unbind(1), scores.unbind(1), totals.unbind(1), emissions.unbind(1)
        ):
            was_at = joint.gather(2, token.view(-1, 1, 1).expand(-1, mask.size(1), 1)).squeeze(2)
            is_at = _only(mask, score + (was_at - total).logcumsumexp(1)).log_softmax(1)
            joint = is_at.unsqueeze(2) + emission
            joints.append(joint)
            alignments.append(is_at.exp())
        return torch.stack(joints, 1).logsumexp(2), [joint] + state, alignments
