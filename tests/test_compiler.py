"""Plugins in many styles compile to lean programs, and those that could fool a tracer never run wrong."""

import linecache
import random
from functools import cache

import numpy as np
import pytest
import torch

from s2sbench.compiler import model as compiler
from s2sbench.compiler.graph import Domain
from s2sbench.compiler.sizes import by_source, by_step
from s2sbench.decoding.loading import program_of
from s2sbench.errors import UsageError
from tests.support import ROOT, random_member, random_sources, translator

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

ZOO, TRAPS = ROOT / "tests/zoo.py", ROOT / "tests/traps.py"
CACHED = [
    "Relative+Cached(places='buckets',product='einsum',cache='stacked')",
    "Cached(places='half',product='matmul',cache='transposed')",
    "Cached(places='interleaved',product='sdpa',kv=1)",
    "Cached(places='complex',product='matmul',cache='stacked',kv=1)",
    "Cached(places='alibi',product='baddbmm',cache='joined')",
    "Cached(places='counter',product='sum')",
    "Cached(places='late',product='sdpa',cache='joined')",
    "Stock+CachedInputs",
    "CachedInputs(weights=False)",
    "Stock(batch_first=False)+Uncached",
    *(f"Recomputed(mask='{mask}')" for mask in ("fill", "add", "sdpa")),
]
OTHERS = [
    *(f"Recomputed(mask='{mask}')" for mask in ("window", "peeking", "backwards")),
    "Convolutions+Window",
    "Sorted+Coverage",
    "Sorted(kind='lstm')+ByHand",
    "Sorted(kind='relu')+Experts",
    "Reversed+Experts(sparse=True)",
    "Linear",
    "Preallocated",
]


@cache
def member_of(names, file=ZOO, hidden=20):
    variant = "+".join(f"{file}:{name}" for name in names.split("+"))
    member = random_member(variant, vocabulary=23, hidden=hidden, gain=2)
    program_of(member)
    return member


@cache
def operations(names):
    """With the domain of each."""
    member = member_of(names)
    values = compiler.graph_of(member.module, member.config).values()
    return [(value.domain, op) for value in values for op in value.ops]


def text(length, highest=20):
    rng = random.Random(length)
    return " ".join(f"w{rng.randrange(4, highest)}" for _ in range(length))


def scores(member, backend, *lengths):
    """For pairs of a source's length and a target's."""
    sources, targets = [text(s) for s, _ in lengths], [text(t, 23) for _, t in lengths]
    return np.concatenate(translator(member, backend=backend).token_scores(sources, targets))


def assert_same_scores(member, *lengths):
    found, expected = (scores(member, backend, *lengths) for backend in ("native", "eager"))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize("names", CACHED + OTHERS)
def test_a_plugin_compiles_and_agrees_with_pytorch(names):
    member = member_of(names)
    assert member.refusal == ""
    assert_same_scores(member, (0, 3), (1, 0), (2, 41), (17, 17), (67, 5))
    native, eager = (translator(member, backend=backend) for backend in ("native", "eager"))
    found, expected = (own.search(random_sources(6), beam=3, min_len=4) for own in (native, eager))
    assert [best.ids for (best,) in found] == [best.ids for (best,) in expected]
    texts = [text(n) for n in (1, 6, 35)]
    np.testing.assert_allclose(native.encode(texts), eager.encode(texts), atol=1e-4)


@pytest.mark.parametrize("names", CACHED)
def test_keys_and_values_are_written_once(names):
    """All that grows with the steps, in a row, is a score for each head."""
    own = [op for domain, op in operations(names) if domain >= Domain.PARENT]
    assert any(op.kind == "remember" for op in own)
    for op in own:
        written = op.ref(0)
        extents = [extent for extent, stride in zip(written.shape, written.strides, strict=True) if stride]
        assert not any(map(by_step, extents)) or all(by_step(n) or n == 2 for n in extents), op.kind


@pytest.mark.parametrize("names", [*CACHED[:2], "Stock+CachedInputs", "Sorted+Coverage", "ByHand"])
def test_weights_are_packed_and_the_source_is_projected_once(names):
    for domain, op in operations(names):
        if op.kind in ("dots", "blend") and op.ref(2).value.domain == Domain.CONSTANT:
            assert op.ref(0).shape[-2] == 1  # Too few columns to pack.
        if op.kind == "linear" and domain > Domain.SENTENCE and any(map(by_source, op.ref(0).shape)):
            assert op.ref(0).shape[-1] == 2  # Only the location features, which do change.


