"""Settings as rows, and several data sets."""

import numpy as np
import pytest

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.experiment.rows import make_rows
from s2sbench.experiment.verdicts import planned_pairs
from s2sbench.report.rows import main_grid
from s2sbench.settings import RunSettings, build
from tests.support import SMALL, cli, flags, names, outcome, run, stored_weights, write_pairs


def rows(**settings):
    return make_rows(build(RunSettings, settings), {"dropout": 0.0})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"variants": "cell=gru+reverse,baseline"}, ["baseline", "reverse+cell=gru"]),
        ({"variants": "hidden=9+embed=3,embed=3+hidden=9"}, ["hidden=9+embed=3"]),
        ({"variants": "learning-rate=1e-3,peeky+label=P", "baseline": "P"}, ["P", "learning_rate=0.001"]),
        ({"plugins": "reverse,cell=gru"}, ["baseline", "reverse", "cell=gru", "reverse+cell=gru"]),
        (
            {"vary": "dropout=0,0.1", "plugins": "peeky"},
            ["baseline", "dropout=0.1", "peeky", "peeky+dropout=0.1"],
        ),
        ({"vary": {"dropout": [0.3]}, "variants": "baseline+label=a"}, ["a", "a+dropout=0.3"]),
        ({"vary": ["hidden=8", "layers=2,3"]}, ["baseline", "hidden=8+layers=2", "hidden=8+layers=3"]),
    ],
)
def test_rows_and_their_names(settings, expected):
    assert [row.name for row in rows(**settings)] == expected


def test_only_planned_comparisons_are_made():
    parts = {row.name: row.parts for row in rows(plugins="peeky,peeky-output", vary="dropout=0,0.1,0.3")}
    pairs = {(variant, against) for variant, against, _ in planned_pairs(parts, "baseline")}
    assert {pair for pair in pairs if pair[0] == "peeky+dropout=0.3"} == {
        ("peeky+dropout=0.3", against) for against in ("baseline", "peeky", "dropout=0.3")
    }
    assert not pairs & {("dropout=0.3", "dropout=0.1"), ("peeky-output", "peeky")}
    assert len(pairs) == 8 + 4 * 2


def test_a_row_is_the_run_with_that_setting(pairs_file, tmp_path):
    settings = {"cell": "gru", "hidden": 20, "epochs": 1, "target_tokenizer": "chars", "beam": 2}
    row = "+".join(f"{name}={value}" for name, value in settings.items())
    together = run(pairs_file, tmp_path / "a", variants=f"baseline,{row}+label=mine", metric="chrf")
    alone = run(pairs_file, tmp_path / "b", metric="chrf", **settings)
    assert outcome(together.folder)[1] == outcome(alone.folder)[0]

    grid = main_grid(together)
    lines = {heading: len(cell) for heading, cell in zip(grid.header, grid.rows[1], strict=True)}
    assert [lines[heading] for heading in ("chrF", "token accuracy %", "perplexity", "train tokens/s")] == [
        2,
        1,
        1,
        1,
    ]
    with pytest.raises(UsageError, match="other target tokens"):
        run(pairs_file, tmp_path / "c", variants=f"baseline,{row}", metric="token_accuracy")


def test_rows_that_differ_in_decoding_or_name_share_their_models(pairs_file, tmp_path):
    results = run(pairs_file, tmp_path, variants="baseline,beam=1")
    before = stored_weights(tmp_path)
    assert (len(before), results.model("beam=1")) == (1, results.model("baseline"))
    sources = (tmp_path / "test.source.txt").read_text("utf-8").splitlines()
    for variant, beam in zip(results["variants"], (5, 1), strict=True):
        outputs = (tmp_path / variant["seeds"][0]["hypotheses"]).read_text("utf-8").splitlines()
        assert outputs == s2sbench.load(results.model("baseline")).translate(sources, beam)
    assert names(run(pairs_file, tmp_path, variants="baseline+label=plain")) == ["plain", "beam=1"]
    assert stored_weights(tmp_path) == before


def test_several_data_sets_give_a_run_each_and_their_average(tmp_path):
    paths = [write_pairs(tmp_path / f"{name}.tsv", 200, seed) for seed, name in enumerate(["one", "two"])]
    settings = SMALL | {"plugins": "reverse", "seeds": 2, "epochs": 3, "out": tmp_path / "suite"}
    out, _ = cli("run", *flags(settings), "--train", paths[0], "--train", paths[1], "--ensemble")
    assert all(title in out for title in ("one.tsv: ", "two.tsv: ", "the average of 2 data sets: "))
    suite = Results.read(tmp_path / "suite")
    each = suite.runs()
    alone = run(paths[1], tmp_path / "alone", plugins="reverse", seeds=2, epochs=3)
    assert outcome(each["two"].folder) == outcome(alone.folder)
    for metric, interval in suite.variant("reverse")["metrics"].items():
        assert interval["mean"] == pytest.approx(
            np.mean([r.variant("reverse")["metrics"][metric]["mean"] for r in each.values()])
        )
    differences = [r["comparisons"][0]["difference"]["mean"] for r in each.values()]
    assert suite["comparisons"][0]["difference"]["mean"] == pytest.approx(np.mean(differences))

    before = stored_weights(suite.folder)
    assert s2sbench.evaluate(suite.folder, executor="inline")["comparisons"] == suite["comparisons"]
    again = s2sbench.run(config=suite.folder / "settings.toml", out=suite.folder, quiet=True)
    assert (again["comparisons"], stored_weights(suite.folder)) == (suite["comparisons"], before)
    assert 'href="./two/report.html"' in (suite.folder / "report.html").read_text("utf-8")
    assert "| one | two | average |" in cli("report", suite.folder, "--format", "markdown")[0]
    cli("compare", suite.folder, suite.folder, "--fail-on", "chrf:-0.1")


def test_named_tasks_together(tmp_path):
    settings = SMALL | {"task": "addition,dates", "max_pairs": 100, "epochs": 0.5, "out": tmp_path}
    suite = s2sbench.run(**settings, quiet=True)
    assert [run["data"]["name"] for run in suite.runs().values()] == ["addition", "dates"]
    with pytest.raises(UsageError, match="its own models"):
        suite.model("baseline")
