"""Decoders that could fool a tracer, and random ones. Each reads one token at a time, in a loop."""

import math
import random

import torch
import torch.nn.functional as F
from torch import nn

from s2sbench import Decoder

WIDTH = 8


class Stepwise(Decoder):
    """`step` has the newest embedding [W], all of them so far [T + 1, W] and the source's outputs [S, W]."""

    def __init__(self, sizes):
        super().__init__()
        self.words, self.fc = nn.Embedding(sizes.vocabulary, WIDTH), nn.Linear(WIDTH, sizes.vocabulary)
        self.layer, self.table = nn.Linear(WIDTH, WIDTH), nn.Embedding(64, WIDTH)
        self.register_buffer("calls", torch.zeros(()), persistent=False)
        self.cache = torch.zeros(0)

    def start(self, encoded):
        return [encoded.outputs[:, :0, :WIDTH]], [encoded.outputs[:, :, :WIDTH], encoded.mask.sum(1)]

    def forward(self, tokens, state, constants):
        so_far, rows = torch.cat([state[0], self.words(tokens)], 1), []
        for ids, past, source, length in zip(tokens, so_far, *constants, strict=True):
            ends = range(len(past) - len(ids) + 1, len(past) + 1)
            steps = [
                (past[end - 1], past[:end], source[:length], i) for end, i in zip(ends, ids, strict=True)
            ]
            rows.append(torch.stack([self.step(*step) for step in steps]))
        return torch.stack(rows), [so_far]


def places(x):
    return torch.arange(x.size(0))


def attend(x, memory, allowed=None):
    return F.scaled_dot_product_attention(x[None], memory, memory, allowed)[0]


def through_views(x):
    y = x.clone()
    left, square = y[:4], y.view(2, 4)
    square.t()[1] *= 3
    left += 1
    y[-1] = 2
    square.diagonal().neg_()
    return y + square.flip(0).flatten() + left.repeat(2)


def grown_cache(self, source):
    if source.size(0) > self.cache.size(0):
        self.cache = torch.arange(2 * source.size(0)).sin()
    return self.cache[: source.size(0)] @ source


def bounded(source):
    assert source.size(0) <= 50
    return source.mean(0)


