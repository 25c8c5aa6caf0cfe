"""Decoding beside its peers. pytest-benchmark's table has our times; the summary has the ratios."""

from dataclasses import replace
from functools import cache

import pytest

from benchmarks.contest import Workload, hold
from benchmarks.peers import make_peers, peers_of
from s2sbench import machine
from s2sbench.decoding.loading import make_translator

MAX_LEN = 50
WORKLOADS = {
    "beam5-batch64": (5, 64),
    "greedy-batch256": (1, 256),
    "beam5-single": (5, 1),
    "greedy-single": (1, 1),
}


@pytest.fixture(scope="session")
def settings_of(subject):
    return cache(lambda name: make_peers(name, subject.member, machine.cores()))


def least_agreement(peer):
    """Below this, a peer does not run the same model."""
    return 0.5 if "int8" in peer else 0.9 if peer == "ctranslate2" else 0.999


@pytest.fixture
def contest(subject, settings_of, benchmark, say, pytestconfig):
    def race(translator, peers, name):
        (beam, batch_size), count = WORKLOADS[name], pytestconfig.getoption("--sentences") or 1024
        peers = [peer for peer in peers if peer in (pytestconfig.getoption("--peer") or peers)]
        if not peers:
            pytest.skip("none of its peers is among those of --peer")
        texts = list(dict.fromkeys(source for source, _ in subject.pairs))
        texts = texts[:: max(1, len(texts) // count)][: count : 1 if batch_size > 1 else 12]
        workload = Workload(translator.source_ids(texts), beam, batch_size, MAX_LEN)
        expected = replace(workload, batch_size=256).theirs(settings_of("pytorch")[0])
        same = hold(workload, translator, {p: settings_of(p) for p in peers}, expected, benchmark, say)
        for peer in peers:
            assert same[peer] >= least_agreement(peer), peer
        return same["s2sbench"]

    return race


@pytest.mark.parametrize("workload", WORKLOADS)
def test_default(subject, contest, workload):
    assert contest(make_translator([subject.member], "native"), peers_of(subject.member), workload) >= 0.999


@pytest.mark.parametrize("workload", WORKLOADS)
def test_fp32(subject, contest, workload):
    """Like against like: what is left of the default's ratio without integer products."""
    translator = make_translator([subject.member], "native", precision="fp32")
    assert contest(translator, peers_of(subject.member), workload) >= 0.999


@pytest.mark.parametrize("workload", list(WORKLOADS)[:2])
def test_int8(subject, contest, workload):
    translator = make_translator([subject.member], "native", precision="int8")
    assert contest(translator, peers_of(subject.member, int8=True), workload) >= 0.98


@pytest.mark.parametrize("backend", ["eager", "torchscript"])
@pytest.mark.parametrize("workload", list(WORKLOADS)[:2])
def test_torch_backends(subject, contest, backend, workload):
    """What a model gets if it does not compile."""
    assert contest(make_translator([subject.member], backend, "cpu"), ["pytorch"], workload) >= 0.999
