"""The model's equations and the search rule, written out slowly in float64. Nothing here uses s2sbench."""

import itertools

import numpy as np

PAD, UNK, BOS, EOS = range(4)


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


class Equations:
    def __init__(self, member):
        self.w = {name: array.astype(np.float64) for name, array in member.weights.items()}
        self.sizes, self.decoder = member.config.settings, member.config.variant.decoder.name

    def layers(self, side, x, state):
        new = []
        for i, (h, c) in enumerate(state):
            a = self.w[f"{side}.lstm.weight_ih_l{i}"] @ x + self.w[f"{side}.lstm.bias_ih_l{i}"]
            b = self.w[f"{side}.lstm.weight_hh_l{i}"] @ h + self.w[f"{side}.lstm.bias_hh_l{i}"]
            if self.sizes.cell == "lstm":
                into, forget, fresh, out = np.split(a + b, 4)
                c = sigmoid(forget) * c + sigmoid(into) * np.tanh(fresh)
                x = sigmoid(out) * np.tanh(c)
            elif self.sizes.cell == "gru":
                reset, update, _ = np.split(sigmoid(a + b), 3)
                x = (1 - update) * np.tanh(np.split(a, 3)[2] + reset * np.split(b, 3)[2]) + update * h
            else:
                x = np.tanh(a + b)
            new.append((x, c))
        return new

    def encode(self, source):
        state = [(np.zeros(self.sizes.hidden),) * 2] * self.sizes.layers
        for token in source:
            state = self.layers("encoder", self.w["encoder.embedding.weight"][token], state)
        return state

    def conditional(self, source):
        """A function from a target prefix to the log-probabilities of the next token."""
        states = {(): self.encode(source)}
        context = states[()][-1][0]

        def state_after(tokens):
            if tokens not in states:
                x = self.w["decoder.embedding.weight"][tokens[-1]]
                x = np.concatenate([context, x]) if self.decoder == "peeky" else x
                states[tokens] = self.layers("decoder", x, state_after(tokens[:-1]))
            return states[tokens]

        def logp(prefix):
            y = state_after((BOS, *prefix))[-1][0]
            y = y if self.decoder == "standard" else np.concatenate([context, y])
            logits = self.w["decoder.fc.weight"] @ y + self.w["decoder.fc.bias"]
            return logits - np.logaddexp.reduce(logits)

        return logp


def averaged(conditionals):
    return lambda prefix: (
        np.logaddexp.reduce([logp(prefix) for logp in conditionals]) - np.log(len(conditionals))
    )


def score(logp, tokens):
    return sum(float(logp(tuple(tokens[:i]))[token]) for i, token in enumerate(tokens))


def _ranked(finished, n_best, length_penalty):
    best = sorted(finished, key=lambda entry: -entry[1] / len(entry[0]) ** length_penalty)[:n_best]
    return [([t for t in tokens if t != EOS], total, tokens[-1] != EOS) for tokens, total in best]


def allowed(token, prefix, min_len=0, no_repeat_ngram=0, forced=()):
    if len(prefix) < len(forced):
        return token == forced[len(prefix)]
    tokens, n = (*prefix, token), no_repeat_ngram
    ngrams = [tokens[i : i + n] for i in range(len(tokens) - n + 1)]
    repeats = n > 0 and len(ngrams) > 1 and ngrams[-1] in ngrams[:-1]
    return token not in (PAD, BOS) and (token != EOS or len(prefix) >= min_len) and not repeats


def sample_probabilities(logp, max_len, temperature=1.0, top_k=0, top_p=1.0, **constraints):
    """Of every output that can be drawn, with its EOS."""
    outputs, live = {}, [((), 1.0)]
    while live:
        prefix, probability = live.pop()
        if len(prefix) == max_len or EOS in prefix:
            outputs[prefix] = probability
            continue
        order = np.argsort(-logp(prefix), kind="stable").tolist()
        tokens = [token for token in order if allowed(token, prefix, **constraints)][: top_k or None]
        weights = np.exp(logp(prefix)[tokens] / temperature)
        kept = next(
            (n for n in range(len(tokens)) if weights[:n].sum() >= top_p * weights.sum()), len(tokens)
        )
        live += [((*prefix, tokens[i]), probability * weights[i] / weights[:kept].sum()) for i in range(kept)]
    return outputs


def beam_search(logp, beam, n_best=1, max_len=8, length_penalty=0.0, **constraints):
    """Always runs to max_len, beyond beam 1, and drops nothing early."""
    live, finished = [((), 0.0)], []
    for length in range(1, max_len + 1):
        extensions = [
            ((*prefix, token), total + float(value))
            for prefix, total in live
            for token, value in enumerate(logp(prefix))
            if allowed(token, prefix, **constraints)
        ]
        extensions.sort(key=lambda entry: -entry[1])
        finished += [entry for entry in extensions[:beam] if entry[0][-1] == EOS or length == max_len]
        live = [entry for entry in extensions if entry[0][-1] != EOS][:beam]
        if beam == 1 and finished:
            break
    return _ranked(finished, n_best, length_penalty)


def exhaustive(logp, vocabulary, n_best, max_len, length_penalty=0.0):
    words = [UNK, *range(4, vocabulary)]
    outputs = [(*p, EOS) for n in range(max_len) for p in itertools.product(words, repeat=n)]
    outputs += itertools.product(words, repeat=max_len)
    return _ranked([(tokens, score(logp, tokens)) for tokens in outputs], n_best, length_penalty)


def assert_same(found, expected, tolerance=1e-4):
    assert [(list(h[0]), h[2]) for h in found] == [(list(h[0]), h[2]) for h in expected]
    np.testing.assert_allclose([h[1] for h in found], [h[1] for h in expected], atol=tolerance, rtol=0)
