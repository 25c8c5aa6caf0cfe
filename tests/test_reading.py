import csv
import gzip
import io
import json
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2sbench import UsageError, limits
from s2sbench.data.readers import read_pairs, read_parallel
from s2sbench.settings import DataSettings

PAIRS = [
    ("Hello, you.", "Salut, toi."),
    ('He said "no".', "Il a dit « non »."),
    ('"Wait', "Attends ; déjà là ?"),
    ("NA", "null"),
    ("<unk> <pad>", "Où est le café crème, s'il vous plaît ?"),
    ("007", "1.50"),
]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


def sheet(rows=PAIRS, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return out.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_pairs(folder / name, DataSettings(**settings))


CREDITED = TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: tatoeba.org #1 (A) & #2 (B)\n")
SAME_PAIRS = {
    "clean.tsv": TSV,
    "crlf.txt": TSV.replace("\n", "\r\n"),
    "old-mac.txt": TSV.replace("\n", "\r"),
    "no-last-newline.tsv": TSV[:-1],
    "blank-lines.tsv": "\n" + TSV.replace("\n", "\n \n"),
    "trailing-tabs.tsv": TSV.replace("\n", "\t\t\n"),
    "bom.txt": TSV.encode("utf-8-sig"),
    "utf16.txt": TSV.encode("utf-16"),
    "decomposed.tsv": unicodedata.normalize("NFD", TSV),
    "gzipped.tsv.gz": gzip.compress(TSV.encode()),
    "fra-eng.zip": zipped({"_about.txt": "About", "fra.txt": "\ufeff" + CREDITED, "__MACOSX/._fra.txt": "x"}),
    "header.tsv": "source\ttarget\n" + TSV,
    "from-a-spreadsheet.tsv": sheet(delimiter="\t"),
    "commas.csv": sheet(),
    "all-quoted.csv": sheet(quoting=csv.QUOTE_ALL),
    "windows.csv": sheet([("English", "French"), *PAIRS], delimiter=";").encode("cp1252"),
    "hint.csv": "sep=;\n" + sheet(delimiter=";"),
    "title.csv": sheet([("My phrases", ""), ("", ""), ("en", "fr"), *PAIRS, ("", "")]),
    "reordered.csv": sheet(
        [("id", "Target text", "Source text"), *((i, t, s) for i, (s, t) in enumerate(PAIRS))]
    ),
    "remarks.csv": sheet([("English", "Remarks", "French"), *((s, "easy", t) for s, t in PAIRS)]),
    "array.json": json.dumps([{"en": s, "fr": t} for s, t in PAIRS], indent=2),
    "numbered.csv": sheet([(i, *pair) for i, pair in enumerate(PAIRS, 1)]),
    "flat.jsonl": json_lines({"id": 3, "target": t, "source": s} for s, t in PAIRS),
    "hub.jsonl": json_lines({"id": "1", "translation": {"en": s, "fr": t}} for s, t in PAIRS),
}


@pytest.mark.parametrize("name", SAME_PAIRS)
def test_files_as_people_save_them_give_the_same_pairs(tmp_path, name):
    assert read(tmp_path, name, SAME_PAIRS[name]).pairs == PAIRS


def test_a_separator_and_columns_of_the_users_choice(tmp_path):
    text = "".join(f"x => {target} => {source}\n" for source, target in PAIRS)
    assert read(tmp_path, "a.txt", text, separator=" => ", columns=("3", "2")).pairs == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "message", "settings", "first"),
    [
        ("a.tsv", "a .\tb .\tc .\n" * 3, "line 1.*--columns", {"columns": ("1", "3")}, ("a .", "c .")),
        (
            "a.tsv",
            "a .\tb .\n" * 3 + "a\tb\tc\n",
            "line 4.*--columns",
            {"columns": ("1", "2")},
            ("a .", "b ."),
        ),
        ("a.csv", "en,fr,de\na.,b.,c.\n", "line 1.*--columns", {"columns": ("de", "en")}, ("c.", "a.")),
        ("a.csv", "sum,total\n1+1,2\n1+2,3\n2+2,4\n", "line 1.*--header", {"header": True}, ("1+1", "2")),
        ("a.csv", "1,5;2,5\n3,5;4,5\n", "line 1.*--separator", {"separator": ";"}, ("1,5", "2,5")),
        ("a.txt", "a b\nc d\n", "line 1.*--separator", {"separator": " "}, ("a", "b")),
        ("a.csv", 'a.,b.\nc.,d.\n"e,f\ng,h\n', "line 3.*--no-quoting", {"quoting": False}, ("a.", "b.")),
        (
            "a.jsonl",
            '{"a": "x", "b": "y", "c": 1.50}\n',
            "line 1.*--columns",
            {"columns": ("a", "c")},
            ("x", "1.50"),
        ),
    ],
)
def test_an_ambiguous_file_names_the_line_and_the_flag_that_settles_it(
    tmp_path, name, text, message, settings, first
):
    with pytest.raises(UsageError, match=f"{name}, {message}"):
        read(tmp_path, name, text)
    assert read(tmp_path, name, text, **settings).pairs[0] == first


