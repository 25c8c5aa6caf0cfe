"""Decoding beside its peers. pytest-benchmark's table has our times; the summary has the ratios."""

from functools import cache, partial

import numpy as np
import pytest

from benchmarks.peers import MAX_LEN, make_peers
from s2sbench import machine
from s2sbench.decoding.loading import make_translator
from s2sbench.measure.statistics import geometric_interval
from s2sbench.measure.timing import race

FP32_PEERS = ("pytorch", "torchscript", "onnx")
WORKLOADS = {
    "beam5-batch64": (5, 64),
    "greedy-batch256": (1, 256),
    "beam5-single": (5, 1),
    "greedy-single": (1, 1),
}


@pytest.fixture(scope="session")
def settings_of(subject):
    return cache(lambda name: make_peers(name, subject.member, machine.cores()))


def in_calls(decode, sources, batch_size):
    """Batches of one are separate calls."""
    return decode(sources) if batch_size > 1 else [decode([source])[0] for source in sources]


def ours(translator, sources, beam, batch_size):
    found = in_calls(lambda ids: translator.search(ids, beam, 1, batch_size, MAX_LEN), sources, batch_size)
    return [(best.ids, best.score) for (best,) in found]


def theirs(peer, sources, beam, batch_size):
    with peer.running():
        return in_calls(lambda ids: peer(ids, beam, batch_size), sources, batch_size)


def fastest_of(seconds):
    return min(seconds, key=lambda name: np.median(seconds[name]))


def agreement(found, expected):
    """The share of outputs that are the same."""
    return np.mean([ids == wanted for (ids, _), (wanted, _) in zip(found, expected, strict=True)])


@pytest.fixture
def contest(subject, settings_of, benchmark, say):
    def hold(translator, peers, workload):
        beam, batch_size = WORKLOADS[workload]
        texts = list(dict.fromkeys(source for source, _ in subject.pairs))
        sources = translator.source_ids(
            texts[:: max(1, len(texts) // 1024)][: 1024 : 1 if batch_size > 1 else 12]
        )
        expected = theirs(settings_of("pytorch")[0], sources, beam, 256)
        contenders = {"s2sbench": partial(ours, translator, sources, beam, batch_size)}
        for name in peers:
            trials = [partial(theirs, peer, sources, beam, batch_size) for peer in settings_of(name)]
            contenders[name] = fastest_of(race({trial: trial for trial in trials}, rounds=3))
            assert agreement(contenders[name](), expected) >= (0.5 if "int8" in name else 0.999), name

        seconds = race(contenders, rounds=3)
        fastest = fastest_of({name: seconds[name] for name in peers})
        ratio = geometric_interval(np.divide(seconds[fastest], seconds["s2sbench"]))
        same = agreement(benchmark.pedantic(contenders["s2sbench"], rounds=5), expected)
        rates = {name: round(len(sources) / np.median(times)) for name, times in seconds.items()}
        benchmark.extra_info.update(ratio=ratio, agreement=same, sentences_per_second=rates)
        say(
            "{mean:.1f}× [{low:.1f}, {high:.1f}] ".format(**ratio) + f"{fastest}; {same:.1%} as fp32; {rates}"
        )
        return same

    return hold


@pytest.mark.parametrize("workload", WORKLOADS)
def test_default(subject, contest, workload):
    if not subject.member.config.variant.is_native:
        pytest.skip("test_third_party has this one")
    assert contest(make_translator([subject.member]), FP32_PEERS, workload) >= 0.999


@pytest.mark.parametrize("workload", WORKLOADS)
def test_fp32(subject, contest, workload):
    """Like against like: what is left of the default's ratio without integer products."""
    if not subject.member.config.variant.is_native:
        pytest.skip("test_third_party has this one")
    assert contest(make_translator([subject.member], precision="fp32"), FP32_PEERS, workload) >= 0.999


@pytest.mark.parametrize("workload", list(WORKLOADS)[:2])
def test_int8(subject, contest, workload):
    if not subject.member.config.variant.is_native:
        pytest.skip("ONNX Runtime is the peer of the built-in decoders")
    assert contest(make_translator([subject.member], precision="int8"), ["onnx-int8"], workload) >= 0.98


@pytest.mark.parametrize("backend", ["eager", "torchscript"])
@pytest.mark.parametrize("workload", list(WORKLOADS)[:2])
def test_third_party(subject, contest, backend, workload):
    if subject.member.config.variant.is_native:
        pytest.skip("a built-in decoder")
    assert contest(make_translator([subject.member], backend, "cpu"), ["pytorch"], workload) >= 0.999
