"""A stored program needs neither torch nor its plugins, and never outlives what it was compiled from."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import s2sbench
from s2sbench import UsageError
from s2sbench.decoding import compiling
from s2sbench.decoding.loading import open_member, store_program
from s2sbench.experiment.checks import check_named
from s2sbench.plugins.parsing import parse_plugins
from s2sbench.report.cautions import cautions
from s2sbench.report.compare import compare
from s2sbench.report.wording import method
from s2sbench.store.models import read_config, save_model
from tests.support import random_member, run

FIXTURES = Path(__file__).parent / "fixtures"
STORED = FIXTURES / "program-1"  # Of an encoder and a decoder from a file. Never regenerate it.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from s2sbench.cli import main; main()"
PAIRS = ["w4 w5 w6", "w7"], ["w5 w4", "w6 w6 w9"]

IDEAS = """
from s2sbench import Standard

class Scaled(Standard):
    def __init__(self, sizes, gain: float = 1.0):
        super().__init__(sizes)
        self.gain = gain

    def forward(self, tokens, state, constants):
        features, state = super().forward(tokens, state, constants)
        return features * self.gain, state

class Caching(Scaled):
    def train(self, mode=True):
        self.cached = None
        return super().train(mode)

    def forward(self, tokens, state, constants):
        if self.training or self.cached is None:
            self.cached = 1 + self.fc.bias.detach().abs().sum()
        features, state = super().forward(tokens, state, constants)
        return features * self.cached, state

class Listing(Standard):
    def forward(self, tokens, state, constants):
        return super().forward(tokens.new_tensor(tokens.tolist()), state, constants)
