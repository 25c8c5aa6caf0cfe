import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import os
import sys
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

from s2sbench import UsageError, limits
from s2sbench.data.lines import stream_lines
from s2sbench.data.parallel import read_parallel
from s2sbench.data.readers import read_files, read_pairs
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


def packed(kind, data):
    out = io.BytesIO()
    out.close = lambda: None
    with xopen(out, "wb", format=kind, threads=0) as stream:
        stream.write(data)
    return out.getvalue()


def tarred(text):
    out, entry = io.BytesIO(), tarfile.TarInfo("a.tsv")
    entry.size = len(text.encode())
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(text.encode()))
    return out.getvalue()


def parquet(records):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(records)), out)
    return out.getvalue()


def workbook(**sheets):
    out, book = io.BytesIO(), openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(out)
    return out.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_pairs(folder / name, DataSettings(**settings))


SOURCES, TARGETS = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))
CREDITED = TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: tatoeba.org #1 (A) & #2 (B)\n")
SAME_PAIRS = {
    "clean.tsv": TSV,
    "crlf.txt": TSV.replace("\n", "\r\n"),
    "old-mac.txt": TSV.replace("\n", "\r"),
    "no-last-newline.tsv": TSV[:-1],
    "blank-lines.tsv": "\n" + TSV.replace("\n", "\n \n"),
    "trailing-tabs.tsv": TSV.replace("\n", "\t\t\n"),
    "bom.txt": TSV.encode("utf-8-sig"),
    "decomposed.tsv": unicodedata.normalize("NFD", TSV),
    "gzipped.tsv.gz": gzip.compress(TSV.encode()),
    "fra-eng.zip": zipped({"_about.txt": "About", "fra.txt": "\ufeff" + CREDITED, "__MACOSX/._fra.txt": "x"}),
    "header.tsv": "source\ttarget\n" + TSV,
    "header-above-credits.tsv": "en\tfr\n" + CREDITED,
    "from-a-spreadsheet.tsv": sheet(delimiter="\t"),
    "commas.csv": sheet(),
    "all-quoted.csv": sheet(quoting=csv.QUOTE_ALL),
    "semicolons.csv": sheet([("English", "French"), *PAIRS], delimiter=";"),
    "padded.csv": sheet(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "pairs.tsv.bz2": bz2.compress(TSV.encode()),
    "pairs.tsv.xz": lzma.compress(TSV.encode()),
    "pairs.tsv.zst": packed("zst", TSV.encode()),
    "unpacked-by-a-browser.tsv.gz": TSV,
    "csv-inside.zip": zipped({"data/a.csv.gz": gzip.compress(sheet().encode())}),
    "opus.zip": zipped({"A.en-fr.fr": TARGETS, "A.en-fr.en": SOURCES, "A.en-fr.xml": "<a/>", "README": "x"}),
    "named-sides.zip": zipped({"target.txt": TARGETS, "source.txt": SOURCES}),
    "flat.parquet": parquet({"id": 7, "target": t, "source": s, "image": b"\xff"} for s, t in PAIRS),
    "hub.parquet": parquet({"id": 7, "translation": {"en": s, "fr": t}} for s, t in PAIRS),
    "book.xlsx": workbook(about=[["Read me"]], pairs=[["Title"], [], ["en", "fr"], *PAIRS]),
    "ids.tsv": "".join(f"{100 + 7 * i}\t{s}\t{9000 - i}\t{t}\n" for i, (s, t) in enumerate(PAIRS)),
    "labelled.csv": sheet([("Q", "A", "label"), *((s, t, 0) for s, t in PAIRS)]),
    "question-query.csv": sheet([("question", "query"), *PAIRS]),
    "query-question.csv": sheet([("db", "query", "question"), *(("x", t, s) for s, t in PAIRS)]),
    "query-answer.csv": sheet([("answer", "query"), *((t, s) for s, t in PAIRS)]),
    "indonesian.jsonl": json_lines({"en": s, "id": t} for s, t in PAIRS),
    "first-lacks-a-key.jsonl": json_lines([{"fr": "Non."}, *({"en": s, "fr": t} for s, t in PAIRS)]),
    "arrays.jsonl": json_lines(PAIRS),
    "wrapped.json": json.dumps({"version": 1, "data": [{"en": s, "fr": t} for s, t in PAIRS]}, indent=1),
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
        ("bomb.bz2", bz2.compress(b"a\tb\n" * 300_000), "over the limit of 1,000,000 bytes"),
        ("bomb.zip", zipped({"a.gz": gzip.compress(b"a\tb\n" * 300_000)}), "over the limit"),
        ("bomb.parquet", parquet([{"en": "a" * 1000, "fr": "b"}] * 2000), "over the limit"),
        ("cut.xz", lzma.compress(TSV.encode())[:40], "cannot read"),
        ("cut.parquet", SAME_PAIRS["flat.parquet"][:99], "cannot read .* as Parquet"),
        ("splits.zip", zipped({"train.txt": TSV, "test.txt": TSV}), "2 data files"),
        ("formats.zip", zipped({"a.tsv": TSV, "a.csv": TSV}), "2 data files"),
        ("unequal.zip", zipped({"a.en": "a\nb\n", "a.fr": "a\n"}), "has 2 lines but .* has 1"),
        ("a.tar.gz", tarred(TSV), "is a tar archive"),
        ("word.docx", zipped({"[Content_Types].xml": ""}), "cannot read .* as a workbook"),
        ("noise.bin", bytes(range(256)) * 9, "binary format"),
        ("list.jsonl", '{"source": "a", "target": ["b"]}\n', "line 1: 'target' holds no text"),
        ("half.jsonl", '{"source": "a", "target": "\\ud83d"}\n', "line 1: 'target' holds half"),
        ("empty.tsv", "\n", "is empty"),
        ("bad.jsonl", '{"source": "a", "target": "b"}\n{"source":\n', "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_bad_files_are_refused(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1_000_000)
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_other_encodings_are_refused_until_they_are_named(tmp_path, encoding):
    with pytest.raises(UsageError, match=r"a.tsv, line \d: not UTF-8 text.*--encoding"):
        read(tmp_path, "a.tsv", TSV.encode(encoding))
    assert read(tmp_path, "a.tsv", TSV.encode(encoding), encoding=encoding).pairs == PAIRS


def test_ascii_in_utf_16_is_refused_although_it_is_valid_utf_8(tmp_path):
    with pytest.raises(UsageError, match="UTF-16"):
        read(tmp_path, "a.tsv", "a.\tb.\n".encode("utf-16-le"))


@pytest.mark.parametrize("encoding", ["hex", "klingon"])
def test_an_unknown_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(UsageError, match="unknown --encoding"):
        read(tmp_path, "a.tsv", TSV, encoding=encoding)


def streamed(path, encoding=None):
    with path.open("rb") as file:
        return [line for block in stream_lines(file.fileno(), encoding) for line in block]


@pytest.mark.parametrize("before", [4, 60_000])
def test_one_stray_byte_is_refused_with_its_line_in_a_file_and_in_a_stream(tmp_path, before):
    data = "é.\tà.\n".encode() * before + b"It\x92s.\tx.\n" + TSV.encode()
    with pytest.raises(UsageError, match=f"line {before + 1}: not UTF-8.*mend it.*--encoding"):
        read(tmp_path, "a.tsv", data)
    with pytest.raises(UsageError, match=f"line {before + 1}: not UTF-8.*--encoding"):
        streamed(tmp_path / "a.tsv")


@pytest.mark.parametrize(("written", "named"), [("utf-8-sig", None), ("utf-16", "utf-16")])
def test_a_stream_is_decoded_across_its_blocks(tmp_path, written, named):
    (tmp_path / "in").write_bytes(("한é\n" * 100_000).encode(written))
    assert streamed(tmp_path / "in", named) == ["한é"] * 100_000


def test_a_pipe_can_be_read():
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(TSV.encode()))
    os.close(writer)
    assert read_pairs(Path(f"/dev/fd/{reader}"), DataSettings()).pairs == PAIRS
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("flat.parquet", "pyarrow.parquet", "parquet"), ("book.xlsx", "python_calamine", "xlsx")],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"pip install 's2sbench\[{extra}\]'"):
        read(tmp_path, name, SAME_PAIRS[name])


