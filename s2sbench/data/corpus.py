"""Settings to a corpus: read, cleaned, split, with a vocabulary for each side."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from s2sbench import limits
from s2sbench.data import splits, suggest
from s2sbench.data.batches import Sentences
from s2sbench.data.pairs import Pair, Reading
from s2sbench.data.readers import SPLITS, read_files
from s2sbench.data.tasks import TASKS
from s2sbench.data.tokenizers import Tokenizer, make_tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.errors import UsageError, unknown
from s2sbench.settings import RECIPES, DataSettings, build


@dataclass
class Corpus:
    name: str
    splits: dict[str, list[Pair]]
    source: Vocabulary
    target: Vocabulary
    notes: list[str]  # What was skipped or chosen, for the user.

    @cached_property
    def train_ids(self) -> tuple[Sentences, Sentences]:
        sides = []
        for side, vocabulary in enumerate((self.source, self.target)):
            sides.append(Sentences(vocabulary.encode(pair[side]) for pair in self.splits["train"]))
            if (length := sides[-1].lengths.max()) > limits.TRAINING_TOKENS:
                text = self.splits["train"][sides[-1].lengths.argmax()][side]
                raise UsageError(
                    f"{self.name}: '{text[:40]}…' has {length:,} tokens, over the limit of "
                    f"{limits.TRAINING_TOKENS:,} for training. Split it into sentences, or remove it."
                )
        return sides[0], sides[1]

    def digest(self) -> str:
        """Of everything that training and evaluation read."""
        sides = [(side.tokenizer.name, side.tokens) for side in (self.source, self.target)]
        return digest([self.splits, sides])

    def train_fingerprints(self) -> set[int]:
        return {splits.fingerprint(source) for source, _ in self.splits["train"]}

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "notes": self.notes,
            "pairs": {split: len(pairs) for split, pairs in self.splits.items()},
            "hashes": {split: digest(pairs) for split, pairs in self.splits.items()},
            "tokenizers": [self.source.tokenizer.name, self.target.tokenizer.name],
            "vocabularies": [len(self.source), len(self.target)],
        }

    def suggested_settings(self) -> dict[str, Any]:
        return suggest.suggest_training([target for _, target in self.splits["train"]], self.target)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the recipe and the task set, the recipe winning."""
    has_files = any(isinstance(value, Path) for value in vars(build(DataSettings, given)).values())
    task = given.get("task", None if has_files else "addition")
    if task is not None and task not in TASKS:
        raise unknown("task", task, TASKS)
    found = {"task": task, **(TASKS[task].defaults if task else {})}
    if given.get("swap") and task:
        found["source_tokenizer"], found["target_tokenizer"] = (
            found["target_tokenizer"],
            found["source_tokenizer"],
        )
    return found | RECIPES.get(given.get("recipe", ""), {})


def read(settings: DataSettings) -> dict[str, Reading]:
    """Every pair as read, by split, after --max-pairs and --swap."""
    readings = read_files(settings)
    if bool(settings.task) == ("train" in readings):
        raise UsageError("give either --task, or training files with --train or --train-source.")
    if settings.task:
        readings = TASKS[settings.task].read() | readings
    readings["train"].pairs = readings["train"].pairs[: settings.max_pairs]
    return swapped(readings, settings.swap)


def swapped(readings: dict[str, Reading], swap: bool) -> dict[str, Reading]:
    for reading in readings.values() if swap else ():
        reading.pairs = [(target, source) for source, target in reading.pairs]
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


def load_corpus(settings: DataSettings) -> Corpus:
    readings = read(settings)
    names = {"source": settings.source_tokenizer, "target": settings.target_tokenizer}
    source, target = (
        make_tokenizer("tutorial" if name == "tutorial" else "spaces") for name in names.values()
    )
    notes: list[str] = []
    pairs = {split: clean(reading, source, target, notes) for split, reading in readings.items()}
    if missing := [split for split in ("test", "valid") if split not in pairs]:
        pairs |= splits.cut(pairs["train"], missing, by_source=settings.split == "source")

    vocabularies = []
    for i, (side, name) in enumerate(names.items()):
        train, valid = ([pair[i] for pair in pairs[split]] for split in ("train", "valid"))
        size = getattr(settings, f"{side}_vocabulary")
        tokenizer, reason = suggest.choose_tokenizer(name, train, valid, size)
        if reason:
            notes.append(f"{side} tokenizer: {tokenizer.name}, since {reason}")
        vocabularies.append(Vocabulary.build(tokenizer, train, size, settings.min_count))
    title = settings.task or readings["train"].name
    return Corpus(title, {split: pairs[split] for split in SPLITS}, vocabularies[0], vocabularies[1], notes)
