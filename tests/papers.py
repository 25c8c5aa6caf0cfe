"""The equations of the built-ins' papers, for one sentence, in float64. Nothing here uses s2sbench.

A decoder's function gives, for each token that it reads, the next token's probabilities and the attention.
"""

import itertools

import numpy as np

from tests.reference import sigmoid


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


class Paper:
    def __init__(self, weights, sizes, heads=4):
        self.w = {name: np.asarray(array, np.float64) for name, array in weights.items()}
        self.sizes, self.heads = sizes, heads

    def linear(self, name, *inputs):
        return self.w[f"{name}.weight"] @ np.concatenate(inputs) + self.w.get(f"{name}.bias", 0)

    def gates(self, a, b, h, c):
        """The next h and c, from the products with the input (a) and with h (b)."""
        if self.sizes.cell == "lstm":
            i, f, g, o = np.split(a + b, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            return sigmoid(o) * np.tanh(c), c
        if self.sizes.cell == "gru":
            (ar, az, an), (br, bz, bn) = np.split(a, 3), np.split(b, 3)
            z = sigmoid(az + bz)
            return (1 - z) * np.tanh(an + sigmoid(ar + br) * bn) + z * h, c
        return np.tanh(a + b), c

    def scan(self, name, layer, xs, h, c):
        """One layer of torch's over a sequence."""
        for x in xs:
            a, b = (
                self.w[f"{name}.weight_{side}_l{layer}"] @ v + self.w[f"{name}.bias_{side}_l{layer}"]
                for side, v in (("ih", x), ("hh", h))
            )
            h, c = self.gates(a, b, h, c)
            yield h

    def step(self, y, fed, state):
        """state is each layer's (h, c), from the bottom up."""
        new = []
        for i, (h, c) in enumerate(state):
            a = self.linear(f"cells.layers.{i}.input", new[-1][0] if i else fed)
            a += 0 if i else self.linear("cells.known", y)
            new.append(self.gates(a, self.linear(f"cells.layers.{i}.recurrent", h), h, c))
        return new

    def additive(self, s, outputs):
        inner = [self.linear("attend.query", s) + self.linear("attend.key", h) for h in outputs]
        return softmax(np.array([self.linear("attend.energy", np.tanh(x))[0] for x in inner]))

    def bidirectional(self, source):
        xs, hidden = self.w["embedding.weight"][source], self.sizes.hidden
        zero = np.zeros((hidden + 1) // 2)
        for i in range(self.sizes.layers):
            right = list(self.scan(f"recurrent.layers.{i}.rightward", 0, xs, zero, zero))
            left = list(self.scan(f"recurrent.layers.{i}.leftward", 0, xs[::-1], zero, zero))[::-1]
            xs = np.hstack([right, left])[:, :hidden]
        state = np.tanh(self.linear("bridge", right[-1], left[0][: hidden // 2]))
        return xs, state.reshape(-1, self.sizes.layers, hidden)

    def bahdanau(self, tokens, outputs, state, copy_ids):
        for y in self.w["embedding.weight"][tokens]:
            alpha = self.additive(state[-1][0], outputs)
            state = self.step(y, alpha @ outputs, state)
            t = self.linear("maxout", state[-1][0], alpha @ outputs, y).reshape(2, -1).max(0)
            yield softmax(self.linear("fc", t)), alpha

    def luong(self, tokens, outputs, state, copy_ids):
        attentional = np.zeros(self.sizes.hidden)
        for y in self.w["embedding.weight"][tokens]:
            state = self.step(y, attentional, state)
            a = softmax(outputs @ self.w["attend.key.weight"].T @ state[-1][0])
            attentional = np.tanh(self.linear("combine", a @ outputs, state[-1][0]))
            yield softmax(self.linear("fc", attentional)), a

    def pointer(self, tokens, outputs, state, copy_ids):
        context = np.zeros(self.sizes.hidden)
        for x in self.w["embedding.weight"][tokens]:
            state = self.step(x, context, state)
            s = state[-1][0]
            a = self.additive(s, outputs)
            context = a @ outputs
            p_vocabulary = softmax(self.linear("output", self.linear("combine", s, context)))
            p_gen = sigmoid(self.linear("switch", s, context, x))
            copied = np.array([a[copy_ids == w].sum() for w in range(len(p_vocabulary))])
            yield p_gen * p_vocabulary + (1 - p_gen) * copied, a

    def monotonic(self, tokens, outputs, state, copy_ids):
        """By listing every monotonic alignment, not by the forward algorithm."""
        hs = self.w["embedding.weight"][tokens]
        for i, (h, c) in enumerate(state):
            hs = list(self.scan("recurrent", i, hs, h, c))

        def move(t, before, after):
            return softmax(outputs[before:] @ self.w["key.weight"].T @ hs[t])[after - before]

        def emit(t, place):
            pair = self.linear("from_target", hs[t]) + self.linear("from_source", outputs[place])
            return softmax(self.linear("output", np.tanh(pair)))

        for last in range(len(tokens)):
            at = np.zeros(len(outputs))
            for path in itertools.combinations_with_replacement(range(len(outputs)), last + 1):
                moves = [move(t, (0, *path)[t], path[t]) for t in range(last + 1)]
                at[path[-1]] += np.prod(moves + [emit(t, path[t])[tokens[t + 1]] for t in range(last)])
            at /= at.sum()
            yield at @ [emit(last, place) for place in range(len(outputs))], at

    def placed(self, ids):
        d = self.sizes.hidden
        wave = [
            [(np.cos if i % 2 else np.sin)(place / 10_000 ** (i // 2 * 2 / d)) for i in range(d)]
            for place in range(len(ids))
        ]
        return self.w["embedding.table.weight"][ids] * d**0.5 + wave

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def multi_head(self, name, x, others):
        """What x reads of the others, and the heads' mean weights."""
        keys, values = np.split(np.array([self.linear(f"{name}.key_value", y) for y in others]), 2, 1)
        heads = [np.split(part, self.heads, -1) for part in (self.linear(f"{name}.query", x), keys, values)]
        weights = [softmax(k @ q / len(q) ** 0.5) for q, k in zip(*heads[:2], strict=True)]
        read = [a @ v for a, v in zip(weights, heads[2], strict=True)]
        return self.linear(f"{name}.out", *read), np.mean(weights, 0)

    def feed_forward(self, layer, xs):
        inner = [self.linear(f"{layer}.feed_forward.up", x) for x in self.norm(f"{layer}.last_norm", xs)]
        return xs + [self.linear(f"{layer}.feed_forward.down", np.maximum(x, 0)) for x in inner]

    def self_attention(self, source):
        xs = self.placed(source)
        for layer in (f"layers.{i}" for i in range(self.sizes.layers)):
            ys = self.norm(f"{layer}.own_norm", xs)
            xs = self.feed_forward(layer, xs + [self.multi_head(f"{layer}.own", y, ys)[0] for y in ys])
        return self.norm("norm", xs), []

    def transformer_decoder(self, tokens, outputs, state, copy_ids):
        xs = self.placed(tokens)
        for layer in (f"layers.{i}" for i in range(self.sizes.layers)):
            ys = self.norm(f"{layer}.own_norm", xs)
            xs = xs + [self.multi_head(f"{layer}.own", y, ys[: t + 1])[0] for t, y in enumerate(ys)]
            ys = self.norm(f"{layer}.source_norm", xs)
            read, weights = zip(*(self.multi_head(f"{layer}.source", y, outputs) for y in ys), strict=True)
            xs = self.feed_forward(layer, xs + read)
        return zip([softmax(self.linear("fc", x)) for x in self.norm("norm", xs)], weights, strict=True)
