"""The built-in encoders and decoders inside the toolkit: checks, search, export, FLOPs and training."""

import random
from functools import cache

import pytest
import torch

import s2sbench
from s2sbench.checks.parts import check_plugin
from s2sbench.data.batches import Sentences
from s2sbench.decoding.export import export
from s2sbench.decoding.members import Member
from s2sbench.measure.flops import count_flops
from s2sbench.models.dropout import Dropout
from s2sbench.models.seq2seq import weights_of
from s2sbench.plugins.parsing import parse_plugin
from tests import reference
from tests.reference import BOS, assert_same
from tests.support import job_for, random_member, translator

ENCODERS = ["bidirectional", "self-attention"]
DECODERS = ["bahdanau", "luong", "pointer", "monotonic", "transformer-decoder"]
VARIANTS = [
    ("bidirectional+bahdanau", "lstm"),
    ("reverse+self-attention+luong", "gru"),
    ("reverse+bidirectional+pointer", "rnn"),
    ("bidirectional+monotonic", "gru"),
    ("self-attention+transformer-decoder", "lstm"),
]
SOURCES = [[5, 9, 4, 17, 6, 6], [], [7], [8, 19, 4]]
every_variant = pytest.mark.parametrize(("variant", "cell"), VARIANTS)


def conditional(module, source):
    """By teacher forcing on this sentence alone, which test_papers.py ties to the equations."""
    start = module.start(*map(torch.from_numpy, Sentences([source]).padded()))
    return cache(lambda prefix: module(torch.tensor([[BOS, *prefix]]), *start)[0][0, -1].double().numpy())


@pytest.mark.parametrize("name", [*ENCODERS, *DECODERS, "transformer-decoder(heads=3,inner=5,tied=False)"])
def test_it_passes_every_check(name):
    assert {f.check: f.problem for f in check_plugin(parse_plugin(name)) if f.problem} == {}


@pytest.mark.parametrize("encoder", ["recurrent", *ENCODERS])
@pytest.mark.parametrize("decoder", ["peeky", *DECODERS])
def test_any_pair_trains_all_its_weights_in_bf16(pairs_file, encoder, decoder):
    job = job_for(
        pairs_file, variants=[f"{encoder}+{decoder}"], train_precision="bf16", layers=2, dropout=0.1
    )
    step, rows = job.training_step("cpu"), job.first_epoch()[0]
    losses = [step(rows, 0.003) for _ in range(4)]
    assert losses[0] > losses[-1] > 0
    # A Transformer's decoder has no use for a first state.
    unused = [name for name, weight in step.model.named_parameters() if weight.grad is None]
    assert all("bridge" in name and decoder == "transformer-decoder" for name in unused)


@every_variant
def test_a_batch_is_searched_by_the_rule_on_every_backend(variant, cell, tmp_path):
    member = random_member(variant, cell=cell, layers=2, gain=2)
    export(member, tmp_path / "model.pt")
    exported = s2sbench.load(tmp_path / "model.pt", "torchscript", "cpu", precision="fp32")
    models = exported, *(translator(member, backend=backend) for backend in ("native", "eager"))
    alone = [conditional(member.module, source) for source in SOURCES]
    for options in ({"beam": 1}, {"beam": 3, "n_best": 2, "min_len": 2, "length_penalty": 1.0}):
        expected = [reference.beam_search(logp, max_len=5, **options) for logp in alone]
        for model in models:
            for found, best in zip(model.search(SOURCES, max_len=5, **options), expected, strict=True):
                assert_same(found, best)


@every_variant
def test_a_beam_wider_than_the_vocabulary_is_exhaustive(variant, cell):
    member = random_member(variant, vocabulary=5, hidden=3, cell=cell, gain=2)
    (found,) = translator(member).search([[4, 9]], beam=50, n_best=50, max_len=3)
    assert_same(found, reference.exhaustive(conditional(member.module, [4, 9]), 5, 50, 3))


