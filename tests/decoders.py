"""Plugins for tests: unusual but sound ones, then one with each kind of fault."""

import ctypes
import os
import random

import torch
from torch import nn

from s2sbench import Decoder, Encoded, Recurrent, Standard


class Minimal(Decoder):
    def __init__(self, sizes):
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.lstm = Recurrent(sizes.embed, sizes)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def forward(self, tokens, state: list[torch.Tensor], constants: list[torch.Tensor]):
        return self.lstm(self.embedding(tokens), state)


class Tied(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.narrow = nn.Linear(sizes.hidden, sizes.embed)
        self.fc = nn.Linear(sizes.embed, sizes.vocabulary, bias=False)
        self.fc.weight = self.embedding.weight

    def forward(self, tokens, state: list[torch.Tensor], constants: list[torch.Tensor]):
        y, state = self.lstm(self.embedding(tokens), state)
        return self.narrow(y), state


class OwnDistribution(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.out, self.fc = self.fc, nn.Identity()

    def forward(self, tokens, state: list[torch.Tensor], constants: list[torch.Tensor]):
        y, state = self.lstm(self.embedding(tokens), state)
        return (4 * self.out(y)).log_softmax(2), state


class Unbounded(Minimal):
    def forward(self, tokens, state: list[torch.Tensor], constants: list[torch.Tensor]):
        y, state = self.lstm(self.embedding(tokens), state)
        return torch.cat([y[..., :1] * 1e5, y[..., 1:]], 2), state


class Spare(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.unused = nn.Linear(2, 2)


class Growing(Minimal):
    """Keeps every embedding that it has read, as self-attention would."""

    def start(self, encoded):
        return [*encoded.state, encoded.outputs.new_zeros(len(encoded.outputs), 1, self.lstm.input_size)], []

    def forward(self, tokens, state, constants):
        seen = torch.cat([state[-1], self.embedding(tokens)], 1)
        y, state = self.lstm(seen.cumsum(1)[:, -tokens.size(1) :], state[:-1])
        return y, [*state, seen]


class Unscriptable(Minimal):
    def forward(self, tokens, state: list[torch.Tensor], constants: list[torch.Tensor]):
        embed = lambda ids: self.embedding(ids)  # noqa: E731
        return self.lstm(embed(tokens), state)


class Normed(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.norm = nn.LayerNorm(sizes.hidden)


class OtherUnits(Standard):
    """The standard decoder, with its output weights in units of an eighth."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.fc.weight.data /= 8
        self.embedding.weight.data /= 8

    def forward(self, tokens, state, constants):
        y, state = self.lstm(8 * self.dropout(self.embedding(tokens)), state)
        return 8 * y, state


class DropsByFunction(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.rate = sizes.dropout

    def forward(self, tokens, state: list[torch.Tensor], constants: list[torch.Tensor]):
        return self.lstm(nn.functional.dropout(self.embedding(tokens), self.rate, self.training), state)


class LosesItsMatrix(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.mix = torch.randn(sizes.hidden, sizes.hidden) / sizes.hidden**0.5

    def forward(self, tokens, state, constants):
        y, state = self.lstm(self.embedding(tokens), state)
        return y @ self.mix, state


class LosesWhatItLearnt(Minimal):
    """Sound until it has been trained."""

    gain = 1.0

    def forward(self, tokens, state, constants):
        self.gain = 3.0 if self.training else self.gain
        y, state = self.lstm(self.embedding(tokens), state)
        return y * self.gain, state


class ForgetsState(Minimal):
    def forward(self, tokens, state, constants):
        return self.lstm(self.embedding(tokens), state)[0], state


class PeeksAtItsOwnState(Minimal):
    def forward(self, tokens, state, constants):
        y, new = self.lstm(self.embedding(tokens), state)
        return y + state[0][:, -1:], new


class ReadsPadding(Minimal):
    def start(self, encoded: Encoded):
        return encoded.state, [encoded.outputs.mean(1, keepdim=True)]

    def forward(self, tokens, state, constants):
        y, state = self.lstm(self.embedding(tokens), state)
        return y + constants[0], state


class MixesTheBatch(Minimal):
    def forward(self, tokens, state, constants):
        y, state = self.lstm(self.embedding(tokens), state)
        return y - y.mean(0), state


class Squeezes(Minimal):
    def start(self, encoded: Encoded):
        return encoded.state, [encoded.state[0][:, -1].squeeze()]


class SeesTheFuture(Minimal):
    def forward(self, tokens, state, constants):
        x = self.embedding(tokens)
        return self.lstm(x + x.mean(1, keepdim=True), state)


class AlwaysDrops(Minimal):
    def forward(self, tokens, state, constants):
        return self.lstm(nn.functional.dropout(self.embedding(tokens)), state)


class WrongWidth(Minimal):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.fc = nn.Linear(sizes.hidden + 1, sizes.vocabulary)


class FailsInTraining(Minimal):
    def __init__(self, sizes, how: str):
        super().__init__(sizes)
        self.how = how

    def forward(self, tokens, state, constants):
        y, state = self.lstm(self.embedding(tokens), state)
        if self.training and self.how == "exit":
            os._exit(9)
        if self.training and self.how == "raise":
            raise RuntimeError("no such luck")
        if self.training and self.how == "memory":
            torch.empty(1 << 50)
        if self.training and self.how == "debug":
            breakpoint()
        if self.training and self.how == "stuck":
            print("stuck", os.getpid(), flush=True)
            ctypes.PyDLL(None).sleep(600)  # It keeps the GIL.
        if self.training and self.how == "root":
            return y + (self.fc.bias[0] * 0).sqrt(), state
        return y * torch.nan if self.training and self.how == "nan" else y, state


def shuffles(ids):
    return random.sample(ids, len(ids))


def invents(ids):
    return [i + 1000 for i in ids]


def rotate(ids: list[int], k: int = 1) -> list[int]:
    return ids[k:] + ids[:k]
