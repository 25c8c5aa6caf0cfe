"""Each built-in part on its own, against its paper's equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from s2sbench import Encoded, Sizes, UsageError, scripting
from s2sbench.models.bahdanau import Bahdanau
from s2sbench.models.bidirectional import Bidirectional
from s2sbench.models.luong import Luong
from s2sbench.models.monotonic import Monotonic
from s2sbench.models.pointer import Pointer
from s2sbench.models.positions import sinusoids
from s2sbench.models.transformer import SelfAttention, TransformerDecoder
from tests.papers import Paper

ENCODERS = {Bidirectional: Paper.bidirectional, SelfAttention: Paper.self_attention}
DECODERS = {
    Bahdanau: Paper.bahdanau,
    Luong: Paper.luong,
    Pointer: Paper.pointer,
    Monotonic: Paper.monotonic,
    TransformerDecoder: Paper.transformer_decoder,
}
SIZES = {
    f"{cell}-{layers}x{hidden}": Sizes(9, embed, hidden, layers, cell, 0.3, source_vocabulary=11)
    for cell, layers, embed, hidden in [
        ("lstm", 3, 5, 7),
        ("gru", 2, 5, 8),
        ("rnn", 2, 5, 6),
        ("lstm", 1, 1, 1),
    ]
}
DEEP = SIZES["lstm-3x7"]
every_size = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)


def build(part, sizes, **options):
    """With every weight disturbed, so that norms and biases count."""
    torch.manual_seed(0)
    module = part(sizes, **options).eval().requires_grad_(False)
    for weight in module.parameters():
        weight += 0.3 * torch.randn_like(weight)
    return module


def random_encoded(sizes, lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    state = list(torch.randn(2 if sizes.cell == "lstm" else 1, len(lengths), sizes.layers, sizes.hidden))
    outputs = torch.randn(*mask.shape, sizes.hidden) * mask[..., None]
    return Encoded(state, outputs, mask, torch.randint(4, 7, mask.shape) * mask)


def assert_follows_paper(decoder, sizes, **options):
    encoded, tokens = random_encoded(sizes, [4, 1, 2]), torch.randint(sizes.vocabulary, (3, 4))
    state, constants = decoder.start(encoded)
    forced, attention = decoder(tokens, state, constants)[0], decoder.attention(tokens, state, constants)
    stepped = []
    for token in tokens.split(1, 1):
        features, state = decoder(token, state, constants)
        stepped.append(features)
    torch.testing.assert_close(torch.cat(stepped, 1), forced, atol=1e-4, rtol=0)
    logp = (
        decoder.fc(forced) if isinstance(decoder.fc, torch.nn.Identity) else decoder.fc(forced).log_softmax(2)
    )
    paper, equations = Paper(decoder.state_dict(), sizes, **options), DECODERS[type(decoder)]
    for row, real in enumerate(encoded.mask):
        first = list(zip(encoded.state[0][row].numpy(), encoded.state[-1][row].numpy(), strict=True))
        outputs, copy_ids = encoded.outputs[row, real].numpy(), encoded.copy_ids[row, real].numpy()
        p, weights = zip(*equations(paper, tokens[row].numpy(), outputs, first, copy_ids), strict=True)
        np.testing.assert_allclose(logp[row], np.log(p), atol=1e-4)
        np.testing.assert_allclose(attention[row][:, real], weights, atol=1e-4)
        assert not attention[row][:, ~real].any()


@pytest.mark.parametrize("part", ENCODERS)
@every_size
def test_an_encoder_follows_its_paper_whatever_the_padding(part, sizes):
    encoder, ids, lengths = build(part, sizes), torch.randint(11, (3, 5)), [5, 1, 3]
    state, outputs, mask = encoder(ids, torch.tensor(lengths))
    for row, length in enumerate(lengths):
        expected, first = ENCODERS[part](Paper(encoder.state_dict(), sizes), ids[row, :length].numpy())
        np.testing.assert_allclose(outputs[row], np.pad(expected, [(0, 5 - length), (0, 0)]), atol=1e-4)
        np.testing.assert_allclose([tensor[row].numpy() for tensor in state], first, atol=1e-5)
        assert mask[row].tolist() == [place < length for place in range(5)]


@pytest.mark.parametrize("part", DECODERS)
@every_size
def test_a_decoder_follows_its_paper_in_steps_and_under_teacher_forcing(part, sizes):
    assert_follows_paper(build(part, sizes), sizes)


class Whole(torch.nn.Module):
    def __init__(self, encoder, decoder):
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, ids, lengths):
        encoded = self.encoder(ids, lengths)
        state, constants = self.decoder.start(Encoded(encoded.state, encoded.outputs, encoded.mask, ids))
        return self.decoder(ids, state, constants), self.decoder.attention(ids, state, constants)


@pytest.mark.parametrize("part", DECODERS)
def test_torchscript_computes_the_same(part):
    encoder = SelfAttention if part is TransformerDecoder else Bidirectional
    model, batch = (
        Whole(build(encoder, DEEP), build(part, DEEP)),
        (torch.randint(9, (2, 3)), torch.tensor([3, 1])),
    )
    torch.testing.assert_close(scripting.script(model, "it")(*batch), model(*batch))


@pytest.mark.parametrize("part", DECODERS)
def test_training_differs_only_by_dropout(part):
    decoder, tokens = build(part, replace(DEEP, dropout=0)), torch.randint(9, (2, 3))
    start = decoder.start(random_encoded(DEEP, [4, 2]))
    torch.testing.assert_close(decoder.train()(tokens, *start), decoder.eval()(tokens, *start))


def test_the_transformers_options():
    usual, other = TransformerDecoder(DEEP), build(TransformerDecoder, DEEP, heads=3, inner=5, tied=False)
    assert usual.fc.weight is usual.embedding.table.weight
    assert other.fc.weight is not other.embedding.table.weight
    assert other.layers[0].feed_forward.up.out_features == 5
    assert_follows_paper(other, DEEP, heads=3)
    for wrong in ({"heads": 0}, {"inner": 2.5}, {"heads": "many"}):
        with pytest.raises(UsageError, match="must be a whole number of at least 1"):
            SelfAttention(DEEP, **wrong)


def test_positions_reach_the_longest_input():
    angles = 16_383 / 10_000 ** (np.arange(0, 64, 2) / 64)
    found = sinusoids(torch.tensor([16_383]), 64).view(32, 2)
    np.testing.assert_allclose(found, np.c_[np.sin(angles), np.cos(angles)], atol=5e-3)


@pytest.mark.parametrize("part", DECODERS)
def test_a_step_traces_with_any_source_length(part):
    decoder, tokens = build(part, DEEP), torch.tensor([[5]])
    traced_on, arguments = ((tokens, *decoder.start(random_encoded(DEEP, [n]))) for n in (3, 6))
    free = [[dict.fromkeys(range(1, t.dim()), torch.export.Dim.AUTO) for t in part] for part in traced_on[1:]]
    if part is TransformerDecoder:  # A size of 0 would be taken for a fixed one.
        traced_on = tokens, decoder(tokens.expand(1, 2), *traced_on[1:])[1], traced_on[2]
    traced = torch.export.export(decoder, traced_on, dynamic_shapes=(None, *free)).module(check_guards=False)
    torch.testing.assert_close(traced(*arguments), decoder(*arguments))


@pytest.mark.parametrize("part", [Monotonic, Pointer])
def test_log_probabilities_stay_sound_in_bf16_on_long_inputs_with_sharp_weights(part):
    sizes = SIZES["gru-2x8"]
    decoder, encoded = build(part, sizes), random_encoded(sizes, [600, 2])
    for weight in decoder.parameters():
        weight.mul_(10).requires_grad_()
    tokens = torch.randint(sizes.vocabulary, (2, 151))
    with torch.autocast("cpu", torch.bfloat16):
        logp, _ = decoder(tokens[:, :-1], *decoder.start(encoded))
    torch.testing.assert_close(logp.logsumexp(2), torch.zeros(2, 150), atol=0.01, rtol=0)
    logp.gather(2, tokens[:, 1:, None]).mean().backward()
    assert all(weight.grad.isfinite().all() for weight in decoder.parameters())
