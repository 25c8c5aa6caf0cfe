"""The GPU path. Without a GPU, its bucketing and state handling run on CPU tensors."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import s2sbench
from s2sbench import UsageError, scripting
from s2sbench.data.batches import Sentences
from s2sbench.decoding import device as device_module
from s2sbench.decoding.device import DeviceBackend
from s2sbench.decoding.export import export
from s2sbench.decoding.topk import top_k, top_k_in_torch
from s2sbench.decoding.translator import Translator
from s2sbench.model.seq2seq import build_model
from s2sbench.replay import bucket
from s2sbench.settings import TrainSettings
from s2sbench.training.captured import CapturedGradients
from s2sbench.training.gradients import Gradients
from s2sbench.training.step import TrainingStep
from tests.reference import assert_same
from tests.support import ATTENTION, DECODERS, ROOT, SMALL, random_member, random_sources, translator

gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
DEVICES = ["cpu", pytest.param("cuda", marks=gpu)]
CUDA = [DEVICES[1]]
TOP_K_SHAPES = [(5, 5), (33, 2), (5000, 40)]


def on_device(device, *variants, backend="eager", **sizes):
    members = [random_member(variant, gain=3, **sizes) for variant in variants]
    modules = [torch_module(member, backend) for member in members]
    configs = [member.config for member in members]
    engine = DeviceBackend(backend, modules, configs, device, 1)
    expected = translator(*(random_member(variant, gain=3, **sizes) for variant in variants))
    return Translator(configs, [member.transform for member in members], engine, "fp32"), expected


def torch_module(member, backend):
    return scripting.script(member.module, "it") if backend == "torchscript" else member.module


def test_buckets_are_few_and_tight():
    assert sorted({bucket(n) for n in range(1, 33)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
    assert all(n <= bucket(n) < 1.5 * n + 1 for n in range(1, 5000))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["eager", "torchscript"])
@pytest.mark.parametrize(
    "variants",
    [["standard"], ["reverse+peeky"], [ATTENTION], [f"{DECODERS}:OwnDistribution"], ["peeky", ATTENTION]],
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


@pytest.mark.parametrize("device", DEVICES)
def test_a_plugin_that_cannot_be_captured_runs_and_says_so(device):
    model, expected = on_device(device, f"{DECODERS}:Growing")
    for ours, theirs in zip(model.search(random_sources(9)), expected.search(random_sources(9)), strict=True):
        assert_same(ours, theirs)
    assert "without CUDA graphs" in model.engine.note


@pytest.mark.parametrize("device", DEVICES)
def test_the_graph_cache_is_bounded(device, monkeypatch):
    monkeypatch.setattr(device_module, "_MOST_STAGES", 2)
    model, expected = on_device(device, "peeky")
    for count in (1, 2, 5, 9, 1):
        assert_same(model.search(random_sources(count))[0], expected.search(random_sources(count))[0])
    assert len(model.engine._stages) == 2


def test_running_out_of_gpu_memory_says_what_to_change(monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError

    model, _ = on_device("cpu", "standard")
    monkeypatch.setattr(device_module, "top_k", run_out)
    with pytest.raises(UsageError, match="Lower --batch-size or --beam"):
        model.search([[4]])


def test_an_absent_gpu_says_what_to_change(trained):
    with pytest.raises(UsageError, match=r"is absent.*--device cpu"):
        s2sbench.load(trained.model("baseline"), device="cuda:99")


def check_top_k(function, device):
    for vocabulary, k in TOP_K_SHAPES:
        logits = torch.randint(-20, 20, (3, vocabulary), generator=torch.Generator().manual_seed(0)) / 2.0
        logits[0, 4] = -torch.inf
        for allow_eos in (True, False):
            logp = logits.double().log_softmax(1).numpy()
            logp[:, [0, 2] if allow_eos else [0, 2, 3]] = -np.inf
            wanted = np.argsort(-logp, kind="stable")[:, :k]
            tokens, values = (part.cpu().numpy() for part in function(logits.to(device), k, allow_eos))
            np.testing.assert_allclose(values, np.take_along_axis(logp, wanted, 1), atol=1e-5)
            assert (tokens == wanted)[np.isfinite(values)].all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("function", [top_k, top_k_in_torch])
def test_top_k_with_ties_and_banned_tokens(device, function):
    check_top_k(function, device)


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_the_triton_kernel_under_its_interpreter():
    code = "from s2sbench.decoding.topk_kernel import *; from tests.test_device import *\n"
    code += "check_top_k(top_k_in_triton, 'cpu')"
    subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("variant", "vocabulary"), [("standard", 12), ("peeky", 1200), (ATTENTION, 2000)])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_steps_of_fixed_shapes_learn_as_plain_ones_do(device, variant, vocabulary, optimizer):
    config = random_member(variant, vocabulary).config
    sources, targets = (
        Sentences(random_sources(40)),
        Sentences([[i % 8 + 4 for i in s] for s in random_sources(40, 1)]),
    )
    settings = TrainSettings(batch_size=16, optimizer=optimizer, train_precision="fp32", clip=0.5)
    losses = []
    for kind, where in ((Gradients, "cpu"), (CapturedGradients, device)):
        torch.manual_seed(0)
        stepper = TrainingStep(kind(build_model(config).to(where), sources, targets, settings))
        losses.append([stepper(np.arange(40)[i % 3 * 16 :][:16], 0.1 / (i + 2)).item() for i in range(18)])
        assert stepper.gradients.note == ""
    assert losses[1] == pytest.approx(losses[0], rel=1e-4 if device == "cpu" else 2e-2)
    assert losses[0][-3] < losses[0][0]


@pytest.mark.parametrize("device", CUDA)
def test_a_file_exported_on_the_cpu_runs_on_the_gpu(tmp_path, device):
    member, sources = random_member(f"reverse+{ATTENTION}", gain=2), random_sources(20)
    export(member, tmp_path / "model.pt")
    found = s2sbench.load(tmp_path / "model.pt", device=device).search(sources)
    for ours, theirs in zip(found, translator(member).search(sources), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("device", CUDA)
def test_a_run_on_the_gpu_gives_a_model_for_the_cpu(tmp_path, pairs_file, device):
    results = s2sbench.run(
        **SMALL | {"device": device, "epochs": 12}, train=pairs_file, plugins=["reverse"], out=tmp_path
    )
    assert not results["failures"]
    assert s2sbench.load(results.model("reverse")).translate(["ab cd"]) == ["AB CD"]
