import json
import random
import re
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2sbench import UsageError, limits
from s2sbench.data import corpus, downloads, generated, splits
from s2sbench.data.batches import Sentences, epoch_batches
from s2sbench.data.tasks import SUITES, TASKS
from s2sbench.data.tokenizers import Characters, Jamo, SentencePiece, Tagged, Tutorial, Words
from s2sbench.data.vocabulary import UNK, Vocabulary
from s2sbench.settings import DataSettings, build
from s2sbench.settings import given as checked

NUMBERED = [(f"Source {i}.", f"Target {i}.") for i in range(40)]


def load(**settings):
    settings = checked(settings)
    return corpus.load_corpus(build(DataSettings, settings, corpus.defaults(settings)))


def written(folder, pairs):
    (folder / "pairs.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    return folder / "pairs.tsv"


@pytest.mark.parametrize("tokenizer", [Words(), Characters(), Jamo(), Tagged()])
@given(st.text("abA;1 \t\n.,'«»-?。한िे_", max_size=14))
def test_tokenizers_are_reversible(tokenizer, text):
    assert tokenizer.join(tokenizer.split(text)) == " ".join(text.split())


@given(st.lists(st.text("ab \t.,'-", max_size=9), max_size=5))
def test_counting_words_equals_splitting_each_text(texts):
    split = Counter(token for text in texts for token in Words().split(text))
    assert list(Words().count(texts).items()) == list(split.items())


def test_words_are_split_from_punctuation():
    assert [token.strip() for token in Words().split("Hi, l'été (2) नमस्ते!")] == [
        "Hi",
        ",",
        "l",
        "'",
        "été",
        "(",
        "2",
        ")",
        "नमस्ते",
        "!",
    ]


@given(st.text("Aaéœç .!?,¿'1\u00a0\u202f", max_size=14))
def test_the_tutorial_tokenizer_is_the_tutorials_on_latin_text(text):
    bare = "".join(c for c in unicodedata.normalize("NFD", text.lower()) if unicodedata.category(c) != "Mn")
    assert Tutorial().split(text) == re.sub(r"[^a-z!.?]+", " ", re.sub(r"([?.!,¿])", r" \1", bare)).split()


def test_cleaning_keeps_users_characters(tmp_path):
    pairs = [(f"Déjà vu {i}.", f"안녕 你好 Мой {i}.") for i in range(20)]
    assert sorted(
        pair for split in load(train=written(tmp_path, pairs)).splits.values() for pair in split
    ) == sorted(pairs)
    assert Tutorial().clean("안녕 你好 Мой, Déjà!") == "안녕 你好 мой deja !"


def test_markers_are_ordinary_text():
    vocabulary = Vocabulary.build(Words(), ["NA null <unk> <pad>"])
    assert min(vocabulary.encode("<pad> NA <unk> null")) > 3
    assert vocabulary.decode(vocabulary.encode("<pad> NA <unk> null")) == "<pad> NA <unk> null"
    assert vocabulary.encode("other") == [UNK]


def made_up(alphabet, words, vocabulary, count=1500):
    rng = random.Random(0)
    known = ["".join(rng.choices(alphabet, k=rng.randint(2, 6))) for _ in range(vocabulary)]
    return [" ".join(rng.choices(known, k=words)) for _ in range(count)]


@pytest.mark.parametrize(
    ("targets", "tokenizer", "metric"),
    [
        (made_up("abcdefg", 6, 300), "words", "bleu"),
        (made_up("abcdefg", 6, 9000), "sentencepiece", "bleu"),
        (made_up("가나다라마바사", 4, 9000), "chars", "chrf"),
        (made_up("天地玄黄宇宙洪荒", 1, 9000), "chars", "chrf"),
        (made_up("abcdefg", 1, 9000), "chars", "exact_match"),
        (made_up("0123456789", 1, 50), "chars", "exact_match"),
        (made_up("ABC", 5, 30), "words", "exact_match"),
        (made_up("กขคงจฉชซ", 1, 9000), "chars", "chrf"),
        (made_up("ກຂຄງຈຊຍດ", 1, 40), "chars", "chrf"),
        ([text.replace(" ", "(=O)") for text in made_up("CNO", 4, 30)], "chars", "exact_match"),
        (made_up("abcdefg", 3, 300), "words", "chrf"),
        ([f"see ( {text} )" for text in made_up("abcdefg", 4, 300)], "words", "exact_match"),
        (
            ["SELECT {} FROM {} JOIN {}".format(*t.split()) for t in made_up("abcde", 3, 400)],
            "words",
            "exact_match",
        ),
        ([f"It (yes) is {text}." for text in made_up("abcdefg", 4, 300)], "words", "bleu"),
        ([f"{text}@@ s ." for text in made_up("abcdefg", 6, 9000)], "spaces", "bleu"),
        ([f"▁{text.replace(' ', ' s ▁')}" for text in made_up("abcdefg", 6, 9000)], "spaces", "bleu"),
    ],
)
def test_the_tokenizer_and_the_metric_suit_the_text(tmp_path, targets, tokenizer, metric):
    loaded = load(train=written(tmp_path, [(f"{i}.", target) for i, target in enumerate(targets)]))
    assert (loaded.target.tokenizer.name, loaded.suggested_settings()["metric"]) == (tokenizer, metric)
    assert any(note.startswith(f"target tokenizer: {tokenizer}, since") for note in loaded.notes)
    assert all(loaded.target.decode(loaded.target.encode(text)) == text for _, text in loaded.splits["train"])


def test_the_papers_recipe_keeps_to_words(tmp_path):
    path = written(tmp_path, [(f"{text}.", text) for text in made_up("abcdefg", 6, 9000)])
    assert load(train=path, recipe="sutskever").describe()["tokenizers"] == ["words", "words"]


def test_a_damaged_sentencepiece_model_is_refused():
    with pytest.raises(UsageError, match="damaged"):
        SentencePiece(b"nonsense")


def test_each_source_stays_on_one_side_unless_the_split_is_random(tmp_path):
    path = written(tmp_path, [(f"s{i % 200}.", f"t{i}.") for i in range(1000)])
    sides = [{source for source, _ in pairs} for pairs in load(train=path).splits.values()]
    assert [len(side) for side in sides] == [180, 10, 10]
    assert len(set.union(*sides)) == 200
    by_pair = load(train=path, split="random").splits
    assert [len(pairs) for pairs in by_pair.values()] == [900, 50, 50]
    assert {source for source, _ in by_pair["test"]} <= {source for source, _ in by_pair["train"]}


def test_swap_max_pairs_and_vocabulary_limits(tmp_path):
    path = written(tmp_path, [(f"s x{i}", f"t t y{i}") for i in range(100)])
    spaces = {"source_tokenizer": "spaces", "target_tokenizer": "spaces"}
    loaded = load(train=path, swap=True, max_pairs=40, source_vocabulary=3, min_count=1, **spaces)
    assert sum(map(len, loaded.splits.values())) == 40
    assert (loaded.source.tokens[0], len(loaded.source)) == ("t", 7)
    assert load(train=path, min_count=2, **spaces).source.tokens == ["s"]


def test_too_many_tokens_for_a_vocabulary_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "VOCABULARY", 5)
    with pytest.raises(UsageError, match="over the limit of 5"):
        load(train=written(tmp_path, NUMBERED), source_tokenizer="spaces")


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(("split", "tokens"), [("train", 2049), ("valid", 16_385), ("test", 16_385)])
def test_an_overlong_line_in_any_split_is_refused_with_its_place(tmp_path, split, tokens, side):
    pair = ["b.", "b."]
    pair[side] = "a " * tokens
    (tmp_path / "long.tsv").write_text("a.\tb.\n\n" + "\t".join(pair) + "\nc.\td.\ne.\tf.\n")
    files = {"train": written(tmp_path, NUMBERED), split: tmp_path / "long.tsv"}
    with pytest.raises(UsageError, match=f"long.tsv, line 3: the .* has {tokens:,} tokens, over the limit"):
        load(**files, source_tokenizer="spaces", target_tokenizer="spaces")


