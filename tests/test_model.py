import numpy as np
import pytest
import torch
from torch.nn import functional

from s2sbench.data.batches import Sentences
from s2sbench.models import output
from tests import reference
from tests.support import BUILT_IN, random_member, translator

CELLS = ["lstm", "gru", "rnn"]


def padded(sources):
    return map(torch.from_numpy, Sentences(sources).padded())


def test_reversal_ignores_the_batch():
    model = translator(random_member("reverse"))
    assert model.source_ids(["w4 w5", "w6 w7 w8 w9"]) == [[5, 4], [9, 8, 7, 6]]


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("layers", [1, 3])
def test_padding_never_touches_the_encoder(cell, layers):
    member = random_member(cell=cell, layers=layers)
    sources = [[5, 6], [7, 8, 9, 10, 11], [], [12]]
    state, outputs, mask = member.module.encoder(*padded(sources))
    for i, source in enumerate(sources):
        expected = reference.Equations(member).encode(source)
        for part, tensor in enumerate(state):
            np.testing.assert_allclose(tensor[i], [layer[part] for layer in expected], atol=1e-6)
        for t in range(5):
            top = reference.Equations(member).encode(source[: t + 1])[-1][0]
            np.testing.assert_allclose(outputs[i, t], top if t < len(source) else 0, atol=1e-6)
            assert mask[i, t] == (t < len(source))


@pytest.mark.parametrize("decoder", BUILT_IN)
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(("layers", "target"), [(1, []), (2, [4, 9, 6, 1])])
def test_steps_equal_teacher_forcing_and_the_equations(decoder, cell, layers, target):
    member = random_member(decoder, cell=cell, layers=layers)
    tokens = torch.tensor([[reference.BOS, *target]])
    state, constants = member.module.start(*padded([[7]]))
    forced, _ = member.module(tokens, state, constants)
    logp = reference.Equations(member).conditional([7])
    for t in range(tokens.size(1)):
        stepped, state = member.module(tokens[:, t : t + 1], state, constants)
        np.testing.assert_allclose(stepped[0, 0], logp(tuple(target[:t])), atol=1e-5)
        np.testing.assert_allclose(forced[0, t], logp(tuple(target[:t])), atol=1e-5)


@pytest.mark.parametrize("context_width", [0, 8])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_the_fused_loss_has_cross_entropys_gradients(
    context_width, bias, dtype, tolerance, smoothing, monkeypatch
):
    monkeypatch.setattr(output, "_CHUNK_LOGITS", 1)
    torch.manual_seed(0)
    fc = torch.nn.Linear(context_width + 24, 900, bias)
    features, context = (
        torch.randn(600, 24, requires_grad=True),
        torch.randn(50, context_width, requires_grad=True),
    )
    owners, labels = torch.randint(50, (600,)), torch.randint(900, (600,))
    inputs = [features, *fc.parameters(), *([context] if context_width else [])]
    scores = fc(torch.cat([context[owners], features], 1))
    expected = functional.cross_entropy(scores, labels, label_smoothing=smoothing)
    found = output.CrossEntropy(labels, None, 1 / 600, dtype, smoothing)(fc, features, context, owners)
    assert found.item() == pytest.approx(expected.item(), rel=tolerance)
    for ours, theirs in zip(
        torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs), strict=True
    ):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


@pytest.mark.parametrize("vocabulary", [30, 900])
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_loss_can_be_scaled_and_combined_as_any_other(vocabulary, smoothing):
    torch.manual_seed(0)
    fc, features = torch.nn.Linear(24, vocabulary), torch.randn(60, 24, requires_grad=True)
    labels, counted, inputs = (
        torch.randint(vocabulary, (60,)),
        (torch.arange(60) < 50) * 1.0,
        [features, *fc.parameters()],
    )
    loss = output.CrossEntropy(labels, counted, 1 / 50, torch.float32, smoothing)
    found = loss(fc, features, torch.zeros(1, 0), torch.zeros(60, dtype=int))
    expected = functional.cross_entropy(fc(features[:50]), labels[:50], label_smoothing=smoothing)
    torch.testing.assert_close(found, expected)
    for combine in (lambda value: 0.1 * value, lambda value: value**2 + value, lambda value: value):
        ours, theirs = (torch.autograd.grad(combine(v), inputs, retain_graph=True) for v in (found, expected))
        torch.testing.assert_close(ours, theirs)


def test_smoothing_gives_no_share_to_words_that_a_decoder_rules_out():
    logp = torch.tensor([[0.5, 0.25, 0.25, 0]]).log()
    loss = output.CrossEntropy(torch.tensor([0]), None, 1, torch.float32, 0.3)
    found = loss(torch.nn.Identity(), logp, torch.zeros(1, 0), torch.zeros(1, dtype=int))
    assert found.item() == pytest.approx(-0.7 * np.log(0.5) - 0.1 * np.log(0.5 * 0.25 * 0.25))