TRAPS = {
    "long source": lambda m, x, past, source, i: x * 2 if source.size(0) > 40 else x,
    "some sources": lambda m, x, past, source, i: x * 2 if 40 < source.shape[0] < 45 else x,
    "very long source": lambda m, x, past, source, i: x * 2 if source.size(0) > 1100 else x,
    "one step": lambda m, x, past, source, i: x * 2 if past.size(0) - 1 == 50 else x,
    "first step": lambda m, x, past, source, i: x * 2 if past.size(0) == 1 else x,
    "plain number": lambda m, x, past, source, i: x * 2 if len(past) == 20 else x,
    "every so often": lambda m, x, past, source, i: x if past.size(0) % 48 else x * 2,
    "both lengths": lambda m, x, past, source, i: x * 2 if past.size(0) == source.size(0) + 40 else x,
    "smallest": lambda m, x, past, source, i: x * math.cos(min(source.size(0), 1100)),
    "root": lambda m, x, past, source, i: x / math.sqrt(source.size(0)),
    "window": lambda m, x, past, source, i: attend(x, past[-32:]),
    "wide window": lambda m, x, past, source, i: attend(x, past[-300:]),
    "very wide window": lambda m, x, past, source, i: source[-1100:].sum(0).sin(),
    "masked window": lambda m, x, past, source, i: attend(x, past, (places(past) > past.size(0) - 33)[None]),
    "very wide mask": lambda m, x, past, source, i: ((places(source) < 1100).float() @ source).sin(),
    "clamp": lambda m, x, past, source, i: places(source).clamp(max=512).float().cos() @ source,
    "far clamp": lambda m, x, past, source, i: places(source).clamp(max=1100).float().cos() @ source,
    "one place": lambda m, x, past, source, i: x + (places(past)[-1] == 50),
    "places in turn": lambda m, x, past, source, i: m.table(places(past)[-1] % 16),
    "from the end": lambda m, x, past, source, i: m.table.weight[(places(past)[-1:] - 40).clamp(max=9)][0],
    "tested tensor": lambda m, x, past, source, i: x * 2 if places(past)[-1] == 50 else x,
    "cache": lambda m, x, past, source, i: grown_cache(m, source),
    "assertion": lambda m, x, past, source, i: bounded(source),
    "table of 16": lambda m, x, past, source, i: m.table.weight[:16][past.size(0) - 1],
    "table of 64": lambda m, x, past, source, i: (m.table(places(source)) * source).sum(0),
    "item": lambda m, x, past, source, i: x * (i.item() > 100),
    "tolist": lambda m, x, past, source, i: x * (x.tolist()[0] > 100),
    "any": lambda m, x, past, source, i: x * 2 if (x > 100).any() else x,
    "numpy": lambda m, x, past, source, i: torch.from_numpy(x.numpy().clip(-100, 100)),
    "selection": lambda m, x, past, source, i: x + x[x > 100].sum(),
    "dropout": lambda m, x, past, source, i: F.dropout(x, 1e-9),
    "chance": lambda m, x, past, source, i: x * (torch.rand(()) < 1 - 1e-6),
    "counter": lambda m, x, past, source, i: x * (m.calls.add_(1) < 1e6),
    "views": lambda m, x, past, source, i: through_views(x),
    "small hash": lambda m, x, past, source, i: m.table((i * 1009 - 5000) % 61),
    "large hash": lambda m, x, past, source, i: m.table(i * 2654435761 % 61),
    "bits": lambda m, x, past, source, i: m.table(i ^ 5),
    "strides": lambda m, x, past, source, i: x.as_strided((8,), (0,)),
    "every other": lambda m, x, past, source, i: source[::2].sum(0),
    "all masked": lambda m, x, past, source, i: attend(x, source, (source[:, 0] + x[0] > 1)[None]),
    "no number": lambda m, x, past, source, i: x.masked_fill(x < 1.5, -math.inf).softmax(0).nan_to_num(),
    "only the past": lambda m, x, past, source, i: attend(x, past[:-1]) + past[:-1].sum(0),
    "newest first": lambda m, x, past, source, i: attend(x, past.flip(0).cumsum(0)),
    "keys that change": lambda m, x, past, source, i: attend(x, m.layer(past) * x) + attend(x, m.layer(past)),
    "loop": lambda m, x, past, source, i: sum(row for row in source),
    "transform": lambda m, x, past, source, i: torch.fft.fft(x).real,
    "half": lambda m, x, past, source, i: x.half().float(),
}


class Trap(Stepwise):
    def __init__(self, sizes, kind: str = ""):
        super().__init__(sizes)
        self.kind = kind

    def step(self, *arguments):
        return TRAPS[self.kind](self, *arguments)


class Shuffled(Decoder):
    """Two caches that look as if they only grew, but that the state gets back in another form."""

    def __init__(self, sizes, kind: str = ""):
        super().__init__()
        self.words, self.kind = nn.Embedding(sizes.vocabulary, 2 * WIDTH), kind
        self.fc = nn.Linear(WIDTH, sizes.vocabulary)

    def start(self, encoded):
        return [encoded.outputs.new_zeros(len(encoded.mask), 0, 2 * WIDTH)], []

    def forward(self, tokens, state, constants):
        [cache], features = state, []
        for x in self.words(tokens).split(1, 1):
            keys, values = (torch.cat(pair, 1) for pair in zip(cache.chunk(2, 2), x.chunk(2, 2), strict=True))
            features.append(F.scaled_dot_product_attention(x[..., :WIDTH], keys, values))
            parts = {
                "swapped": [values, keys],
                "decayed": [keys * 0.9, values],
                "flipped": [keys.flip(1), values],
            }
            cache = torch.cat(parts[self.kind], 2)
        return torch.cat(features, 1), [cache]


def _in_place(x, axis, _):
    y = x.clone()
    y.select(axis, -1).mul_(-2)
    return y


def _places_along(x, axis):
    return torch.arange(x.size(axis)).view([-1 if own == axis else 1 for own in range(x.dim())])


