import os

import pytest
import torch

from s2sbench import UsageError, machine


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
    ],
)
def test_cores_follow_a_containers_quota(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert machine.cores() == cores


@pytest.fixture
def tries_of_an_old_card(monkeypatch):
    tries = []

    def fail(_, device):
        tries.append(device)
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider …")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.nn.Module, "to", fail)
    machine._card_failure.cache_clear()
    yield tries
    machine._card_failure.cache_clear()
    machine._say_once.cache_clear()


def test_auto_tries_a_card_once_and_says_why_it_takes_the_cpu(tries_of_an_old_card, capsys):
    assert [machine.resolve_device("auto") for _ in range(2)] == ["cpu", "cpu"]
    assert tries_of_an_old_card == ["cuda:0"]
    (line,) = capsys.readouterr().err.splitlines()
    assert "using the CPU" in line
    assert "no kernel image" in line


@pytest.mark.usefixtures("tries_of_an_old_card")
def test_a_card_that_was_asked_for_and_fails_is_refused():
    with pytest.raises(UsageError, match=r"no kernel image.*--device cpu"):
        machine.resolve_device("cuda")
