"""Each built-in's training steps, beside the same model in a plain PyTorch loop, on the same batches."""

from statistics import median

import pytest
import torch
from torch.nn import functional

from benchmarks import plain_models as plain
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, EOS, PAD
from s2sbench.executors.base import Hardware
from s2sbench.experiment.planning import make_plan
from s2sbench.measure.timing import race
from s2sbench.models.seq2seq import count_parameters, sizes_of
from s2sbench.settings import given

BATCHES, ROUNDS, RATE = 4, 5, 1e-3
# The defaults differ by optimiser, so the sizes are fixed here.
G2P = {"task": "g2p-medium-fre", "layers": 1, "hidden": 192, "batch_size": 128, "bucket": 100}
TATOEBA = {"task": "tatoeba-fra", "batch_size": 128}
MODELS = {
    "bidirectional+bahdanau": (plain.Bidirectional, plain.Bahdanau, G2P),
    "bidirectional+luong": (plain.Bidirectional, plain.Luong, G2P),
    "bidirectional+pointer": (plain.Bidirectional, plain.Pointer, G2P),
    "bidirectional+monotonic": (plain.Bidirectional, plain.Monotonic, G2P),
    "transformer": (plain.SelfAttention, plain.TransformerDecoder, TATOEBA | {"layers": 3}),
}


def plain_loop(job, batches, model):
    """With batches padded in advance, fused Adam, clipping, and the job's precision."""
    targets = Sentences([BOS, *ids, EOS] for ids in job.targets)
    padded = [[torch.from_numpy(side.padded(rows)[0]) for side in (job.sources, targets)] for rows in batches]
    (encoder, decoder), copy_ids = model, torch.tensor(job.config.copy_ids())
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)

    def train():
        for source, target in padded:
            padding, real = source == PAD, target[:, 1:] != PAD
            with torch.autocast("cpu", torch.bfloat16, enabled=job.settings.train_precision == "bf16"):
                logp = decoder(target[:, :-1], real, *encoder(source, padding), padding, copy_ids[source])
            optimizer.zero_grad()
            functional.nll_loss(logp, target[:, 1:][real]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), job.settings.clip)
            optimizer.step()

    return train


@pytest.mark.parametrize("variant", MODELS)
def test_training_steps(say, variant):
    """Adam is like for like. Muon, the default, takes dearer steps and needs fewer."""
    *parts, settings = MODELS[variant]
    plain_settings = {"optimizer": "adam", "label_smoothing": 0}
    adam, muon = (
        make_plan(
            given(settings | {"variants": [variant], "dropout": 0.2} | other), Hardware.here("cpu", None)
        )
        .rows[-1]
        .job
        for other in (plain_settings, {"optimizer": "muon"})
    )
    batches = adam.first_epoch()[:BATCHES]
    steps = {"Adam": adam.training_step("cpu"), "Muon": muon.training_step("cpu")}
    model = torch.nn.ModuleList(part(sizes_of(adam.config)) for part in parts)
    assert count_parameters(model) == pytest.approx(count_parameters(steps["Adam"].model), rel=0.01)
    ours = {name: lambda step=step: [step(rows, RATE) for rows in batches] for name, step in steps.items()}
    seconds = race(ours | {"plain": plain_loop(adam, batches, model)}, ROUNDS)
    tokens = sum(int(adam.targets.lengths[rows].sum()) + len(rows) for rows in batches)
    speed = {name: tokens / median(each) for name, each in seconds.items()}
    ratios = ", ".join(f"{speed[name] / speed['plain']:.2f}× with {name}" for name in steps)
    say(f"{ratios}, of the plain loop's {speed['plain']:,.0f} tokens a second on {settings['task']}")