def test_a_workbook_spells_its_values_and_asks_which_sheet(tmp_path):
    book = workbook(one=PAIRS, two=[("12+3", 15), ("0.1+0.2", 0.3), ("1 May.", datetime.date(2020, 5, 1))])
    with pytest.raises(UsageError, match=r"\['one', 'two'\].*--sheet"):
        read(tmp_path, "a.xlsx", book)
    reading = read(tmp_path, "a.xlsx", book, sheet="two")
    assert reading.pairs == [("12+3", "15"), ("0.1+0.2", "0.3"), ("1 May.", "2020-05-01")]
    assert "3 numbers and dates are read as values" in reading.notes()[0]


@pytest.mark.parametrize(
    "names",
    [
        ("native word", "english word", "source"),
        ("sentence", "translation", "source"),
        ("kannada", "translation", "source"),
        ("instruction", "input", "output"),
        ("comment", "reply", "score"),
        ("en", "id", "score"),
        ("kannada", "target", "source"),
        ("text", "source"),
        ("translation", "english"),
    ],
)
def test_names_that_leave_a_doubt_raise_a_question(tmp_path, names):
    records = [dict(zip(names, (s, t, "list-A")[-len(names) :], strict=True)) for s, t in PAIRS]
    with pytest.raises(UsageError, match=r"which of .* --columns SOURCE,TARGET"):
        read(tmp_path, "a.jsonl", json_lines(records))