def _first(x, axis):
    return x.narrow(axis, 0, 1)


#: Each takes a tensor and two of its axes. None jumps where rounding could tip it.
MOVES = [
    lambda x, a, b: x.transpose(a, b),
    lambda x, a, b: x.movedim(a, b).contiguous(),
    lambda x, a, b: x.flip(a),
    lambda x, a, b: x.unsqueeze(a),
    lambda x, a, b: x.select(a, -1),
    lambda x, a, b: x.flatten(min(a, b), min(min(a, b) + 1, x.dim() - 1)),
    lambda x, a, b: torch.cat([x, _first(x, a).cos()], a),
    lambda x, a, b: torch.stack([x, x.sin()], a),
    lambda x, a, b: x.repeat_interleave(2, a).unflatten(a, (2, -1)),
    lambda x, a, b: F.pad(x, (1, 2), value=0.5)[..., 1:],
    lambda x, a, b: F.pad(x, (1, 1)).unfold(-1, 3, 1),
    lambda x, a, b: x.roll(1, a),
    _in_place,
    lambda x, a, b: F.gelu(x) - F.silu(x) * 2,
    lambda x, a, b: F.softplus(x).log1p() + F.hardtanh(x) + F.logsigmoid(x),
    lambda x, a, b: (x.abs() + 1).pow(0.3) / (x.square() + 1).sqrt(),
    lambda x, a, b: torch.maximum(x, _first(x, a)).erf().lerp(x, 0.3),
    lambda x, a, b: torch.where(_places_along(x, a) <= _places_along(x, b), x, -x),
    lambda x, a, b: x.masked_fill(_places_along(x, a) % 3 == 1, 0.25),
    lambda x, a, b: x * (_places_along(x, a) * 2 - x.size(b)).clamp(-3, 3),
    lambda x, a, b: x - x.mean(a, keepdim=True),
    lambda x, a, b: x.sum(a).tanh(),
    lambda x, a, b: x.amax((a, b) if a != b else a) - x.min(),
    lambda x, a, b: x.logsumexp(a),
    lambda x, a, b: x.var(a, correction=0) + x.norm(dim=a),
    lambda x, a, b: x.softmax(a) + x.log_softmax(b),
    lambda x, a, b: x.cumsum(a).tanh() + x.logcumsumexp(b) + x.tanh().cumprod(a),
    lambda x, a, b: F.layer_norm(x, x.shape[-1:], eps=0.1),
    lambda x, a, b: (x * x.flip(b).cos()).sum(a).tanh(),
    lambda x, a, b: (x.movedim(a, -1).unsqueeze(-2) @ x.movedim(a, -1).sin().unsqueeze(-1)).tanh(),
    lambda x, a, b: x.gather(a, (_places_along(x, a) // 2).expand_as(x)),
    lambda x, a, b: x.index_select(a, torch.tensor([0, x.size(a) - 1])),
    lambda x, a, b: x.index_add(a, torch.arange(x.size(a)) // 2, x).tanh(),
    lambda x, a, b: x.scatter(a, torch.zeros_like(_first(x, a)).long(), 0.5),
]


class Random(Stepwise):
    def __init__(self, sizes, seed: int = 0):
        super().__init__(sizes)
        self.seed = seed

    def step(self, x, past, source, token):
        rng = random.Random(self.seed)
        starts = [
            lambda: self.layer(past),
            lambda: source * x,
            lambda: past @ source.t(),
            lambda: past[:, None, :3] + source[:, 2:5],
            lambda: x.view(2, 4),
        ]
        y = rng.choice(starts)()
        for _ in range(5):
            y = y[None] if y.dim() == 0 else y.mean(0) if y.dim() > 4 else y
            y = rng.choice(MOVES)(y, rng.randrange(y.dim()), rng.randrange(y.dim()))
        # Each place has a weight of its own, so that numbers in the wrong order show.
        y = y.flatten()
        return torch.cos(torch.arange(WIDTH)[:, None] + torch.arange(y.size(0)) % 7) @ y / y.size(0)
