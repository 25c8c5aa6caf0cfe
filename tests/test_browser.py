"""report.html in a real browser."""

import itertools
import json
import random
import shutil

import pytest
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU

from s2sbench import Results
from s2sbench.store.attention import write_attention
from tests import browser as chromium
from tests.pages import FIXTURES, page_of, results_with

pytestmark = pytest.mark.skipif(not chromium.PROGRAM, reason="needs Chromium")
HOSTILE = '</script><img src=x onerror="window.hit=1"><!-- $x_$ &amp; {{ 1 }}'
CELLS = "Array.from(e.children, cell => cell.textContent)"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium.started(tmp_path_factory.mktemp("profile")) as started:
        yield started


def column(part, side, selector):
    return f"#{part} > :nth-child({side + 1}) {selector}"


def show_all(browser):
    browser.evaluate("for (let e; (e = document.querySelector('.more:not([hidden])')); ) e.click()")


def test_any_two_rows_agree_with_rapidfuzz_and_sacrebleu(browser, tmp_path):
    rng, words = random.Random(0), list("abcdefg")
    references = [
        [rng.choices(words, k=rng.randint(1, 7)) for _ in range(rng.randint(1, 2))] for _ in range(40)
    ]

    def seed():
        return [
            [w for old in r[-1] for w in rng.choice([[old]] * 3 + [[], [rng.choice(words)], [old, "z"]])]
            for r in references
        ]

    outputs = {"one": [seed(), seed()], "two": [seed()], "three": [seed(), seed(), seed()]}
    texts = {name: [[*map(" ".join, lines)] for lines in seeds] for name, seeds in outputs.items()}
    joined = [[*map(" ".join, each)] for each in references]
    browser.open(page_of(results_with(tmp_path, [f"s{i}" for i in range(40)], joined, texts)))

    def match(name, line):
        nearest = [
            max(Levenshtein.normalized_similarity(s[line], r) for r in references[line])
            for s in outputs[name]
        ]
        return sum(nearest) / len(nearest)

    bleu = BLEU(tokenize="none", references=list(itertools.zip_longest(*joined)))
    for (i, first), (j, second) in itertools.permutations(enumerate(outputs), 2):
        browser.choose(first=i, second=j, order=i + 1)
        show_all(browser)
        leads = [round(match(first, line) - match(second, line), 9) for line in range(40)]
        for side, sign in enumerate([1, -1]):
            shown = [int(text[1:]) for text in browser.each(column("sentences", side, ".source .text"))]
            assert sorted(shown) == [line for line in range(40) if sign * leads[line] > 0]
            assert [abs(leads[line]) for line in shown] == sorted(
                (abs(leads[n]) for n in shown), reverse=True
            )
        right = browser.evaluate(
            f"""unpack(byId("outputs").textContent).then(data => {{
              const contest = new Contest([data.rows[{i}].columns, data.rows[{j}].columns], "words", {i + 1});
              data.sentences.forEach(sentence => contest.count(sentence));
              return sum([...contest.tallies[0].right.values()]);
            }})"""
        )
        counts = [bleu.corpus_score(lines, None).counts[i] for lines in texts[first]]
        assert right == pytest.approx(sum(counts) / len(counts))


def test_edits_are_the_fewest_and_turn_the_reference_into_the_output(browser, tmp_path):
    browser.open(page_of(results_with(tmp_path, ["s"], ["a"], {"alone": [["b"]]})))
    rng = random.Random(1)
    pairs = [[rng.choices("abc", k=rng.randint(0, 9)) for _ in "ro"] for _ in range(500)]
    found = browser.evaluate(f"{json.dumps(pairs)}.map(pair => align(...pair))")
    for (reference, output), edits in zip(pairs, found, strict=True):
        assert len(edits) == Levenshtein.distance(reference, output)
        for kind, i, j in reversed(edits):
            reference[i : i + (kind != "added")] = output[j : j + (kind != "missing")]
        assert reference == output

    # The quick way to graphemes, against the browser's own: every character that it takes, in context.
    unlike = browser.evaluate(
        """Array.from({length: 0x10000}, (_, code) => String.fromCharCode(code))
           .filter(c => SIMPLE.test(c)).map(c => `${c}a${c}${c}น${c}\u0e49한${c}`)
           .filter(text => graphemes(text).join("|") !== segments(graphemeSegmenter, text).join("|"))"""
    )
    assert unlike == []


