"""Decoding beside its peers. pytest-benchmark's table has our times; the summary has the ratios."""

from functools import cache, partial

import numpy as np
import pytest

from benchmarks.peers import MAX_LEN, make_peer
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
def peer(subject):
    return cache(lambda name: make_peer(name, subject.member, machine.cores()))


def ours(translator, sources, beam, batch_size):
    return [best[0].ids for best in translator.search(sources, beam, batch_size=batch_size, max_len=MAX_LEN)]


def run(decode, sources, beam, batch_size):
    if batch_size > 1:
        return decode(sources, beam, batch_size)
    return [decode([source], beam, 1)[0] for source in sources]


@pytest.fixture
def contest(subject, peer, benchmark, say):
    def hold(translator, peers, workload):
        beam, batch_size = WORKLOADS[workload]
        texts = list(dict.fromkeys(source for source, _ in subject.pairs))
        sources = translator.source_ids(
            texts[:: max(1, len(texts) // 1024)][: 1024 : 1 if batch_size > 1 else 12]
        )
        decoders = {"s2sbench": partial(ours, translator)} | {name: peer(name) for name in peers}
        contenders = {
            name: partial(run, decode, sources, beam, batch_size) for name, decode in decoders.items()
        }
        seconds = race(contenders, rounds=3)
        fastest = min(peers, key=lambda name: np.median(seconds[name]))
        ratio = geometric_interval(np.divide(seconds[fastest], seconds["s2sbench"]))
        found, expected = (
            benchmark.pedantic(contenders["s2sbench"], rounds=5),
            run(peer("pytorch"), sources, beam, 256),
        )
        agreement = np.mean([a == b for a, b in zip(found, expected, strict=True)])
        rates = {name: round(len(sources) / np.median(times)) for name, times in seconds.items()}
        benchmark.extra_info.update(ratio=ratio, agreement=agreement, sentences_per_second=rates)
        say(
            "{mean:.1f}× [{low:.1f}, {high:.1f}] ".format(**ratio)
            + f"{fastest}; {agreement:.1%} as fp32; {rates}"
        )
        return agreement

    return hold


@pytest.mark.parametrize("workload", WORKLOADS)
def test_default(subject, contest, workload):
    if not subject.member.config.variant.is_native:
        pytest.skip("test_third_party has this one")
    assert contest(make_translator([subject.member]), FP32_PEERS, workload) >= 0.999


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
