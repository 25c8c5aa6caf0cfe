"""Plugins that are sound in plain PyTorch, but that padding or a graph could silently change."""

import itertools
import random

import numpy as np
import torch
from torch import nn

from s2sbench import Decoder, Recurrent


class Plain(Decoder):
    def __init__(self, sizes):
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocabulary, sizes.embed)
        self.dropout = nn.Dropout(sizes.dropout)
        self.lstm = Recurrent(sizes.embed, sizes)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)

    def forward(self, tokens, state, constants):
        y, state = self.lstm(self.dropout(self.embedding(tokens)), state)
        return self.adjust(y), state

    def adjust(self, y):
        return y


class MasksWithInfinity(Plain):
    """An empty source would give NaN."""

    def start(self, encoded):
        weights = encoded.outputs.sum(2).masked_fill(~encoded.mask, -torch.inf).softmax(1)
        return encoded.state, [weights.unsqueeze(1) @ encoded.outputs]

    def forward(self, tokens, state, constants):
        y, state = super().forward(tokens, state, constants)
        return y + constants[0], state


class NinePositions(Plain):
    def start(self, encoded):
        if encoded.mask.size(1) > 9:
            raise IndexError("too wide")
        return super().start(encoded)


class ReadsBack(Plain):
    def adjust(self, y):
        return y if y.abs().max() < 2 else y / 2


class Counts(Plain):
    calls = 0

    def adjust(self, y):
        self.calls += 1
        return y / 2 if self.training and self.calls > 8 else y


class Seldom(Plain):
    """Takes a branch in few steps, and in none of the first."""

    def __init__(self, sizes, by: str):
        super().__init__(sizes)
        self.by, self.own, self.counter = by, random.Random(0), itertools.count(1)
        self.generator, self.steps = np.random.default_rng(0), {"taken": [0]}
        calls = 0

        def count():
            nonlocal calls
            calls += 1
            return calls

        self.count = count
        STEPS[0] = Seldom.steps_of_all = 0
        random.seed(0)
        np.random.seed(0)

    def adjust(self, y):
        return y / 2 if getattr(self, f"by_{self.by}")() else y

    def by_random(self):
        return random.random() > 0.9

    def by_numpy(self):
        return np.random.rand() > 0.9

    def by_own_random(self):
        return self.own.random() > 0.9

    def by_own_numpy(self):
        return self.generator.random() > 0.9

    def by_iterator(self):
        return next(self.counter) % 11 == 0

    def by_closure(self):
        return self.count() % 11 == 0

    def by_nested(self):
        self.steps["taken"][0] += 1
        return self.steps["taken"][0] % 11 == 0

    def by_class(self):
        Seldom.steps_of_all += 1
        return Seldom.steps_of_all % 11 == 0

    def by_global(self):
        return count_globally() % 11 == 0


STEPS = [0]


def count_globally():
    STEPS[0] += 1
    return STEPS[0]


class AnnealsByEpoch(Plain):
    """By less than any comparison of gradients could tell."""

    gain = 1.0

    def train(self, mode=True):
        self.gain *= 0.9999
        return super().train(mode)

    def adjust(self, y):
        return y * self.gain


class KeepsAMean(Plain):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.register_buffer("mean", torch.zeros(sizes.hidden))

    def adjust(self, y):
        self.mean.data.lerp_(y.detach().mean((0, 1)), 0.1)
        return y - self.mean


class ShrinksItsWeights(Plain):
    def adjust(self, y):
        self.fc.weight.data.mul_(0.99)
        return y


class CentresInTraining(Plain):
    def adjust(self, y):
        return y - y.mean((0, 1)) if self.training else y
