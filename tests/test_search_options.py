"""Sampling, prefixes, no-repeat n-grams, tokens' scores and texts, on every backend."""

import copy
import pickle
from collections import Counter
from functools import cache

import numpy as np
import pytest
from scipy import stats

from s2sbench import UsageError, _core
from s2sbench.decoding.device import DeviceBackend
from s2sbench.decoding.sampling import Seeds
from s2sbench.decoding.translator import Translator
from s2sbench.store.models import save_model
from tests import gpu, reference
from tests.reference import EOS, Equations, assert_same
from tests.support import cli, flags, random_member, random_sources, translator

card = gpu.card  # A fixture.
BACKENDS = ["native", "eager", "torchscript", "stand-in", pytest.param("cuda", marks=gpu.CUDA.marks)]


@pytest.fixture(params=BACKENDS)
def open_model(request):
    def on_device(*members):
        configs, where = [m.config for m in members], "cuda" if request.param == "cuda" else "cpu"
        engine = DeviceBackend("eager", [m.module for m in members], configs, where, 1)
        return Translator(configs, [m.transform for m in members], engine, "fp32")

    if request.param == "stand-in":
        request.getfixturevalue("card")
    if request.param in ("stand-in", "cuda"):
        return on_device
    return lambda *members: translator(*members, backend=request.param)


def conditional(members, source):
    return cache(reference.averaged([Equations(member).conditional(source) for member in members]))


