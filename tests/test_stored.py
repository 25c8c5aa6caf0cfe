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


def test_the_models_of_format_2_give_their_stored_outputs():
    results = s2sbench.Results.read(RUN.with_name("format-2"))
    sources = (results.folder / "test.source.txt").read_text("utf-8").splitlines()
    for variant in results["variants"]:
        stored = (results.folder / variant["seeds"][0]["hypotheses"]).read_text("utf-8").splitlines()
        assert s2sbench.load(results.model(variant["name"]), device="cpu").translate(sources) == stored


@pytest.mark.parametrize(("name", "row"), [("format-1", "reverse+peeky"), ("format-2", "mine")])
def test_a_stored_run_can_be_reported_evaluated_and_compared(tmp_path, name, row):
    run, stored = (
        shutil.copytree(RUN.with_name(name), tmp_path / "run"),
        s2sbench.Results.read(RUN.with_name(name)),
    )
    assert row in cli("report", run)[0]
    again = s2sbench.evaluate(run, device="cpu", executor="inline")
    for new, old in zip(again["variants"], stored["variants"], strict=True):
        assert new["seeds"][0]["metrics"] == pytest.approx(old["seeds"][0]["metrics"], rel=1e-4)
        assert new["flops"] == old["flops"]
    cli("compare", stored.folder, run, "--fail-on", "chrf:-0.001")


def test_results_of_format_1_open_whole():
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items() if key != "format")
        return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old

    assert holds(s2sbench.Results.read(RUN), json.loads((RUN / "results.json").read_text("utf-8")))


def test_running_into_a_folder_of_format_1_loses_nothing(tmp_path):
    folder, stored = shutil.copytree(RUN, tmp_path / "run"), s2sbench.Results.read(RUN)
    quick = {"epochs": 0.05, "variants": "baseline", "executor": "inline", "quiet": True}
    with pytest.raises(s2sbench.UsageError, match="its data differs"):
        s2sbench.run(config=RUN / "settings.toml", task="addition", out=folder, **quick)
    new = s2sbench.run(config=RUN / "settings.toml", out=folder, **quick)
    assert new.model("baseline") == folder / "baseline~2/seed-0"
    assert [
        new["settings"][name] for name in ("optimizer", "schedule", "weight_decay", "label_smoothing")
    ] == ["adam", "constant", 0, 0]
    for path in RUN.glob("*/seed-0/*"):
        assert (folder / path.relative_to(RUN)).read_bytes() == path.read_bytes()
    (aside,) = folder.glob("earlier/*")
    assert s2sbench.Results.read(aside)["comparisons"] == stored["comparisons"]
    again = s2sbench.evaluate(aside, device="cpu", executor="inline")
    assert (again["evaluation"]["hash"], again["samples"]) == (
        stored["evaluation"]["hash"],
        stored["samples"],
    )
