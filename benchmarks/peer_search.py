"""Greedy and beam search as one would write them in PyTorch. TorchScript can compile all of it.

Both drop finished sentences, and stop as early as changes no result. TorchScript reads no global
constants, so ids appear as numbers: 0 is PAD, 2 BOS and 3 EOS.
"""

from typing import Any

import torch
from torch import Tensor, nn

from s2sbench import Encoded
from s2sbench.models.encoder import RecurrentEncoder


class PaddedStart(nn.Module):
    """The decoder's first state and its constants, for right-padded sources."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        return self.model.start(ids, (ids != 0).sum(1))


class UnpaddedStart(nn.Module):
    """The same from the default encoder, for sources of one length: no masking is needed."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.embedding, self.layers, self.decoder = model.encoder.embedding, model.encoder.lstm, model.decoder
        self.parts = 2 if self.layers.mode == "LSTM" else 1

    def forward(self, ids: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        zeros = torch.zeros(ids.size(0), self.layers.num_layers, self.layers.hidden_size)
        outputs, state = self.layers(self.embedding(ids), [zeros] * self.parts)
        return self.decoder.start(Encoded(state, outputs, ids >= 0))


def start_of(model: Any) -> PaddedStart | UnpaddedStart:
    """Sources of each length can be encoded apart if all that the decoder keeps of them has one shape."""
    padded = PaddedStart(model).eval()
    short, long = ([t.shape for part in padded(torch.full((1, n), 4)) for t in part] for n in (2, 3))
    return (
        UnpaddedStart(model).eval() if type(model.encoder) is RecurrentEncoder and short == long else padded
    )


class Step(nn.Module):
    """Each row's k best log-probabilities and tokens, and the next state."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = model.decoder

    def logp(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        features, state = self.decoder(tokens.unsqueeze(1), state, constants)
        features, context = features.squeeze(1), self.decoder.context(constants)
        if context is not None:
            features = torch.cat([context, features], 1)
        return self.decoder.fc(features).log_softmax(1), state

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor], k: int
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        logp, state = self.logp(tokens, state, constants)
        logp[:, 0:3:2] = -1e30
        if k == 1:
            values, words = logp.max(1, keepdim=True)
        else:
            values, words = logp.topk(min(k, logp.size(1)))
        return values, words, state


class Search(nn.Module):
    """Gives each sentence's best output, padded with EOS, and its score."""

    def __init__(self, step: Any) -> None:
        super().__init__()
        self.step = step

    def forward(
        self, state: list[Tensor], constants: list[Tensor], beam: int, max_len: int
    ) -> tuple[Tensor, Tensor]:
        if beam == 1:
            return self.greedy(state, constants, max_len)
        return self.beam_search(state, constants, beam, max_len)

    def greedy(self, state: list[Tensor], constants: list[Tensor], max_len: int) -> tuple[Tensor, Tensor]:
        count = (state + constants)[0].size(0)
        searching, tokens = torch.arange(count), torch.full([count], 2)
        outputs, scores = torch.full([max_len, count], 3), torch.zeros(count)
        for position in range(max_len):
            values, words, state = self.step(tokens, state, constants, 1)
            tokens = words.view(-1)
            outputs[position].index_copy_(0, searching, tokens)
            scores.index_add_(0, searching, values.view(-1))
            rows = (tokens != 3).nonzero().view(-1)
            if len(rows) == 0:
                break
            if len(rows) < len(tokens):
                searching, tokens = searching[rows], tokens[rows]
                state = [part.index_select(0, rows) for part in state]
                constants = [constant.index_select(0, rows) for constant in constants]
        return outputs.t(), scores

    def beam_search(
        self, state: list[Tensor], constants: list[Tensor], beam: int, max_len: int
    ) -> tuple[Tensor, Tensor]:
        count = (state + constants)[0].size(0)
        searching = torch.arange(count)
        best_scores = torch.full([count], -1e30)
        best = torch.full([count, max_len], 3)
        paths = torch.full([count, 1], 2)
        scores = torch.zeros(count, 1)
        for length in range(1, max_len + 1):
            values, words, state = self.step(paths[:, -1], state, constants, beam + 1)
            (sentences, width), k = scores.shape, words.size(1)
            totals = (values + scores.view(-1, 1)).view(sentences, -1)
            totals, ranked = totals.topk(min(2 * beam, width * k))
            words = words.view(sentences, -1).gather(1, ranked)
            parents = ranked // k + width * torch.arange(sentences).unsqueeze(1)

            ended = words == 3
            finishing = totals.masked_fill(~ended, -1e30) if length < max_len else totals
            finished, place = finishing[:, :beam].max(1)
            improved = (finished > best_scores[searching]).nonzero().view(-1)
            if len(improved) > 0:
                who, place = searching[improved], place[improved]
                best_scores[who] = finished[improved]
                best[who, : length - 1] = paths[parents[improved, place], 1:]
                best[who, length - 1] = words[improved, place]

            scores, kept = totals.masked_fill(ended, -1e30).topk(min(beam, totals.size(1)))
            hopeful = (scores[:, 0] > best_scores[searching]).nonzero().view(-1)
            if len(hopeful) == 0:
                break
            rows = parents.gather(1, kept)[hopeful].view(-1)
            paths = torch.cat([paths[rows], words.gather(1, kept)[hopeful].view(-1, 1)], 1)
            searching, scores = searching[hopeful], scores[hopeful]
            state = [part.index_select(0, rows) for part in state]
            if scores.size(0) != sentences or scores.size(1) != width:
                constants = [constant.index_select(0, rows) for constant in constants]
        return best, best_scores