@pytest.mark.parametrize("no_repeat_ngram", [0, 1, 2, 3])
def test_prefixes_and_no_repeat_ngrams_follow_the_rule(open_model, no_repeat_ngram):
    member, sources = random_member("peeky"), random_sources(5)
    prefixes, model = [[], [5], [7, 7, 7, 7], [], [1, 11, 4, 5, 6, 8, 9]], open_model(member)
    for options in ({"beam": 1, "min_len": 6}, {"beam": 4, "n_best": 3, "length_penalty": 1.5}):
        options |= {"no_repeat_ngram": no_repeat_ngram}
        found = model.search(sources, prefixes=prefixes, **options)
        for source, prefix, n_best in zip(sources, prefixes, found, strict=True):
            logp = conditional([member], source)
            assert_same(n_best, reference.beam_search(logp, forced=prefix, **options))
            for one in n_best:
                tokens = one.ids if one.truncated else [*one.ids, EOS]
                expected = [logp(tuple(tokens[:i]))[token] for i, token in enumerate(tokens)]
                assert one.token_scores == pytest.approx(expected, abs=1e-4)
                assert sum(one.token_scores) == one.score


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("beam", [1, 4])
def test_screening_finds_the_best_of_the_tokens_that_are_left(isa, count, beam):
    members = [random_member(vocabulary=2000, hidden=64, gain=14, seed=seed) for seed in range(count)]
    model = translator(*members, precision="screened")
    options = {"beam": beam, "no_repeat_ngram": 1, "min_len": 7}
    (found,) = model.search(model.source_ids(["w4 w9"]), prefixes=[[1999]], **options)
    assert_same(found, reference.beam_search(conditional(members, [4, 9]), forced=[1999], **options), 1e-2)
    assert model.engine.take_work()["int8_flops"] > 0


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (1, {}),
        (1, {"temperature": 0.5}),
        (1, {"top_k": 3}),
        (1, {"top_p": 0.7}),
        (2, {"temperature": 2.0, "top_k": 4, "top_p": 0.8, "min_len": 1, "no_repeat_ngram": 1}),
    ],
)
def test_the_frequencies_of_samples_match_their_probabilities(open_model, count, options):
    members, draws = [random_member(vocabulary=8, gain=4, seed=seed) for seed in range(count)], 3000
    model, logp = open_model(*members), conditional(members, [4, 9])
    ids = model.source_ids(["w4 w9"] * 3)
    found = model.search(ids, n_best=draws // 3, sample=True, seed=1, max_len=2, batch_size=500, **options)
    samples = [one for drawn in found for one in drawn]
    seen = Counter(tuple(one.ids if one.truncated else [*one.ids, EOS]) for one in samples)
    expected = reference.sample_probabilities(logp, 2, **options)
    assert set(seen) <= set(expected)
    assert len(expected) > 4
    counts = [seen[output] for output in expected], draws * np.array(list(expected.values()))
    assert stats.chisquare(*counts).pvalue > 1e-3
    for one in samples[:20]:  # The model's own score, whatever shaped the draw.
        tokens = one.ids if one.truncated else [*one.ids, EOS]
        assert one.score == pytest.approx(reference.score(logp, tokens), abs=1e-4)


def ids_of(found):
    return [[one.ids for one in n_best] for n_best in found]


@pytest.mark.parametrize("options", [{}, {"temperature": 1.3, "top_k": 6, "top_p": 0.9}])
def test_a_seed_gives_the_same_samples_on_every_backend(open_model, options):
    sources, prefixes = random_sources(12), [[5, 5][:i] for i in range(3)] * 4
    found, expected = (
        make(random_member(gain=3)).search(sources, sample=True, seed=7, prefixes=prefixes, **options)
        for make in (open_model, translator)
    )
    assert ids_of(found) == ids_of(expected)
    assert [one.ids[: len(prefix)] for (one,), prefix in zip(found, prefixes, strict=True)] == prefixes


def test_a_sample_depends_on_its_seed_and_source_and_on_nothing_around_it():
    member = random_member(vocabulary=900, hidden=64)
    sources = [[4 + i % 16, 4 + i // 16] for i in range(150)]
    model, options = translator(member, precision="screened"), {"sample": True, "seed": 3}
    alone = [model.search([source], **options)[0] for source in sources]
    threaded = translator(member, precision="screened", threads=2)
    assert threaded.search(sources[::-1], batch_size=7, **options)[::-1] == alone
    assert ids_of(translator(member).search(sources, **options)) == ids_of(alone)
    assert model.search(sources, sample=True, seed=4) != alone
    assert model.search(sources, sample=True) != model.search(sources, sample=True)


def test_a_repeated_source_gets_the_next_sample():
    model, seeds = translator(random_member(gain=1)), Seeds(5)
    (drawn,) = model.search([[4]], n_best=6, sample=True, seed=5)
    assert len({tuple(one.ids) for one in drawn}) > 3
    assert [one for (one,) in model.search([[4]] * 6, sample=True, seed=5)] == drawn
    assert [model.search([[4]], sample=True, seed=seeds)[0][0] for _ in range(6)] == drawn


@pytest.mark.parametrize("options", [{"top_k": 1}, {"top_p": 1e-9}, {"temperature": 1e-300}])
def test_the_narrowest_sampling_is_greedy(open_model, options):
    model, sources = open_model(random_member()), random_sources(6)
    assert ids_of(model.search(sources, sample=True, **options)) == ids_of(model.search(sources, beam=1))


@pytest.mark.parametrize("sample", [False, True])
def test_constraints_that_leave_no_output_are_refused(open_model, sample):
    with pytest.raises(UsageError, match="no possible output"):
        open_model(random_member(vocabulary=5)).search([[4]], min_len=3, no_repeat_ngram=1, sample=sample)


@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0.5}, "sample=True"),
        ({"sample": True, "temperature": 0}, "temperature"),
        ({"sample": True, "temperature": float("nan")}, "temperature"),
        ({"sample": True, "top_k": -1}, "top_k"),
        ({"sample": True, "top_p": 1.5}, "top_p"),
        ({"sample": True, "seed": -1}, "seed"),
        ({"sample": True, "beam": 5}, "no beam"),
        ({"sample": True, "n_best": 10**9}, "n_best"),
        ({"sample": True, "length_penalty": 1.0}, "length_penalty"),
        ({"no_repeat_ngram": -1}, "no_repeat_ngram"),
        ({"prefixes": "w4"}, "one for each source"),
        ({"prefixes": []}, "one for each source"),
        ({"prefixes": [[EOS]]}, "EOS"),
        ({"prefixes": [[12]]}, "outside the vocabulary"),
        ({"prefixes": [[4] * 3], "max_len": 2}, "longer than max_len"),
    ],
)
def test_bad_options_are_refused(backend, options, message):
    with pytest.raises(UsageError, match=message):
        translator(random_member(), backend=backend).search([[4]], **options)


