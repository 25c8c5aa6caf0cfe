"""Any encoder with any decoder and any loss: checks, training, decoding and FLOPs."""

import copy
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import s2sbench
from s2sbench import Encoded
from s2sbench.checks.parts import check_plugin
from s2sbench.data.batches import Sentences
from s2sbench.data.tokenizers import Characters, Tagged
from s2sbench.data.vocabulary import BOS, EOS, UNK, Vocabulary
from s2sbench.decoding.device import DeviceBackend
from s2sbench.decoding.export import export
from s2sbench.decoding.loading import open_member
from s2sbench.decoding.members import Member
from s2sbench.measure.accuracy import References
from s2sbench.measure.flops import count_flops
from s2sbench.measure.quality import decode
from s2sbench.models.seq2seq import build_model, restore_model, weights_of
from s2sbench.plugins.parsing import parse_plugin
from s2sbench.training.captured import CapturedGradients
from tests.support import EXTRAS, PARTS, job_for, plan_for, random_member, random_sources, translator

BAG, STOCK, PACKED = (f"{PARTS}:{name}" for name in ("Bag", "Stock", "PackedGru"))
SAMPLING, GROWING = f"{EXTRAS}:ScheduledSampling", f"{PARTS}:SelfAttends"
V, H = 12, 8


def problems(name):
    return {
        f.check: f.problem for f in check_plugin(parse_plugin(name)) if f.problem and f.check != "dropout"
    }


@pytest.mark.parametrize(
    "name",
    ["recurrent", BAG, STOCK, PACKED, GROWING, f"{PARTS}:Unpacks", f"{PARTS}:Echo", SAMPLING]
    + [f"{EXTRAS}:{name}" for name in ("Convolutional", "focal", "focal(gamma=0.5)")],
)
def test_sound_parts_pass_their_check(name):
    assert problems(name) == {}


@pytest.mark.parametrize(
    ("name", "check", "explanation", "line"),
    [
        ("AveragesPadding", "padding", "lengths", "def forward"),
        ("LayersFirst", "shapes", "return []", "def forward"),
        ("MasksTheTokens", "shapes", "true on the first", "def forward"),
        ("Narrow", "shapes", "(3, 6, 32), not (3, 6, 31)", "def forward"),
        ("Raises", "shapes", "RuntimeError", "ids.float()"),
        ("CopiesBlindly", "shapes", "must define `attention`", "unused"),
        ("summed", "mean over tokens", "not their sum", "def summed"),
        ("unreduced", "shapes", "one number", "def unreduced"),
        ("detached", "gradients", "detach()", "def detached"),
        ("infinite_at_first", "gradients", "progress 0.0", "def infinite_at_first"),
    ],
)
def test_a_fault_is_explained_at_the_plugins_own_line(name, check, explanation, line):
    problem = problems(f"{PARTS}:{name}")[check]
    assert explanation in problem
    assert (
        line in PARTS.read_text("utf-8").splitlines()[int(re.search(r"parts.py, line (\d+)", problem)[1]) - 1]
    )


def test_the_built_ins_and_their_blocks_are_public():
    assert all(getattr(s2sbench, name).__name__ == name for name in s2sbench.__all__)
    assert parse_plugin("pointer").code() is s2sbench.Pointer


def test_a_run_checks_its_encoders_and_losses(pairs_file):
    plan = plan_for(pairs_file, variants=["baseline", f"{PARTS}:Narrow", f"{PARTS}:summed"])
    assert [failure["variant"] for failure in plan.failures] == ["Narrow", "summed"]


def test_encoded_unpacks_into_three_and_keeps_its_fourth_field():
    encoded = Encoded([], torch.ones(1), torch.ones(2), torch.ones(3))
    assert [len(part) for part in encoded] == [0, 1, 2]
    assert len(copy.deepcopy(encoded).copy_ids) == len(encoded._replace(state=[]).copy_ids) == 3


def test_a_stateless_encoder_gives_the_mean_of_its_outputs():
    member = random_member(BAG, layers=2)
    table = member.module.encoder.embedding.weight
    means = torch.stack([table[[4, 5, 6]].mean(0), table[7]])
    state, _ = member.module.start(torch.tensor([[4, 5, 6], [7, 0, 0]]), torch.tensor([3, 1]))
    torch.testing.assert_close(torch.stack(state), means[None, :, None].expand(2, -1, 2, -1))
    np.testing.assert_allclose(translator(member).encode(["w4 w5 w6", "w7"]), means, atol=1e-6)


