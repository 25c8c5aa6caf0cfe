"""Training time to 39 BLEU on tatoeba-fra, beside a competent PyTorch loop."""

import time

import pytest
import torch
from torch import nn
from torch.nn import functional

import s2sbench
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, EOS, PAD
from s2sbench.executors.base import Hardware
from s2sbench.experiment.planning import make_plan

BLEU, EPOCHS = 39, 3.5
LOOP_EPOCHS = 8  # What Adam needs, with its rate tuned, a schedule and averaged weights.
WIDTH = 256


def loop_seconds(bf16):
    """The same model with length buckets, fused Adam, and only real tokens projected. One epoch is timed."""
    job = make_plan({"task": "tatoeba-fra", "batch_size": 128}, Hardware.here("cpu", None)).rows[0].job
    targets = Sentences([BOS, *ids, EOS] for ids in job.targets)
    batches = [
        [torch.from_numpy(side.padded(rows)[0]) for side in (job.sources, targets)]
        for rows in job.first_epoch()
    ]
    embeddings = nn.Embedding(len(job.config.source), WIDTH), nn.Embedding(len(job.config.target), WIDTH)
    encoder, decoder = (nn.LSTM(WIDTH, WIDTH, batch_first=True) for _ in range(2))
    fc = nn.Linear(WIDTH, len(job.config.target))
    optimizer = torch.optim.Adam(
        nn.ModuleList([*embeddings, encoder, decoder, fc]).parameters(), 3e-3, fused=True
    )
    for _ in range(2):  # The first epoch warms up.
        start = time.perf_counter()
        for source, target in batches:
            real = target[:, 1:] != PAD
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                features, _ = decoder(embeddings[1](target[:, :-1]), encoder(embeddings[0](source))[1])
                loss = functional.cross_entropy(fc(features[real]), target[:, 1:][real])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return LOOP_EPOCHS * (time.perf_counter() - start)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_training(benchmark, say, tmp_path, precision):
    settings = {"task": "tatoeba-fra", "seeds": 1, "epochs": EPOCHS, "no_tune": True, "device": "cpu"}
    results = benchmark.pedantic(
        lambda: s2sbench.run(**settings, train_precision=precision, out=tmp_path, quiet=True)
    )
    seed = results.variant("baseline")["seeds"][0]
    ours, used, bleu = seed["train"]["seconds"], seed["train"]["precision"], seed["metrics"]["bleu"]
    theirs = loop_seconds(used == "bf16")
    benchmark.extra_info.update(seconds=ours, loop_seconds=theirs, bleu=bleu)
    say(f"{theirs / ours:.1f}× in {used}; {bleu:.1f} BLEU in {ours:.0f} s, against {BLEU} in {theirs:.0f} s")
    assert bleu >= BLEU
