"""Decoding on a GPU, or on a stand-in for one."""

import gc
import importlib.util
import os
import subprocess
import sys
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import s2sbench
from s2sbench import UsageError, scripting
from s2sbench.decoding import head, topk
from s2sbench.decoding.device import DeviceBackend
from s2sbench.decoding.export import export
from s2sbench.decoding.translator import Translator
from s2sbench.graphs import replay
from s2sbench.graphs.replay import padded_size
from tests import gpu
from tests.gpu import CUDA, GRAPH_DECODERS
from tests.reference import assert_same
from tests.support import ATTENTION, DECODERS, ROOT, SMALL, random_member, random_sources, translator

card, device = gpu.card, gpu.device  # Fixtures.
TOP_K_SHAPES = [(3, 7, 5, 5), (70, 40, 133, 2), (3, 70, 1500, 40)]  # Rows, features, words and k.


def on_device(device, *variants, backend="eager", **sizes):
    members = [random_member(variant, gain=3, **sizes) for variant in variants]
    modules = [torch_module(member, backend) for member in members]
    configs = [member.config for member in members]
    engine = DeviceBackend(backend, modules, configs, device, 1)
    expected = translator(*(random_member(variant, gain=3, **sizes) for variant in variants))
    return Translator(configs, [member.transform for member in members], engine, "fp32"), expected


def assert_decodes_alike(model, expected, count=9, **options):
    sources, options = random_sources(count), options | {"min_len": 4}  # So that shapes repeat.
    for ours, theirs in zip(
        model.search(sources, **options), expected.search(sources, **options), strict=True
    ):
        assert_same(ours, theirs)


def torch_module(member, backend):
    return scripting.script(member.module, "it") if backend == "torchscript" else member.module


def test_a_dropped_backend_frees_its_memory_without_the_garbage_collector(device):
    model, _ = on_device(device, "standard")
    model.search(random_sources(9), min_len=4)
    [batch] = model.engine._graphed.values()
    held = weakref.ref(model.engine), weakref.ref(model.engine._graphs), weakref.ref(batch)
    gc.disable()
    try:
        del model, batch
        assert [reference() for reference in held] == [None] * 3
    finally:
        gc.enable()


def test_buckets_are_few_and_tight():
    assert sorted({padded_size(n) for n in range(1, 33)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
    assert all(n <= padded_size(n) < 1.5 * n + 1 for n in range(1, 5000))


@pytest.mark.parametrize("backend", ["eager", "torchscript"])
@pytest.mark.parametrize(
    "variants",
    [
        ["standard"],
        ["reverse+peeky"],
        [ATTENTION],
        [f"{DECODERS}:OwnDistribution"],
        ["peeky", ATTENTION],
        ["bidirectional+monotonic", "bidirectional+pointer"],
    ],
)
def test_the_device_stepper_agrees_with_the_cpu(device, backend, variants):
    model, expected = on_device(device, *variants, backend=backend, layers=2)
    texts = [" ".join(f"w{i}" for i in ids) for ids in random_sources(45, longest=12)]
    ids = model.source_ids(texts)
    for options in (
        {"beam": 1, "batch_size": 1},
        {"beam": 4, "n_best": 2, "batch_size": 7, "min_len": 2},
        {"beam": 20},
    ):
        for ours, theirs in zip(model.search(ids, **options), expected.search(ids, **options), strict=True):
            assert_same(ours, theirs)
    pairs = texts[:3] * 3, [f"w{4 + i % 5} " * i for i in range(9)]
    assert model.score(*pairs) == pytest.approx(expected.score(*pairs), abs=1e-4)
    assert model.engine.note == ""


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        (f"{DECODERS}:Growing", "changes shape"),
        ("self-attention(heads=1)+transformer-decoder(heads=1)", "changes shape"),
        (f"{GRAPH_DECODERS}:ReadsBack", "synchronizing"),
        (f"{GRAPH_DECODERS}:Counts", "model.decoder.calls changes"),
    ],
)
def test_a_plugin_that_cannot_be_captured_runs_and_says_so(device, variant, reason):
    model, expected = on_device(device, variant)
    assert_decodes_alike(model, expected)
    assert "without CUDA graphs" in model.engine.note
    assert reason in model.engine.note


def test_a_plugin_that_refuses_a_padded_source_gets_the_plain_one(device):
    model, expected = on_device(device, f"{GRAPH_DECODERS}:NinePositions")
    assert_same(model.search([[4] * 9])[0], expected.search([[4] * 9])[0])
    assert "too wide" in model.engine.note


def test_a_plugin_that_reads_padding_gets_none_added(device):
    model, expected = on_device(device, f"{DECODERS}:ReadsPadding")
    assert_decodes_alike(model, expected, batch_size=1)
    assert "padded batch" in model.engine.note


@pytest.mark.parametrize(("fault", "reason"), [("skip", "differed"), ("raise", "launch failure")])
def test_decoding_outlives_a_graph_that_goes_wrong(card, fault, reason):
    model, expected = on_device("cpu", "peeky")
    card.fault = fault
    assert_decodes_alike(model, expected)
    assert reason in model.engine.note


@pytest.mark.parametrize("spared", [0, 1, 2, 3, 6])
def test_both_lanes_outlive_a_trusted_graphs_error(card, spared):
    model, expected = on_device("cpu", "peeky")
    for _ in range(2):
        assert_decodes_alike(model, expected, batch_size=3)
    card.fault, card.spared = "raise", card.replays + spared
    assert_decodes_alike(model, expected, batch_size=3)
    assert "launch failure" in model.engine.note


