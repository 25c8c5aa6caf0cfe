"""The kernels through the engine, on each instruction set; csrc/tests has them on their own."""

import contextlib
import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2sbench import UsageError, _core
from s2sbench.decoding.loading import make_translator
from tests import reference
from tests.reference import EOS, Equations, assert_same
from tests.support import DECODERS, harden, random_member, random_sources, translator


@pytest.mark.parametrize(
    ("embed", "hidden", "vocabulary"), [(7, 3, 5), (1, 1, 5), (17, 65, 129), (33, 131, 577)]
)
@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("screened", 1e-2)])
def test_odd_shapes(isa, embed, hidden, vocabulary, cell, precision, tolerance):
    member, sources = (
        random_member("peeky", vocabulary, embed, hidden, layers=2, cell=cell),
        random_sources(3),
    )
    for source, found in zip(
        sources, translator(member, precision=precision).search(sources, beam=3), strict=True
    ):
        assert_same(found, reference.beam_search(Equations(member).conditional(source), beam=3), tolerance)


def test_tokens_beyond_the_table_of_input_products():
    member = random_member(vocabulary=9000, embed=4, hidden=300)  # The table ends at 6,898.
    expected = reference.score(Equations(member).conditional([4]), [8999, 5, 7000, EOS])
    assert translator(member).score(["w4"] * 2, ["w8999 w5 w7000", "w6 w8000"])[0] == pytest.approx(
        expected, abs=1e-4
    )


def assert_close_to_fp32(member, model, sources):
    exact = translator(member)
    for beam in (1, 4, 12):
        for found, expected in zip(model.search(sources, beam), exact.search(sources, beam), strict=True):
            assert_same(found, expected, 1e-2)


@pytest.mark.parametrize(
    "kind",
    ["ordinary", "untrained", "outlier weights", "extreme signs", "twins", "alike rare words", "chaotic"],
)
@pytest.mark.parametrize("decoder", ["standard", "peeky"])
def test_the_default_precision_gives_fp32s_outputs_on_hard_weights(isa, kind, decoder):
    member = random_member(decoder, vocabulary=2000, embed=16, hidden=96, gain=14)
    harden(member.weights, kind)
    model = make_translator([member], threads=1)
    assert_close_to_fp32(member, model, random_sources(40))
    if kind != "chaotic":  # Rows fall back on their own too; only chaos needs the whole model to.
        assert_close_to_fp32(member, translator(member, precision="screened"), random_sources(40))
    if kind in ("ordinary", "untrained", "chaotic"):
        assert model.precision == ("screened" if kind == "ordinary" else "fp32")


@pytest.mark.parametrize("length", [1, 30, 300])
def test_unlikely_targets_get_fp32s_scores(length):
    member = random_member("peeky", vocabulary=2000, hidden=96, gain=14)
    rough, exact = (
        translator(member, precision=p).score(["w4 w5"], ["w1999 " * length]) for p in ("screened", "fp32")
    )
    assert rough == pytest.approx(exact, abs=1e-2)
    assert rough != exact  # The output layer is still screened.


def never_ending(kind, backend="native"):
    """A screened model and its fp32 twin."""
    member = random_member("peeky", vocabulary=2000, embed=16, hidden=96, gain=14)
    harden(member.weights, kind)
    member.weights["decoder.fc.bias"][EOS] = -1e3
    return [translator(member, backend=backend, precision=p) for p in ("screened", "fp32")]


@pytest.mark.parametrize("kind", ["ordinary", "alike rare words", "chaotic"])
@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize(("beam", "min_len", "max_len"), [(1, 0, 300), (4, 0, 120), (4, 120, 120)])
def test_long_outputs_are_fp32s(kind, backend, beam, min_len, max_len):
    # Alone, since torch's rounding follows the batch, and chaos would amplify that too.
    options = {"beam": beam, "min_len": min_len, "max_len": max_len, "batch_size": 1}
    rough, exact = (model.search(random_sources(8), **options) for model in never_ending(kind, backend))
    for found, expected in zip(rough, exact, strict=True):
        assert_same(found, expected, 1e-2)
        assert found[0].score < -80


def amplifying_encoder():
    """Its rounding errors stay small on short sources, and grow without bound on long ones."""
    member = random_member(vocabulary=2000, embed=16, hidden=96, gain=14)
    member.weights["encoder.lstm.weight_hh_l0"] *= 20
    return member


