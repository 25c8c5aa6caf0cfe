"""Presets, names that a package has taken, and the examples of docs/extending.md."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.experiment.checks import check_named
from s2sbench.experiment.rows import make_rows
from s2sbench.experiment.verdicts import planned_pairs
from s2sbench.plugins import registry
from s2sbench.plugins.presets import TRANSFORMER, Preset
from s2sbench.plugins.variant import Variant, combinations
from s2sbench.report.rows import footnote
from s2sbench.settings import RunSettings, build
from s2sbench.store.models import read_config, save_model
from tests.support import blocks, install, names, plan_for, random_member, run, stored_weights

WIDE = Preset("reverse+peeky", {"hidden": 24, "layers": 2, "dropout": 0.1}, name="wide")
LOSS = "def mine(logits, labels, progress, weight: float = 1.0): ..."


def test_encoders_and_losses_are_crossed_and_presets_only_where_they_fit(tmp_path):
    (tmp_path / "idea.py").write_text(LOSS)
    found = combinations(["bidirectional", "luong", "transformer", f"{tmp_path}/idea.py:mine(weight=2)"])
    models = ["luong", "bidirectional", "bidirectional+luong", "transformer"]
    with_loss = [f"{model}+mine(weight=2.0)" for model in models]
    assert {v.name for v in found} == {"baseline", "mine(weight=2.0)", *models, *with_loss}
    assert [v.name for v in found if v.reads_empty_sources] == ["baseline", "mine(weight=2.0)"]


def test_a_stored_model_needs_no_loss(tmp_path):
    (tmp_path / "idea.py").write_text(LOSS)
    member = random_member(f"{tmp_path}/idea.py:mine")
    save_model(tmp_path / "model", member.config, member.weights)
    assert read_config(tmp_path / "model").variant == member.config.variant
    assert s2sbench.load(tmp_path / "model").backend == "native"


def test_a_package_keeps_a_name_that_a_new_built_in_has(tmp_path, monkeypatch, request):
    def store(name, variant):
        member = random_member(variant)
        save_model(tmp_path / name, member.config, member.weights)

    def decoder(name):
        return read_config(tmp_path / name).variant.with_code((), tmp_path).decoder.code().__name__

    store("ours", "luong")
    (tmp_path / "rival.py").write_text("from s2sbench import Standard\nclass Theirs(Standard): pass")
    install(tmp_path, "rival", "[s2sbench.decoders]\nluong = rival:Theirs\ntransformer = rival:Theirs\n")
    request.addfinalizer(registry.installed.cache_clear)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        registry.installed.cache_clear()
        assert Variant.parse("transformer").decoder.code().__name__ == "Theirs"
        assert Variant.parse("s2sbench:transformer").decoder.name == "transformer-decoder"
        store("theirs", "luong")
        store("format-1", "luong")
        config = json.loads((tmp_path / "theirs/config.json").read_text())
        config["variant"] = [{"name": "luong", "kind": "decoder", "options": {}, "file_hash": ""}]
        (tmp_path / "format-1/config.json").write_text(json.dumps(config | {"format": 1}))
        assert list(map(decoder, ["ours", "theirs", "format-1"])) == ["Luong", "Theirs", "Theirs"]
    registry.installed.cache_clear()
    with pytest.raises(UsageError, match="Install"):
        decoder("format-1")


def test_a_preset_is_one_part():
    rows = make_rows(build(RunSettings, {"plugins": "reverse,transformer,layers=6"}), {})
    pairs = set(planned_pairs({row.name: row.parts for row in rows}, "baseline"))
    assert {
        ("reverse+transformer", "reverse", "transformer"),
        ("transformer+layers=6", "transformer", "layers=6"),
    } < pairs
    variant = Variant.parse("transformer(heads=2)")
    assert (variant.name, variant.encoder.options) == ("transformer(heads=2)", (("heads", 2),))
    with pytest.raises(UsageError, match="one decoder"):
        Variant.parse("transformer+peeky")


def test_the_users_settings_win_over_a_presets_and_those_over_the_tasks(pairs_file):
    plan = plan_for(pairs_file, variants=["baseline", "transformer", "transformer+layers=1"])
    sizes = [(row.job.config.settings.layers, row.job.config.settings.hidden) for row in plan.rows]
    assert sizes == [(1, 32), (TRANSFORMER.defaults["layers"], 32), (1, 32)]
    plan = plan_for(pairs_file, variants=["baseline", WIDE], vary="dropout=0,0.1", defaults="dropout=0")
    assert {row.row.name: row.job.config.settings.dropout for row in plan.rows} == {
        "baseline": 0, "dropout=0.1": 0.1, "wide+dropout=0": 0, "wide": 0.1,
    }  # fmt: skip


def test_a_run_with_a_preset_shows_its_sizes_and_repeats(pairs_file, tmp_path):
    results = run(
        pairs_file,
        tmp_path,
        variants=["baseline", WIDE],
        epochs=0.2,
        hidden=None,
        defaults="hidden=8,dropout=0",
    )
    assert results.model("wide") == tmp_path / "wide/seed-0"
    assert [v["settings"]["hidden"] for v in results.variants] == [8, 24]
    assert "wide has hidden=24, layers=2, dropout=0.1." in footnote(results)
    before = stored_weights(tmp_path)
    again = s2sbench.run(config=tmp_path / "settings.toml", out=tmp_path, quiet=True)
    assert (names(again), stored_weights(tmp_path)) == (["baseline", "wide"], before)
    assert not any(variant["kept"] for variant in again.variants)


def test_the_check_of_a_preset_covers_its_defaults_and_parts(tmp_path):
    (tmp_path / "idea.py").write_text(
        "from s2sbench.plugins.presets import Preset\nmine = Preset('reverse', {'hiden': 3})"
    )
    found = {finding.check: finding.problem for finding in check_named(f"{tmp_path}/idea.py:mine")}
    assert "Did you mean 'hidden'" in found["parts and defaults"]
    assert found["reverse: deterministic ids"] == ""


def test_the_examples_of_the_manual(tmp_path):
    pytest.importorskip("pandas")
    mine, notebook = blocks("docs/extending.md", "python")
    (tmp_path / "mine.py").write_text(mine)
    (tmp_path / "notebook.py").write_text(notebook)
    script = "".join(blocks("docs/extending.md", "sh")) + "python notebook.py"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("ok   direction", "right prefix %", "rotate+peeky"))
    assert Results.read(tmp_path / "longer")["data"]["name"] == "sorting(letters=5)"
