"""Cutting validation and test pairs from the training pairs."""

import hashlib
import re
from collections.abc import Container, Iterable, Sequence

from s2sbench.data.pairs import Pair
from s2sbench.errors import UsageError
from s2sbench.text.kinds import is_notation

_SHARE = 0.05
# Marks before a digit stay, and so do dashes and brackets with no letter beside them: 1.5, -5, 3 - 2.
_PUNCTUATION = re.compile(
    r'[.,:;!?¡¿…"“”„«»‹›–—。、，！？；：「」،؟।](?!\d)|[-()\[\]](?:(?<=[^\W\d].)|(?=[^\W\d]))'
)


def fingerprint(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _bare(text: str) -> str:
    """What near-duplicates have in common: the text without case and punctuation."""
    bare = _PUNCTUATION.sub(" ", text.casefold()).replace("'", "").replace("’", "")
    return " ".join(bare.split()) or text


def _bare_fingerprint(text: str) -> int:
    return fingerprint("\n" + _bare(text))  # No source holds a line break, so none has this as its own.


def fingerprints(sources: Sequence[str]) -> set[int]:
    """Of each source, and of its near-duplicates unless case and punctuation are the content."""
    distinct = set(sources)
    near: Iterable[int] = () if is_notation(sources) else map(_bare_fingerprint, distinct)
    return {*map(fingerprint, distinct), *near}


def groups(sources: Sequence[str]) -> Sequence[str]:
    """For each source, the first of its near-duplicates."""
    if is_notation(sources):
        return sources
    firsts: dict[str, str] = {}
    group_of = {source: firsts.setdefault(_bare(source), source) for source in dict.fromkeys(sources)}
    return [group_of[source] for source in sources]


def cut(pairs: Sequence[Pair], keys: Sequence[str], names: Sequence[str]) -> dict[str, list[Pair]]:
    """5% of the keys for each name, and the rest as `train`. Hashes order them, so no seed can move one."""
    order = sorted(set(keys), key=fingerprint)
    if len(order) <= len(names):
        raise UsageError(f"{len(order)} distinct sources are too few to split. Give more pairs.")
    size = max(1, round(_SHARE * len(order)))
    sides = {key: names[i // size] for i, key in enumerate(order[: size * len(names)])}
    splits: dict[str, list[Pair]] = {name: [] for name in ("train", *names)}
    for key, pair in zip(keys, pairs, strict=True):
        splits[sides.get(key, "train")].append(pair)
    return splits


def references(pairs: Sequence[Pair]) -> dict[str, list[str]]:
    """Each distinct source, with all of its distinct translations."""
    grouped: dict[str, dict[str, None]] = {}
    for source, target in pairs:
        grouped.setdefault(source, {})[target] = None
    return {source: list(targets) for source, targets in grouped.items()}


def overlap(pairs: Sequence[Pair], trained: Container[int]) -> float:
    """The share of the distinct sources that were trained on, or nearly so, by the `fingerprints` given."""
    sources = {source for source, _ in pairs}
    seen = sum(fingerprint(source) in trained or _bare_fingerprint(source) in trained for source in sources)
    return seen / len(sources)
