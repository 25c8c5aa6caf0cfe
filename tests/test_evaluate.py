import errno
import json
import shutil

import pytest

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.store import files
from tests.support import cli, run, stored_weights


def evaluate(folder, **settings):
    return s2sbench.evaluate(folder, executor="inline", **settings)


def test_the_test_set_can_stay_unseen_until_evaluate(pairs_file, tmp_path):
    data = shutil.copy(pairs_file, tmp_path / "gone.tsv")
    out = run(data, tmp_path / "run", evaluate_on="valid").folder
    assert Results.read(out)["evaluation"]["hash"] == Results.read(out)["data"]["hashes"]["valid"]
    assert not [*out.glob("test*"), *out.glob("*/*/hypotheses.txt")]
    before = stored_weights(out)
    data.unlink()
    tested = evaluate(out)
    assert tested["evaluation"]["hash"] == tested["data"]["hashes"]["test"]

    assert "also occur in training" in cli("evaluate", out, "--test", pairs_file)[0]
    other = Results.read(next(out.glob("evaluations/copy-*")))
    assert other["evaluation"]["pairs"] == 600
    assert other.model("baseline").resolve() == tested.model("baseline").resolve()
    assert (Results.read(out), stored_weights(out)) == (tested, before)


def test_a_test_file_is_read_as_the_run_read_its_own(pairs_file, tmp_path):
    out = run(pairs_file, tmp_path / "run", columns="2,1", epochs=0.1).folder
    (tmp_path / "other.tsv").write_text("ab cd\tAB CD\n")
    (sample,) = evaluate(out, test=tmp_path / "other.tsv")["samples"]
    assert (sample["source"], sample["references"]) == ("AB CD", ["ab cd"])


def test_a_beam_given_once_does_not_stick(pairs_file, tmp_path):
    first = run(pairs_file, tmp_path, beam=4)
    outputs = (first.model("baseline") / "hypotheses.txt").stat().st_mtime_ns
    assert evaluate(tmp_path, beam=1, length_penalty=1)["speed"]["beam"] == 1
    assert (first.model("baseline") / "hypotheses.txt").stat().st_mtime_ns == outputs
    again = evaluate(tmp_path)
    assert (again["speed"]["beam"], again["settings"]["length_penalty"]) == (4, 0)
    assert again["variants"][0]["metrics"] == first["variants"][0]["metrics"]


def test_good_results_outlive_a_full_disk_and_a_missing_file(pairs_file, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = run(pairs_file, tmp_path, plugins="reverse")
    with monkeypatch.context() as patch:
        patch.setattr(files, "write", full)
        with pytest.raises(UsageError, match=r"No space left.*stay as they were"):
            evaluate(tmp_path)
    weights = first.model("reverse") / "model.safetensors"
    weights.rename(tmp_path / "away")
    with pytest.raises(UsageError, match=r"reverse: .*missing"):
        evaluate(tmp_path)
    assert Results.read(tmp_path) == first
    (tmp_path / "away").rename(weights)
    assert evaluate(tmp_path)["comparisons"] == first["comparisons"]


def test_models_are_found_from_their_folders(pairs_file, tmp_path):
    first = run(pairs_file, tmp_path, variants="baseline,reverse+cell=gru+label=mine")
    (tmp_path / "results.json").write_text(json.dumps(first | {"variants": [], "comparisons": []}))
    assert evaluate(tmp_path)["comparisons"] == first["comparisons"]