@pytest.mark.parametrize(
    "text",
    [
        "writer,title,content,feed.id\n" + "w1,Bridge reopens,The bridge opened.,f1\n" * 3,
        "writer,title,feed\n" + "w1,Bridge reopens,f1\n" * 3,
        "0,1,2\n" + "Go.,Va.,Geh.\n" * 3,
        "A,B,C\n" + "A dog runs.,A chien.,A Hund.\n" * 3,
        "english,igbo,hausa\n" + "dog,nkita,kare\n" * 3,
    ],
)
def test_a_header_is_never_a_pair_because_columns_are_numbered(tmp_path, text):
    with pytest.raises(UsageError, match=r"line 1: is .* a header or a pair"):
        read(tmp_path, "a.csv", text, columns=("3", "2"))
    assert len(read(tmp_path, "a.csv", text, columns=("3", "2"), header=True).pairs) == 3


def test_one_known_name_above_sentences_is_a_header(tmp_path):
    assert read(tmp_path, "a.csv", sheet([("English", "Igbo"), *PAIRS[:2]])).pairs == PAIRS[:2]


@pytest.mark.parametrize("first", ["ab\ta b", "a\ta", "de\td a", "AA\tEY2 a"])
def test_a_lexicon_raises_no_question_about_its_first_row(tmp_path, first):
    text = f"{first}\nabca\ta b k a\nbaba\tb a b a\ncaba\tk a b a\ndada\td a d a\n"
    assert len(read(tmp_path, "a.tsv", text).pairs) == 5


@pytest.mark.parametrize("columns", [(), ("1", "2")])
@pytest.mark.parametrize(
    "text",
    [
        CREDITED.replace("Il a dit", "Il a\tdit"),
        TSV.replace("Il a dit", "Il a\tdit"),
        "en\tfr\t\nLe thé.\tThe\ttea.\n" + TSV,
    ],
)
def test_a_separator_inside_a_text_is_refused(tmp_path, text, columns):
    with pytest.raises(UsageError, match="line 2: 3 columns where the table has 2"):
        read(tmp_path, "a.tsv", text, columns=columns)


@pytest.mark.parametrize(
    "row", ["twelve {0}\t{0}\tcardinal", "{0}\tnumber {0}\tcardinal", "CCO{0}\tC{0}\tCC{0}"]
)
def test_three_columns_without_a_header_raise_a_question(tmp_path, row):
    with pytest.raises(UsageError, match="--columns SOURCE,TARGET") as refusal:
        read(tmp_path, "a.tsv", "".join(row.format(i) + "\n" for i in range(1, 9)), header=False)
    assert "1,2" not in str(refusal.value)


