"""A run's folder over time: nothing that it has stored is lost."""

import errno
import fcntl
import os

import pytest

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.cli import report
from s2sbench.experiment import planning
from s2sbench.experiment.job import Job
from s2sbench.report.cautions import cautions
from s2sbench.store import runs
from tests.support import DECODERS, names, run, stored_weights, write_pairs


def earlier(folder):
    return [Results.read(path) for path in folder.glob("earlier/*")]


def test_adding_to_a_run_trains_only_what_is_new(pairs_file, tmp_path):
    first = stored_weights(run(pairs_file, tmp_path).folder)
    run(pairs_file, tmp_path, plugins="reverse", seeds=2)
    assert len(stored_weights(tmp_path)) == 4
    assert first.items() < stored_weights(tmp_path).items()
    assert not earlier(tmp_path)


def test_a_narrower_run_keeps_the_other_rows(pairs_file, tmp_path):
    wide = run(pairs_file, tmp_path, plugins=["reverse", f"{DECODERS}:Minimal"], seeds=2)
    narrow = run(pairs_file, tmp_path, variants="reverse", seeds=2)
    assert (names(narrow), narrow["comparisons"]) == (names(wide), wide["comparisons"])
    assert any("Kept from an earlier run" in text and "Minimal" in text for text in cautions(narrow))

    assert names(run(pairs_file, tmp_path, variants="reverse", beam=2)) == ["reverse"]
    (kept,) = earlier(tmp_path)
    assert (names(kept), kept["comparisons"]) == (names(wide), wide["comparisons"])
    assert s2sbench.load(kept.model("baseline", 1)).translate(["ab"])


def test_earlier_results_find_their_ensembles_outputs(pairs_file, tmp_path):
    first = run(pairs_file, tmp_path, epochs=0.5, seeds=2, ensemble=True)
    first.set_aside()
    compared = s2sbench.compare(*earlier(tmp_path))
    assert compared.variants[0]["ensemble"]["metrics"] == first.variants[0]["ensemble"]["metrics"]


def test_a_plugin_with_a_built_ins_name_takes_nothing_from_it(pairs_file, tmp_path):
    (tmp_path / "idea.py").write_text("def reverse(ids): return ids + ids")
    out = tmp_path / "run"
    built_in = run(pairs_file, out, variants="reverse+peeky")
    before = stored_weights(out)
    mine = run(pairs_file, out, variants=f"{tmp_path}/idea.py:reverse+peeky")
    assert mine.model("reverse+peeky") == out / "reverse+peeky~2/seed-0"
    assert run(pairs_file, out, variants="reverse+peeky").model("reverse+peeky") == built_in.model(
        "reverse+peeky"
    )
    assert before.items() < stored_weights(out).items()
    assert len(earlier(out)) == 2


def test_rows_of_one_table_come_from_one_version_of_the_trainer(pairs_file, tmp_path, monkeypatch):
    run(pairs_file, tmp_path, plugins="peeky")
    before = stored_weights(tmp_path)
    for module in ("job", "planning", "training", "run"):
        monkeypatch.setattr(f"s2sbench.experiment.{module}.TOOLKIT", "newer")
    monkeypatch.setattr(planning, "Job", lambda *arguments: Job(*arguments, toolkit="newer"))
    results = run(pairs_file, tmp_path, plugins="reverse", weight_decay=0.3)  # As if a default had changed.
    assert (names(results), results.model("baseline").parent.name) == (["baseline", "reverse"], "baseline~2")
    assert before.items() < stored_weights(tmp_path).items()
    assert names(s2sbench.evaluate(tmp_path, executor="inline")) == ["baseline", "reverse"]


def test_a_folder_in_other_use_is_never_written_to(trained, pairs_file, tmp_path):
    before = stored_weights(trained.folder)
    with pytest.raises(UsageError, match=r"another experiment: its epochs is 12\.0, not 2\.0"):
        run(pairs_file, trained.folder)
    with pytest.raises(UsageError, match="its data differs"):
        run(write_pairs(tmp_path / "copy.tsv", seed=1), trained.folder, epochs=12)
    assert stored_weights(trained.folder) == before
    with pytest.raises(UsageError, match="holds other files"):
        run(pairs_file, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["copy.tsv"]
    with runs.locked(tmp_path / "busy"), pytest.raises(UsageError, match="another process"):
        run(pairs_file, tmp_path / "busy")


@pytest.mark.parametrize("label", ["x" * 400, "data", "..", "plots", "a/b"])
def test_any_label_gets_a_directory_of_its_own(pairs_file, tmp_path, label):
    model = run(pairs_file, tmp_path, variants=f"reverse+label={label}", epochs=0.1).model(label)
    assert model.resolve().parent.parent == tmp_path
    assert {path.name for path in model.parent.iterdir()} == {"seed-0", "variant.json"}


def test_a_file_system_without_locks_can_hold_a_run(pairs_file, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert names(run(pairs_file, tmp_path, epochs=0.1)) == ["baseline"]


def test_a_read_only_folder_can_be_reported_and_evaluated(trained, pairs_file, tmp_path, monkeypatch, capsys):
    def guarded(path, *arguments, real=os.open):  # Permissions do not bind root.
        if str(path).startswith(str(trained.folder)):
            raise OSError(errno.EROFS, "Read-only file system")
        return real(path, *arguments)

    before = {path: path.stat().st_mtime_ns for path in trained.folder.rglob("*")}
    monkeypatch.setattr(runs.os, "open", guarded)
    report.command(trained.folder)
    assert "reverse+peeky" in capsys.readouterr().out
    with pytest.raises(UsageError, match=r"Read-only file system\. Give another folder with --out"):
        s2sbench.evaluate(trained.folder, executor="inline")
    other = s2sbench.evaluate(
        trained.folder, test=pairs_file, out=tmp_path, ensemble=False, executor="inline"
    )
    assert other.model("peeky").resolve() == trained.model("peeky")
    assert before == {path: path.stat().st_mtime_ns for path in trained.folder.rglob("*")}
