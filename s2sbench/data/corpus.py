"""Settings to a corpus: read, cleaned, split, with a vocabulary for each side."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from s2sbench import limits
from s2sbench._core import MAX_LENGTH
from s2sbench.data import splits
from s2sbench.data.batches import Sentences
from s2sbench.data.defaults import suggest_sizes
from s2sbench.data.named import find_task, read_task, task_defaults
from s2sbench.data.notes import changed_defaults, reused_validation, validation_caution
from s2sbench.data.pairs import Pair, Reading
from s2sbench.data.readers import SPLITS, read_files
from s2sbench.data.suggest import are_tagged_words, choose_tokenizer
from s2sbench.data.tokenizers import Characters, Tagged, Tokenizer, make_tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.errors import UsageError
from s2sbench.settings import LAYOUT_SETTINGS, RECIPES, DataSettings, build, flag
from s2sbench.text import kinds

_SIDES = ("source", "target")


@dataclass
class Corpus:
    name: str
    splits: dict[str, list[Pair]]
    source: Vocabulary
    target: Vocabulary
    notes: list[str]  # What was skipped or chosen, for the user.
    kind: kinds.Kind = kinds.SENTENCES  # Of the targets.
    layout: dict[str, Any] = field(default_factory=dict)  # How the files were read, for `read_test`.

    @cached_property
    def train_ids(self) -> tuple[Sentences, Sentences]:
        sources, targets = zip(*self.splits["train"], strict=True)
        return Sentences(map(self.source.encode, sources)), Sentences(map(self.target.encode, targets))

    def digest(self) -> str:
        """Of everything that training and evaluation read."""
        sides = [(side.tokenizer.name, side.tokens) for side in (self.source, self.target)]
        return digest([self.splits, sides])

    def train_fingerprints(self) -> set[int]:
        return splits.fingerprints([source for source, _ in self.splits["train"]])

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "notes": self.notes,
            "pairs": {split: len(pairs) for split, pairs in self.splits.items()},
            "hashes": {split: digest(pairs) for split, pairs in self.splits.items()},
            "tokenizers": [self.source.tokenizer.name, self.target.tokenizer.name],
            "vocabularies": [len(self.source), len(self.target)],
            "layout": self.layout,
        }

    def suggested_settings(self) -> dict[str, Any]:
        return _suited(self.kind, len(self.splits["train"]))


def _suited(kind: kinds.Kind, pairs: int) -> dict[str, Any]:
    return {"metric": kind.metric} | suggest_sizes(pairs, kind.symbolic)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the recipe and the task set, the recipe winning."""
    has_files = any(isinstance(value, Path) for value in vars(build(DataSettings, given)).values())
    task = given.get("task", None if has_files else "addition")
    found = {"task": task, **(task_defaults(find_task(task)) if task else {})}
    if given.get("swap") and task:
        names = "source_tokenizer", "target_tokenizer"
        found |= {new: found.get(old, "auto") for old, new in (names, names[::-1])}
    return found | RECIPES.get(given.get("recipe", ""), {})


def read(settings: DataSettings) -> dict[str, Reading]:
    """Every pair as read, by split, after --max-pairs and --swap."""
    readings = read_files(settings)
    if bool(settings.task) == ("train" in readings):
        raise UsageError("give either --task, or training files with --train or --train-source.")
    if settings.task:
        readings = read_task(find_task(settings.task)) | readings
    train = readings["train"]
    if settings.max_pairs:
        train.pairs, train.unused = train.pairs[: settings.max_pairs], len(train.pairs[settings.max_pairs :])
    return swapped(readings, settings.swap)


def swapped(readings: dict[str, Reading], swap: bool) -> dict[str, Reading]:
    for reading in readings.values() if swap else ():
        reading.swap()
    return readings