def test_a_prefix_keeps_its_text_and_may_pass_the_default_limit():
    prefixes = ["w5 Zürich", "w6", "w7 " * 9]
    first, blank, long = translator(random_member()).translate(["w4", " ", "w4"], prefixes=prefixes)
    assert (first.split()[:2], blank, long.split()[:9]) == (["w5", "Zürich"], "", ["w7"] * 9)


def test_a_hypothesis_has_its_text_and_is_still_three_items():
    (one, *_), (blank,) = translator(random_member()).search_texts(["w4", ""], min_len=2, n_best=2)
    ids, score, truncated = one
    assert one == (ids, score, truncated) == _core.Hypothesis((ids, score, truncated))
    assert one.text == " ".join("⁇" if i == 1 else f"w{i}" for i in ids)
    assert (blank.text, blank.token_scores) == ("", [])
    assert b"Vocabulary" not in pickle.dumps(one)
    for twin in (pickle.loads(pickle.dumps(one)), copy.deepcopy(one)):
        assert (twin, twin.text, twin.token_scores) == (one, one.text, one.token_scores)


def test_given_targets_have_a_score_for_each_token(open_model):
    member = random_member()
    logp = conditional([member], [4])
    found = open_model(member).token_scores(["w4"] * 2, ["w7 w8", ""])
    assert found[0] == pytest.approx([logp(())[7], logp((7,))[8], logp((7, 8))[EOS]], abs=1e-4)
    assert found[1] == pytest.approx([logp(())[EOS]], abs=1e-4)


def test_the_command_line_has_these_options(tmp_path):
    member = random_member(gain=2)
    save_model(tmp_path, member.config, member.weights)
    model, file = translator(member), tmp_path / "prefixes.txt"
    texts, prefixes = ["w4", "w5 w6", ""] * 14, ["", "w9"] * 21  # The input is read in two blocks.
    file.write_text("".join(f"{prefix}\n" for prefix in prefixes))
    stdin = "".join(f"{text}\n" for text in texts).encode()
    options = {"temperature": 0.9, "top_k": 6, "top_p": 0.95, "seed": 2, "no_repeat_ngram": 2}
    command = ["translate", tmp_path, "--sample", "--prefixes", file, "--token-scores", *flags(options)]
    expected = model.search_texts(texts, sample=True, prefixes=prefixes, **options)
    for line, (one,) in zip(cli(*command, stdin=stdin)[0].splitlines(), expected, strict=True):
        text, scores = line.split("\t")
        assert (text, list(map(float, scores.split()))) == (
            one.text,
            pytest.approx(one.token_scores, abs=1e-5),
        )

    listed = cli(*command, "--n-best", 3, stdin=stdin)[0].splitlines()
    assert [line.split(" ||| ")[0] for line in listed[:7]] == list("0001112")
    assert float(listed[0].split("|||")[3]) == pytest.approx(
        sum(map(float, listed[0].split("|||")[4].split())), abs=1e-4
    )
    assert "more." in cli(*command, stdin=stdin * 2, status=2)[1]
    assert "42" in cli(*command, stdin=b"w4\n", status=2)[1]

    scored = cli("score", tmp_path, "--source", file, "--target", file, "--token-scores")[0].splitlines()[1]
    (scores,) = model.token_scores(["w9"], ["w9"])
    assert list(map(float, scored.split())) == pytest.approx([sum(scores), *scores], abs=1e-5)