@pytest.mark.parametrize(("words", "tokenizer"), [(900, "sentencepiece"), (900, "auto"), (1900, "auto")])
def test_long_articles_load(tmp_path, words, tokenizer):
    articles = made_up("abcdefghijklmnop", words, 4 * words, count=12)
    loaded = load(
        train=written(tmp_path, [(text, "Short.") for text in articles]), source_tokenizer=tokenizer
    )
    assert min(len(text) for text in articles) > 4192
    assert all(loaded.source.decode(loaded.source.encode(text)) == text for text, _ in loaded.splits["train"])


def test_a_lemmas_letters_and_each_tag_are_tokens(tmp_path):
    lemmas = made_up("abcdefg", 1, 500, count=300)
    (tmp_path / "a.tsv").write_text("".join(f"{lemma}\thas {lemma}ed\tV;V.PTCP;3\n" for lemma in lemmas))
    loaded = load(train=tmp_path / "a.tsv", columns="1+3,2")
    assert loaded.source.tokenizer.split("ab\tV;V.PTCP;3") == ["a", "b", " ", "V", ";", "V.PTCP", ";", "3"]
    assert (loaded.target.tokenizer.name, loaded.suggested_settings()["metric"]) == ("chars", "exact_match")
    assert load(train=tmp_path / "a.tsv", columns="1+3,2", swap=True).describe()["tokenizers"] == [
        "chars",
        "tagged",
    ]


