"""Fixtures for the GPU path: each test of `device` runs on the stand-in, and on a GPU if there is one."""

from collections import defaultdict

import pytest
import torch

from s2sbench.decoding import modules
from s2sbench.decoding.device import DeviceBackend
from s2sbench.graphs import capture
from tests import stand_in
from tests.support import ROOT

GRAPH_DECODERS = ROOT / "tests/graph_decoders.py"
CUDA = pytest.param(
    "cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
)


def device_backend(name, models, configs, precision, threads):
    return DeviceBackend(name, models, configs, "cpu", threads)


@pytest.fixture
def card(monkeypatch):
    """Under it, the device "cpu" takes the GPU's path, except on the native backend."""
    monkeypatch.setattr(capture, "_RECORDERS", defaultdict(list))
    monkeypatch.setattr(modules, "CpuBackend", device_backend)
    return stand_in.install(monkeypatch)


@pytest.fixture(params=[pytest.param("cpu", id="stand-in"), CUDA])
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("card")
    return request.param
