"""Encoders and decoders in the many styles that people write them in. All of them must compile."""

import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from s2sbench import Decoder, Encoded, Encoder


def real(ids, lengths):
    return torch.arange(ids.size(1))[None] < lengths[:, None]


def stock(layer, sizes, **options):
    return layer(sizes.hidden, 2, 2 * sizes.hidden, **options)


class Stock(Encoder):
    """torch's own Transformer: post-norm, GELU, learned positions, and a mask from the ids."""

    def __init__(self, sizes, batch_first: bool = True, table: int = 128):
        super().__init__()
        self.words = nn.Embedding(sizes.source_vocabulary, sizes.hidden, padding_idx=0)
        self.places, self.batch_first = nn.Embedding(table, sizes.hidden), batch_first
        layer = stock(nn.TransformerEncoderLayer, sizes, activation="gelu", batch_first=batch_first)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=batch_first)

    def forward(self, ids, lengths):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]).expand_as(ids))
        if self.batch_first:
            y = self.layers(x, src_key_padding_mask=ids == 0)
        else:
            y = self.layers(x.transpose(0, 1), src_key_padding_mask=~real(ids, lengths)).transpose(0, 1)
        return Encoded([], y, ids != 0)


class Relative(Encoder):
    """T5: RMSNorm, buckets of relative places, einsum and a gated feed-forward layer."""

    def __init__(self, sizes):
        super().__init__()
        width = sizes.hidden
        self.words, self.buckets = nn.Embedding(sizes.source_vocabulary, width), nn.Embedding(16, 2)
        self.qkv, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.gain, self.norm = nn.Parameter(torch.rand(width)), nn.RMSNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, ids, lengths):
        rows, n = ids.shape
        mask, x = real(ids, lengths), self.words(ids)
        y = self.gain * x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)
        q, k, v = self.qkv(y).view(rows, n, 3, 2, -1).permute(2, 0, 3, 1, 4)
        scores = torch.einsum("bhqd,bhkd->bhqk", q, k) + bucket_bias(self.buckets, torch.arange(n), n)
        scores += (1.0 - mask[:, None, None].to(x.dtype)) * torch.finfo(x.dtype).min
        x = x + self.out(torch.einsum("bhqk,bhkd->bqhd", scores.softmax(-1), v).reshape(rows, n, -1))
        a, b = self.up(self.norm(x)).chunk(2, -1)
        return Encoded([], x + self.down(F.gelu(a, approximate="tanh") * b), mask)


def bucket_bias(table, places, count):
    distance = torch.arange(count)[None] - places[:, None]
    far = 4 + (torch.log(distance.abs().float() / 4) / math.log(50 / 4) * 4).long()
    bucket = (distance > 0).long() * 8
    bucket += torch.where(distance.abs() < 4, distance.abs(), torch.min(far, torch.full_like(far, 7)))
    return table(bucket).permute(2, 0, 1)


class Convolutions(Encoder):
    def __init__(self, sizes):
        super().__init__()
        width = sizes.hidden
        self.words = nn.Embedding(sizes.source_vocabulary, width)
        self.gated = nn.utils.parametrizations.weight_norm(nn.Conv1d(width, 2 * width, 3, padding=1))
        self.depthwise = nn.Conv1d(width, width, 5, padding="same", groups=width)
        self.dilated, self.norm = nn.Conv1d(width, width, 3, 1, 2, 2, groups=2), nn.BatchNorm1d(width)
        self.norm.running_mean.normal_()

    def forward(self, ids, lengths):
        mask = real(ids, lengths)
        x = self.words(ids).transpose(1, 2)
        for layer in (lambda y: F.glu(self.gated(y), 1), self.depthwise, self.dilated):
            x = (x + layer(x.masked_fill(~mask[:, None], 0))) * math.sqrt(0.5)
        x = F.leaky_relu(self.norm(x), inplace=True).transpose(1, 2)
        top = x.masked_fill(~mask[..., None], -math.inf).max(1).values
        return Encoded([top[:, None]], x, mask)