@pytest.mark.parametrize("tokenizer", ["chars", "spaces", "sentencepiece"])
@pytest.mark.parametrize("targets", [made_up("ABC", 5, 30), made_up("abcdefg", 6, 300)])
def test_a_tokenizer_changes_no_other_default(tmp_path, targets, tokenizer):
    path = written(tmp_path, [(f"{i}.", target) for i, target in enumerate(targets)])
    usual = load(train=path).suggested_settings()
    assert load(train=path, target_tokenizer=tokenizer).suggested_settings() == usual


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"swap": True}, "--swap changed these defaults: metric bleu → exact_match"),
        ({"recipe": "sutskever"}, "--recipe changed these defaults: .*optimizer muon → sgd"),
        ({"max_pairs": 100}, "--max-pairs changed these defaults: .*→"),
    ],
)
def test_defaults_that_a_flag_changed_are_noted(tmp_path, settings, note):
    path = written(tmp_path, [(f"{i}.", text) for i, text in enumerate(made_up("abcdefg", 6, 300, 6000))])
    assert re.search(note, "\n".join(load(train=path, **settings).notes))
    assert "changed" not in "\n".join(load(train=path).notes)


def test_one_file_as_validation_and_test_pairs_draws_a_caution(tmp_path):
    train, held_out = written(tmp_path, NUMBERED), tmp_path / "held-out.tsv"
    held_out.write_text("a.\tb.\n")
    assert any(note.startswith("caution") for note in load(train=train, valid=held_out, test=held_out).notes)
    assert not any(note.startswith("caution") for note in load(train=train, valid=train, test=held_out).notes)


def test_near_duplicates_stay_on_one_side_and_count_as_overlap(tmp_path):
    texts = made_up("abcdefg", 4, 300, count=200)
    spellings = [(f"{text}.", text.upper(), f"¿{text.replace(' ', ', ')} ?") for text in texts]
    path = written(tmp_path, [(source, f"{i}.") for i, group in enumerate(spellings) for source in group])
    loaded = load(train=path)
    sides = [{target for _, target in pairs} for pairs in loaded.splits.values()]
    assert [len(side) for side in sides] == [180, 10, 10]
    assert splits.overlap(loaded.splits["test"], loaded.train_fingerprints()) == 0
    by_pair = load(train=path, split="random")
    assert splits.overlap(by_pair.splits["test"], by_pair.train_fingerprints()) > 0.8


