"""A Transformer of the base size (Vaswani et al. 2017) beside CTranslate2, on random weights."""

from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.contest import Workload, hold
from benchmarks.peers import make_peers
from s2sbench import machine
from s2sbench.data.vocabulary import BOS, EOS, PAD, SPECIAL_IDS
from s2sbench.decoding.loading import make_translator
from s2sbench.decoding.members import Member
from s2sbench.models.seq2seq import build_model, weights_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings
from s2sbench.store.models import ModelConfig
from tests.support import words

# Untrained and tied, a decoder only repeats the token that it was given.
VARIANT = "self-attention(heads=8,inner=2048)+transformer-decoder(heads=8,inner=2048,tied=False)"
WORDS, LENGTH = 32_000, 30
WORKLOADS = {  # Beam, batch size and sentences.
    "beam5-batch32": (5, 32, 32),
    "greedy-batch64": (1, 64, 64),
    "beam5-single": (5, 1, 2),
    "greedy-single": (1, 1, 2),
}


@pytest.fixture(scope="module")
def member():
    settings = ModelSettings(embed=512, hidden=512, layers=6)
    config = ModelConfig(Variant.parse(VARIANT), settings, words(WORDS), words(WORDS), LENGTH)
    torch.manual_seed(0)
    model = build_model(config).eval().requires_grad_(False)
    model.decoder.fc.bias[[PAD, BOS, EOS]] = -10  # So every output runs to its limit.
    return Member(config, weights_of(model), list, model)


@pytest.fixture(scope="module")
def settings_of(member):
    return cache(lambda name: make_peers(name, member, machine.cores()))


@pytest.fixture
def contest(member, settings_of, benchmark, say, pytestconfig):
    def race(precision, peer, name):
        beam, batch_size, count = WORKLOADS[name]
        shape = pytestconfig.getoption("--sentences") or count, LENGTH
        sources = np.random.default_rng(0).integers(SPECIAL_IDS, WORDS, shape).tolist()
        workload = Workload(sources, beam, batch_size, LENGTH)
        expected = workload.ours(make_translator([member], "native", precision="fp32"))
        assert {len(ids) for ids, _ in expected} == {LENGTH}
        translator = make_translator([member], "native", precision=precision)
        return hold(workload, translator, {peer: settings_of(peer)}, expected, benchmark, say)

    return race


@pytest.mark.parametrize("workload", WORKLOADS)
def test_default(contest, workload):
    same = contest("screened", "ctranslate2", workload)
    assert same["s2sbench"] >= 0.999
    assert same["ctranslate2"] >= 0.9


@pytest.mark.parametrize("workload", WORKLOADS)
def test_int8(contest, workload):
    """Untrained logits are nearly tied, so in int8 neither side keeps fp32's outputs."""
    contest("int8", "ctranslate2-int8", workload)
