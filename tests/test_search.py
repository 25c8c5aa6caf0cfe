import random

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from s2sbench import UsageError, _core
from s2sbench.decoding.slots import Slots
from s2sbench.store.models import save_model
from tests import reference
from tests.reference import BOS, EOS, PAD, Equations, assert_same
from tests.support import ATTENTION, BUILT_IN, DECODERS, cli, random_member, random_sources, translator

BACKENDS = ["native", "eager", "torchscript"]


def search_a_table(logp, beam, n_best, max_len, min_len, length_penalty, head=False):
    """Drives the C++ search from a function of the prefix. The C++ `head` heeds its thresholds."""
    options = _core.SearchOptions(beam, n_best, min_len, max_len, length_penalty)
    search, prefixes = _core.BeamSearch(options, 1), [()]
    identity = _core.Projection.identity(_core.instruction_sets()[0], len(logp(())))
    workspace = _core.Workspace(1)
    workspace.bind((identity,), [np.zeros((1, 0))], "fp32")
    while len(search):
        prefixes = [(*prefixes[p], t) for p, t in zip(search.parents, search.tokens.tolist(), strict=True)]
        rows = np.array([logp(prefix[1:]) for prefix in prefixes])
        if head:
            search.advance(*workspace.answer(search, [rows]))
            continue
        rows[:, [PAD, BOS] if search.allow_eos else [PAD, BOS, EOS]] = -np.inf
        tokens = np.argsort(-rows, kind="stable")[:, : search.k]
        search.advance(tokens, np.take_along_axis(rows, tokens, 1))
    return search.found()[0]


@st.composite
def search_options(draw):
    beam, max_len = draw(st.integers(1, 7)), draw(st.integers(1, 6))
    return {
        "beam": beam,
        "n_best": draw(st.integers(1, beam)),
        "max_len": max_len,
        "min_len": draw(st.integers(0, max_len)),
        "length_penalty": draw(st.sampled_from([0.0, 0.0, 0.6, 1.0, 2.0])),
    }


def table(seed, vocabulary, levels):
    """Multiples of 1/4 add up exactly, so few levels give many exact ties."""
    return lambda prefix: -np.random.default_rng([seed, *prefix]).integers(1, levels, vocabulary) / 4


@given(search_options(), st.integers(0, 999), st.integers(5, 9), st.sampled_from([3, 40]))
def test_the_rule_holds_with_ties_and_early_stopping(options, seed, vocabulary, levels):
    logp = table(seed, vocabulary, levels)
    assert_same(search_a_table(logp, **options), reference.beam_search(logp, **options), tolerance=0)


def normalised(logits):
    return logits - np.logaddexp.reduce(logits)


@given(search_options(), st.integers(0, 999))
def test_pruning_by_thresholds_changes_no_result(options, seed):
    def logp(prefix):
        return normalised(np.random.default_rng([seed, *prefix]).normal(0, 2.5, 9))

    assert_same(search_a_table(logp, **options, head=True), reference.beam_search(logp, **options))


