import random
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2sbench import UsageError, limits
from s2sbench.data import corpus, downloads, generated
from s2sbench.data.batches import Sentences, epoch_batches
from s2sbench.data.tokenizers import Characters, SentencePiece, Tutorial, Words
from s2sbench.data.vocabulary import UNK, Vocabulary
from s2sbench.settings import DataSettings, build
from s2sbench.settings import given as checked


def load(**settings):
    settings = checked(settings)
    return corpus.load_corpus(build(DataSettings, settings, corpus.defaults(settings)))


def written(folder, pairs):
    (folder / "pairs.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    return folder / "pairs.tsv"


@pytest.mark.parametrize("tokenizer", [Words(), Characters()])
@given(st.text("ab1 \t\n.,'«»-?。한िे_", max_size=14))
def test_tokenizers_are_reversible(tokenizer, text):
    assert tokenizer.join(tokenizer.split(text)) == " ".join(text.split())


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


def test_input_past_the_limits_is_refused(tmp_path, monkeypatch):
    path = written(tmp_path, [(f"a{i} " * 2049, "b.") for i in range(9)])
    with pytest.raises(UsageError, match="2,049 tokens, over the limit"):
        _ = load(train=path, source_tokenizer="spaces").train_ids
    monkeypatch.setattr(limits, "VOCABULARY", 5)
    with pytest.raises(UsageError, match="over the limit of 5"):
        load(train=path, source_tokenizer="spaces")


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
    splits = load(task=task).splits
    assert (sum(map(len, splits.values())), len(splits["test"])) == (pairs, test)
    assert first in (None, splits["train"][0])
    assert task != "scan-jump" or splits["train"].count(("jump", "I_JUMP")) == 1467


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