def texts_of(lengths):
    rng = np.random.default_rng(0)
    return [" ".join(f"w{i}" for i in rng.integers(4, 20, length)) for length in lengths]


@pytest.mark.parametrize("members", [1, 2])
def test_long_sources_get_fp32s_outputs_and_scores(isa, members):
    ensemble = [random_member(vocabulary=2000), amplifying_encoder()][-members:]
    texts = texts_of([1000, 2, 60, 250, 0, 8, 15, 16] * 2)
    rough, exact = (translator(*ensemble, precision=p) for p in ("screened", "fp32"))
    ids, targets = exact.source_ids(texts), ["w5 w6"] * len(texts)
    for beam in (1, 4):
        for found, expected in zip(rough.search(ids, beam), exact.search(ids, beam), strict=True):
            assert_same(found, expected, 1e-2)
    assert rough.score(texts, targets) == pytest.approx(exact.score(texts, targets), abs=1e-2)


@pytest.mark.parametrize(("length", "rounded_steps"), [(7, 7), (8, 1), (12, 1), (13, 0)])
def test_a_longer_source_rounds_fewer_recurrences(length, rounded_steps):
    def int16_flops(length):
        model = translator(random_member(hidden=96), precision="screened")
        model.engine.take_work()
        model.search([[4] * length], beam=1, max_len=1)
        return model.engine.take_work()["int16_flops"]

    one_step = int16_flops(1)  # The decoder's: the encoder's first needs no product.
    if not one_step:
        pytest.skip("this instruction set rounds no recurrence")
    assert int16_flops(length) / one_step == rounded_steps


def test_a_long_source_changes_no_bit_of_its_neighbours_results():
    model, texts = translator(amplifying_encoder(), precision="screened"), texts_of([3, 100, 12, 5, 40, 8])
    assert model.search_texts(texts) == [model.search_texts([text])[0] for text in texts]
    assert model.score(texts, ["w5"] * 6) == [model.score([text], ["w5"])[0] for text in texts]


def test_sources_past_a_batchs_share_of_tokens_are_all_decoded():
    model, texts = translator(random_member()), texts_of([1500, 5000, 1500, 2, 1500, 4096])
    assert model.search_texts(texts) == [model.search_texts([text])[0] for text in texts]


def test_an_output_that_outgrows_its_source_is_decoded_as_if_that_were_known():
    model, sources = never_ending("ordinary")[0], [[4, 5, 6], [7] * 20, [8, 9]]
    assert model.search(sources, max_len=40) == model.search(sources, min_len=20, max_len=40)


def test_a_model_whose_outputs_would_all_start_again_runs_in_fp32():
    member = random_member(vocabulary=2000, hidden=96, gain=14)
    member.weights["decoder.fc.bias"][EOS] = -1e3
    member.config = replace(member.config, max_len=100)
    assert make_translator([member], threads=1).precision == "fp32"


def test_long_outputs_are_still_screened():
    flops = []
    for model in never_ending("ordinary"):
        model.engine.take_work()
        model.search(random_sources(8), beam=4, min_len=40, max_len=40)
        flops.append(model.engine.take_work()["fp32_flops"])
    assert flops[0] < flops[1]


@pytest.mark.parametrize("beam", [5, 50])
def test_screening_recomputes_few_logits_a_row_at_any_beam(beam):
    model = translator(random_member(vocabulary=4000, hidden=96, gain=14), precision="screened")
    model.engine.take_work()
    model.search(random_sources(20), beam, min_len=8)
    work = model.engine.take_work()
    assert work["fallback_rows"] == 0
    assert work["rows"] <= work["recomputed_logits"] < 40 * work["rows"]
    assert work["int8_flops"] > 5 * work["fp32_flops"]


def test_a_large_recurrence_keeps_screening_worthwhile_beside_a_flat_output_layer():
    member = random_member(vocabulary=400, hidden=256, gain=1)
    member.weights["decoder.fc.bias"][:] = 0
    member.weights["decoder.fc.bias"][4] = 1
    model = make_translator([member], threads=1)
    assert model.precision == ("fp32" if "neon" in _core.instruction_sets() else "screened")
    assert_close_to_fp32(member, model, random_sources(10))


def test_unbounded_features_fall_back(isa):
    member = random_member(f"{DECODERS}:Unbounded", vocabulary=2000, hidden=96, gain=1)
    assert make_translator([member], device="cpu").precision == "fp32"
    assert_close_to_fp32(member, translator(member, precision="screened"), random_sources(10))


