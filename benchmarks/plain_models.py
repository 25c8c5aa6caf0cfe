"""The built-ins as a competent user of PyTorch would write them, with one LSTM layer or stock Transformer
layers. Nothing here uses s2sbench. Each decoder gives the log-probabilities of the real tokens only."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Bidirectional(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.embedding = nn.Sequential(
            nn.Embedding(sizes.source_vocabulary, sizes.embed), nn.Dropout(sizes.dropout)
        )
        self.lstm = nn.LSTM(sizes.embed, sizes.hidden // 2, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(sizes.hidden, 2 * sizes.hidden)

    def forward(self, ids, padding):
        packed = pack_padded_sequence(self.embedding(ids), (~padding).sum(1), True, enforce_sorted=False)
        outputs, (h, _) = self.lstm(packed)
        return pad_packed_sequence(outputs, True)[0], self.bridge(torch.cat([*h], 1)).tanh().chunk(2, 1)


class Looped(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(sizes.vocabulary, sizes.embed), nn.Dropout(sizes.dropout)
        self.key, self.fc = nn.Linear(sizes.hidden, sizes.hidden), nn.Linear(sizes.hidden, sizes.vocabulary)


class Luong(Looped):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.cell = nn.LSTMCell(sizes.embed + sizes.hidden, sizes.hidden)
        self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden)

    def forward(self, tokens, real, outputs, state, padding, copy_ids):
        keys, steps = self.key(outputs), [torch.zeros_like(state[0])]
        for y in self.dropout(self.embedding(tokens)).unbind(1):
            state = self.cell(torch.cat([y, steps[-1]], 1), state)
            weights = (state[0][:, None] @ keys.mT).masked_fill(padding[:, None], -1e9).softmax(2)
            steps.append(
                self.dropout(self.combine(torch.cat([(weights @ outputs)[:, 0], state[0]], 1)).tanh())
            )
        return self.fc(torch.stack(steps[1:], 1)[real]).log_softmax(1)


class Additive(Looped):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.cell = nn.LSTMCell(sizes.embed + sizes.hidden, sizes.hidden)
        self.query, self.energy = nn.Linear(sizes.hidden, sizes.hidden), nn.Linear(sizes.hidden, 1)

    def attend(self, h, keys, outputs, padding):
        energies = self.energy(torch.tanh(keys + self.query(h)[:, None]))[..., 0]
        weights = energies.masked_fill(padding, -1e9).softmax(1)
        return (weights[:, None] @ outputs)[:, 0], weights


class Bahdanau(Additive):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.maxout = nn.Linear(2 * sizes.hidden + sizes.embed, 2 * sizes.hidden)

    def forward(self, tokens, real, outputs, state, padding, copy_ids):
        keys, steps = self.key(outputs), []
        for y in self.dropout(self.embedding(tokens)).unbind(1):
            context, _ = self.attend(state[0], keys, outputs, padding)
            state = self.cell(torch.cat([y, context], 1), state)
            steps.append(torch.cat([state[0], context, y], 1))
        features = torch.maximum(*self.maxout(torch.stack(steps, 1)[real]).chunk(2, 1))
        return self.fc(self.dropout(features)).log_softmax(1)


class Pointer(Additive):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.combine = nn.Linear(2 * sizes.hidden, sizes.hidden)
        self.switch = nn.Linear(2 * sizes.hidden + sizes.embed, 1)

    def forward(self, tokens, real, outputs, state, padding, copy_ids):
        keys, context, steps = self.key(outputs), torch.zeros_like(state[0]), []
        embedded = self.dropout(self.embedding(tokens))
        for y in embedded.unbind(1):
            state = self.cell(torch.cat([y, context], 1), state)
            context, weights = self.attend(state[0], keys, outputs, padding)
            steps.append((torch.cat([state[0], context], 1), weights))
        read, weights = (torch.stack(part, 1)[real] for part in zip(*steps, strict=True))
        p_gen = self.switch(torch.cat([read, embedded[real]], 1)).float().sigmoid()
        generated = p_gen * self.fc(self.dropout(self.combine(read))).softmax(1)
        return (generated.scatter_add(1, copy_ids[real.nonzero()[:, 0]], (1 - p_gen) * weights) + 1e-30).log()


class Monotonic(Looped):
    """With the matrix of transitions [B, T, S, S] that the paper writes."""

    def __init__(self, sizes):
        super().__init__(sizes)
        self.lstm = nn.LSTM(sizes.embed, sizes.hidden, batch_first=True)
        self.from_source, self.from_target = (nn.Linear(sizes.hidden, sizes.hidden) for _ in range(2))

    def forward(self, tokens, real, outputs, state, padding, copy_ids):
        start = [part[None].contiguous() for part in state]
        h = self.dropout(self.lstm(self.dropout(self.embedding(tokens)), start)[0])
        scores = (h @ self.key(outputs).mT).float().masked_fill(padding[:, None], -1e9)
        moves = (scores[:, :, None] + torch.full((padding.size(1),) * 2, -1e9).tril(-1)).log_softmax(3)
        pairs = torch.tanh(self.from_target(h)[:, :, None] + self.from_source(outputs)[:, None])
        emissions = self.fc(pairs).float().log_softmax(3)
        emitted = emissions.take_along_dim(tokens.roll(-1, 1)[..., None, None], 3)
        places = [moves[:, 0, 0]]
        for move, written in zip(moves.unbind(1)[1:], emitted.unbind(1), strict=False):
            places.append((places[-1][..., None] + written + move).logsumexp(1).log_softmax(1))
        return (torch.stack(places, 1)[real][..., None] + emissions[real]).logsumexp(1)


class Stock(nn.Module):
    """Dropout falls only where the built-in has it: on the embeddings, and after each sublayer."""

    def __init__(self, sizes, vocabulary, layer):
        super().__init__()
        width = sizes.hidden
        self.embedding, self.dropout = nn.Embedding(vocabulary, width), nn.Dropout(sizes.dropout)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        angles = torch.arange(512)[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width)
        self.positions, self.norm = torch.cat([angles.sin(), angles.cos()], 1), nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            layer(width, 4, 2 * width, 0, batch_first=True, norm_first=True) for _ in range(sizes.layers)
        )
        for name, module in self.layers.named_modules():
            if name[:-1].endswith(".dropout"):
                module.p = sizes.dropout

    def run(self, ids, *arguments, **masks):
        x = self.dropout(self.embedding(ids) * self.positions.size(1) ** 0.5 + self.positions[: ids.size(1)])
        for layer in self.layers:
            x = layer(x, *arguments, **masks)
        return self.norm(x)


class SelfAttention(Stock):
    def __init__(self, sizes):
        super().__init__(sizes, sizes.source_vocabulary, nn.TransformerEncoderLayer)

    def forward(self, ids, padding):
        return self.run(ids, src_key_padding_mask=padding), None


class TransformerDecoder(Stock):
    def __init__(self, sizes):
        super().__init__(sizes, sizes.vocabulary, nn.TransformerDecoderLayer)

    def forward(self, tokens, real, outputs, state, padding, copy_ids):
        future = nn.Transformer.generate_square_subsequent_mask(tokens.size(1))
        x = self.run(tokens, outputs, tgt_mask=future, tgt_is_causal=True, memory_key_padding_mask=padding)
        return functional.linear(x[real], self.embedding.weight).log_softmax(1)
