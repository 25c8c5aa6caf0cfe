"""Metrics and tasks as plugins."""

import csv
import io
from functools import partial

import pytest

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.experiment.checks import check_named
from s2sbench.plugins.metric import Metric
from s2sbench.plugins.task import Suite, Task
from s2sbench.report.compare import compare
from s2sbench.report.rows import long_grid, main_grid
from s2sbench.report.tables import EXPORTERS
from tests.support import ROOT, SMALL, outcome, plan_for, run, stored_weights

TOKEN_F = f"{ROOT}/examples/s2sbench-extras/s2sbench_extras_metrics.py:TokenF"
WRONG = """from s2sbench.plugins.metric import Metric
class Wrong(Metric):
    label, top, percent, higher_is_better = "<b>wrong</b>", 1, True, False
    def statistics(self, output, references):
        return output not in references, 1
"""
FAULTS = """import itertools, random
from s2sbench.plugins.metric import Metric
def divides(output, references):
    return 1 / len(output)
def negative(output, references): return -1
class Ragged(Metric):
    def statistics(self, output, references): return [1] * (2 + len(output))
def counts(output, references, *, step: int = 1): return next(COUNT)
def backwards(output, references): return output not in references
def unseeded(): return {"train": [("a", str(random.random()))]}
def triples(): return {"train": [("a", "b", "c")]}
def misnamed(): return {"train": [("a", "b")], "dev": []}
def crashes():
    return {}["train"]
def bleu(output, references): return 1
COUNT = itertools.count()
"""


def length(output, references):
    return len(output)


def numbers(first: int = 100):
    return {"train": [(str(n), str(n)[::-1]) for n in range(first, first + 100)]}


def test_a_plugin_can_be_the_main_metric_and_its_results_open_without_it(pairs_file, tmp_path):
    (tmp_path / "idea.py").write_text(WRONG)
    metric, settings = f"{tmp_path}/idea.py:Wrong", {"plugins": "reverse", "epochs": 3, "learning_rate": 0.03}
    ours = run(pairs_file, tmp_path / "ours", metric=metric, **settings)
    built_in = run(pairs_file, tmp_path / "built-in", metric="word_error", **settings)
    assert ours.comparisons == built_in.comparisons
    assert [weights for *_, weights in outcome(ours.folder)] == [w for *_, w in outcome(built_in.folder)]
    assert ours.variants[0]["metrics"]["Wrong"] == built_in.variants[0]["metrics"]["word_error"]
    assert s2sbench.evaluate(ours.folder, plugins=[metric], executor="inline").comparisons == ours.comparisons
    assert "&lt;b&gt;wrong" in ours._repr_html_()
    assert "<b>wrong" not in ours._repr_html_() + (ours.folder / "report.html").read_text("utf-8")

    key = plan_for(pairs_file, metric=metric).rows[0].key
    (tmp_path / "idea.py").write_text(WRONG.replace("not in", "in"))
    assert plan_for(pairs_file, metric=metric).rows[0].key != key
    (tmp_path / "idea.py").unlink()
    stored = Results.read(ours.folder)
    assert all("wrong" in export(stored).lower() for export in EXPORTERS.values())
    assert compare(stored, stored, "Wrong:+1")[0].header[1] == "<b>wrong</b>"
    with pytest.raises(UsageError, match="Name the same file again"):
        s2sbench.evaluate(ours.folder, executor="inline")