@pytest.mark.parametrize("decoder", BUILT_IN)
@pytest.mark.parametrize(("cell", "layers"), [("lstm", 1), ("lstm", 3), ("gru", 2), ("rnn", 2)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_follows_the_equations_and_the_rule(decoder, cell, layers, backend):
    member = random_member(decoder, cell=cell, layers=layers)
    model, sources = translator(member, backend=backend), random_sources(6)
    for options in ({"beam": 1}, {"beam": 4, "n_best": 3}, {"beam": 3, "min_len": 2, "length_penalty": 1.0}):
        for source, found in zip(sources, model.search(sources, **options), strict=True):
            assert_same(found, reference.beam_search(Equations(member).conditional(source), **options))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_beam_one_is_greedy(backend, length_penalty):
    member, sources = random_member("peeky"), random_sources(10)
    found = translator(member, backend=backend).search(sources, beam=1, length_penalty=length_penalty)
    for source, (best,) in zip(sources, found, strict=True):
        logp, ids = Equations(member).conditional(source), []
        while len(ids) < 8 and (token := max([1, *range(3, 12)], key=logp(tuple(ids)).__getitem__)) != EOS:
            ids.append(token)
        assert (best.ids, best.truncated) == (ids, len(ids) == 8)


@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize("length_penalty", [0.0, 0.8])
def test_a_beam_wider_than_the_vocabulary_is_exhaustive(isa, backend, length_penalty):
    member = random_member(vocabulary=5, embed=7, hidden=3, gain=3)
    model = translator(member, backend=backend)
    (found,) = model.search([[4, 9]], beam=50, n_best=50, max_len=4, length_penalty=length_penalty)
    assert len({tuple(h.ids) for h in found}) == 31  # All that exist.
    assert_same(found, reference.exhaustive(Equations(member).conditional([4, 9]), 5, 50, 4, length_penalty))


def test_the_best_does_not_depend_on_n_best():
    model, sources = translator(random_member(gain=4)), random_sources(40)
    one, five = (model.search(sources, beam=5, n_best=n, length_penalty=0.7) for n in (1, 5))
    assert [best[0] for best in one] == [best[0] for best in five]
    assert all(len({tuple(h.ids) for h in best}) == 5 for best in five)


@pytest.mark.parametrize("precision", ["fp32", "screened", "int8"])
@pytest.mark.parametrize("decoder", ["standard", "peeky"])
def test_native_results_are_the_same_bits_in_any_batch_order_or_thread_count(isa, precision, decoder):
    member = random_member(decoder, vocabulary=2100, embed=20, hidden=150, layers=2, gain=14)
    sources = random_sources(70)
    order = random.Random(0).sample(range(70), 70)
    model = translator(member, precision=precision)
    alone = [model.search([source], beam=3, n_best=2)[0] for source in sources]
    long = {"beam": 3, "min_len": 32, "max_len": 32}
    assert translator(member, precision=precision, threads=2).search(sources[:20], **long)[:2] == [
        model.search([source], **long)[0] for source in sources[:2]
    ]
    for threads, count, batch_size in [(1, 70, 64), (2, 70, 7), (3, 5, 64), (4, 1, 1)]:
        model = translator(member, precision=precision, threads=threads)
        found = model.search([sources[i] for i in order[:count]], beam=3, n_best=2, batch_size=batch_size)
        assert found == [alone[i] for i in order[:count]]


@st.composite
def seatings(draw):
    """Some steps' sentences and parents. Each row has any number of children, and at least one has some."""
    sentences, steps = np.arange(count := draw(st.integers(1, 4))), []
    for _ in range(draw(st.integers(1, 6))):
        parents = draw(st.lists(st.integers(0, len(sentences) - 1), min_size=1, max_size=24))
        parents = np.array(sorted(parents, key=sentences.__getitem__))
        steps.append((sentences := sentences[parents], parents))
    return count, steps


@settings(max_examples=300)
@given(seatings())
@example((2, [(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 1]))]))
def test_each_row_is_seated_with_its_own_sentence_and_history(seating):
    count, steps = seating
    slots, owners = Slots(count), np.arange(count)
    by_row = by_slot = [(sentence,) for sentence in range(count)]
    for sentences, parents in steps:
        tokens = np.arange(len(parents))
        by_row = [(*by_row[parent], token) for parent, token in zip(parents, tokens, strict=True)]
        *seated, moved = slots.advance(sentences, parents, tokens)
        by_slot = [(*by_slot[parent], token) for parent, token in zip(*seated, strict=True)]
        owners = slots.owners if moved else owners
        assert [by_slot[slot] for slot in slots.live] == by_row
        assert (len(owners), owners[slots.live].tolist()) == (len(by_slot), sentences.tolist())


def forced_conditional(member, source):
    lengths = torch.tensor([len(source)])
    start = member.module.start(torch.tensor([source or [PAD]]), lengths)
    return lambda prefix: member.module(torch.tensor([[BOS, *prefix]]), *start)[0][0, -1].numpy()


@pytest.mark.parametrize("plugin", [ATTENTION, f"{DECODERS}:Tied", f"{DECODERS}:OwnDistribution"])
@pytest.mark.parametrize("backend", ["eager", "torchscript"])
def test_plugins_get_the_same_search(plugin, backend):
    member, sources = random_member(plugin, layers=2, gain=2), random_sources(30)
    found = translator(member, backend=backend).search(sources, beam=4, n_best=2)
    for source, best in zip(sources, found, strict=True):
        assert_same(best, reference.beam_search(forced_conditional(member, source), beam=4, n_best=2))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("screened", 1e-2)])