def test_ascii_is_never_taken_for_an_escape_code(tmp_path):
    assert read(tmp_path, "a.tsv", "+AGEAYg-\t~{<:Ky~}\n" * 3).pairs == [("+AGEAYg-", "~{<:Ky~}")] * 3


def test_every_skipped_line_is_counted(tmp_path):
    reading = read(tmp_path, "a.tsv", "Title\nsource\ttarget\na.\tb.\n\nc.\t\n\td.\ne.\tf.\n")
    assert reading.pairs == [("a.", "b."), ("e.", "f.")]
    assert reading.skipped == {
        "above the table": [1],
        "header": [2],
        "empty": [4],
        "no target": [5],
        "no source": [6],
    }
    assert "a.tsv: skipped 1 (no target), at line 5" in reading.notes()


def test_quotation_marks_in_a_tsv_file_swallow_nothing(tmp_path):
    pairs = [('"One', "Un."), ("Two.", "Deux."), ('Three"', "Trois."), ('"Four."', '"Quatre."')]
    assert read(tmp_path, "a.tsv", "".join(f"{s}\t{t}\n" for s, t in pairs)).pairs == pairs


@pytest.mark.parametrize("character", ["\u2028", "\x85", "\f", "\r"])
def test_only_a_line_feed_ends_a_line(tmp_path, character):
    (tmp_path / "s").write_text(f"one{character}more\ntwo\n", encoding="utf-8", newline="")
    (tmp_path / "t").write_text("un\ndeux\n\n")
    assert read_parallel(tmp_path / "s", tmp_path / "t").pairs == [
        (f"one{character}more", "un"),
        ("two", "deux"),
    ]


def test_unequal_parallel_files_are_refused_with_both_counts(tmp_path):
    (tmp_path / "s").write_text("a\nb\nc\n")
    (tmp_path / "t").write_text("a\nb\n")
    with pytest.raises(UsageError, match=r"has 3 lines but .* has 2"):
        read_parallel(tmp_path / "s", tmp_path / "t")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("long.tsv", "a\tb\n" + "x" * 100_001 + "\ty\n", "line 2: over the limit"),
        ("bomb.gz", gzip.compress(b"a\tb\n" * 300_000), "over the limit of 1,000,000 bytes"),
        ("cut.gz", gzip.compress(TSV.encode())[:40], "cannot read"),
        ("two.zip", zipped({"a.txt": TSV, "b.txt": TSV}), "2 data files"),
        ("book.xlsx", zipped({"[Content_Types].xml": ""}), "Save it as CSV"),
        ("noise.bin", bytes(range(256)) * 9, "does not look like text"),
        ("empty.tsv", "\n", "is empty"),
        ("bad.jsonl", '{"source": "a", "target": "b"}\n{"source":\n', "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_bad_files_are_refused(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1_000_000)
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, content)


sentences = st.text("ab é한中\"',;|\\#=\u2028\r", min_size=1, max_size=8).map(lambda text: f"{text.strip()}.")
corpora = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=8)


@given(corpora, st.sampled_from([",", ";"]), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_any_pairs_survive_a_csv_writer(tmp_path_factory, pairs, separator, quoting):
    text = sheet([("source", "target"), *pairs], delimiter=separator, quoting=quoting)
    assert read(tmp_path_factory.mktemp("csv"), "a.csv", text, encoding="utf-8").pairs == pairs


@given(corpora)
def test_any_pairs_survive_tabs_and_json(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("text")
    assert read(folder, "a.tsv", "".join(f"{s}\t{t}\n" for s, t in pairs)).pairs == pairs
    assert read(folder, "a.jsonl", json_lines({"input": s, "output": t} for s, t in pairs)).pairs == pairs
