"""One epoch of `s2sbench run` on tatoeba-fra, beside the loop that tutorials teach."""

import time

import numpy as np
import pytest
import torch
from torch import nn

import s2sbench
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, EOS, PAD
from s2sbench.harness.plan import make_plan


def tutorial_rate(corpus, peeky, width=256, steps=24, warm_up=4):
    """Target tokens a second with fp32, Adam, and batches of 128 padded to the corpus's longest sentence."""
    sources = torch.from_numpy(corpus.train_ids[0].padded()[0])
    targets = torch.from_numpy(Sentences([BOS, *ids, EOS] for ids in corpus.train_ids[1]).padded()[0])
    embeddings = nn.Embedding(len(corpus.source), width), nn.Embedding(len(corpus.target), width)
    encoder, decoder = (nn.LSTM(size, width, batch_first=True) for size in (width, width * (1 + peeky)))
    fc = nn.Linear(width * (1 + peeky), len(corpus.target))
    optimizer = torch.optim.Adam(nn.ModuleList([*embeddings, encoder, decoder, fc]).parameters())
    batches = np.random.default_rng(0).permutation(len(sources))[: 128 * (warm_up + steps)].reshape(-1, 128)
    for step, rows in enumerate(batches):
        if step == warm_up:
            start = time.perf_counter()
        _, state = encoder(embeddings[0](sources[rows]))
        x = embeddings[1](targets[rows, :-1])
        context = state[0].transpose(0, 1).expand_as(x)
        y, _ = decoder(torch.cat([context, x], 2) if peeky else x, state)
        logits = fc(torch.cat([context, y], 2) if peeky else y)
        optimizer.zero_grad()
        nn.functional.cross_entropy(
            logits.flatten(0, 1), targets[rows, 1:].flatten(), ignore_index=PAD
        ).backward()
        optimizer.step()
    return int((targets[batches[warm_up:], 1:] != PAD).sum()) / (time.perf_counter() - start)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize("variant", ["baseline", "peeky"])
def test_training(benchmark, say, tmp_path, variant, precision):
    settings = {"task": "tatoeba-fra", "variants": [variant], "seeds": 1, "epochs": 1, "device": "cpu"}
    results = benchmark.pedantic(
        lambda: s2sbench.run(**settings, train_precision=precision, out=tmp_path, quiet=True)
    )
    train = results["variants"][0]["seeds"][0]["train"]
    ours, theirs = train["tokens_per_second"], tutorial_rate(make_plan(settings).corpus, variant == "peeky")
    benchmark.extra_info.update(tokens_per_second=ours, tutorial_tokens_per_second=theirs)
    say(f"{ours / theirs:.1f}× in {train['precision']}; {ours:,.0f} tokens/s against {theirs:,.0f}")
    assert train["curve"][0]["token_accuracy"] > 0.4
