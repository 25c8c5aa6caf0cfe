"""The default precision beside fp32, on weights that are hard to screen."""

from functools import partial

import numpy as np
import pytest

from s2sbench.decoding.loading import make_translator
from s2sbench.measure.statistics import geometric_interval
from s2sbench.measure.timing import race
from tests.support import DECODERS, harden, random_member, random_sources


@pytest.mark.parametrize("kind", ["untrained", "outlier weights", "unbounded features"])
def test_hard_weights(benchmark, say, kind):
    decoder, gain = (f"{DECODERS}:Unbounded", 1) if kind == "unbounded features" else ("standard", 14)
    member, sources = random_member(decoder, 8000, 256, 256, gain=gain), random_sources(128)
    harden(member.weights, kind)
    default, exact = (make_translator([member], device="cpu", precision=p) for p in ("screened", "fp32"))
    seconds = race({model: partial(model.search, sources) for model in (default, exact)}, rounds=7)
    ratio = geometric_interval(np.divide(seconds[exact], seconds[default]))
    say("{mean:.2f}× [{low:.2f}, {high:.2f}] fp32, ".format(**ratio) + f"running as {default.precision}")
    found = benchmark.pedantic(default.search, [sources])
    assert [best[0].ids for best in found] == [best[0].ids for best in exact.search(sources)]