def clean(reading: Reading, source: Tokenizer, target: Tokenizer, notes: list[str]) -> list[Pair]:
    """The pairs in the form that is trained on and scored. Adds to `notes` what was left out."""
    cleaned = [(source.clean(s), target.clean(t)) for s, t in reading.pairs]
    kept = [pair for pair in cleaned if all(pair)]
    notes += reading.notes()
    if len(kept) < len(cleaned):
        first = next(raw for raw, pair in zip(reading.pairs, cleaned, strict=True) if not all(pair))
        notes.append(
            f"{reading.name}: skipped {len(cleaned) - len(kept):,} that cleaning left empty, such as {first}"
        )
    if not kept:
        raise UsageError(f"{reading.name}: cleaning left no pair. Choose another tokenizer or recipe.")
    return kept


def _check_lengths(reading: Reading, tokenizers: Sequence[Tokenizer], split: str) -> None:
    limit = limits.TRAINING_TOKENS if split == "train" else MAX_LENGTH
    for i, (side, tokenizer) in enumerate(zip(_SIDES, tokenizers, strict=True)):
        for index, pair in enumerate(reading.pairs):
            # No character makes four tokens, so that only long texts need splitting.
            if 4 * len(pair[i]) > limit and (length := len(tokenizer.split(pair[i]))) > limit:
                raise UsageError(
                    f"{reading.place(index)}: the {side} has {length:,} tokens, over the limit of "
                    f"{limit:,}. Split it into sentences, or remove it."
                )


def _split_keys(pairs: Sequence[Pair], settings: DataSettings) -> Sequence[str]:
    """Pairs with equal keys stay on one side."""
    sources = [source for source, _ in pairs]
    if settings.split == "random":
        return [f"{i} {source}" for i, source in enumerate(sources)]
    by_exact_source = settings.task and find_task(settings.task).parts_near_duplicates
    return sources if by_exact_source else splits.groups(sources)


def _tagged_sides(reading: Reading) -> list[bool]:
    return [
        joined and are_tagged_words([pair[i] for pair in reading.pairs])
        for i, joined in enumerate(reading.joined)
    ]


def _vocabulary(
    i: int, pairs: dict[str, list[Pair]], tagged: list[bool], settings: DataSettings, notes: list[str]
) -> Vocabulary:
    name, size = (getattr(settings, f"{_SIDES[i]}_{what}") for what in ("tokenizer", "vocabulary"))
    train, valid = ([pair[i] for pair in pairs[split]] for split in ("train", "valid"))
    tokenizer: Tokenizer
    if name == "auto" and any(tagged):
        tokenizer, reason = Tagged() if tagged[i] else Characters(), "the pairs are words with tags"
    else:
        tokenizer, reason = choose_tokenizer(name, train, valid, size)
    if reason:
        notes.append(f"{_SIDES[i]} tokenizer: {tokenizer.name}, since {reason}")
    return Vocabulary.build(tokenizer, train, size, settings.min_count)


def _notes_on_defaults(corpus: Corpus, train: Reading, settings: DataSettings) -> list[str]:
    notes = []
    usual = task_defaults(find_task(settings.task)) if settings.task else corpus.suggested_settings()
    if not settings.task:
        notes.append(f"default metric: {corpus.kind.metric}, since the targets are {corpus.kind.description}")
        count = len(corpus.splits["train"])
        if train.unused:
            whole = count + train.unused * count // len(train.pairs)
            notes += changed_defaults("max_pairs", _suited(corpus.kind, whole), usual)
        if settings.swap:
            unswapped = kinds.classify([source for source, _ in train.pairs])
            notes += changed_defaults("swap", _suited(unswapped, count), usual)
    if settings.recipe:
        notes += changed_defaults("recipe", usual, usual | RECIPES[settings.recipe])
    return notes


def _extended(vocabulary: Vocabulary, i: int, train: list[Pair], settings: DataSettings) -> Vocabulary:
    """Its tokens keep their ids, and those that it lacks follow, as far as the settings allow."""
    size, known = getattr(settings, f"{_SIDES[i]}_vocabulary"), vocabulary.tokens
    found = Vocabulary.build(vocabulary.tokenizer, (pair[i] for pair in train), size, settings.min_count)
    tokens = list(dict.fromkeys(known + found.tokens))
    return Vocabulary(vocabulary.tokenizer, tokens[: max(size or limits.VOCABULARY, len(known))])