def forced_score(module, source, found):
    """Of one sentence, in one call."""
    state, constants = module.start(*map(torch.from_numpy, Sentences([source]).padded()))
    logp, _ = module(torch.tensor([[BOS, *found.ids]]), state, constants)
    labels = found.ids + [EOS] * (not found.truncated)
    return float(logp[0, range(len(labels)), labels].sum())


@pytest.mark.parametrize("encoder", [BAG, STOCK, PACKED])
@pytest.mark.parametrize(("decoder", "cell"), [("peeky", "lstm"), ("standard", "gru"), (GROWING, "lstm")])
@pytest.mark.parametrize("backend", ["native", "eager"])
def test_any_pair_searches_as_it_is_forced_even_on_an_empty_source(encoder, decoder, cell, backend):
    member = random_member(f"{encoder}+{decoder}", hidden=H, layers=2, cell=cell)
    sources = [[], *random_sources(5)]
    for source, n_best in zip(
        sources, translator(member, backend=backend).search(sources, 3, 2), strict=True
    ):
        for found in n_best:
            assert found.score == pytest.approx(forced_score(member.module, source, found), abs=1e-4)


@pytest.mark.parametrize("variant", [f"{PACKED}+{GROWING}", f"{PARTS}:Scaled+{PARTS}:Unpacks"])
def test_exports_ensembles_and_the_device_path_agree_with_eager(variant, tmp_path):
    member, sources = random_member(variant), random_sources(6)
    export(member, tmp_path / "model.pt")
    on_device = translator(member, backend="eager")
    on_device.engine = DeviceBackend("eager", [member.module], [member.config], "cpu", 1)
    expected = [best for (best,) in translator(member, backend="eager").search(sources, 3)]
    for found in (
        s2sbench.load(tmp_path / "model.pt", precision="fp32", device="cpu").search(sources, 3),
        translator(member, member).search(list(zip(sources, sources, strict=True)), 3),
        translator(member, member, backend="eager").search(list(zip(sources, sources, strict=True)), 3),
        on_device.search(sources, 3),
    ):
        assert [best.ids for (best,) in found] == [best.ids for best in expected]
        assert [best.score for (best,) in found] == pytest.approx([best.score for best in expected], abs=1e-4)


def test_an_exports_weights_fit_its_python_model(tmp_path):
    member = random_member(f"{PARTS}:Scaled")
    export(member, tmp_path / "model.pt")
    restored = restore_model(member.config, open_member(tmp_path / "model.pt").weights)
    torch.testing.assert_close(restored.state_dict(), member.module.state_dict())


def test_a_plugin_is_called_by_one_thread_at_a_time():
    member, sources = random_member(f"{PARTS}:Alone"), random_sources(12)
    found, expected = (
        translator(member, backend="eager", threads=n).search(sources, batch_size=2) for n in (4, 1)
    )
    assert [best.ids for (best,) in found] == [best.ids for (best,) in expected]


def echo(transform="forward"):
    """Its source has `x` and the tag `PL`, which its target lacks; neither has `ß` or `ø`."""
    config = replace(
        random_member(f"{transform}+{PARTS}:Echo").config,
        source=Vocabulary(Tagged(), ["x", "b", " ", "a", ";", "PL"]),
        target=Vocabulary(Characters(), ["a", "b", " ", ";"]),
    )
    module = build_model(config).eval()
    return Member(config, weights_of(module), config.variant.transform(), module)


def test_copy_ids_are_the_targets_ids_of_the_same_tokens():
    encoded = echo().module.encode(torch.tensor([[7, 4, 5, UNK, 0]]), torch.tensor([4]))
    assert encoded.copy_ids.tolist() == [[4, UNK, 5, UNK, 0]]