def test_a_step_is_one_replay_and_one_batch_steps_while_another_is_searched(card, monkeypatch):
    (model, _), sources, events = on_device("cpu", "standard"), [[4, 5], [6, 7]], []
    search = partial(model.search, sources, batch_size=1, min_len=3, max_len=3)
    search(), search()
    event = SimpleNamespace(record=lambda _: events.append("ask"), synchronize=lambda: events.append("wait"))
    for batch in model.engine._graphed.values():
        batch._done = event
    card.replays = 0
    search()
    assert card.replays == 2 * (1 + 3)
    assert events == ["ask", "ask", *["wait", "ask"] * 4, "wait", "wait"]


def test_a_call_in_inference_mode_spoils_no_later_one(device):
    model, expected = on_device(device, ATTENTION)
    with torch.inference_mode():
        assert_decodes_alike(model, expected)
    assert_decodes_alike(model, expected)
    assert model.engine.note == ""


def test_after_two_calls_decoding_runs_no_python_of_the_models(card, monkeypatch):
    model, expected = on_device("cpu", ATTENTION)
    for _ in range(2):
        assert_decodes_alike(model, expected)
    for part in model.engine.modules[0].children():
        monkeypatch.setattr(part, "forward", None)
    assert_decodes_alike(model, expected)
    assert model.engine.note == ""


def test_graphs_are_bounded_in_number(card, monkeypatch):
    monkeypatch.setattr(replay, "_MOST_GRAPHS", 8)
    model, expected = on_device("cpu", "peeky")
    for count in (1, 2, 5, 9) * 2:
        assert_decodes_alike(model, expected, count)
    assert 2 < len(card.graphs) <= 8 + 1  # One more keeps their pool.


def test_running_out_of_gpu_memory_says_what_to_change(card, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError

    model, _ = on_device("cpu", "standard")
    monkeypatch.setattr(topk, "top_k_in_torch", run_out)
    with pytest.raises(UsageError, match="Lower --batch-size or --beam"):
        model.search([[4]])


def test_an_absent_gpu_says_what_to_change(trained):
    with pytest.raises(UsageError, match=r"is absent.*--device cpu"):
        s2sbench.load(trained.model("baseline"), device="cuda:99")


def check_top_k(kernel, device):
    """Small whole numbers make the products exact, and ties many."""
    draw = partial(torch.randint, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    for rows, width, vocabulary, k in TOP_K_SHAPES:
        layer, x = nn.Linear(width, vocabulary, bias=k > 2).requires_grad_(False), draw(-1, 2, (rows, width))
        for parameter in layer.parameters():
            parameter.copy_(draw(-2, 3, parameter.shape) / 2)
        logits = layer(x)
        masked = logits.index_fill(1, torch.tensor([4]), -torch.inf)
        for fc, features, scores in [(layer, x, logits), (nn.Identity(), masked, masked)]:
            own = head.Head([fc.to(device)], kernel)
            for allow_eos in (True, False):
                logp = scores.double().log_softmax(1).numpy()
                logp[:, [0, 2] if allow_eos else [0, 2, 3]] = -np.inf
                wanted = np.argsort(-logp, kind="stable")[:, :k]
                tokens, values = own.top_k([features.to(device)], k, allow_eos).cpu().numpy()
                np.testing.assert_allclose(values, np.take_along_axis(logp, wanted, 1), atol=1e-5)
                assert (tokens == wanted)[np.isfinite(values)].all()
            assert own.failure == ""


def test_top_k_with_ties_and_banned_tokens(device):
    check_top_k(None, device)
    check_top_k(head.kernel_for(torch.device(device)), device)


def without_a_compiler(*_):
    raise RuntimeError("Failed to find C compiler")


def spoiling(tokens=lambda tokens: tokens, logp=lambda logp: logp):
    def kernel(x, layer, *question):
        found = topk.top_k_in_torch(layer(x), *question)
        return topk.packed(tokens(found[0]), logp(found[1]))

    return kernel


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (without_a_compiler, "C compiler"),
        (spoiling(logp=lambda logp: logp - 0.01), "differed"),
        (spoiling(tokens=lambda tokens: tokens.flip(1)), "differed"),
        (spoiling(tokens=lambda tokens: tokens + 1000), "differed"),
    ],
)
def test_a_kernel_that_fails_is_tried_once(card, monkeypatch, kernel, reason):
    tries = []
    monkeypatch.setattr(head, "kernel_for", lambda _: lambda *question: tries.append(1) or kernel(*question))
    model, expected = on_device("cpu", "standard")
    assert_decodes_alike(model, expected)
    assert len(tries) == 1
    assert "without the Triton kernel" in model.engine.note
    assert reason in model.engine.note


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_the_triton_kernels_under_its_interpreter():
    code = "from s2sbench.decoding.head_kernels import *; from tests.test_device import *\n"
    code += "check_top_k(top_k_in_triton, 'cpu')"
    subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@pytest.mark.parametrize("device", [CUDA])
def test_a_file_exported_on_the_cpu_runs_on_the_gpu(tmp_path, device):
    member, sources = random_member(f"reverse+{ATTENTION}", gain=2), random_sources(20)
    export(member, tmp_path / "model.pt")
    found = s2sbench.load(tmp_path / "model.pt", device=device).search(sources)
    for ours, theirs in zip(found, translator(member).search(sources), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("device", [CUDA])
def test_a_run_on_the_gpu_gives_a_model_for_the_cpu(tmp_path, pairs_file, device):
    results = s2sbench.run(
        **SMALL | {"device": device, "epochs": 12, "optimizer": "adam"},
        train=pairs_file,
        plugins=["reverse"],
        out=tmp_path,
    )
    assert not results["failures"]
    assert s2sbench.load(results.model("reverse")).translate(["ab cd"]) == ["AB CD"]
