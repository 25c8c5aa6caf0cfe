import numpy as np
import pytest
import torch

from s2sbench.data.batches import Sentences
from s2sbench.models.seq2seq import build_model
from s2sbench.settings import TrainSettings
from s2sbench.training.gradients import Gradients
from s2sbench.training.muon import _QUINTICS, Muon, orthogonalise
from s2sbench.training.optimizers import make_optimizers
from s2sbench.training.step import TrainingStep
from tests.support import DECODERS, random_member, random_sources


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(40, 12), (12, 40), (16, 16), (12, 5, 3)])
def test_muon_steps_along_the_gradients_singular_vectors_alike(dtype, shape):
    torch.manual_seed(0)
    weights = [torch.zeros(shape, requires_grad=True) for _ in range(2)]
    grads = [torch.randn(shape) * scale for scale in (1e-4, 1e3)]
    for weight, grad in zip(weights, grads, strict=True):
        weight.grad = grad.clone()
    Muon([{"params": weights, "lr": 0.5}], dtype).step()
    for weight, grad in zip(weights, grads, strict=True):
        u, _, vt = torch.linalg.svd(grad.flatten(1), full_matrices=False)
        step = -(u.T @ weight.detach().flatten(1) @ vt.T)
        assert weight.detach().square().mean().sqrt() == pytest.approx(0.5 * 0.2, rel=0.02)
        assert step.diagonal().min() > step.diagonal().max() / 4
        assert step.diagonal().norm() > (0.999 if dtype == torch.float32 else 0.95) * weight.norm()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("rows", [64, 256])
@pytest.mark.parametrize("decay", [0, 1, 2])
def test_newton_schulz_applies_its_polynomials_to_each_singular_value(dtype, tolerance, rows, decay):
    torch.manual_seed(0)
    x = torch.randn(rows, 64, dtype=torch.float64) * torch.arange(1.0, 65) ** -decay
    x = (x / x.norm()).to(dtype)
    u, values, vt = torch.linalg.svd(x.double(), full_matrices=False)
    values /= values.norm(4)
    for a, b, c in _QUINTICS:
        values = a * values + b * values**3 + c * values**5
    expected = u * values @ vt
    assert (orthogonalise(x[None])[0] - expected).norm() < tolerance * expected.norm()


def test_muon_follows_torchs_own_over_many_steps():
    torch.manual_seed(0)
    x, y = torch.randn(200, 24), torch.randn(200, 48)
    ours, theirs = (torch.zeros(48, 24, requires_grad=True) for _ in range(2))
    settings = {"lr": 0.01, "weight_decay": 2.0}
    optimizers = (
        Muon([{"params": [ours]} | settings], torch.float32),
        torch.optim.Muon([theirs], **settings, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(20):
        for weight, optimizer in zip((ours, theirs), optimizers, strict=True):
            optimizer.zero_grad()
            (x @ weight.T - y).square().mean().backward()
            optimizer.step()
    assert torch.cosine_similarity(ours.flatten(), theirs.flatten(), 0) > 0.95  # Their polynomials differ.
    assert (ours.norm() / theirs.norm()).item() == pytest.approx(1, abs=0.15)


def losses(variant, **settings):
    config = random_member(variant, embed=16, hidden=16).config
    sources = [[4, *ids] for ids in random_sources(64)]
    torch.manual_seed(0)
    train = TrainSettings(train_precision="fp32", clip=1e9, weight_decay=0.1, **settings)
    targets = Sentences([i % 8 + 4 for i in ids] for ids in sources)
    step = TrainingStep(Gradients(build_model(config), Sentences(sources), targets, train))
    return [step(np.arange(64), 0.005).item() for _ in range(20)]


def test_the_units_of_a_weight_matter_to_adam_but_not_to_the_default_recipe():
    other = f"{DECODERS}:OtherUnits"
    assert losses(other) == pytest.approx(losses("standard"), rel=1e-3)
    assert losses(other, optimizer="adam") != pytest.approx(losses("standard", optimizer="adam"), rel=1e-2)


@pytest.mark.parametrize("name", ["Tied", "OwnDistribution", "Spare", "Normed"])
def test_the_default_recipe_trains_strangers_plugins(name):
    found = losses(f"{DECODERS}:{name}", label_smoothing=0.1)
    assert found[-1] < 0.9 * found[0]


def test_a_tied_matrix_moves_faster_than_an_embedding_and_slower_than_an_output_layer():
    def relative_rates(variant):
        model = build_model(random_member(variant, hidden=16).config)
        optimizers = make_optimizers(model, list(model.parameters()), TrainSettings())
        multiples = {p: g["multiple"] for o in optimizers for g in o.param_groups for p in g["params"]}
        tables = model.decoder.embedding.table.weight, model.decoder.fc.weight
        return [multiples[table] / table.square().mean().sqrt().item() for table in tables]

    embedding, output = relative_rates("transformer(tied=false)")
    tied, _ = relative_rates("transformer")
    assert 2 * embedding < tied < output / 2
