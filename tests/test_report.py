import copy
import csv
import html.parser
import io
import json
from xml.etree import ElementTree

import pytest
from rich.console import Console

from s2sbench import Results, UsageError
from s2sbench.report import tables, wording
from s2sbench.report.cautions import cautions
from s2sbench.report.compare import compare, differences
from s2sbench.report.html import write_report
from s2sbench.report.terminal import show_results
from tests.support import cli

HOSTILE = "=1+[red]<script>$x_$ & \\input{a}|\x1b[2J:smile:\ufffe"


def edited(results, folder):
    return Results(copy.deepcopy(dict(results)), folder)


@pytest.fixture
def hostile(trained, tmp_path):
    values = json.loads(json.dumps(trained).replace('"reverse"', json.dumps(HOSTILE)))
    values["data"]["name"] = HOSTILE
    for sample in values["samples"]:
        sample["source"] = HOSTILE
    return Results(values, tmp_path)


def in_terminal(results, width):
    console = Console(width=width, record=True, file=io.StringIO())
    show_results(results, console)
    return console.export_text()


def test_the_table_fits_80_columns_with_whole_figures(trained):
    out = cli("report", trained.folder)[0]
    assert max(len(line) for line in out.splitlines() if str(trained.folder) not in line) <= 80
    assert "…" not in out
    row = next(line for line in out.splitlines() if line.startswith("peeky "))
    assert row.split()[1] == f"{100 * trained.variant('peeky')['metrics']['exact_match']['mean']:.1f}"
    assert all(text in out for text in ("peeky ×2", "beam 3", "reverse on top of peeky:"))


def test_verdicts_in_words(trained):
    results = Results(dict(trained) | {"metric": "bleu"}, trained.folder)
    found = {
        "variant": "peeky",
        "against": "baseline",
        "added": "",
        "verdict": "gain",
        "limited_by": "sentences",
    }
    found["difference"] = {"mean": 3.4, "low": 2.1, "high": 4.7}
    found["learning"] = {"ratio": {"mean": 1.8, "low": 1.5, "high": 2.2}, "verdict": "gain"}
    peeky, baseline = (trained.variant(name)["flops"]["per_sentence"] for name in ("peeky", "baseline"))
    assert wording.verdict(results, found) == (
        f"peeky: a gain, +3.4 BLEU [2.1, 4.7]; learns 1.8× as fast [1.5, 2.2], "
        f"for {peeky / baseline:.1f}× the FLOPs"
    )
    found |= {"variant": "reverse+peeky", "against": "peeky", "added": "reverse", "verdict": "unclear"}
    found["difference"] = {"mean": -0.2, "low": -0.9, "high": 0.5}
    assert wording.verdict(results, found) == (
        "reverse on top of peeky: no clear difference in BLEU, -0.2 [-0.9, 0.5] (over 0.9 is ruled out, "
        "limited by test sentences); learns 1.8× as fast [1.5, 2.2], at the same FLOPs"
    )


def test_advice_on_an_unclear_verdict_is_to_repeat_with_fresh_seeds(trained, tmp_path):
    results = edited(trained, tmp_path)
    results["comparisons"][0] |= {"verdict": "unclear", "difference": {"mean": 0.2, "low": 0.1, "high": 0.3}}
    assert any("choose --seeds once, and repeat with --first-seed 2" in text for text in cautions(results))


def test_thirty_rows_take_a_line_each(trained, tmp_path):
    results = edited(trained, tmp_path)
    model, comparison = results["variants"][1], results["comparisons"][0] | {"verdict": "gain"}
    del model["ensemble"], results["variants"][1:], results["comparisons"][:]
    for name in (f"reverse+hidden={size}" for size in range(100, 129)):
        results["variants"].append(model | {"name": name})
        results["comparisons"].append(comparison | {"variant": name})
    results["settings"]["beam"] = [3]
    lines = in_terminal(results, 80).splitlines()
    assert sum(line.startswith("reverse+hidden=1") and "*" in line for line in lines) == 29
    assert len(lines) < 60


