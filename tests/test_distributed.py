"""Real Ray and torchrun processes, on the loopback interface only."""

import os
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import s2sbench
from s2sbench import UsageError, machine
from s2sbench.executors.base import Hardware
from s2sbench.executors.cluster import RayExecutor
from tests.support import DECODERS, SMALL, flags, outcome, plan_for


def torchrun(settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    done = subprocess.run(
        [sys.executable, *launcher, "-m", "s2sbench", "run", *flags(settings)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("results.json") == 1
    return s2sbench.Results.read(settings["out"])


def test_two_ranks_under_torchrun_match_one_process_at_the_same_global_batch(pairs_file, tmp_path):
    variants = f"reverse+peeky+learning_rate=0.01+optimizer=adam,{DECODERS}:Spare"  # The second is tuned.
    settings = SMALL | {"variants": variants, "train_precision": "fp32", "epochs": 3, "learning_rate": None}
    settings["dropout"] = 0  # Each rank draws masks of its own.
    settings["batch_size"] = (
        len(plan_for(pairs_file).corpus.splits["train"]) - 1
    )  # One rank gets no last pair.
    alone = s2sbench.run(**settings, train=pairs_file, out=tmp_path / "one", quiet=True)
    together = torchrun(settings | {"train": pairs_file, "out": tmp_path / "two"})
    assert len(together["variants"][1]["tuning"]["trials"]) >= 5
    for ours, theirs in zip(together["variants"], alone["variants"], strict=True):
        assert ours["tuning"]["chosen"] == theirs["tuning"]["chosen"]
        weights = [load_file(r.model(ours["name"]) / "model.safetensors") for r in (together, alone)]
        for name in weights[1]:
            np.testing.assert_allclose(weights[0][name], weights[1][name], atol=2e-5)
        curves = [[point["train_loss"] for point in v["seeds"][0]["train"]["curve"]] for v in (ours, theirs)]
        assert curves[0] == pytest.approx(curves[1], rel=1e-5)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps every address on loopback.
    ray = pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
    nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        second = nodes.add_node(**node)
        ray.init(address=nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
        yield ray, nodes, second
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.mark.filterwarnings("ignore")  # Ray's own.
def test_a_ray_cluster_that_loses_a_node_gives_the_local_metrics(pairs_file, tmp_path, cluster):
    ray, nodes, second = cluster
    settings = SMALL | {
        "train": pairs_file,
        "plugins": f"{DECODERS}:rotate",
        "seeds": 2,
        "epochs": 10,
        "dropout": 0.1,
    }
    killed = threading.Event()

    def kill_when_both_are_busy():
        for _ in range(1200):
            time.sleep(0.05)
            if not ray.available_resources().get("CPU"):
                time.sleep(1)
                nodes.remove_node(second, allow_graceful=False)
                return killed.set()

    killer = threading.Thread(target=kill_when_both_are_busy)
    killer.start()
    spread = s2sbench.run(**settings | {"executor": "ray"}, out=tmp_path / "ray", quiet=True)
    assert killed.is_set()
    killer.join()
    local = s2sbench.run(**settings, out=tmp_path / "local", quiet=True)
    assert len(outcome(spread.folder)) == 4
    assert outcome(spread.folder) == outcome(local.folder)
    assert spread["variants"][0]["seeds"][0]["train"]["remote"]


@pytest.mark.filterwarnings("ignore")
def test_a_ray_cluster_trains_on_its_workers_hardware_and_not_the_drivers(cluster, monkeypatch):
    has_bf16 = machine.cpu_has_bf16()
    monkeypatch.setattr(machine, "cpu_has_bf16", lambda: not has_bf16)
    monkeypatch.setattr(machine, "resolve_device", lambda _: "cuda")
    assert RayExecutor("auto", None).hardware == Hardware("cpu", has_bf16, cores=1, remote=True)

    cluster[1].add_node(num_cpus=1, num_gpus=1, node_ip_address="127.0.0.1", object_store_memory=200 << 20)
    if not torch.cuda.is_available():  # The node only claims to have one, and it is the node that finds out.
        with pytest.raises(UsageError, match="is absent"):
            RayExecutor("cuda", None)