@pytest.mark.parametrize("backend", ["auto", "eager"])
def test_tokens_that_the_target_lacks_are_copied_everywhere(tmp_path, backend):
    translator_of = partial(translator, backend=backend)
    texts, backwards = ["aßbøx", "", "ab", "øß ;PL"], ["xøbßa", "", "ba", "PL; ßø"]
    assert translator_of(echo()).translate(texts) == texts
    assert translator_of(echo("reverse")).translate(texts) == backwards
    assert translator_of(echo(), echo("reverse"), echo()).translate(["ßaø"]) == ["ßaø"]
    assert decode(
        translator_of(echo()), References([("ßa", "ßa")], Characters()), ["exact_match"]
    ).outputs == ["ßa"]
    export(echo("reverse"), tmp_path / "model.pt")
    assert s2sbench.load(tmp_path / "model.pt").translate(texts) == backwards


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("encoder", [STOCK, PACKED])
def test_a_source_that_a_transform_empties_trains(pairs_file, encoder, precision):
    job = job_for(
        pairs_file, variants=[f"{PARTS}:nothing+{encoder}+peeky+{EXTRAS}:focal"], train_precision=precision
    )
    step, rows = job.training_step("cpu"), job.first_epoch()[0]
    assert step(rows, 0.003) > step(rows, 0.003) > 0


def test_cross_entropy_as_a_plugin_gives_the_built_in_gradients(pairs_file):
    found = []
    for variant in ("peeky", f"peeky+{PARTS}:plain"):
        job = job_for(pairs_file, variants=[variant], train_precision="fp32", label_smoothing=0)
        gradients = job.training_step("cpu").gradients
        found.append([gradients(job.first_epoch()[0]), *(p.grad for p in gradients.parameters)])
    torch.testing.assert_close(*found)


def test_progress_reaches_the_loss_and_the_decoder_across_a_resume(pairs_file, tmp_path):
    job, seen = job_for(pairs_file, variants=[f"{SAMPLING}(most=1)"], batch_size=64), []
    job = replace(job, is_trial=True)  # It validates only at each epoch's end.

    def train(report):
        step = job.training_step("cpu")

        def loss(logits, labels, progress):
            seen.append((progress, step.model.decoder.share))
            return torch.nn.functional.cross_entropy(logits, labels)

        step.gradients.objective.loss = loss
        return job.trainer(step, tmp_path, report).train()

    def interrupt(share, status):
        if share == 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(interrupt)
    steps = train(lambda *_: None).step
    assert seen == [(done / steps, done / steps) for done in range(steps)]


@pytest.mark.parametrize("variant", [SAMPLING, f"{PARTS}:plain"])
def test_no_graph_freezes_progress(pairs_file, variant):
    step = job_for(pairs_file, variants=[variant]).training_step("cpu", CapturedGradients)
    assert "progress" in step.gradients.note


def test_scheduled_sampling_reads_its_own_samples_only_in_training():
    decoder = random_member(f"{SAMPLING}(most=1)").module.decoder
    decoder.fc.bias[5] = 1e3
    decoder.set_progress(1.0)
    state = [torch.zeros(1, 1, 9)] * 2
    given, own = (decoder(torch.tensor([ids]), state, [])[0] for ids in ([BOS, 7, 8], [BOS, 5, 5]))
    assert not torch.allclose(given, own)
    torch.testing.assert_close(decoder.train()(torch.tensor([[BOS, 7, 8]]), state, [])[0], own)


@pytest.mark.parametrize(
    ("encoder", "cost"),
    [
        (PACKED, lambda s: s * 2 * 3 * H * 2 * H),
        (STOCK, lambda s: s * 2 * (4 * H * H + 2 * 6 * H) + 2 * 2 * s * s * H),
        (f"{PARTS}:EveryThird", lambda s: len(range(0, s, 3)) * 2 * H * H),
    ],
)
def test_flops_of_any_encoder_and_a_growing_state_equal_the_unrolled_count(encoder, cost):
    lengths = [(s, 1 + 5 * s % 13) for s in (*range(1, 15), 90)]
    encoding = sum(cost(s) for s, _ in lengths)
    decoding = sum(2 * 2 * (step + 2) * H + 2 * H * V for _, t in lengths for step in range(t))
    flops = count_flops(random_member(f"{encoder}+{GROWING}", V, hidden=H).module, lengths)
    assert flops["encoder_per_token"] == encoding / sum(s for s, _ in lengths)
    assert flops["per_sentence"] == (encoding + decoding) / len(lengths)
