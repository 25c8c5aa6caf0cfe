"""Runs and other systems' outputs in one table."""

import gzip
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.data.corpus import load_corpus
from s2sbench.measure.phones import are_pronunciations, ipa_phones
from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.rows import main_grid
from s2sbench.settings import DataSettings
from s2sbench.store.references import read_stored_lines
from tests.outputs import damaged, sentences, write, write_suite
from tests.support import cli
from tests.support import run as small_run

FIXTURES = Path(__file__).parent / "fixtures"
RUN = FIXTURES / "format-2"
REFERENCES = sentences(60)


@pytest.fixture
def test_file(tmp_path):
    return write(tmp_path / "test.tsv", [f"source {i}\t{text}" for i, text in enumerate(REFERENCES)])


def hypotheses(results, name):
    return [results.folder / seed["hypotheses"] for seed in results.variant(name)["seeds"]]


def mean(results, name, metric):
    return results.variant(name)["metrics"][metric]["mean"]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_run_alone_gives_its_own_figures_and_verdicts(name):
    run = Results.read(FIXTURES / name)
    again = s2sbench.compare(run.folder)
    assert [v["seeds"][0]["metrics"] for v in again.variants] == [
        v["seeds"][0]["metrics"] for v in run.variants
    ]
    assert again["samples"] == run["samples"]
    if name != "format-1":  # Its intervals followed an earlier rule.
        assert (main_grid(again), again.comparisons) == (main_grid(run), run.comparisons)
    assert again.model("baseline").resolve() == run.model("baseline").resolve()


def test_a_runs_outputs_get_the_runs_intervals_and_verdicts_with_no_run(trained):
    outputs = {name: hypotheses(trained, name) for name in ("baseline", "reverse")}
    references = sorted(trained.folder.glob("test.reference*.txt"), key=lambda path: len(path.name))
    source = trained.folder / "test.source.txt"
    found = s2sbench.compare(
        outputs=outputs, test_source=source, references=references, metric=trained["metric"]
    )
    for metric, interval in found.variant("reverse")["metrics"].items():
        assert interval == trained.variant("reverse")["metrics"][metric]
    assert found.comparisons[0]["difference"] == trained.comparisons[0]["difference"]
    assert found["signatures"] == trained["signatures"]


def test_outputs_join_a_run_that_has_no_reference_file(tmp_path):
    run = Results.read(RUN)
    files = ",".join(map(str, hypotheses(run, "mine")))
    out = cli("compare", RUN, "--outputs", f"cell=gru={files}", "--out", tmp_path / "out")[0]
    assert "cell=gru: no clear difference in exact match, +3.8 [-4.4, 11.9]" in out
    found = Results.read(tmp_path / "out")
    assert found.variant("cell=gru")["metrics"].items() <= run.variant("mine")["metrics"].items()
    (tmp_path / "out/report.html").unlink()
    assert cli("report", tmp_path / "out")[0] == out
    assert "cell=gru" in (tmp_path / "out/report.html").read_text("utf-8")
    assert s2sbench.compare(found).comparisons == found.comparisons
    with pytest.raises(UsageError, match="holds a comparison"):
        s2sbench.evaluate(found.folder)
    with pytest.raises(UsageError, match="no model"):
        found.model("cell=gru")


def test_with_no_run_scores_are_sacrebleus_and_torch_is_not_imported(tmp_path, test_file):
    seeds = {
        name: [damaged(REFERENCES, share, seed) for seed in range(3)]
        for name, share in [("a", 0.5), ("b", 0.1)]
    }
    arguments = ["compare", "--test", str(test_file), "--out", str(tmp_path / "out")]
    for name, each in seeds.items():
        paths = [write(tmp_path / f"{name}{i}", outputs) for i, outputs in enumerate(each)]
        arguments += ["--outputs", f"{name}={','.join(map(str, paths))}"]
    script = "import sys; sys.modules['torch'] = None; from s2sbench.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("test.tsv: 60 test pairs, 3 seeds")
    assert "b: a gain" in done.stdout
    assert "FLOPs" not in done.stdout
    expected = [sacrebleu.corpus_bleu(outputs, [REFERENCES]).score for outputs in seeds["b"]]
    assert [s["metrics"]["bleu"] for s in Results.read(tmp_path / "out").variant("b")["seeds"]] == expected