@pytest.mark.parametrize(
    ("variant", "embed", "hidden", "gain"), [("peeky", 7, 96, 14), ("transformer", 64, 64, 1)]
)
def test_int8_is_near(isa, variant, embed, hidden, gain):
    member, sources = random_member(variant, 2000, embed, hidden, gain=gain), random_sources(100)
    exact, rough = (translator(member, precision=p).search(sources, beam=2) for p in ("fp32", "int8"))
    same = [abs(a[0].score - b[0].score) for a, b in zip(exact, rough, strict=True) if a[0].ids == b[0].ids]
    assert len(same) >= 90
    assert 0 < max(same) < 0.2


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("S2SBENCH_ISA", "mmx")
    with pytest.raises(UsageError, match="runs only"):
        translator(random_member())


@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize("precision", ["fp32", "screened", "int8"])
def test_logits_that_are_not_finite_are_refused(isa, backend, precision):
    member = random_member(vocabulary=500, hidden=64)
    member.weights["decoder.fc.bias"][77] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        translator(member, backend=backend, precision=precision).search([[4]])


@pytest.mark.parametrize("backend", ["native", "eager"])
def test_one_model_serves_several_threads(backend):
    model = translator(random_member(vocabulary=3000, hidden=128), backend=backend, threads=2)
    batches = [random_sources(1 + 9 * (i % 4), seed=i) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for found, batch in zip(pool.map(model.search, batches), batches, strict=True):
            assert [best[0].ids for best in found] == [best[0].ids for best in model.search(batch)]


def test_a_model_survives_a_fork():
    model, sources = translator(random_member(vocabulary=3000, hidden=128), threads=2), random_sources(80)
    expected = model.search(sources)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        signal.alarm(60)
        same = model.search(sources) == expected and model.search(sources[:1]) == expected[:1]
        del model
        os._exit(0 if same else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("count", [1, 64])
def test_ctrl_c_stops_a_native_call_that_would_take_many_minutes(count):
    model = translator(random_member(vocabulary=5000, hidden=256), threads=2)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.search(random_sources(count), beam=1024, min_len=16_000, max_len=16_000)
    timer.join()
    assert len(model.search([[4]])) == 1


small_arrays = st.builds(
    np.full,
    st.lists(st.integers(0, 6), max_size=3).map(tuple),
    st.sampled_from([0.0, 1.0, -7.0, 1e38, np.inf, np.nan]),
)
junk = st.recursive(
    st.none() | st.integers(-2, 9) | st.text(max_size=2), lambda inner: st.lists(inner, max_size=3)
)


@given(small_arrays, small_arrays, small_arrays, st.integers(-1, 6), junk)
def test_nothing_from_python_crashes_the_extension(a, b, c, number, anything):
    isa, workspace, options = (
        _core.instruction_sets()[0],
        _core.Workspace(1),
        _core.SearchOptions(2, 1, 0, 3, 0.0),
    )
    models = translator(random_member()).engine._models
    search = _core.BeamSearch(options, 2)
    rounded, exact = "screened", "fp32"
    calls = [
        lambda: _core.Model(isa, "screened", "rnn", (a, [[b, b, c, c]]), (a, [[b, b, c, c]]), (a, c)),
        lambda: workspace.answer(search, [a]),
        lambda: workspace.bind((_core.Projection(isa, "int8", a, None, number),), [b], rounded),
        lambda: workspace.bind((_core.Projection.identity(isa, number),), [np.zeros((2, 0))], rounded),
        lambda: workspace.answer(search, [c]),
        lambda: workspace.answer(_core.TeacherForcing(anything), [c]),
        lambda: search.advance(np.zeros(a.shape, int), a),
        lambda: workspace.search(models, anything, options, number, rounded),
        lambda: workspace.search((anything,), [[[4]]], options, 1, rounded),
        lambda: workspace.score(models, [[[4]]], anything, number, exact),
        lambda: workspace.encode(models, anything),
        lambda: _core.BeamSearch(options, number).found(),
    ]
    for call in calls:
        with contextlib.suppress(ValueError, TypeError, RuntimeError):
            call()
    assert workspace.search(models, [[[4]]], options, 1, exact) == _core.Workspace(1).search(
        models, [[[4]]], options, 1, exact
    )