@pytest.mark.filterwarnings("ignore:.*torch.jit.load")
@every_variant
def test_an_export_is_tied_to_no_device(variant, cell, tmp_path):
    export(random_member(variant, cell=cell), tmp_path / "model.pt")
    model = torch.jit.load(tmp_path / "model.pt", map_location="meta")
    ids = torch.ones(3, 5, dtype=torch.int64, device="meta")
    assert model(ids[:, :2], *model.start(ids, ids[:, 0]))[0].shape == (3, 2, 12)


E, H, V = 7, 8, 12
LSTM = 4 * H * (E + H)
# Multiply-adds. Of an encoder, for s tokens; of a decoder, for its start and its step after t others.
ENCODING = {
    "bidirectional": lambda s: s * 2 * 4 * (H // 2) * (E + H // 2) + 2 * H * H,
    "self-attention": lambda s: s * (4 * H * H + 2 * s * H + 4 * H * H),
}
DECODING = {
    "bahdanau": lambda s, t: (s * H * H, H * H + 2 * s * H + LSTM + 4 * H * H + 2 * H * (E + 2 * H) + H * V),
    "luong": lambda s, t: (s * H * H, LSTM + 4 * H * H + 2 * s * H + 2 * H * H + H * V),
    "pointer": lambda s, t: (s * H * H, LSTM + 7 * H * H + 2 * s * H + H * V + 2 * H + E),
    "monotonic": lambda s, t: (2 * s * H * H, LSTM + s * H + H * H + s * H * V),
    "transformer-decoder": lambda s, t: (2 * s * H * H, 10 * H * H + 2 * (t + 1 + s) * H + H * V),
}


@pytest.mark.parametrize(("encoder", "decoder"), list(zip(ENCODERS * 3, DECODERS, strict=False)))
def test_flops_equal_the_unrolled_count_and_leave_out_padding(encoder, decoder):
    lengths, cost = [(7, 2), (3, 5), (1, 2)], DECODING[decoder]
    flops = count_flops(random_member(f"{encoder}+{decoder}", V, E, H).module, lengths)
    assert flops["encoder_per_token"] == 2 * sum(ENCODING[encoder](s) for s, _ in lengths) / 11
    decoding = sum(cost(s, 0)[0] + sum(cost(s, t)[1] for t in range(steps)) for s, steps in lengths)
    assert flops["decoder_per_token"] == 2 * decoding / 9


def test_the_pointer_copies_characters_that_training_never_saw(tmp_path):
    rng = random.Random(0)
    words = ["".join(rng.sample("abcdefghijklmnopqrstuvwxyz", rng.randint(3, 6))) for _ in range(1500)]
    (tmp_path / "plurals.tsv").write_text("".join(f"{word}\t{word}s\n" for word in words))
    characters = {"source_tokenizer": "chars", "target_tokenizer": "chars"}
    job = job_for(tmp_path / "plurals.tsv", variants=["bidirectional+pointer"], dropout=0.2, **characters)
    step = job.training_step("cpu")
    batches = job.first_epoch() * 2
    for done, rows in enumerate(batches):
        step(rows, 0.02 * (1 - done / len(batches)))
    module = step.model.eval().requires_grad_(False)
    model = translator(Member(job.config, weights_of(module), job.config.variant.transform(), module))
    unseen = [word.replace(rng.choice(word), rng.choice("ßøé")) for word in words[:100]]
    assert sum(found == f"{word}s" for word, found in zip(unseen, model.translate(unseen), strict=True)) >= 80


@pytest.mark.parametrize("p", [0, 0.1, 0.5, 0.99, 1])
def test_dropout_drops_its_share_of_each_lane_and_keeps_the_mean(p):
    torch.manual_seed(0)
    x = torch.ones(20_001, 4)
    y = Dropout(p)(x)
    assert (y == 0).float().mean(0).tolist() == pytest.approx([p] * 4, abs=0.012)
    torch.testing.assert_close(y * (1 - p), (y != 0).float())
    assert Dropout(p)(x[:3, :3]).shape == (3, 3)
    assert torch.equal(Dropout(p).eval()(x), x)
