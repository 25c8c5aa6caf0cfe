"""The default limit on an output's length."""

import random
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import s2sbench
from s2sbench import _core
from s2sbench.data import corpus
from s2sbench.data.batches import Sentences
from s2sbench.decoding.export import export
from s2sbench.decoding.lengths import length_limit, length_limits
from s2sbench.settings import DataSettings, build
from s2sbench.store.models import save_model
from tests import reference
from tests.reference import EOS, Equations, assert_same
from tests.support import cli, random_member, random_sources, translator


def limits_of(pairs):
    """`pairs` are of lengths."""
    return length_limits(*(Sentences([4] * length for length in side) for side in zip(*pairs, strict=True)))


def ordinary(count):
    rng = random.Random(0)
    return [(length := rng.randint(3, 12), length + rng.randint(-2, 4)) for _ in range(count)]


@pytest.mark.parametrize("count", [1, 2, 5, 50, 5000])
def test_ordinary_pairs_allow_half_as_much_again_as_the_longest_target(count):
    max_len, ratio = limits_of(ordinary(count))
    assert max_len == int(1.5 * max(target for _, target in ordinary(count))) + 5
    assert all(target < ratio * source for source, target in ordinary(count))


@pytest.mark.parametrize("count", [5, 20, 100, 5000])
@pytest.mark.parametrize("freaks", [[(2000, 2000)], [(1, 2000)], [(0, 300)], [(900, 900), (2, 2000)]])
def test_freak_pairs_raise_neither_limit(count, freaks):
    max_len, ratio = limits_of(ordinary(count) + freaks)
    assert max_len == limits_of(ordinary(count))[0]
    assert ratio <= 2 * max(target / source for source, target in ordinary(count)) + 1e-3


def test_long_targets_are_no_freaks_if_they_are_common_or_lead_up_gradually():
    assert limits_of(ordinary(950) + [(5, 200)] * 50)[0] == 305
    assert limits_of([*ordinary(5000), (30, 30), (60, 60), (100, 100)])[0] == 155


@pytest.mark.usefixtures("public_data")
def test_the_limit_covers_the_longer_test_targets_of_scan_length():
    scan = corpus.load_corpus(build(DataSettings, corpus.defaults({"task": "scan-length"})))
    max_len, ratio = length_limits(*scan.train_ids)
    assert max_len == 38
    for source, target in scan.splits["test"]:
        assert len(scan.target.encode(target)) < length_limit(len(scan.source.encode(source)), max_len, ratio)


@given(st.integers(1, 200), st.sampled_from([0.0, 0.1, 0.3, 1.0, 2.667, 1e300]), st.integers(0, 2000))
def test_a_limit_lies_between_max_len_and_the_engines(max_len, ratio, length):
    highest = _core.MAX_LENGTH if ratio else max_len
    assert max_len <= length_limit(length, max_len, ratio) <= highest


def with_ratio(ratio, eos_bias=-1e3, **settings):
    """Its `max_len` is 8."""
    member = random_member(**settings)
    member.weights["decoder.fc.bias"][EOS] += eos_bias
    return replace(member, config=replace(member.config, max_len_ratio=ratio))


def output_lengths(model, source_lengths, **options):
    found = model.search(model.source_ids(["w4 " * length for length in source_lengths]), **options)
    assert all(best.truncated for (best,) in found)
    return [len(best.ids) for (best,) in found]


@pytest.mark.parametrize("backend", ["native", "eager", "torchscript"])
@pytest.mark.parametrize("precision", ["fp32", "screened", "int8"])
def test_each_source_has_its_own_limit_unless_one_is_given(backend, precision):
    model = translator(with_ratio(1.5, vocabulary=900, hidden=64), backend=backend, precision=precision)
    assert output_lengths(model, [40, 0, 3, 2, 11], batch_size=3) == [65, 8, 10, 8, 22]
    assert output_lengths(model, [11]) == [22]
    assert output_lengths(model, [40, 0], max_len=6) == [6, 6]


def test_a_model_without_a_ratio_has_one_limit():
    assert output_lengths(translator(with_ratio(0.0)), [40, 0]) == [8, 8]


@pytest.mark.parametrize("backend", ["native", "eager"])
def test_an_ensemble_takes_its_members_highest_limit(backend):
    patient = with_ratio(0.0)
    patient.config = replace(patient.config, max_len=12)
    model = translator(patient, with_ratio(2.0), with_ratio(1.0), backend=backend)
    assert output_lengths(model, [1, 10, 4]) == [12, 25, 13]


@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
def test_a_batch_with_different_limits_follows_the_rule(backend, length_penalty):
    member, sources = with_ratio(1.0, eos_bias=0), random_sources(12, longest=15)
    options = {"beam": 3, "n_best": 2, "length_penalty": length_penalty}
    found = translator(member, backend=backend).search(sources, **options)
    for source, best in zip(sources, found, strict=True):
        logp = Equations(member).conditional(source)
        assert_same(best, reference.beam_search(logp, max_len=max(8, len(source) + 5), **options))


@pytest.mark.filterwarnings("ignore:.*torch.jit.load")
def test_an_export_keeps_the_limit(tmp_path):
    export(with_ratio(1.5), tmp_path / "model.pt")
    assert output_lengths(s2sbench.load(tmp_path / "model.pt"), [1, 11]) == [8, 22]
    alone = torch.jit.load(tmp_path / "model.pt")
    assert [alone.length_limit([4] * length) for length in (1, 11, 12_000)] == [8, 22, _core.MAX_LENGTH]


@pytest.mark.parametrize(("flags", "share"), [([], "2 of 3"), (["--n-best", 2], "4 of 5")])
def test_translate_says_how_many_outputs_were_cut(tmp_path, flags, share):
    member = with_ratio(1.0)
    save_model(tmp_path, member.config, member.weights)
    _, err = cli("translate", tmp_path, *flags, stdin=b"w4\n\nw5 w6\n")
    assert err == f"{share} outputs were cut at the length limit, which --max-len sets.\n"
    assert cli("translate", tmp_path, *flags, stdin=b"\n")[1] == ""