@pytest.mark.parametrize("names", [CACHED[1], CACHED[2], CACHED[8], "Convolutions+Window", "ByHand"])
def test_masks_that_hide_nothing_vanish(names):
    decoding = [op for domain, op in operations(names) if domain >= Domain.STEP]
    assert "where" not in [op.function for op in decoding]


FOLLOWED = [
    *("masked window", "very wide mask", "clamp", "far clamp", "one place", "places in turn", "from the end"),
    *("views", "small hash", "all masked", "no number", "only the past", "newest first", "keys that change"),
]
#: With the longest source and target that each takes.
BOUNDED = {
    "very long source": (1100, None),
    "very wide window": (1100, None),
    "cache": (2062, None),
    "assertion": (50, None),
    "table of 16": (None, 15),
    "table of 64": (64, None),
}
REFUSED = {
    "long source": "other operations at other lengths",
    "some sources": "branches on a length",
    "tested tensor": "branches on a length",
    "one step": "branches on a length",
    "every so often": "branches on a length",
    "both lengths": "branches on a length",
    "smallest": "no simple function of the lengths",
    "root": "no simple function of the lengths",
    "window": "no simple function of the lengths",
    "wide window": "no simple function of the lengths",
    "every other": "no simple function of the lengths",
    "item": "into a Python value",
    "tolist": "into a Python value",
    "any": "into a Python value",
    "numpy": "into a Python value",
    "selection": "selects by a mask",
    "dropout": "dropout outside training",
    "chance": "uses rand",
    "counter": "changes one of its own weights or buffers",
    "large hash": "integers above",
    "bits": "bits of integers",
    "strides": "uses as_strided",
    "loop": "by a branch or a loop",
    "transform": "uses _fft",
    "half": "computes in torch.float16",
}


def trap(kind):
    return member_of(f"Trap(kind={kind!r})", TRAPS, 8)


@pytest.mark.parametrize("kind", FOLLOWED)
def test_a_program_follows_its_model_to_any_length(kind):
    assert trap(kind).refusal == ""
    assert_same_scores(trap(kind), (3, 60), (1200, 1))


@pytest.mark.parametrize("kind", BOUNDED)
def test_past_its_bound_a_program_stops_with_a_reason(kind):
    member, (source, target) = trap(kind), BOUNDED[kind]
    assert member.refusal == ""
    assert_same_scores(member, (source or 2, target or 2))
    with pytest.raises(UsageError, match="past the end"):
        scores(member, "native", ((source or 2) + 1, (target or 2) + 1))


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_reason_and_the_line(kind):
    member = trap(kind)
    assert member.program is None
    assert REFUSED[kind] in member.refusal
    file, line = member.refusal.rpartition(", at ")[2].rsplit(":", 1)
    assert f'"{kind}":' in linecache.getline(file, int(line))


@pytest.mark.parametrize("kind", ["first step", "plain number"])
def test_what_the_tracer_misses_the_check_finds(kind):
    assert "other scores" in trap(kind).refusal


@pytest.mark.parametrize("kind", ["swapped", "decayed", "flipped"])
def test_a_cache_that_is_rewritten_is_no_history(kind):
    member = member_of(f"Shuffled(kind={kind!r})", TRAPS, 8)
    assert member.refusal == ""
    assert_same_scores(member, (3, 12))


@pytest.mark.parametrize("kind", ["chance", "counter", "cache"])
def test_compiling_changes_neither_the_model_nor_the_random_state(kind):
    member = random_member(f"{TRAPS}:Trap(kind={kind!r})")
    before = torch.get_rng_state()
    program_of(member)
    assert torch.equal(torch.get_rng_state(), before)
    assert (member.module.decoder.calls, len(member.module.decoder.cache)) == (0, 0)


def test_a_fault_in_the_compiler_leaves_the_model_on_pytorch(monkeypatch):
    monkeypatch.setattr(compiler, "optimised", lambda graph: 1 / 0)
    member = random_member()
    assert translator(member).engine.name == "eager"
    assert "ZeroDivisionError" in member.refusal


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree_with_pytorch(seed, isa):
    member = member_of(f"Random(seed={seed})", TRAPS, 8)
    assert member.refusal == ""
    assert_same_scores(member, (1, 2), (19, 3), (4, 17))