class Sorted(Encoder):
    """Two bidirectional layers, on sentences that it sorts by itself."""

    def __init__(self, sizes, kind: str = "gru"):
        super().__init__()
        self.words = nn.Embedding(sizes.source_vocabulary, sizes.embed)
        layer = {"gru": nn.GRU, "lstm": nn.LSTM, "relu": nn.RNN}[kind]
        options = {"nonlinearity": "relu"} if kind == "relu" else {}
        self.rnn = layer(sizes.embed, sizes.hidden, 2, bidirectional=True, dropout=0.1, **options)
        self.bridge = nn.Linear(2 * sizes.hidden, sizes.hidden)

    def forward(self, ids, lengths):
        ordered, order = lengths.sort(descending=True)
        x = self.words(ids[order, : int(lengths.max())]).transpose(0, 1)
        y, h = self.rnn(pack_padded_sequence(x, ordered.tolist()))
        y = pad_packed_sequence(y, total_length=ids.size(1))[0].transpose(0, 1)[order.argsort()]
        h = (h[0] if isinstance(h, tuple) else h).index_select(1, order.argsort())
        first = torch.tanh(self.bridge(torch.cat([h[-2], h[-1]], -1)))
        return Encoded([first.unsqueeze(1)], sum(y.chunk(2, 2)), ids.ne(0))


class Reversed(Encoder):
    """Reads backwards without packing, by gathering."""

    def __init__(self, sizes):
        super().__init__()
        self.words = nn.Embedding(sizes.source_vocabulary, sizes.embed)
        self.rnn = nn.LSTM(sizes.embed, sizes.hidden, batch_first=True)

    def forward(self, ids, lengths):
        backwards = (lengths[:, None] - 1 - torch.arange(ids.size(1))).clamp(min=0)
        y, _ = self.rnn(self.words(ids.gather(1, backwards)))
        last = y[torch.arange(len(ids)), lengths - 1]
        y = y.gather(1, backwards[..., None].expand_as(y))
        y[~real(ids, lengths)] = 0
        return Encoded([last[:, None]], y, real(ids, lengths))


class Base(Decoder):
    def __init__(self, sizes):
        super().__init__()
        self.width = sizes.hidden
        self.words = nn.Embedding(sizes.vocabulary, sizes.hidden)
        self.fc = nn.Linear(sizes.hidden, sizes.vocabulary)


