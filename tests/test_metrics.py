import math

import numpy as np
import pytest
import sacrebleu
import torch

from s2sbench.data.corpus import load_corpus
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.measure.accuracy import References, scores
from s2sbench.measure.flops import count_flops
from s2sbench.measure.forced import forced_statistics
from s2sbench.settings import DataSettings
from tests import reference
from tests.support import ATTENTION, DECODERS, random_member, words

PAIRS = [
    ("a", "the cat sat on the mat ."),
    ("b", "a dog barks , loudly"),
    ("a", "on the mat sat a cat ."),
    ("c", "it is raining again today"),
]


def test_bleu_and_chrf_equal_sacrebleus_with_every_reference():
    references = References(PAIRS, Tokenizer())
    outputs = ["on the mat sat a cat .", "a dog barks", "it is raining today"]
    streams = [[PAIRS[0][1], PAIRS[1][1], PAIRS[3][1]], [PAIRS[2][1], None, None]]
    found = scores(references.statistics(outputs))
    assert found["bleu"] == sacrebleu.corpus_bleu(outputs, streams).score
    assert found["chrf"] == sacrebleu.corpus_chrf(outputs, streams).score
    assert (found["exact_match"], found["word_error"]) == (1 / 3, 2 / 3)
    assert found["token_error"] == (0 + 2 + 1) / (7 + 5 + 5)
    assert references.signatures()["bleu"].startswith(
        "nrefs:var|case:mixed|eff:no|tok:13a|smooth:exp|version:"
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ฉันอยากซื้อบ้าน", "char"),
        ("今天又下雨了。", "zh"),
        ("今日は雨です。", "char"),
        ("오늘 비가 온다.", "char"),
    ],
)
def test_bleus_tokenizer_suits_the_script(text, name):
    references = References([("a", text)], Tokenizer())
    assert scores(references.statistics([text]))["bleu"] == pytest.approx(100)
    assert f"tok:{name}|" in references.signatures()["bleu"]


@pytest.mark.parametrize(
    ("reference", "output"),
    [
        ("the ket@@ tle is very ho@@ t now", "the k@@ ettle is very ho@@ ly no@@"),
        ("▁the ▁ket tle ▁is ▁very ▁ho t ▁now", "▁the ▁k ettle ▁is ▁very ▁ho ly ▁no"),
        ("the ket ##tle is very ho ##t now", "the k ##ettle is very ho ##ly no"),
        ("▁the ▁ket tle ▁is ▁very ▁ho t ▁now", "the kettle is very holy no"),
        ("the kettle is very hot now", "the k@@ ettle is very ho@@ ly no"),
    ],
)
def test_segmented_text_is_scored_joined(reference, output):
    references = References([("a", reference)], Tokenizer())
    joined = References([("a", "the kettle is very hot now")], Tokenizer())
    assert scores(references.statistics([output])) == scores(
        joined.statistics(["the kettle is very holy no"])
    )
    assert references.targets == [[reference]]


@pytest.mark.parametrize("unseen", ["zebra", "<unk>"])
def test_an_unknown_word_matches_nothing(unseen):
    vocabulary = words(8)
    output = vocabulary.decode(vocabulary.encode(f"w4 {unseen}"))
    assert scores(References([("a", f"w4 {unseen}")], Tokenizer()).statistics([output]))["exact_match"] == 0


def test_the_vocabulary_comes_from_training_pairs_only(tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"s{i} .\tt{i} .\n" for i in range(100)))
    corpus = load_corpus(
        DataSettings(train=tmp_path / "a.tsv", source_tokenizer="spaces", target_tokenizer="spaces")
    )
    assert set(corpus.target.tokens) == {
        word for _, target in corpus.splits["train"] for word in target.split()
    }
    assert len(corpus.target.tokens) == 91


@pytest.mark.parametrize("count", [1, 2])
def test_token_accuracy_and_perplexity_count_eos_and_no_padding(count):
    members = [random_member("reverse+peeky", vocabulary=6, seed=seed) for seed in range(count)]
    pairs = [("w4 w5", "w4 w5 w5 w4"), ("w6", "w5"), ("w4 w5", "unseen w4"), ("w7 w8 w9", "w4 w4 w4")]
    right, total = [], 0.0
    for source, target in pairs:
        ids = members[0].config.source.encode(source)[::-1]
        logp = reference.averaged([reference.Equations(member).conditional(ids) for member in members])
        tokens = [*members[0].config.target.encode(target), reference.EOS]
        total += reference.score(logp, tokens)
        right += [
            np.argmax(logp(tuple(tokens[:i]))) == token != reference.UNK for i, token in enumerate(tokens)
        ]
    found = scores(forced_statistics(members, References(pairs, Tokenizer())))
    assert len(right) == 14
    assert found == pytest.approx(
        {"token_accuracy": np.mean(right), "perplexity": math.exp(-total / 14)}, rel=1e-5
    )


E, H, V = 7, 9, 12


@pytest.mark.parametrize(
    ("variant", "options", "encoder", "decoder"),
    [
        ("standard", {}, 2 * 4 * H * (E + H), 2 * 4 * H * (E + H) + 2 * H * V),
        ("peeky", {}, 2 * 4 * H * (E + H), 2 * 4 * H * (E + 2 * H) + 2 * 2 * H * V),
        ("peeky-output", {"layers": 2}, 2 * 4 * H * (E + 3 * H), 2 * 4 * H * (E + 3 * H) + 2 * 2 * H * V),
        ("standard", {"cell": "gru"}, 2 * 3 * H * (E + H), 2 * 3 * H * (E + H) + 2 * H * V),
        (f"{DECODERS}:OwnDistribution", {"cell": "rnn"}, 2 * H * (E + H), 2 * H * (E + H) + 2 * H * V),
    ],
)
def test_flops_equal_the_unrolled_count_and_leave_out_padding(variant, options, encoder, decoder):
    flops = count_flops(random_member(variant, V, E, H, **options).module, [(7, 2), (3, 5), (1, 2)])
    assert flops == {
        "encoder_per_token": encoder,
        "decoder_per_token": decoder,
        "per_sentence": (11 * encoder + 9 * decoder) / 3,
    }
    assert torch.backends.mkldnn.enabled


def test_attentions_flops_follow_the_source_length():
    def sentence(source, target):
        step = 2 * 4 * H * (E + H) + 2 * 2 * source * H + 2 * 2 * H * H + 2 * H * V
        return 2 * source * H * H + target * step

    flops = count_flops(random_member(ATTENTION, V, E, H).module, [(7, 2), (3, 5)])
    assert flops["decoder_per_token"] == (sentence(7, 2) + sentence(3, 5)) / 7
