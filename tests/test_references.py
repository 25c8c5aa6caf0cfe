from pathlib import Path

import pytest

from s2sbench import Results, UsageError
from s2sbench.store.references import read_references, read_stored_lines, write_references

FIXTURES = Path(__file__).parent / "fixtures"


def test_references_come_back_as_they_were_written(tmp_path):
    results = Results({"evaluation": {"split": "test", "hash": ""}}, tmp_path)
    with pytest.raises(UsageError, match="does not hold its references"):
        read_references(results)
    for references in ([["x"], ["y", "z\u2028z", "w"]], [["x", "v"], ["y"]]):
        write_references(tmp_path, "test", ["a", "b"], references)
        assert read_references(results) == (["a", "b"], references)
    assert (tmp_path / "test.reference.2.txt").read_text() == "v\n\n"
    (tmp_path / "test.reference.txt").write_text("x\n")
    with pytest.raises(UsageError, match="damaged"):
        read_references(results)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_run_without_reference_files_gives_them_from_its_pairs(name):
    results = Results.read(FIXTURES / name)
    sources, references = read_references(results)
    assert sources == read_stored_lines(results.folder / "test.source.txt")
    assert all(references[sources.index(s["source"])] == s["references"] for s in results["samples"])


def test_a_run_writes_references_that_line_up_with_its_outputs(trained):
    seed = trained.variant("peeky")["seeds"][0]
    assert (trained.folder / "test.reference.txt").exists()
    lines = zip(
        read_stored_lines(trained.folder / seed["hypotheses"]),
        read_references(trained).references,
        strict=True,
    )
    right = [output in references for output, references in lines]
    assert sum(right) / len(right) == pytest.approx(seed["metrics"]["exact_match"])