class Uncached(Base):
    """nn.TransformerDecoder on all the tokens so far."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.places = nn.Parameter(torch.randn(128, 1, sizes.hidden))
        self.layers = nn.TransformerDecoder(stock(nn.TransformerDecoderLayer, sizes, norm_first=True), 2)

    def start(self, encoded):
        return [encoded.mask.new_zeros(len(encoded.mask), 0, dtype=torch.long)], [*encoded[1:3]]

    def forward(self, tokens, state, constants):
        so_far, (memory, mask) = torch.cat([state[0], tokens], 1), constants
        n = so_far.size(1)
        x = self.words(so_far.t()) + self.places[:n]
        causal = nn.Transformer.generate_square_subsequent_mask(n)
        y = self.layers(x, memory.transpose(0, 1), causal, memory_key_padding_mask=~mask)
        return y[-tokens.size(1) :].transpose(0, 1), [so_far]


class Recomputed(Base):
    """Attention among all the embeddings so far, with a choice of masks. Only some of them are causal."""

    def __init__(self, sizes, mask: str = "fill"):
        super().__init__(sizes)
        self.mask, self.layers = mask, nn.ModuleList(nn.Linear(self.width, 3 * self.width) for _ in "ab")

    def start(self, encoded):
        return [encoded.outputs[:, :0]], [encoded.state[0][:, -1:]]

    def attend(self, q, k, v):
        n = q.size(2)
        ahead = torch.arange(n) - torch.arange(n)[:, None]
        if self.mask == "sdpa":
            return F.scaled_dot_product_attention(q, k, v, ahead <= 0)
        if self.mask == "add":
            return attended(q, k, v, torch.full((n, n), -math.inf).triu(1), "matmul")
        hidden = {
            "fill": torch.ones(n, n).tril() == 0,
            "window": (ahead > 0) | (ahead < -35),
            "peeking": ahead > 1,
            "backwards": ahead < 0,
        }
        return (q @ k.mT * 0.3).masked_fill(hidden[self.mask], -1e9).softmax(-1) @ v

    def forward(self, tokens, state, constants):
        [so_far], features = state, []
        for new in self.words(tokens).split(1, 1):
            x = so_far = torch.cat([so_far, new + constants[0]], 1)
            for layer in self.layers:
                q, k, v = layer(x).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
                x = x + self.attend(q, k, v).transpose(1, 2).flatten(2)
            features.append(x[:, -1])
        return torch.stack(features, 1), [so_far]


class CachedInputs(Base):
    """nn.MultiheadAttention, which takes no keys and values, so the state is each layer's inputs."""

    def __init__(self, sizes, weights: bool = True):
        super().__init__(sizes)
        self.weights, self.places = weights, nn.Embedding(128, sizes.hidden)
        self.layers = nn.ModuleList(stock(nn.TransformerDecoderLayer, sizes, batch_first=True) for _ in "ab")

    def start(self, encoded):
        return [encoded.outputs[:, :0] for _ in self.layers], [encoded.outputs, ~encoded.mask]

    def forward(self, tokens, state, constants):
        (memory, padding), done, n = constants, state[0].shape[1], tokens.shape[1]
        x, inputs = self.words(tokens) + self.places.weight[done : done + n], []
        future = torch.ones(n, done + n, dtype=torch.bool).triu(done + 1)
        for layer, past in zip(self.layers, state, strict=True):
            inputs.append(seen := torch.cat((past, x), dim=1))
            x = layer.norm1(x + layer.self_attn(x, seen, seen, None, self.weights, future)[0])
            x = layer.norm2(x + layer.multihead_attn(x, memory, memory, padding, self.weights)[0])
            x = layer.norm3(x + layer.linear2(F.relu(layer.linear1(x))))
        return x, inputs


def rotated(x, places, style):
    """x is [rows, heads, time, width]."""
    angles = torch.outer(places.float(), 1 / 100 ** (torch.arange(0, x.size(-1), 2).float() / x.size(-1)))
    if style == "half":
        angles, (a, b) = torch.cat((angles, angles), -1), x.chunk(2, -1)
        return x * angles.cos() + torch.cat((-b, a), -1) * angles.sin()
    if style == "interleaved":
        a, b, y = x[..., ::2], x[..., 1::2], torch.empty_like(x)
        y[..., ::2], y[..., 1::2] = a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()
        return y
    if style == "complex":
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(3)
    return x