def test_marks_ngrams_and_mistakes(browser, tmp_path):
    references = ["the cat sat, then left.", "a cat ran", "no cat here", "same"]
    old = ["the dog sat then left now.", "a dog ran", "no cat here", "same"]
    new = ["the cat sat, then left.", "a cat ran", "no cat there", "same"]
    browser.open(page_of(results_with(tmp_path, list("wxyz"), references, {"old": [old], "new": [new]})))
    assert browser.each(".controls select", "e.selectedOptions[0].text") == ["new", "old", "words", "1-grams"]
    assert browser.each("#summary tbody tr", CELLS)[0] == ["sentences won (1 tie)", "2", "1"]
    assert browser.each(column("sentences", 0, ".source .text")) == ["w", "x"]
    assert browser.each(column("sentences", 0, ".output mark")) == ["dog", "now", "dog"]
    assert browser.each(column("sentences", 0, ".reference mark")) == ["cat", ",", "cat"]
    assert browser.each(column("sentences", 0, ".gap"), "e.previousSibling.textContent") == [" sat"]
    assert browser.each(column("ngrams", 0, "tbody tr"), CELLS) == [
        ["cat", "3", "1", "3"],
        [",", "1", "0", "1"],
    ]
    assert browser.each(column("ngrams", 1, "tbody tr"), CELLS) == [["here", "0", "1", "1"]]
    assert browser.each(column("mistakes", 1, "tbody tr"), CELLS) == [
        ["cat → dog", "0", "2"],
        [", → nothing", "0", "1"],
        ["nothing → now", "0", "1"],
    ]
    browser.click(column("mistakes", 0, ".link"))
    assert browser.each("#sentences .source .text") == ["y"]
    browser.choose(search="RAN")
    assert browser.each("#sentences .source .text") == ["x"]
    assert browser.each("#attention-part", "e.hidden") == [True]


@pytest.mark.parametrize(
    ("reference", "output", "unit", "marks"),
    [
        ("ฉันดื่มน้ำที่บ้าน", "ฉันดื่มนำทีบ้าน", "characters", ["นำที"]),  # Only two tone marks are lost.
        ("ฉันดื่มน้ำที่บ้าน", "ฉันดื่มนมที่บ้าน", "words", ["นม"]),
        ("나는 학교에 갑니다", "나는 학교에 갔습니다", "characters", ["갔습"]),
        ("나는 학교에 갑니다", "나는 학교에 갔습니다", "words", ["갔습니다"]),
        (
            "가나다라 👩‍👩‍👧",
            "\u1100\u1161\u11a8나다라 👩‍👩‍👦",
            "characters",
            ["\u1100\u1161\u11a8", "👩‍👩‍👦"],
        ),
    ],
    ids=["Thai", "Thai words", "Korean", "Korean words", "jamo and emoji"],
)
def test_marks_keep_graphemes_whole(browser, tmp_path, reference, output, unit, marks):
    browser.open(page_of(results_with(tmp_path, ["s"], [reference], {"a": [[output]], "b": [[reference]]})))
    browser.choose(unit=unit)
    assert browser.each(".output mark") == marks
    assert browser.each(".output .text") == [reference, output]


def test_text_stays_text_and_the_page_asks_for_nothing(browser, tmp_path):
    outputs = {HOSTILE: [["__proto__ \u202eevil"]], "_other": [[HOSTILE]]}
    results = results_with(tmp_path, [HOSTILE], [HOSTILE], outputs)
    attended = {"line": 0, "source": [HOSTILE, "b"], "output": ["\u0e49<b>"], "weights": [[80, 20]]}
    write_attention(tmp_path / "row-0/seed-0/hypotheses.txt", {"maps": [attended], "error": ""})
    browser.open(page := page_of(results), width=380)
    assert browser.each(".card .text") == [HOSTILE] * 3 + ["__proto__ \\u202eevil"]
    assert browser.each("#second option") == [HOSTILE, "_other"]
    assert browser.each(".map th") == ["", HOSTILE.replace(" ", "␣"), "b", "◌\u0e49<b>"]
    assert browser.each(".map td", "e.style.backgroundColor") == [
        f"rgba(8, 69, 148, {a})" for a in (0.8, 0.2)
    ]
    assert browser.each("#wins img, #wins b") == []
    assert set(browser.each("img", "e.naturalWidth > 0")) == {True}
    assert browser.evaluate("document.documentElement.scrollWidth") == 380
    assert (browser.requests(), browser.complaints()) == ([page.as_uri()], [])


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_stored_runs_show_where_they_win(browser, tmp_path, name):
    results = Results.read(shutil.copytree(FIXTURES / name, tmp_path / name))
    browser.open(page_of(results))
    assert browser.each("#first option") == [variant["name"] for variant in results.variants]
    assert browser.each(".card")
    assert browser.complaints() == []


@pytest.mark.parametrize(
    ("count", "odd"), [(10, "bidirectional+bahdanau+" * 5), (30, "_한국어 모델 $1$")], ids=["10", "30"]
)
def test_legends_lie_below_the_data_and_within_the_picture(browser, tmp_path, count, odd):
    names = [odd, *(f"reverse+hidden={size}" for size in range(1, count))]
    results = results_with(tmp_path, ["s"], ["a"], {name: [["a"]] for name in names})
    results.variants[0]["by_length"][0]["score"] += 0.1
    page_of(results)
    for name in ("loss", "flops", "length"):
        browser.open(tmp_path / f"plots/{name}.svg")
        (legend,) = browser.each("#legend_1", "e.getBoundingClientRect().toJSON()")
        (whole,) = browser.each("svg", "e.getBoundingClientRect().toJSON()")
        assert max(browser.each("[id^=axes_]", "e.getBoundingClientRect().bottom")) <= legend["top"], name
        assert 0 <= legend["left"] < legend["right"] <= whole["right"], name
        assert legend["bottom"] <= whole["bottom"], name
        looks = browser.each("#legend_1 use", "[e.href.baseVal, e.style.fill]")
        assert len(set(map(tuple, looks))) == count
        assert len({colour for _, colour in looks}) == 10
