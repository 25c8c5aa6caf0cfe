"""Real Ray and torchrun processes, on the loopback interface only."""

import os
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

import s2sbench
from s2sbench.harness.plan import make_plan
from s2sbench.settings import given
from tests.support import DECODERS, SMALL, flags


@pytest.mark.parametrize("variant", ["reverse+peeky", f"{DECODERS}:Spare"])
def test_two_ranks_match_one_process_at_the_same_global_batch(pairs_file, tmp_path, variant):
    settings = SMALL | {"train": pairs_file, "variants": variant, "train_precision": "fp32", "epochs": 4}
    pairs = len(make_plan(given(settings)).corpus.splits["train"])
    settings["batch_size"] = pairs - 1  # The last batch has one pair, so one rank has none.
    alone = s2sbench.run(**settings, out=tmp_path / "one", quiet=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    done = subprocess.run(
        [*torchrun, "-m", "s2sbench", "run", *flags(settings), "--out", tmp_path / "two"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("results.json") == 1
    together = s2sbench.Results.read(tmp_path / "two")
    ours, theirs = (load_file(next(r.folder.glob("*/seed-0/model.safetensors"))) for r in (together, alone))
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-5)
    curves = [
        [point["train_loss"] for point in r["variants"][0]["seeds"][0]["train"]["curve"]]
        for r in (together, alone)
    ]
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
    spread = s2sbench.run(**settings, executor="ray", out=tmp_path / "ray", quiet=True)
    assert killed.is_set()
    killer.join()
    local = s2sbench.run(**settings, out=tmp_path / "local", quiet=True)
    metrics = [
        [seed["metrics"] for v in results["variants"] for seed in v["seeds"]] for results in (spread, local)
    ]
    assert len(metrics[0]) == 4
    assert spread["variants"][0]["train_tokens_per_second"] is None
    assert metrics[0] == metrics[1]
