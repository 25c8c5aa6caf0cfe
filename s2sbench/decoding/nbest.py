"""Moses n-best lists, `id ||| text ||| features ||| score`: writing, reading and rescoring them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from s2sbench._core import Hypothesis
from s2sbench.data.lines import read_lines
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError

_FEATURE = "s2sbench="
# The text may hold the separator, and Moses may add alignments after the score.
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LINE = re.compile(rf"\s*(\d+)\s*\|\|\|(.*)\|\|\|([^|]*)\|\|\|\s*({_NUMBER})\s*(\|\|\|.*)?")


@dataclass(frozen=True)
class Entry:
    source: int  # Its line in the source file, from 0.
    text: str
    features: str
    score: float
    rest: str = ""

    def __str__(self) -> str:
        return f"{self.source} ||| {self.text} ||| {self.features} ||| {self.score:.6f} {self.rest}".rstrip()


def spaced(scores: Sequence[float]) -> str:
    return " ".join(f"{score:.6f}" for score in scores)


def entries_of(found: Sequence[Sequence[Hypothesis]], first: int, token_scores: bool = False) -> list[Entry]:
    """For the n-best of sources that are numbered from `first`. Tokens' scores make a fifth field."""
    return [
        Entry(
            number,
            one.text,
            f"{_FEATURE} {one.score:.6f}",
            one.score,
            f"||| {spaced(one.token_scores)}" if token_scores else "",
        )
        for number, n_best in enumerate(found, first)
        for one in n_best
    ]


def read(path: Path, sources: int, encoding: str | None = None) -> list[Entry]:
    entries = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line)):
            raise UsageError(f"{path}, line {number}: expected 'id ||| text ||| features ||| score'.")
        entry = Entry(int(match[1]), match[2].strip(), match[3].strip(), float(match[4]), match[5] or "")
        if entry.source >= sources or not math.isfinite(entry.score):
            raise UsageError(
                f"{path}, line {number}: the id must be below the {sources} sources, and the score finite."
            )
        entries.append(entry)
    return entries


def rescore(
    translator: Translator, sources: Sequence[str], entries: Sequence[Entry], weight: float = 0.5
) -> list[Entry]:
    """Each source's entries, best first by weight × our log-probability + (1 − weight) × their score."""
    if not 0 <= weight <= 1:
        raise UsageError("--weight must be between 0 and 1.")
    ours = translator.score([sources[entry.source] for entry in entries], [entry.text for entry in entries])
    mixed = [
        replace(
            e,
            features=f"{e.features} {_FEATURE} {logp:.6f}".strip(),
            score=weight * logp + (1 - weight) * e.score,
        )
        for e, logp in zip(entries, ours, strict=True)
    ]
    return sorted(mixed, key=lambda entry: (entry.source, -entry.score))