def test_a_variant_that_was_timed_in_another_precision_is_pointed_out(trained, tmp_path):
    results = edited(trained, tmp_path)
    for variant in results["variants"]:
        variant["decoding"]["precision"] = "fp32"
    assert "fp32" not in " ".join(cautions(results))
    results.variant("reverse")["decoding"]["precision"] = "screened"
    assert "does not suit them: baseline, peeky, reverse+peeky." in " ".join(cautions(results))
    assert wording.figure("bleu", -0.01, "+") == "+0.0"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_text_stays_text(hostile):
    write_report(hostile)
    page = Page((hostile.folder / "report.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert len(page.links) == len(list(hostile.folder.glob("plots/*.svg"))) == 6
    assert all(link.startswith("data:image/svg") for link in page.links)
    assert ElementTree.parse(hostile.folder / "plots/loss.svg").getroot().tag.endswith("svg")
    assert "&lt;script&gt;$x_$" in (hostile.folder / "plots/loss.svg").read_text("utf-8")


def test_text_stays_text_in_the_terminal_and_in_exports(hostile):
    shown = HOSTILE.replace("\x1b", "\\x1b").replace("\ufffe", "\\ufffe")
    assert shown in in_terminal(hostile, 400)
    assert "\x1b" not in in_terminal(hostile, 80)
    rows = list(csv.DictReader(io.StringIO(tables.comma_separated(hostile))))
    assert rows[2]["variant"] == "'" + shown
    assert float(rows[2]["chrf"]) == hostile["variants"][1]["metrics"]["chrf"]["mean"]
    assert (
        r"=1+{[}red{]}\textless{}script\textgreater{}\$x\_\$ \& \textbackslash{}input\{a\}\textbar{}"
        in tables.latex(hostile)
    )
    assert r"| =1+\[red\]\<script\>\$x\_\$ \& \\input{a}\|" in tables.markdown(hostile)


def test_the_report_command_exports(trained):
    assert json.loads(cli("report", trained.folder, "--format", "json")[0]) == trained
    assert (
        "Known: csv, json, latex, markdown" in cli("report", trained.folder, "--format", "word", status=2)[1]
    )


def test_compare_fails_only_past_its_thresholds(trained, tmp_path):
    new = edited(trained, tmp_path)
    new.variant("peeky")["metrics"]["bleu"]["mean"] -= 0.6
    new.variant("reverse")["decoding"]["against_reference"]["mean"] *= 0.8
    new.variant("baseline")["decoding"]["sentences_per_second"]["mean"] *= 0.1  # Only a slower machine.
    new.write()
    assert compare(trained, new, "bleu:-0.7,speed:-25%,flops:+0%")[1] == []
    out = cli("compare", trained.folder, tmp_path, "--fail-on", "bleu:-0.5,speed:-10%", status=1)[0]
    assert out.splitlines()[-2:] == [
        "reverse: speed changed by -20%, past -10%",
        "peeky: bleu changed by -0.6, past -0.5",
    ]
    del new["variants"][3]
    assert compare(trained, new, "flops:+5%")[1] == ["reverse+peeky: missing from the second run"]


def test_compare_refuses_what_is_not_comparable(trained, tmp_path):
    new = edited(trained, tmp_path)
    new["evaluation"]["hash"], new["speed"]["beam"] = "other", 12
    for arguments, message in [
        ((), "different test data"),
        (("bleu:-1", True), "different test data"),
        (("speed:-1%", True), "different beam"),
        (("bleu:0.5",), "Give it a sign"),
    ]:
        with pytest.raises(UsageError, match=message):
            compare(trained, new, *arguments)
    assert compare(trained, new, costs_only=True)[0].header == ["variant", "FLOPs /sent."]


def test_compare_lists_how_runs_differ_and_keeps_to_like_against_like(trained, tmp_path):
    new = edited(trained, tmp_path)
    assert differences(trained, new) == []
    new["settings"]["beam"], new["data"]["tokenizers"][1] = [12], "chars"
    new["environment"]["instruction_set"] = "other"
    for variant in new["variants"]:
        variant["target_tokens"] = "other"
    assert differences(trained, new) == ["target_tokenizer words → chars", "beam 3 → 12"]
    grid, _ = compare(trained, new)
    assert [len(cell) for cell in grid.rows[0][1:3]] == [2, 1]
    for threshold, message in [
        ("speed:-10%", "instruction set"),
        ("perplexity:+1", "different target tokens"),
    ]:
        with pytest.raises(UsageError, match=message):
            compare(trained, new, threshold)