def test_extra_metrics_are_columns_and_train_nothing(pairs_file, tmp_path):
    run(pairs_file, tmp_path, plugins="reverse", epochs=0.5)
    before = stored_weights(tmp_path)
    results = run(pairs_file, tmp_path, epochs=0.5, extra_metrics=[f"{TOKEN_F}(beta=2)", length])
    assert stored_weights(tmp_path) == before
    outputs = (results.model("baseline") / "hypotheses.txt").read_text("utf-8").splitlines()
    rows = list(csv.DictReader(io.StringIO(EXPORTERS["csv"](results))))
    assert float(rows[0]["length"]) == pytest.approx(sum(map(len, outputs)) / len(outputs))
    assert rows[1]["length"] == ""  # It is kept from the first run.
    assert {"token F2 %", "length"} <= set(main_grid(results).header) & set(long_grid(results).header)

    again = s2sbench.evaluate(tmp_path, extra_metrics=[length], executor="inline")
    assert all("length" in variant["metrics"] for variant in again.variants)
    assert "TokenF(beta=2.0) was not scored again" in again["cautions"][0]
    (earlier,) = tmp_path.glob("earlier/*")
    assert "TokenF(beta=2.0)" in Results.read(earlier).variants[0]["metrics"]


def test_a_kept_row_loses_the_scores_of_a_metric_whose_code_has_changed(pairs_file, tmp_path):
    idea, out = tmp_path / "idea.py", tmp_path / "run"
    settings = {"epochs": 0.5, "extra_metrics": f"{idea}:constant"}
    idea.write_text("def constant(output, references): return 1")
    run(pairs_file, out, plugins="reverse", **settings)
    idea.write_text("def constant(output, references): return 2")
    baseline, kept = run(pairs_file, out, **settings).variants
    assert baseline["metrics"]["constant"]["mean"] == 2
    assert "constant" not in kept["metrics"] | kept["seeds"][0]["metrics"]
    compared = s2sbench.compare(out, extra_metrics=settings["extra_metrics"])
    assert [row["metrics"]["constant"]["mean"] for row in compared.variants] == [2, 2]


def test_a_suite_of_ones_own_tasks_with_its_own_metric(tmp_path):
    class Short(Metric):
        higher_is_better = False

        def statistics(self, output, references):
            return len(output), 1

    defaults = {"metric": Short, "weight_decay": 0.5}
    tasks = {"low": Task(numbers, defaults), "high": Task(partial(numbers, 500), defaults)}
    suite = s2sbench.run(**SMALL, task=Suite(tasks), plugins="reverse", out=tmp_path, quiet=True)
    each = suite.runs()
    assert (list(each), suite["metric"], suite["settings"]["weight_decay"]) == (["low", "high"], "Short", 0.5)
    means = [results.variants[0]["metrics"]["Short"]["mean"] for results in (suite, *each.values())]
    assert means[0] == pytest.approx((means[1] + means[2]) / 2)
    assert s2sbench.evaluate(tmp_path, plugins=[Short], executor="inline").comparisons == suite.comparisons


def test_a_task_takes_options_and_may_name_files(pairs_file):
    corpus = plan_for(None, task=partial(numbers, first=700)).corpus
    assert (corpus.name, min(map(min, corpus.splits.values()))) == ("numbers(first=700)", ("700", "007"))
    from_file = plan_for(None, task=lambda: {"train": pairs_file})
    assert from_file.identity == plan_for(pairs_file).identity


@pytest.mark.parametrize("name", ["bleu", "token_error", "addition", TOKEN_F])
def test_sound_ones_pass_their_check(name):
    assert {finding.problem for finding in check_named(name)} == {""}


@pytest.mark.parametrize(
    ("name", "explanation", "line"),
    [
        ("divides", "ZeroDivisionError", 4),
        ("negative", "between 0 and", 5),
        ("Ragged", "the same number", 7),
        ("counts", "from call to call", 8),
        ("backwards", "higher_is_better", 9),
        ("unseeded", "a seed", 10),
        ("triples", "pairs of texts", 11),
        ("misnamed", "'valid'", 12),
        ("crashes", "KeyError", 14),
        ("bleu", "Rename", None),
    ],
)
def test_a_fault_is_explained_and_traced_to_its_line(tmp_path, name, explanation, line):
    (tmp_path / "idea.py").write_text(FAULTS)
    problem = next(
        finding.problem for finding in check_named(f"{tmp_path}/idea.py:{name}") if finding.problem
    )
    assert explanation in problem
    assert line is None or f"idea.py, line {line}" in problem
