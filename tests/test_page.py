"""What report.html is made from: the packed outputs, the plots, the buckets and the attention maps."""

import itertools
import random
import shutil

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from scipy import stats

from s2sbench import Results, compare
from s2sbench.data.vocabulary import BOS
from s2sbench.measure.attention import attention_maps, chosen_lines
from s2sbench.measure.buckets import buckets
from s2sbench.report import outputs
from s2sbench.report.canvas import COLOURS
from s2sbench.report.plots import draw_plots
from s2sbench.store.attention import read_attention
from s2sbench.store.references import read_stored_lines
from tests import support
from tests.pages import FIXTURES, page_of, results_with, unpack, unpacked


def columns(data):
    return [list(c) for c in zip(*([s[3][pick] for pick in s[4]] for s in data["sentences"]), strict=True)]


def test_the_page_holds_every_seed_and_ensemble(trained):
    data = unpacked(trained.folder / "report.html")
    assert [(row["name"], row["seeds"]) for row in data["rows"][:2]] == [("baseline", 2), ("baseline ×2", 1)]
    stored = [trained.folder / f"baseline/{name}/hypotheses.txt" for name in ("seed-0", "seed-1", "ensemble")]
    assert columns(data)[:3] == list(map(read_stored_lines, stored))


def test_a_large_run_gives_up_seeds_and_then_sentences(tmp_path, monkeypatch):
    rng = random.Random(0)
    texts = [[rng.randbytes(10).hex() for _ in range(1000)] for _ in range(8)]
    results = results_with(tmp_path, texts[0], texts[1], {"a": texts[2:5], "b": texts[5:]})
    assert outputs.pack_outputs(results).notes == []
    for limit, note in (80_000, "only each row's first seed"), (20_000, "of the 1,000 sentences, drawn at"):
        monkeypatch.setattr(outputs, "MOST_PACKED", limit)
        packed, notes = outputs.pack_outputs(results)
        assert note in notes[-1]
        assert len(packed) * 3 / 4 < 1.1 * limit
    data = unpacked(page_of(results))
    assert columns(data) == [[lines[s[0]] for s in data["sentences"]] for lines in (texts[2], texts[5])]
    assert data["sentences"][-1][0] > 900


@pytest.mark.parametrize(
    ("reference", "unit"),
    [
        ("A cat sat.", "words"),
        ("1961-12-31", "characters"),
        ("나는 학교에 갑니다", "characters"),
        ("น้ำ", "characters"),
        ("คุณครูดื่มน้ำที่บ้านตอนกลางคืน", "words"),
    ],
)
def test_differences_are_first_marked_in_what_suits_the_text(tmp_path, reference, unit):
    packed = outputs.pack_outputs(results_with(tmp_path, ["s"], [reference], {"a": [["b"]]})).packed
    assert unpack(packed)["unit"] == unit


def test_other_systems_stand_beside_a_run_that_was_judged_by_another_metric(tmp_path):
    run = Results.read(FIXTURES / "format-2")
    theirs = run.folder / "mine/seed-1/hypotheses.txt"
    compare(run, outputs={"theirs": theirs}, metric="chrf", out=tmp_path / "mixed")
    assert columns(unpacked(tmp_path / "mixed/report.html"))[-1] == read_stored_lines(theirs)
    plots = {path.stem: path.read_text("utf-8") for path in tmp_path.glob("mixed/plots/*")}
    assert {name for name, svg in plots.items() if "theirs" in svg} == {"length"}
    assert plots.keys() == {"length", "loss", "token_accuracy", "flops", "speed"}

    compare(outputs={"a": theirs, "b": theirs}, references=theirs, out=tmp_path / "alone")
    assert len(unpacked(tmp_path / "alone/report.html")["rows"]) == 2
    assert "occur in training" not in (tmp_path / "alone/report.html").read_text("utf-8")


def test_lost_files_cost_only_their_part(tmp_path):
    rows = {name: [["a@@ b c", "d"]] for name in ("kept", "lost", "short")}
    results = results_with(tmp_path, ["s", "t"], ["a@@ b c", "d"], rows)
    (tmp_path / "row-0/seed-0/attention.json").write_text("{")
    (tmp_path / "row-1/seed-0/hypotheses.txt").unlink()
    (tmp_path / "row-2/seed-0/hypotheses.txt").write_text("a\n")
    page = page_of(results)
    assert columns(unpacked(page)) == [["ab c", "d"]]
    for note in ("kept has no attention maps", "lost is left out", "has 1 lines for 2 sources"):
        assert note in page.read_text("utf-8")
    (tmp_path / "test.reference.txt").unlink()
    assert "The outputs cannot be shown" in page_of(results).read_text("utf-8")