"""
LINE = next(i for i, line in enumerate(IDEAS.splitlines(), 1) if "tolist" in line)


@pytest.fixture
def ideas(tmp_path):
    (tmp_path / "ideas.py").write_text(IDEAS)
    return tmp_path / "ideas.py"


def without_torch(*arguments, stdin=""):
    command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_strangers_stored_model_gives_its_outputs_without_torch_or_its_plugins(tmp_path):
    sources, outputs, scores = (STORED / f"{name}.txt" for name in ("sources", "hypotheses", "scores"))
    text, expected = sources.read_text("utf-8"), outputs.read_text("utf-8")
    assert without_torch("translate", STORED, stdin=text) == expected
    assert without_torch("translate", STORED, STORED, stdin=text) == expected
    found = without_torch("score", STORED, "--source", sources, "--target", outputs)
    assert np.loadtxt(found.splitlines()) == pytest.approx(np.loadtxt(scores), abs=1e-2)
    n_best = without_torch("translate", STORED, "--n-best", 2, stdin=text)
    (tmp_path / "n-best").write_text(n_best, "utf-8")
    assert without_torch("rescore", STORED, "--source", sources, "--n-best", tmp_path / "n-best")
    without_torch("pca", STORED, sources, "-o", tmp_path / "pca.svg")
    assert "<svg" in (tmp_path / "pca.svg").read_text("utf-8")


def test_another_backend_still_asks_for_the_plugins():
    with pytest.raises(UsageError, match="Name the same file again"):
        s2sbench.load(STORED, "eager")


def test_a_damaged_program_is_refused(tmp_path):
    path = shutil.copytree(STORED, tmp_path / "model") / "program.safetensors"
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    flipped = [
        whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in rng.integers(header, len(whole), 20)
    ]
    for content in (b"", whole[:20], whole[:-1], (STORED / "model.safetensors").read_bytes(), *flipped):
        path.write_bytes(content)
        with pytest.raises(UsageError, match=r"truncated or damaged.*Delete program\.safetensors"):
            s2sbench.load(path.parent)


def stored(folder, plugin, **options):
    member = random_member(plugin, **options)
    save_model(folder, member.config, member.weights)
    store_program(open_member(folder, parse_plugins([plugin])), folder)
    assert s2sbench.load(folder).backend == "native"
    return member


@pytest.mark.parametrize("change", ["weights", "options"])
def test_a_program_is_not_used_for_a_model_that_has_changed(tmp_path, ideas, change):
    folder, plugin = tmp_path / "model", f"{ideas}:Caching"
    member = stored(folder, plugin)
    before = s2sbench.load(folder).score(*PAIRS)
    if change == "weights":
        save_model(folder, member.config, random_member(plugin, seed=1).weights)
    else:
        variant = member.config.variant
        variant = replace(variant, decoder=replace(variant.decoder, options=(("gain", 3.0),)))
        save_model(folder, replace(member.config, variant=variant), member.weights)
        assert read_config(folder).variant.name == "Caching(gain=3.0)"
    with pytest.raises(UsageError, match="Name the same file again"):
        s2sbench.load(folder)
    native, eager = (s2sbench.load(folder, b, "cpu", "fp32", plugins=[plugin]) for b in ("native", "eager"))
    assert native.score(*PAIRS) == pytest.approx(eager.score(*PAIRS), abs=1e-4)
    assert change == "options" or native.score(*PAIRS) != pytest.approx(before, abs=1e-2)


def test_a_program_does_not_stand_in_for_changed_code_that_is_named(tmp_path, ideas):
    stored(tmp_path / "model", f"{ideas}:Scaled")
    ideas.write_text(IDEAS.replace("features * self.gain", "features / self.gain"))
    with pytest.raises(UsageError, match="has changed"):
        s2sbench.load(tmp_path / "model", plugins=[f"{ideas}:Scaled"])


def test_evaluate_gives_an_old_run_its_programs_unless_it_writes_elsewhere(tmp_path):
    folder = shutil.copytree(FIXTURES / "format-1", tmp_path / "run")
    s2sbench.evaluate(folder, device="cpu", executor="inline", out=tmp_path / "elsewhere")
    assert not list(folder.rglob("program.safetensors"))
    s2sbench.evaluate(folder, device="cpu", executor="inline")
    sources = (folder / "test.source.txt").read_text("utf-8")
    expected = (FIXTURES / "format-1/reverse+peeky/seed-0/hypotheses.txt").read_text("utf-8")
    assert without_torch("translate", folder / "reverse+peeky/seed-0", stdin=sources) == expected


@pytest.mark.parametrize(("name", "again"), [("Scaled", False), ("Caching", True)])
def test_validation_compiles_again_only_if_its_program_is_stale(
    pairs_file, tmp_path, ideas, monkeypatch, name, again
):
    compiled, compile_model = [], compiling.compile_model

    def recorded(model, config):
        compiled.append(config.variant.name)
        return compile_model(model, config)

    monkeypatch.setattr(compiling, "compile_model", recorded)
    results = run(
        pairs_file, tmp_path / "run", variants=[f"{ideas}:{name}"], metric="exact_match", epochs=0.2
    )
    assert results.variant(name)["decoding"]["backend"] == "native"
    assert (compiled.count(name) > 2) == again  # Once for validation, and once for the stored model.


def test_the_check_says_whether_a_plugin_compiles(ideas):
    sound, refused = (list(check_named(name))[-1] for name in ("recurrent", f"{ideas}:Listing"))
    assert (sound.check, sound.problem) == ("compiles", "")
    assert (refused.check, refused.required) == ("compiles", False)
    assert f"ideas.py:{LINE}" in refused.problem


@pytest.mark.parametrize("baseline", ["baseline", "Listing"])
def test_a_row_that_does_not_compile_is_timed_on_eager_alone(pairs_file, tmp_path, ideas, baseline):
    variants = ["baseline", f"{ideas}:Listing", f"reverse+{ideas}:Listing"]
    results = run(pairs_file, tmp_path / "run", variants=variants, baseline=baseline, epochs=0.1)
    speeds = {variant["name"]: variant["decoding"] for variant in results["variants"]}
    assert {name: speed["backend"] for name, speed in speeds.items()} == {
        "baseline": "native",
        "Listing": "eager",
        "reverse+Listing": "eager",
    }
    assert speeds[baseline]["against_baseline"]["mean"] == 1
    assert "Decoding: native on cpu" in method(results)
    assert "reverse+Listing on eager" in method(results)
    (reason,) = [text for text in cautions(results) if f"ideas.py:{LINE}" in text]
    assert "Listing, reverse+Listing" in reason
    (ratios,) = [text for text in cautions(results) if "with both on eager" in text]
    assert ratios.count("×") == (2 if baseline == "baseline" else 1)
    assert [path.parts[-3] for path in results.folder.rglob("program.safetensors")] == ["baseline"]
    with pytest.raises(UsageError, match=rf"does not compile.*ideas\.py:{LINE}"):
        s2sbench.load(results.model("Listing"), "native", plugins=variants[1:2])

    other = s2sbench.Results.read(results.folder)
    other.variant("Listing")["decoding"]["backend"] = "native"
    with pytest.raises(UsageError, match="a different backend"):
        compare(results, other, "speed:-10%")
