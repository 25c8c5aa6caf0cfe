"""A corpus in the terminal, as `s2sbench data` shows it."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console

from s2sbench.data import splits
from s2sbench.data.batches import Sentences
from s2sbench.data.corpus import Corpus
from s2sbench.data.vocabulary import UNK, Vocabulary
from s2sbench.report.terminal import plain, table
from s2sbench.store.metrics import METRICS


def _side(texts: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    ids = Sentences(map(vocabulary.encode, texts))
    return [
        f"{ids.lengths.mean():.1f} / {ids.lengths.max()}",
        f"{(ids.ids == UNK).sum() / ids.lengths.sum():.1%}",
    ]


def show_corpus(corpus: Corpus, console: Console, defaults: Mapping[str, Any] | None) -> None:
    """`defaults` are the settings that a run would take, where they follow from the data."""
    console.print(
        plain(corpus.name, "bold"), table(["source", "target"], corpus.splits["train"][:5], 2), "", sep="\n"
    )
    trained, rows = corpus.train_fingerprints(), []
    for split, pairs in corpus.splits.items():
        sources, targets = zip(*pairs, strict=True)
        overlap = "" if split == "train" else f"{splits.overlap(pairs, trained):.1%}"
        counts = f"{len(pairs):,}", f"{len(set(sources)):,}"
        rows.append([split, *counts, *_side(sources, corpus.source), *_side(targets, corpus.target), overlap])
    sides = [f"{side}\n{what}" for side in ("source", "target") for what in ("mean / max", "unknown")]
    console.print(table(["split", "pairs", "sources", *sides, "sources\nin train"], rows), "")
    for side, vocabulary in (("source", corpus.source), ("target", corpus.target)):
        console.print(
            f"{side} vocabulary: {len(vocabulary):,} ids, by the {vocabulary.tokenizer.name} tokenizer"
        )
    for note in corpus.notes:
        console.print(plain(note))
    if defaults:
        sizes = "embed {embed}, hidden {hidden}, {epochs} epochs, batches of {batch_size}".format(**defaults)
        console.print(f"Suits {METRICS[defaults['metric']].label} as the main metric; {sizes}")