OUTPUTS = ["", *damaged(REFERENCES, 0.3)[1:30], "", "café\u2028noir", *damaged(REFERENCES, 0.3)[32:]]
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no last newline": lambda text: text[:-1].encode(),
    "blank lines at the end": lambda text: (text + "\n \n").encode(),
    "padded": lambda text: text.replace(" ", "  ").replace("\n", " \n").encode(),
    "decomposed": lambda text: text.replace("é", "e\u0301").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "subwords": lambda text: text.replace("ri", "r@@ i").encode(),
    "after its source": lambda text: "".join(f"source {i}\t{t}\n" for i, t in enumerate(OUTPUTS)).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_users_save_them_score_as_clean_ones(tmp_path, test_file, way):
    (tmp_path / "saved").write_bytes(SAVED[way]("\n".join(OUTPUTS) + "\n"))
    found = s2sbench.compare(test=test_file, outputs={"clean": [OUTPUTS], "saved": tmp_path / "saved"})
    assert found.variant("saved")["metrics"] == found.variant("clean")["metrics"]
    assert "saved: 2 of 60 outputs are blank, and count as wrong." in cautions(found)


@pytest.mark.parametrize("count", [0, 59, 61])
def test_a_wrong_line_count_is_refused_with_both_counts(tmp_path, test_file, count):
    path = write(tmp_path / "outputs", ["a"] * count)
    with pytest.raises(UsageError, match=rf"outputs has {count} lines, but test\.tsv has 60 sources"):
        s2sbench.compare(test=test_file, outputs={"x": path}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(UsageError, match=rf"{count} lines, but .*test\.source\.txt has 40 sources"):
        s2sbench.compare(RUN, outputs={"x": path})


def test_outputs_may_follow_the_distinct_sources_or_the_files_lines(tmp_path):
    test = write(tmp_path / "test.tsv", ["a\tone", "b\ttwo", "a\tuno", "c\t", "d\tfour"])
    outputs = {"distinct": [["uno", "two", "x"]], "pairs": [["uno", "two", "uno", "x"]]}
    found = s2sbench.compare(test=test, outputs=outputs | {"lines": [["uno", "two", "uno", "three", "x"]]})
    assert {mean(found, variant["name"], "exact_match") for variant in found.variants} == {2 / 3}
    assert wording.title(found) == "test.tsv: 3 test sources from 4 pairs, 1 seed"
    with pytest.raises(UsageError, match=r"has 2 lines, but test\.tsv has 3 sources, in 4 or 5 lines"):
        s2sbench.compare(test=test, outputs={"x": [["a", "b"]]})


def test_several_files_of_references_all_count(tmp_path):
    second, outputs = ["", *damaged(REFERENCES, 0.4, 1)[1:]], damaged(REFERENCES, 0.4, 2)
    files = write(tmp_path / "ref0", REFERENCES), write(tmp_path / "ref1", second)
    found = s2sbench.compare(references=files, outputs={"x": [outputs]}, out=tmp_path / "out")
    streams = [REFERENCES, [text or None for text in second]]
    assert mean(found, "x", "bleu") == sacrebleu.corpus_bleu(outputs, streams).score
    assert mean(found, "x", "chrf") == sacrebleu.corpus_chrf(outputs, streams).score
    with pytest.raises(UsageError, match=r"has 60 lines but .* has 59"):
        s2sbench.compare(references=[files[0], write(files[1], second[1:])], outputs={"x": [outputs]})


def test_other_case_and_tokenisation_are_pointed_out_and_can_be_ignored(test_file):
    theirs = [t.lower().replace(".", " .").replace(",", " ,").replace("'", " &apos;") for t in REFERENCES]
    outputs = {"ours": [REFERENCES], "theirs": [theirs]}
    found = s2sbench.compare(test=test_file, outputs=outputs)
    assert mean(found, "theirs", "exact_match") == 0
    assert [text.split(":")[0] + text.split("give")[1] for text in found["cautions"]] == [
        "theirs --ignore spacing.",
        "theirs --ignore case.",
    ]
    found = s2sbench.compare(test=test_file, outputs=outputs, ignore="case,spacing")
    assert (mean(found, "ours", "exact_match"), mean(found, "theirs", "exact_match")) == (1, 1)
    assert not found["cautions"]
    assert "case:lc" in found["signatures"]["bleu"]
    assert "Scores ignore case and spacing." in found.to_latex()


def test_ignoring_scores_a_runs_rows_again_too():
    run = Results.read(RUN)
    found = s2sbench.compare(run, outputs={"x": hypotheses(run, "mine")}, ignore="spacing")
    assert found.variant("mine")["metrics"] == found.variant("x")["metrics"]
    assert mean(found, "mine", "exact_match") == mean(run, "mine", "exact_match")


def test_outputs_are_cleaned_as_the_references_were(test_file):
    outputs = {"raw": [REFERENCES], "unknown": [[f"⁇ {text}" for text in REFERENCES]]}
    found = s2sbench.compare(test=test_file, outputs=outputs, target_tokenizer="tutorial")
    assert (mean(found, "raw", "exact_match"), mean(found, "unknown", "exact_match")) == (1, 0)
    assert read_stored_lines(found.folder / "test.reference.txt")[0].islower()


def test_several_runs_share_a_table_and_like_is_set_against_like(tmp_path):
    runs = [shutil.copytree(RUN, tmp_path / name / "run") for name in "abc"]
    values = json.loads((runs[2] / "results.json").read_text("utf-8"))
    values["data"]["hashes"]["train"], values["speed"]["threads"] = "other", 8
    (runs[2] / "results.json").write_text(json.dumps(values))
    found = s2sbench.compare(*runs)
    by_pair = {(c["variant"], c["against"]): c for c in found.comparisons}
    assert (len(found.variants), found["baseline"]) == (9, "a/run/baseline")
    assert by_pair["b/run/mine", "a/run/mine"]["p"] == 1
    assert by_pair["b/run/mine", "a/run/mine"]["learning"]["ratio"]["mean"] == 1
    assert by_pair["c/run/mine", "a/run/mine"]["learning"]["ratio"] is None  # Its epochs are other ones.
    assert [bool(found.variant(f"{name}/run/mine")["decoding"]) for name in "abc"] == [True, True, False]


def test_two_runs_are_still_set_side_by_side_even_without_their_outputs(tmp_path):
    out = cli("compare", RUN, shutil.copytree(RUN, tmp_path / "again"))[0]
    assert "again/mine against format-2/mine: no clear difference" in out
    assert "3.8 → 3.8" in out
    out, errors = cli("compare", RUN, shutil.copy(RUN / "results.json", tmp_path))[:2]
    assert "3.8 → 3.8" in out
    assert "No verdicts between the runs" in errors


def test_what_cannot_be_compared_is_refused(tmp_path, test_file):
    mine, run = hypotheses(Results.read(RUN), "mine"), shutil.copytree(RUN, tmp_path / "run")
    for runs, settings, message in [
        ([RUN, FIXTURES / "format-1"], {}, "different test data"),
        ([RUN], {"test": test_file}, "other test data"),
        ([RUN], {"outputs": {"mine": mine}}, "another name"),
        ([RUN], {"outputs": ["x"]}, "NAME=FILE"),
        ([RUN], {"outputs": ["x="]}, "a name and a file"),
        ([RUN], {"outputs": [f"x={mine[0]}", f"x={mine[1]}"]}, "twice"),
        ([RUN], {"outputs": {"x": tmp_path / "absent"}}, "cannot read"),
        ([RUN], {"outputs": {"x": mine}, "metric": "token_accuracy"}, "needs the models"),
        ([RUN], {"baseline": "mien"}, "Did you mean 'mine'"),
        ([RUN], {"ignore": "accents"}, "case, spacing"),
        ([RUN], {"epochs": 3}, "unknown setting"),
        ([RUN], {"out": run}, "another experiment"),
        ([run], {"out": run}, "what is being compared"),
        ([RUN], {"out": tmp_path}, "other files"),
        ([], {"outputs": {"x": mine}}, "what to score on"),
        ([], {"test": test_file}, "name a run"),
    ]:
        with pytest.raises(UsageError, match=message):
            s2sbench.compare(*runs, **settings)
    assert (run / "results.json").read_bytes() == (RUN / "results.json").read_bytes()


def test_a_new_metric_scores_stored_outputs():
    def length(output, references):
        return len(output)

    run = Results.read(RUN)
    found = s2sbench.compare(run, metric=length, baseline="mine")
    outputs = [line for path in hypotheses(run, "baseline") for line in read_stored_lines(path)]
    assert mean(found, "baseline", "length") == pytest.approx(sum(map(len, outputs)) / len(outputs))
    assert [c["against"] for c in found.comparisons] == ["mine", "mine"]
    outside = s2sbench.compare(found.folder, outputs={"x": hypotheses(run, "mine")})
    assert "needs its code" in outside["cautions"][0]


def test_a_suite_takes_a_file_for_each_data_set(tmp_path):
    tests, outputs = write_suite(tmp_path, ["fr", "nl"])
    suite = s2sbench.compare(test=tests, outputs=outputs, out=tmp_path / "out")
    each = suite.runs()
    assert list(each) == ["fr", "nl"]
    assert mean(suite, "good", "bleu") == pytest.approx(
        sum(mean(r, "good", "bleu") for r in each.values()) / 2
    )
    assert suite.comparisons[0]["verdict"] == "gain"
    more = s2sbench.compare(suite.folder, outputs={"again": outputs["good"]})
    assert more.variant("again")["metrics"] == suite.variant("good")["metrics"]
    with pytest.raises(UsageError, match=r"need \{data\} in their names"):
        s2sbench.compare(suite, outputs={"x": tests[0]})


def test_a_named_task_needs_no_run():
    pairs = load_corpus(DataSettings(task="dates")).splits["test"]
    found = s2sbench.compare(task="dates", outputs={"x": [[target for _, target in pairs]]})
    assert (found["metric"], mean(found, "x", "exact_match")) == ("exact_match", 1)


@pytest.mark.parametrize(
    ("sources", "targets", "expected"),
    [
        ("chat,bonjour,pain", "ʃ a,b ɔ̃ ʒ u ʁ,p ɛ̃", True),
        ("ship,thing,measure", "ʃɪp,θɪŋ,ˈmɛʒɚ", True),
        ("CAT,ABLE", "K AE1 T,EY1 B AH0 L", True),
        ("c a t,a b l e", "K AE T,EY B AH L", True),
        ("ship,father", "S I p,f A: D @", True),
        ("12+3,4+4", "1 5,8", False),
        ("a b c,d e", "c b a,e d", False),
        ("jump twice,walk", "I_JUMP I_JUMP,I_WALK", False),
        ("go,run", "va !,cours !", False),
        ("gəlmək,görmək", "gəldi,gördü", False),
        ("I see it,we go", "mən onu görürəm,biz gedirik", False),
    ],
)
def test_pronunciations_are_known(sources, targets, expected):
    assert are_pronunciations(sources.split(","), targets.split(",")) == expected


def test_pronunciations_get_their_phone_error_unasked(tmp_path):
    test = write(tmp_path / "fr.tsv", ["chat\tʃ a", "bonjour\tb ɔ̃ ʒ u ʁ", "tchao\tt͡ʃ a o"])
    found = s2sbench.compare(
        test=test, outputs={"x": [["ʃ a t", "b ɔ ʒ u ʁ", "t͡ʃ a o"]]}, target_tokenizer="chars"
    )
    assert mean(found, "x", "phone_error") == 2 / 10
    assert "phone error %" in main_grid(found, 2).header
    assert ipa_phones("ˈt͡ʃɔ̃ː.tʰa") == ["t͡ʃ", "ɔ̃ː", "tʰ", "a"]


def test_a_run_on_pronunciations_shows_phone_error(tmp_path):
    rng, sounds = random.Random(0), dict(zip("abcde", ["a", "ʃ", "t͡ʃ", "ɔ̃", "iː"], strict=True))
    words = {"".join(rng.choices("abcde", k=4)) for _ in range(150)}
    pairs = write(
        tmp_path / "x.tsv", [f"{word}\t{' '.join(map(sounds.get, word))}" for word in sorted(words)]
    )
    results = small_run(pairs, tmp_path / "run", epochs=0.5, variants="baseline")
    assert "phone error %" in main_grid(results, 2).header
    assert mean(results, "baseline", "phone_error") == mean(results, "baseline", "token_error") > 0
