"""What a released version stored must open, whole, in every later one. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest

import s2sbench
from tests.support import cli

RUN = Path(__file__).parent / "fixtures/format-1"


@pytest.mark.parametrize("backend", ["native", "eager", "torchscript"])
@pytest.mark.parametrize("variant", ["baseline", "reverse+peeky"])
def test_a_model_of_format_1_gives_its_stored_outputs(backend, variant):
    model = s2sbench.load(RUN / variant / "seed-0", backend, "cpu")
    outputs = model.translate((RUN / "test.source.txt").read_text("utf-8").splitlines())
    assert outputs == (RUN / variant / "seed-0/hypotheses.txt").read_text("utf-8").splitlines()


def test_a_run_of_format_1_can_be_reported_evaluated_and_compared(tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run")
    assert "reverse+peeky" in cli("report", run)[0]
    again, stored = s2sbench.evaluate(run, device="cpu"), s2sbench.Results.read(RUN)
    for new, old in zip(again["variants"], stored["variants"], strict=True):
        assert new["seeds"][0]["metrics"] == pytest.approx(old["seeds"][0]["metrics"], rel=1e-4)
        assert new["flops"] == old["flops"]
    cli("compare", RUN, run, "--fail-on", "chrf:-0.001")


def test_results_of_format_1_open_whole():
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items() if key != "format")
        return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old

    assert holds(s2sbench.Results.read(RUN), json.loads((RUN / "results.json").read_text("utf-8")))