@pytest.mark.parametrize("row", ["walk\twalked\tV;PST\n", "walk\tV;PST\twalked\n"])
def test_the_advice_for_an_inflection_file_keeps_its_tags(tmp_path, row):
    with pytest.raises(UsageError, match="lemma and its tags") as refusal:
        read(tmp_path, "a.tsv", row * 3)
    advised = tuple(str(refusal.value).split()[-1].rstrip(".").split(","))
    assert read(tmp_path, "a.tsv", row * 3, columns=advised).pairs[0] == ("walk V;PST", "walked")


@pytest.mark.parametrize("columns", [("1", "2"), ("0", "1")])
def test_columns_that_pandas_numbered_are_not_mixed_with_positions(tmp_path, columns):
    assert read(tmp_path, "a.csv", sheet([(0, 1), *PAIRS]), columns=columns, header=True).pairs == PAIRS


def test_columns_are_joined_by_name(tmp_path):
    text = "c++,tags,stem\nwalked,V;PST,walk\n"
    assert read(tmp_path, "a.csv", text, columns=("stem+tags", "c++")).pairs == [("walk V;PST", "walked")]


@pytest.mark.parametrize(
    ("name", "settings"),
    [("a.dict", {}), ("lexicon.txt", {}), ("a.txt", {"separator": "space"}), ("a.txt", {"separator": " "})],
)
def test_a_lexicon_with_spaces_keeps_every_phoneme(tmp_path, name, settings):
    text = ";;; a comment\nbat B AE1 T\nbat(2)  B AA1 T # rare\ngo G OW1\n"
    pairs = [("bat", "B AE1 T"), ("bat", "B AA1 T"), ("go", "G OW1")]
    assert read(tmp_path, name, text, **settings).pairs == pairs


def read_both(folder, train, test, **settings):
    (folder / "train.csv").write_text(train, encoding="utf-8")
    (folder / "test.txt").write_text(test, encoding="utf-8")
    return read_files(DataSettings(train=folder / "train.csv", test=folder / "test.txt", **settings))


@pytest.mark.parametrize("columns", [(), ("1", "2"), ("english", "french")])
@pytest.mark.parametrize(
    "test",
    [
        "French,English\nVa.,Go.\n",
        "fr,de,en\nVa.,Geh.,Go.\n",
        '{"translation": {"fr": "Va.", "en": "Go."}}\n',
    ],
)
def test_later_files_are_matched_to_the_training_file_by_name(tmp_path, test, columns):
    readings = read_both(tmp_path, sheet([("english", "french"), *PAIRS]), test, columns=columns)
    assert (readings["train"].pairs, readings["test"].pairs) == (PAIRS, [("Go.", "Va.")])


@pytest.mark.parametrize(
    ("header", "test"), [(("en", "fr"), "fr,de\nVa.,Geh.\n"), (("target", "source"), "Va.,Go.\n")]
)
def test_a_later_file_that_cannot_be_matched_is_refused(tmp_path, header, test):
    with pytest.raises(UsageError, match=r"test.txt, line 1: .*Give this file a header"):
        read_both(tmp_path, sheet([header, *PAIRS]), test)


sentences = st.text("ab é한中\"',;|\\#=\u2028\r", min_size=1, max_size=8).map(lambda text: f"{text.strip()}.")
corpora = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=8)


@given(corpora, st.sampled_from([",", ";"]), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_any_pairs_survive_a_csv_writer(tmp_path_factory, pairs, separator, quoting):
    text = sheet([("source", "target"), *pairs], delimiter=separator, quoting=quoting)
    assert read(tmp_path_factory.mktemp("csv"), "a.csv", text).pairs == pairs


@given(st.lists(st.text('a", ', max_size=9).map(lambda text: f"a{text}."), min_size=2, max_size=2))
def test_spaces_beside_quotation_marks_and_commas_stay_in_their_cell(tmp_path_factory, pair):
    text = sheet([("source", "target"), pair])
    assert read(tmp_path_factory.mktemp("csv"), "a.csv", text).pairs == [tuple(pair)]


@given(corpora)
def test_any_pairs_survive_tabs_and_json(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("text")
    assert read(folder, "a.tsv", "".join(f"{s}\t{t}\n" for s, t in pairs)).pairs == pairs
    assert read(folder, "a.jsonl", json_lines({"input": s, "output": t} for s, t in pairs)).pairs == pairs