def test_plots_that_say_nothing_are_left_out(tmp_path):
    results = Results.read(shutil.copytree(FIXTURES / "format-2", tmp_path / "run"))
    for variant in results.variants:
        variant["by_rarity"] = [{"low": n, "high": n, "sentences": 1234, "score": 1 / n} for n in (5, 500)]
    page_of(results)
    assert "n = 1,234" in (results.folder / "plots/rarity.svg").read_text("utf-8")
    assert all(
        f"{kind} loss" in draw_plots(results)["loss"].svg.decode() for kind in ("training", "validation")
    )

    del results.variants[1:], results.comparisons[:], results.variants[0]["by_length"][1:]
    results.variants[0]["by_rarity"][1] |= {"low": 9, "high": 9}  # As for digits.
    page_of(results)
    left = {path.stem for path in results.folder.glob("plots/*")}
    assert "loss" in left
    assert not left & {"rarity", "length", "flops", "speed"}


def test_ten_colours_are_far_apart():
    assert (
        min(np.linalg.norm(np.subtract(*map(to_rgb, pair))) for pair in itertools.combinations(COLOURS, 2))
        > 0.2
    )


def test_a_buckets_interval_is_that_of_its_own_sentences():
    rng = np.random.default_rng(0)
    lengths = np.repeat([1, 2, 3], [60, 90, 50])
    right = (rng.random(200) < 1 / (1 + lengths)).astype(float)
    found = buckets("exact_match", lengths, [np.stack([right, np.ones(200)], 1)])
    assert [bucket["sentences"] for bucket in found] == [60, 90, 50]
    for bucket in found:
        own = right[lengths == bucket["low"]]
        interval = bucket["interval"]
        assert bucket["score"] == pytest.approx(own.mean())
        assert (interval["low"], interval["high"]) == pytest.approx(
            stats.ttest_1samp(own, 0).confidence_interval()
        )
    assert "interval" not in buckets("exact_match", [4], [np.ones((1, 2))])[0]


@pytest.mark.parametrize(
    "variant", ["luong", "reverse+bahdanau", "pointer", "monotonic", "transformer-decoder"]
)
def test_a_map_holds_the_weights_of_each_step_of_decoding(variant):
    member = support.random_member(variant, embed=8, hidden=8)
    (found,) = attention_maps(member, ["w4 new w9"], ["w5 w6"])["maps"]
    order = -1 if "reverse" in variant else 1
    assert (found["source"], found["output"]) == (["w4", "new", "w9"][::order], ["w5", "w6", "⟨end⟩"])
    state, constants = member.module.start(torch.tensor([[4, 1, 9][::order]]), torch.tensor([3]))
    for token, weights in zip([BOS, 5, 6], found["weights"], strict=True):
        step = member.module.decoder.attention(torch.tensor([[token]]), state, constants)
        assert weights == pytest.approx((100 * step[0, 0]).tolist(), abs=0.501)
        _, state = member.module.decoder(torch.tensor([[token]]), state, constants)


def test_maps_are_few_small_and_never_fail_a_row(monkeypatch):
    assert attention_maps(support.random_member(), ["w4"], ["w5"]) is None
    assert chosen_lines(["x" * length for length in range(200, 0, -1)]) == list(range(194, 120, -10))
    member = support.random_member("luong")
    (found,) = attention_maps(member, ["", "w4 " * 150], ["", "w5 " * 150])["maps"]
    assert np.shape(found["weights"]) == (len(found["output"]), len(found["source"])) == (100, 100)
    monkeypatch.setattr(type(member.module.decoder), "attention", lambda *_: torch.zeros(2))
    assert "must return finite weights" in attention_maps(member, ["w4"], ["w5"])["error"]


def test_a_run_stores_maps_of_its_own_outputs(pairs_file, tmp_path):
    results = support.run(pairs_file, tmp_path, variants="baseline,luong", epochs=1)
    path = tmp_path / results.variant("luong")["seeds"][0]["hypotheses"]
    for each in read_attention(path)["maps"]:
        assert " ".join(each["output"][:-1]) == read_stored_lines(path)[each["line"]]
    assert [len(row["maps"]) for row in unpacked(tmp_path / "report.html")["rows"]] == [0, 8]
    assert all("interval" in bucket for bucket in results.variant("luong")["by_length"])
