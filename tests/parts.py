"""Encoders, losses and the decoders that test them: sound ones in plain PyTorch, then faulty ones."""

import time

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from s2sbench import Decoder, Encoded, Encoder, Standard


def real(ids: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(ids.size(1), device=ids.device) < lengths[:, None]


class Bag(Encoder):
    """Without a state, and not zero on padding."""

    def __init__(self, sizes):
        super().__init__()
        self.embedding = nn.Embedding(sizes.source_vocabulary, sizes.hidden)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        return Encoded([], self.embedding(ids), real(ids, lengths))


class Scaled(Bag):
    """With a buffer that is not among its stored weights."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.register_buffer("scale", torch.arange(sizes.hidden) / 4, persistent=False)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        return Encoded([], self.embedding(ids) * self.scale, real(ids, lengths))


class Stock(Bag):
    def __init__(self, sizes):
        super().__init__(sizes)
        layer = nn.TransformerEncoderLayer(sizes.hidden, 2, 6, sizes.dropout, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        mask = real(ids, lengths)
        return Encoded([], self.layers(self.embedding(ids), src_key_padding_mask=~mask), mask)


class PackedGru(Bag):
    """Its state has one layer and one part, whatever the run's cell is. Packing refuses a length of 0."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.gru = nn.GRU(sizes.hidden, sizes.hidden, batch_first=True)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        outputs, h = self.gru(pack_padded_sequence(self.embedding(ids), lengths.cpu(), True, False))
        outputs, _ = pad_packed_sequence(outputs, True, total_length=ids.size(1))
        return Encoded([h.transpose(0, 1)], outputs, real(ids, lengths))


class EveryThird(Bag):
    """Its cost is no polynomial of the length."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.mix = nn.Linear(sizes.hidden, sizes.hidden)

    def forward(self, ids, lengths):
        x = self.embedding(ids)
        x[:, ::3] = self.mix(x[:, ::3].clone())
        return Encoded([], x, real(ids, lengths))


class Unpacks(Standard):
    """As one could write before `Encoded` had a fourth field, or `attention` a meaning."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.attention = nn.Linear(sizes.hidden, sizes.hidden)

    def start(self, encoded: Encoded):
        state, outputs, _ = encoded
        return [self.attention(outputs.sum(1, keepdim=True)) + part for part in state], [outputs]


class SelfAttends(Decoder):
    """Its state is all that it has read."""

    def __init__(self, sizes):
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.hidden)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def start(self, encoded: Encoded):
        return [encoded.state[0][:, -1:]], [encoded.mask]

    def forward(self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]):
        x = self.embedding(tokens)
        seen = torch.cat([state[0], x], 1)
        places = torch.arange(seen.size(1), device=tokens.device)
        allowed = places <= places[state[0].size(1) :, None]
        return functional.scaled_dot_product_attention(x / 8, seen, seen, allowed), [seen]


class Echo(Decoder):
    """Copies the source token by token, with no need to learn it."""

    copies = True

    def __init__(self, sizes):
        super().__init__()
        self.fc, self.vocabulary = nn.Identity(), sizes.vocabulary

    def start(self, encoded: Encoded):
        ids = encoded.copy_ids
        assert ids is not None
        return [torch.zeros_like(ids[:, :1])], [ids, encoded.mask]

    def attention(self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]):
        steps = state[0] + torch.arange(tokens.size(1), device=tokens.device)
        places = torch.arange(constants[0].size(1), device=tokens.device)
        return ((steps[:, :, None] == places) & constants[1][:, None]).float()

    def forward(self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]):
        weights = self.attention(tokens, state, constants)
        scores = weights.new_zeros(tokens.size(0), tokens.size(1), self.vocabulary)
        scores[:, :, 3] = 1 - weights.sum(2)  # EOS
        scores = scores.scatter_add(2, constants[0][:, None].expand_as(weights), weights)
        return (20 * scores).log_softmax(2), [state[0] + tokens.size(1)]


class Alone(Standard):
    """Fails if a second thread comes in while the first is here."""

    busy = False

    def forward(self, tokens, state, constants):
        assert not self.busy
        self.busy = True
        time.sleep(0.001)
        self.busy = False
        return super().forward(tokens, state, constants)


def nothing(ids: list[int]) -> list[int]:
    return ids[:0]


def plain(logits, labels, progress):
    return functional.cross_entropy(logits, labels)


class AveragesPadding(Bag):
    def forward(self, ids, lengths):
        x = self.embedding(ids)
        return Encoded([x.mean(1, keepdim=True)], x, real(ids, lengths))


class LayersFirst(Bag):
    def forward(self, ids, lengths):
        x = self.embedding(ids)
        return Encoded([x[None, :, 0]], x, real(ids, lengths))


class MasksTheTokens(Bag):
    def forward(self, ids, lengths):
        return Encoded([], self.embedding(ids), ~real(ids, lengths))


class Narrow(Bag):
    def forward(self, ids, lengths):
        return Encoded([], self.embedding(ids)[..., 1:], real(ids, lengths))


class Raises(Bag):
    def forward(self, ids, lengths):
        x = self.embedding(ids.float())
        return Encoded([], x, real(ids, lengths))


class CopiesBlindly(Standard):
    copies = True

    def __init__(self, sizes, unused: int = 0):
        super().__init__(sizes)


def summed(logits, labels, progress):
    return functional.cross_entropy(logits, labels, reduction="sum")


def unreduced(logits, labels, progress):
    return functional.cross_entropy(logits, labels, reduction="none")


def detached(logits, labels, progress):
    return functional.cross_entropy(logits.detach(), labels)


def infinite_at_first(logits, labels, progress):
    return functional.cross_entropy(logits, labels) / progress
