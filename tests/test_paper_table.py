"""The table for a paper, and tables in a narrow terminal."""

import io
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from rich.console import Console

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.report.terminal import show_results, table
from tests.outputs import damaged, sentences, write, write_suite
from tests.support import cli

RUN = Path(__file__).parent / "fixtures/format-2"
POINTER = "bidirectional+pointer+learning_rate=0.02"
REFERENCES = sentences(60)
HOSTILE = [
    r"\input{/nowhere} \end{table} $x_1^2$ & 100% #1 ~ }{",
    '[2pt] \\\\ a|b <c> "q" `x\' !` --- \x1b[2J\nnext\x00',
    "*star ^^5c",
    "Größe naïve Łódź ąðþ ệ α≤Ω",
    "한국어 ไทย 中文 😀 \u202e",
]


def compared(folder, shares):
    outputs = {
        name: [damaged(REFERENCES, share, seed) for seed in range(3)] for name, share in shares.items()
    }
    return s2sbench.compare(references=write(folder / "references", REFERENCES), outputs=outputs)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    tests, outputs = write_suite(tmp_path_factory.mktemp("suite"), [f"low-l{i}" for i in range(10)])
    return s2sbench.compare(test=tests, outputs=outputs)


def cells(markdown):
    return [line[2:-2].split(" | ") for line in markdown.splitlines() if line.startswith("| ")]


def test_the_best_is_bold_and_only_clear_differences_are_marked(tmp_path):
    results = compared(tmp_path, {"base": 0.3, "same": 0.301, "good": 0.05, "poor": 0.7})
    header, _, *rows = cells(results.to_markdown(columns="bleu,token_error", intervals=False))
    assert header == ["variant", "BLEU", "token error %"]
    assert [[re.sub(r"[\d.]+", "N", cell) for cell in row] for row in rows] == [
        ["base", "N", "N"],
        ["same", "N", "N"],
        ["good", r"**N** \*", "**N**"],
        ["poor", "N †", "N"],
    ]
    assert rows[0][1] == f"{results.variant('base')['metrics']['bleu']['mean']:.1f}"
    latex = results.to_latex(rows=["poor", "base"], columns=["bleu"], intervals=False, caption=False)
    assert re.search(r"poor & [\d.]+\$\^\{\\dagger\}\$ \\\\\nbase & \\textbf", latex)
    assert "{table}" not in latex


def test_the_caption_states_seeds_tuning_test_and_signature():
    labels = ["--label", f"{POINTER}=Ours (k=2)", "--label", "bleu=Bleu"]
    out = cli("report", RUN, "--format", "markdown", "--columns", "exact_match,bleu,flops", *labels)[0]
    assert cells(out)[0] == ["variant", "exact match %", "Bleu", "FLOPs/sent."]
    assert cells(out)[-1][:2] == ["Ours (k=2)", r"**45.0** ±32.4 \*"]
    for text in (
        "40 test pairs",
        "Means of 2 seeds",
        "Ours (k=2): no tuning (learning rate 0.02)",
        "baseline and mine: tuning of learning rate on validation data, in 5 trials (15 epochs in all)",
        "Holm's correction for 2 comparisons",
        Results.read(RUN)["signatures"]["bleu"].replace("|", r"\|"),
    ):
        assert text in out
    assert "No significance test" in Results.read(RUN.with_name("format-1")).to_latex()


def test_the_caption_calls_the_data_by_its_label(tmp_path):
    results = compared(tmp_path, {"base": 0.3, "good": 0.05})
    assert "Results on Nouns (60 " in results.to_markdown(labels={results["data"]["name"]: "Nouns"})


def test_unknown_choices_are_refused():
    for choices in ({"columns": "blue"}, {"rows": "mien"}, {"labels": {"mien": "x"}}):
        with pytest.raises(UsageError, match="Did you mean"):
            Results.read(RUN).to_latex(**choices)


def test_a_suite_has_a_column_for_each_data_set(suite):
    header, _, poor, good = cells(suite.to_markdown())
    assert header == ["variant", *(f"l{i}" for i in range(10)), "average"]
    assert poor[1:-1] == [
        f"{r.variant('poor')['metrics']['bleu']['mean']:.1f}" for r in suite.runs().values()
    ]
    assert all(cell.startswith("**") and cell.endswith(r"\*") for cell in good[1:])
    assert cells(suite.to_markdown(columns="low-l3,chrf"))[0] == ["variant", "l3", "average chrF"]


def has_latex():
    return shutil.which("pdflatex") and subprocess.run(["kpsewhich", "booktabs.sty"]).returncode == 0


@pytest.mark.skipif(not has_latex(), reason="needs pdflatex and booktabs")
def test_the_latex_compiles_and_fits_the_page(tmp_path, suite):
    def log_of(tables, packages="booktabs"):
        body = "\n".join([r"\listoftables", *tables])
        head = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
        (tmp_path / "paper.tex").write_text(f"{head}\n{body}\n\\end{{document}}\n", "utf-8")
        for _ in range(2):  # The second reads the captions back.
            command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
            assert done.returncode == 0, done.stdout
        return done.stdout

    usual = [
        Results.read(RUN).to_latex(),
        Results.read(RUN.with_name("format-1")).to_latex(),
        suite.to_latex(),
    ]
    assert "Overfull" not in log_of(usual).partition("paper.lot)")[2]
    wide = suite.to_latex(labels={"good": "bidirectional+bahdanau+hidden=512"})
    assert "Overfull" not in log_of([wide], "booktabs,graphicx").partition("paper.lot)")[2]
    rng = random.Random(0)
    noise = ["".join(chr(rng.randrange(top)) for _ in range(30)) for top in [128, 0x400, 0x3000] * 5]
    hostile = compared(tmp_path, dict.fromkeys(HOSTILE + noise, 0.3))
    hostile["data"]["name"] = " ".join(HOSTILE)
    log_of([hostile.to_latex(labels={"bleu": HOSTILE[0], "variant": HOSTILE[1]})])


def shown(show, width=80):
    console = Console(width=width, file=io.StringIO())
    show(console)
    return console.file.getvalue()


@pytest.mark.parametrize("count", [4, 30])
def test_the_terminal_breaks_no_name(tmp_path, count):
    parts = [
        "bidirectional",
        "MyLongDecoder(heads=4)",
        "label_smoothing=0.15",
        "hidden=512",
        "learning_rate=0.004",
    ]
    names = ["+".join([*parts[: 1 + i % 5], f"n={i}"]) for i in range(1, count + 1)]
    results = compared(tmp_path, dict.fromkeys(names, 0.3))
    out = shown(lambda console: show_results(results, console))
    assert max(map(len, out.splitlines())) <= 80
    for name in names:
        assert name in out.split() if len(name) <= 80 else name in re.sub(r"\+\n", "+", out)
    pieces = {piece for word in out.split() for piece in word.strip(":,.").split("+")}
    assert not {
        piece for piece in pieces for part in parts if len(piece) > 6 and piece != part and piece in part
    }


@pytest.mark.parametrize("width", [30, 45, 80])
def test_columns_that_do_not_fit_go_on_in_another_table(width):
    figures = [f"{i}23.4 ±5.6" for i in range(9)]
    rows = [["a-rather-long-name", *figures], ["한국어", *figures]]
    out = shown(lambda console: console.print(table(["name", *["exact match"] * 9], rows)), width)
    assert max(map(len, out.splitlines())) <= width
    assert all(out.count(figure) == 2 for figure in figures)
    assert out.count("a-rather-long-name") == out.count("name ") - out.count("long-name ") > 1