@pytest.mark.parametrize(
    "sources",
    [
        ["1+23", "12+3", "1-23", "1*23"],
        ["C1CCCCC1", "c1ccccc1", "CC(C)O", "CCCO", "C=CCO"],
        ["What is 3 - 2?", "What is 3 * 2?", "What is 32?", "What is 3.2?", "What is -32?"],
        ["12/11/1990", "12.11.1990", "1/21/1990", "12/1/1990"],
        ["?", "!"],
    ],
)
def test_sources_whose_case_or_punctuation_is_the_content_stay_apart(sources):
    assert list(splits.groups(sources)) == sources
    assert splits.overlap([(sources[1], "")], splits.fingerprints([sources[0], *sources[2:]])) == 0


def test_fingerprints_of_whole_sources_alone_still_give_the_overlap():
    assert splits.overlap([("Go.", ""), ("Hi.", "")], {0xC6E45C93D5542CF1}) == 0.5


def test_no_test_date_is_a_training_date_in_another_case():
    dates = load(task="dates").splits
    assert {s.lower() for s, _ in dates["test"]}.isdisjoint(s.lower() for s, _ in dates["train"])


def test_the_published_split_of_addition_stays():
    assert load(task="addition").digest().startswith("9c53beee16c0463e")


def test_the_published_split_of_tatoeba_stays(public_data):
    assert load(task="tatoeba-fra").digest().startswith("d6ca879523f2c984")


def read_as_the_run(folder, trained, text, described=None, **settings):
    (folder / "new.csv").write_text(text)
    described = json.loads(json.dumps(trained.describe())) if described is None else described
    tokenizers = trained.source.tokenizer, trained.target.tokenizer
    return corpus.read_test(DataSettings(test=folder / "new.csv", **settings), described, *tokenizers, [])[1]


@pytest.mark.parametrize(
    ("header", "settings", "text"),
    [
        ([], {"columns": "2,1"}, "Va.,Go.\n"),
        ([], {"swap": True}, "Va.,Go.\n"),
        ([("english", "french")], {}, "french,english\nVa.,Go.\n"),
        ([("left", "right")], {"columns": "2,1", "header": True}, "right,left\nGo.,Va.\n"),
    ],
)
def test_a_new_test_file_is_read_as_the_training_file_was(tmp_path, header, settings, text):
    trained = load(train=written(tmp_path, header + NUMBERED), **settings)
    (tmp_path / "pairs.tsv").unlink()
    assert read_as_the_run(tmp_path, trained, text) == [("Go.", "Va.")]


def test_a_new_test_file_takes_its_own_flags_and_needs_no_stored_layout(tmp_path):
    trained = load(train=written(tmp_path, NUMBERED), columns="2,1", source_tokenizer="chars")
    assert read_as_the_run(tmp_path, trained, "Go.,Va.\n", columns=("1", "2")) == [("Go.", "Va.")]
    assert read_as_the_run(tmp_path, trained, "Go.,Va.\n", described={}) == [("Go.", "Va.")]
    with pytest.raises(UsageError, match=r"new.csv, line 2: the source has 20,000 tokens"):
        read_as_the_run(tmp_path, trained, "a.,b.\nc.," + "d" * 20_000)