def test_an_ensemble_averages_probabilities(backend, precision, tolerance):
    members = [
        random_member(variant, vocabulary=900, hidden=hidden, cell=cell, seed=hidden)
        for variant, hidden, cell in [
            ("standard", 64, "lstm"),
            ("reverse+peeky", 50, "gru"),
            ("peeky-output", 9, "lstm"),
        ]
    ]
    model = translator(*members, backend=backend, precision=precision)
    texts = ["w4 w9 w7", "w5", "w11 w12 w13 w6"]
    ids = model.source_ids(texts)
    for text, source, found in zip(texts, ids, model.search(ids, beam=3, n_best=2), strict=True):
        logp = reference.averaged(
            [Equations(m).conditional(own) for m, own in zip(members, source, strict=True)]
        )
        assert_same(found, reference.beam_search(logp, beam=3, n_best=2), tolerance)
        assert model.score([text], ["w800 w5"]) == pytest.approx(
            [reference.score(logp, [800, 5, EOS])], abs=tolerance
        )


def test_translate_points_to_search_for_more_than_one_output():
    model = translator(random_member())
    assert model.translate(["w4"], n_best=1) == model.translate(["w4"])
    with pytest.raises(UsageError, match=r"model\.search\("):
        model.translate(["w4"], n_best=3)


def test_a_blank_line_has_one_empty_hypothesis_in_an_n_best_list(tmp_path):
    member = random_member()
    save_model(tmp_path, member.config, member.weights)
    lines = cli("translate", tmp_path, "--n-best", 2, stdin=b"\nw4\n \t\nw5\n")[0].splitlines()
    assert [line[0] for line in lines] == list("011233")
    assert [lines[0], lines[3]] == [f"{i} |||  ||| s2sbench= 0.000000 ||| 0.000000" for i in (0, 2)]


def test_an_ensemble_needs_one_target_vocabulary():
    with pytest.raises(UsageError, match="share one target vocabulary"):
        translator(random_member(vocabulary=12), random_member(vocabulary=13))


@pytest.mark.parametrize("backend", BACKENDS)
def test_scores_and_sentence_vectors_follow_the_equations(backend):
    member = random_member("reverse+peeky", layers=2)
    model, equations = translator(member, backend=backend), Equations(member)
    scores = model.score(["w4 w5", "w6", "w4 w5", ""], ["w7 w8", "", "never-seen", "w4"])
    expected = [([5, 4], [7, 8]), ([6], []), ([5, 4], [1]), ([], [4])]
    assert scores == pytest.approx(
        [reference.score(equations.conditional(s), [*t, EOS]) for s, t in expected], abs=1e-4
    )
    np.testing.assert_allclose(
        model.encode(["w4 w5", "w6"]), [equations.encode(s)[-1][0] for s in ([5, 4], [6])], atol=1e-5
    )


@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ([[4]], {"beam": 2, "n_best": 3}, "n_best"),
        ([[4]], {"beam": 0}, "beam"),
        ([[4]], {"beam": 1025}, "between 1 and 1024"),
        ([[4]], {"beam": 10**30}, "between 1 and 1024"),
        ([[4]], {"batch_size": -(10**30)}, "batch_size"),
        ([[4]], {"max_len": 10**6}, "max_len"),
        ([[4]], {"min_len": 9}, "min_len"),
        ([[4]], {"length_penalty": float("nan")}, "length_penalty"),
        ([[4]], {"batch_size": 0}, "batch_size"),
        ([[20]], {}, "outside the vocabulary"),
        ([[-1]], {}, "outside the vocabulary"),
        ([[2**70]], {}, "outside the vocabulary"),
        ([[4] * 20_000], {}, "longer than"),
    ],
)
def test_bad_arguments_are_refused(backend, ids, options, message):
    with pytest.raises(UsageError, match=message):
        translator(random_member(), backend=backend).search(ids, **options)