def load_corpus(settings: DataSettings, inherited: Sequence[Vocabulary] = ()) -> Corpus:
    """`inherited` are a stored model's source and target vocabularies, to be extended."""
    readings = read(settings)
    names = settings.source_tokenizer, settings.target_tokenizer
    cleaners = [make_tokenizer("tutorial" if name == "tutorial" else "spaces") for name in names]
    notes: list[str] = []
    pairs = {split: clean(reading, cleaners[0], cleaners[1], notes) for split, reading in readings.items()}
    if missing := [split for split in ("test", "valid") if split not in pairs]:
        pairs |= splits.cut(pairs["train"], _split_keys(pairs["train"], settings), missing)
    else:
        notes += reused_validation(pairs["valid"], pairs["test"])

    train = readings["train"]
    tagged = _tagged_sides(train)
    source, target = (
        _extended(inherited[i], i, pairs["train"], settings)
        if inherited
        else _vocabulary(i, pairs, tagged, settings, notes)
        for i in range(2)
    )
    for split, reading in readings.items():
        _check_lengths(reading, (source.tokenizer, target.tokenizer), split)

    kind = kinds.SYMBOLS if any(tagged) else kinds.classify([text for _, text in train.pairs])
    heading = next((reading.heading for reading in readings.values() if reading.heading), None)
    layout = {name: getattr(settings, name) for name in LAYOUT_SETTINGS} | {"heading": heading}
    by_split = {split: pairs[split] for split in SPLITS}
    name = find_task(settings.task).name if settings.task else train.name
    corpus = Corpus(name, by_split, source, target, notes, kind, layout)
    corpus.notes += _notes_on_defaults(corpus, train, settings)
    return corpus


def retokenised(corpus: Corpus, before: DataSettings, after: DataSettings) -> Corpus:
    """The same pairs, with a new vocabulary for each side whose settings have changed."""
    vocabularies = [corpus.source, corpus.target]
    tagged = [isinstance(vocabulary.tokenizer, Tagged) for vocabulary in vocabularies]
    for i, side in enumerate(_SIDES):
        names = f"{side}_tokenizer", f"{side}_vocabulary", "min_count"
        if any(getattr(before, name) != getattr(after, name) for name in names):
            vocabularies[i] = _vocabulary(i, corpus.splits, tagged, after, [])
    for split, pairs in corpus.splits.items():
        _check_lengths(
            Reading(f"{corpus.name}'s {split} split", pairs), [v.tokenizer for v in vocabularies], split
        )
    return replace(corpus, source=vocabularies[0], target=vocabularies[1])


def read_test(
    settings: DataSettings,
    described: Mapping[str, Any],
    source: Tokenizer,
    target: Tokenizer,
    notes: list[str],
) -> tuple[str, list[Pair]] | None:
    """The name and pairs of the test file, if the settings have one, read as a run read its own files.

    `described` is that run's `Corpus.describe()`. Its layout fills in what `settings` leave open.
    """
    layout = described.get("layout", {})
    inherited: dict[str, Any] = {
        name: tuple(layout[name]) if name == "columns" else layout[name]
        for name in LAYOUT_SETTINGS
        if layout.get(name) is not None and getattr(settings, name) == getattr(DataSettings, name)
    }
    heading = None if settings.columns else layout.get("heading")
    as_then = replace(settings, **inherited)
    reading = swapped(read_files(as_then, heading), as_then.swap).get("test")
    if reading is None:
        return None
    if flags := [flag(name) for name, value in inherited.items() if value != getattr(DataSettings, name)]:
        reading.remarks.append(f"read with the run's {', '.join(flags)}")
    _check_lengths(reading, (source, target), "test")
    pairs = clean(reading, source, target, notes)
    if digest(pairs) == described.get("hashes", {}).get("valid"):
        notes.append(validation_caution(1))
    return reading.name, pairs