@pytest.mark.parametrize(("suite", "words"), [("g2p-low", 800), ("g2p-medium", 8000)])
def test_each_g2p_language_has_its_standard_splits(public_data, suite, words):
    assert len(SUITES[suite]) == 10
    for task in SUITES[suite]:
        assert list(map(len, load(task=task).splits.values())) == [words, words // 8, words // 8]
        assert TASKS[task].defaults["metric"] == "word_error"


def test_g2p_files_read_as_a_users_own_raise_no_question(public_data):
    for task in SUITES["g2p-low"] + SUITES["g2p-medium"]:
        _, size, language = task.split("-")
        for split, name in (("train", "train"), ("valid", "dev"), ("test", "test")):
            path = downloads.fetch(f"g2p/{size}/{language}_{name}.tsv")
            assert corpus.read(DataSettings(train=path))["train"].pairs == TASKS[task].read()[split].pairs


def test_korean_shows_its_letters():
    assert TASKS["g2p-medium-kor"].defaults["source_tokenizer"] == "jamo"
    assert list(Jamo().split("한é")) == ["\u1112", "\u1161", "\u11ab", "é"]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=90), st.integers(1, 9), st.integers(1, 4))
def test_an_epoch_meets_each_pair_once(sizes, batch_size, bucket):
    batches = epoch_batches(np.array(sizes), batch_size, bucket, 0, 0)
    assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    assert len(batches) == -(-len(sizes) // batch_size)


def test_padding():
    ids, lengths = Sentences([[5, 6], [], [7]]).padded(np.array([2, 1, 0]))
    assert (ids.tolist(), lengths.tolist()) == ([[7, 0], [0, 0], [5, 6]], [1, 0, 2])


def test_generated_tasks():
    sums = dict(generated.addition())
    assert len(sums) == 50_000
    assert all(sum(map(int, source.split("+"))) == int(target) for source, target in sums.items())
    assert all(re.fullmatch(r"\d{1,3}\+\d{1,3}", source) for source in sums)
    dates = dict(generated.dates(3000))
    assert all(
        target == "{2}-{1}-{0}".format(*source.split("."))
        for source, target in dates.items()
        if "." in source
    )
    assert all(target[:4] in source for source, target in dates.items())


@pytest.mark.parametrize(
    ("task", "pairs", "test", "first"),
    [
        ("tatoeba-fra", 33_000, 1644, ("go .", "va !")),
        ("multi30k-de-en", 31_014, 1000, None),
        ("multi30k-en-fr", 31_014, 1000, None),
        ("cmudict", 127_254, 12_855, None),
        ("scan-simple", 20_910, 4182, None),
        ("scan-length", 20_910, 3920, None),
        ("scan-jump", 22_376, 7706, None),
    ],
)
def test_public_tasks_keep_every_pair_and_their_standard_splits(public_data, task, pairs, test, first):
    found = load(task=task).splits
    assert (sum(map(len, found.values())), len(found["test"])) == (pairs, test)
    assert first in (None, found["train"][0])
    assert task != "scan-jump" or found["train"].count(("jump", "I_JUMP")) == 1467


def test_a_public_file_with_the_wrong_hash_is_refused(tmp_path, monkeypatch):
    (tmp_path / "tatoeba").mkdir()
    (tmp_path / "tatoeba/fra-eng.zip").write_text("something else")
    monkeypatch.setenv("S2SBENCH_DATA", str(tmp_path))
    with pytest.raises(UsageError, match="its hash differs"):
        load(task="tatoeba-fra")


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "ConnectionError"), ("something else", "its hash is wrong")]
)
def test_a_failed_download_says_where_to_put_the_file(tmp_path, monkeypatch, content, cause):
    import pooch

    def download(self, url, file, *_):
        if content is None:
            raise ConnectionError
        with open(file, "w") as out:
            out.write(content)

    monkeypatch.delenv("S2SBENCH_DATA", raising=False)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path)
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download)
    with pytest.raises(UsageError, match=f"{cause}.*Save it as {tmp_path}/tatoeba/fra-eng.zip"):
        downloads.fetch("tatoeba/fra-eng.zip")
    assert not (tmp_path / "tatoeba/fra-eng.zip").exists()