def attended(q, k, v, bias, style):
    """With a bias that is added to the scores."""
    scale = q.size(-1) ** -0.5
    if style == "sdpa":
        return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=True)
    k, v = (x.repeat_interleave(q.size(1) // x.size(1), 1) for x in (k, v))
    if style == "einsum":
        weights = F.softmax(torch.einsum("bhid,bhjd->bhij", q, k) * scale + bias, -1)
        return torch.einsum("bhij,bhjd->bhid", weights, v)
    if style == "baddbmm":
        bias = bias.expand(*q.shape[:3], k.size(2)).flatten(0, 1)
        scores = torch.baddbmm(bias, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=scale)
        return torch.bmm(scores.softmax(2), v.flatten(0, 1)).view(q.shape)
    if style == "sum":
        weights = ((q.unsqueeze(3) * k.unsqueeze(2)).sum(-1) * scale + bias).softmax(-1)
        return (weights.unsqueeze(-1) * v.unsqueeze(2)).sum(-2)
    return (q @ k.transpose(-2, -1) / math.sqrt(q.size(-1)) + bias).softmax(-1, torch.float32) @ v


class Block(nn.Module):
    def __init__(self, width, shared):
        super().__init__()
        self.q, self.cross, self.out = (nn.Linear(width, width) for _ in range(3))
        self.kv, self.memory = nn.Linear(width, width * shared), nn.Linear(width, 2 * width)
        self.norm, self.up, self.down = (
            nn.RMSNorm(width),
            nn.Linear(width, 2 * width),
            nn.Linear(width, width),
        )

    def feed_forward(self, x):
        gate, y = self.up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * y)


class Cached(Base):
    """A Transformer with a choice of positions, of products, and of how it keeps keys and values."""

    def __init__(
        self, sizes, places: str = "half", product: str = "matmul", cache: str = "pairs", kv: int = 2
    ):
        super().__init__(sizes)
        self.places, self.product, self.cache, self.kv = places, product, cache, kv
        self.blocks = nn.ModuleList(Block(sizes.hidden, kv) for _ in range(2))
        self.buckets = nn.Embedding(16, 2)
        self.register_buffer("slopes", torch.tensor([0.5, 0.1]).view(2, 1, 1), persistent=False)

    def heads(self, x):
        return x.view(x.size(0), x.size(1), -1, self.width // 2).transpose(1, 2)

    def packed(self, parts):
        """From each layer's keys, then its values."""
        if self.cache == "stacked":
            return [torch.stack([torch.stack(parts[i : i + 2], 1) for i in (0, 2)], 1)]
        if self.cache == "joined":
            return [torch.cat(parts, -1)]
        return [x.mT.contiguous() for x in parts] if self.cache == "transposed" else parts

    def unpacked(self, state):
        if self.cache == "stacked":
            return [state[0][:, layer, part] for layer in (0, 1) for part in (0, 1)]
        if self.cache == "joined":
            return state[0].chunk(4, -1)
        return [x.mT for x in state] if self.cache == "transposed" else state

    def start(self, encoded):
        _, outputs, mask = encoded
        state = self.packed([torch.zeros(len(outputs), self.kv, 0, self.width // 2)] * 4)
        bias = torch.zeros(mask.shape).masked_fill_(mask.logical_not(), float("-inf"))[:, None, None]
        counter = [torch.zeros(len(outputs), dtype=torch.long)] * (self.places == "counter")
        return state + counter, [self.heads(block.memory(outputs)) for block in self.blocks] + [bias]

    def forward(self, tokens, state, constants):
        past, n = self.unpacked(state), tokens.size(1)
        done, x, kept = past[0].size(2), self.words(tokens), []
        own, everywhere = torch.arange(done, done + n), torch.arange(done + n)
        bias = torch.full((n, done + n), -math.inf).triu_(done + 1)
        if self.places == "alibi":
            bias = bias - self.slopes * (own[:, None] - everywhere).abs()
        if self.places == "buckets":
            bias = bias + bucket_bias(self.buckets, own, done + n)
        if self.places == "counter":
            x = x + torch.sin(
                (state[-1][:, None] + torch.arange(n))[..., None] / torch.arange(1, self.width + 1)
            )
        for i, block in enumerate(self.blocks):
            k, v = self.heads(block.kv(x)).split(self.kv, 1)
            k = torch.cat([past[2 * i], rotated(k, own, self.places)], 2)
            v = torch.cat([past[2 * i + 1], v], 2)
            kept += [k, v]
            if self.places == "late":  # The keys are kept as they were.
                k = rotated(k, everywhere, "half")
            y = attended(rotated(self.heads(block.q(x)), own, self.places), k, v, bias, self.product)
            y = y + attended(
                self.heads(block.cross(x)), *constants[i].chunk(2, 1), constants[-1], self.product
            )
            x = block.feed_forward(x + block.out(y.transpose(1, 2).contiguous().view_as(x)))
        return x, self.packed(kept) + ([state[-1] + n] if self.places == "counter" else [])


class Experts(Base):
    """A mixture of experts after a GRU, by dense gates or by the best two."""

    def __init__(self, sizes, sparse: bool = False):
        super().__init__(sizes)
        self.rnn, self.sparse = nn.GRU(self.width, self.width, batch_first=True), sparse
        self.gate = nn.Linear(self.width, 4)
        self.up, self.down = (nn.Parameter(torch.randn(4, self.width, self.width) / 4) for _ in range(2))

    def start(self, encoded):
        return [encoded.state[0][:, -1:]], []

    def forward(self, tokens, state, constants):
        x, h = self.rnn(self.words(tokens), state[0].transpose(0, 1).contiguous())
        gates = self.gate(x).softmax(-1)
        if self.sparse:
            best, which = gates.topk(2, dim=-1)
            gates = torch.zeros_like(gates).scatter_(-1, which, best / best.sum(-1, keepdim=True))
        y = torch.einsum("btef,efd->bted", torch.einsum("btd,edf->btef", x, self.up).relu(), self.down)
        return x + (gates[..., None] * y).sum(2), [h.transpose(0, 1)]


class Window(Base):
    """ConvS2S. The state is each layer's last inputs."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.layers = nn.ModuleList(nn.Conv1d(self.width, 2 * self.width, 3, dilation=d) for d in (1, 2))

    def start(self, encoded):
        return [encoded.outputs.new_zeros(len(encoded.mask), self.width, n) for n in (2, 4)], [*encoded[1:3]]

    def forward(self, tokens, state, constants):
        (memory, mask), x, windows = constants, self.words(tokens).permute(0, 2, 1), []
        for layer, past in zip(self.layers, state, strict=True):
            wide = torch.cat([past, x], 2)
            windows.append(wide[:, :, -past.size(2) :])
            y = F.glu(layer(wide), dim=1)
            weights = torch.bmm(memory, y).masked_fill(~mask[..., None], -1e9).softmax(1)
            x = x + y + memory.transpose(1, 2).bmm(weights) * mask.sum(1).float().rsqrt()[:, None, None]
        return x.transpose(1, 2), windows


class Coverage(Base):
    """A GRUCell with coverage, location attention and a copy gate. It writes its outputs in place."""

    copies = True

    def __init__(self, sizes):
        super().__init__(sizes)
        width = self.width
        self.cell, self.location = nn.GRUCell(2 * width, width), nn.Conv1d(2, width, 5, padding=2)
        self.key, self.query = nn.Linear(width, width), nn.Linear(width, width)
        self.v, self.gate = nn.Parameter(torch.randn(width)), nn.Linear(2 * width, 1)
        self.out, self.fc = nn.Linear(2 * width, sizes.vocabulary), nn.Identity()

    def start(self, encoded):
        h, nothing = encoded.state[0][:, -1], torch.zeros_like(encoded.mask, dtype=torch.float)
        return [h, nothing, nothing.clone()], [*encoded[1:4]]

    def run(self, tokens, state, constants):
        (h, last, covered), (memory, mask, ids) = state, constants
        logp, attention = h.new_empty(*tokens.shape, self.out.out_features), []
        for t in range(tokens.size(1)):
            where = self.location(torch.stack([last, covered], 1)).transpose(1, 2)
            scores = torch.tanh(self.key(memory) + self.query(h).unsqueeze(1) + where) @ self.v
            scores[~mask] = -math.inf
            last = scores.softmax(-1)
            covered = covered + last
            read = (last.unsqueeze(2) * memory).sum(1)
            h = self.cell(torch.cat([self.words(tokens[:, t]), read], 1), h)
            both = torch.cat([h, read], 1)
            share = self.gate(both).sigmoid()
            p = share * self.out(both).softmax(1)
            logp[:, t] = p.scatter_add_(1, ids, (1 - share) * last).clamp_min(1e-9).log()
            attention.append(last)
        return logp, [h, last, covered], torch.stack(attention, 1)

    def forward(self, tokens, state, constants):
        return self.run(tokens, state, constants)[:2]

    def attention(self, tokens, state, constants):
        return self.run(tokens, state, constants)[2]


class ByHand(Base):
    """A layer-normalised LSTM from bare parameters, with Luong's local attention."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.w, self.u = (nn.Parameter(torch.randn(self.width, 4 * self.width) / 5) for _ in range(2))
        self.b, self.norm = nn.Parameter(torch.randn(4 * self.width)), nn.LayerNorm(self.width)
        self.centre, self.mix = nn.Linear(self.width, 1), nn.Bilinear(self.width, self.width, self.width)

    def start(self, encoded):
        return [torch.stack([part[:, -1] for part in encoded.state], 1)], [*encoded[1:3]]

    def forward(self, tokens, state, constants):
        (h, c), (memory, mask), features = state[0].unbind(1), constants, []
        for x in self.words(tokens).transpose(0, 1):
            i, f, g, o = (torch.addmm(self.b, x, self.w) + h.mm(self.u)).split(self.width, 1)
            c = torch.addcmul(f.add(1).sigmoid_() * c, i.sigmoid(), g.tanh())
            h = o.sigmoid() * self.norm(c).tanh()
            centre = mask.sum(1, keepdim=True) * self.centre(h).sigmoid()
            near = torch.exp(-((torch.arange(mask.size(1)) - centre) ** 2) / 8)
            scores = F.cosine_similarity(memory, h[:, None], dim=-1).masked_fill(mask == 0, -1e4)
            features.append(h + self.mix(h, torch.einsum("bs,bsd->bd", scores.softmax(1) * near, memory)))
        return torch.stack(features, dim=1), [torch.stack([h, c], 1)]


class Linear(Base):
    """Linear attention, whose state is a matrix, beside a running mean."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.qkv, self.norm = nn.Linear(self.width, 3 * self.width), nn.GroupNorm(2, self.width)

    def start(self, encoded):
        _, k, v = self.qkv(encoded.outputs).chunk(3, -1)
        k = (F.elu(k) + 1) * encoded.mask.unsqueeze(-1)
        return [k.mT @ v, k.sum(1)], []

    def forward(self, tokens, state, constants):
        q, k, v = self.qkv(self.words(tokens)).chunk(3, -1)
        q, k = F.softplus(q), F.elu(k) + 1
        sums = state[0][:, None] + (k[..., None] * v[..., None, :]).cumsum(1)
        totals = state[1][:, None] + k.cumsum(1)
        y = (q[..., None, :] @ sums).squeeze(2) / (q * totals).sum(-1, keepdim=True)
        return self.norm(y.flatten(0, 1)).view_as(y), [sums[:, -1], totals[:, -1]]


class Preallocated(Base):
    """As gpt-fast: a cache of fixed size, written at a counter, and a mask from a buffer."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.register_buffer("causal", torch.ones(64, 64).tril().bool())

    def start(self, encoded):
        rows = len(encoded.mask)
        return [torch.zeros(rows, 64, self.width), torch.zeros(rows, 1).long()], [encoded.state[0][:, -1:]]

    def forward(self, tokens, state, constants):
        x, places = self.words(tokens) + constants[0], state[1] + torch.arange(tokens.size(1))
        cache = state[0].clone()
        cache[torch.arange(len(x))[:, None], places] = x
        return F.scaled_dot_product_attention(x, cache, cache, self.causal[places]), [
            cache,
            places[:, -1:] + 1,
        ]
