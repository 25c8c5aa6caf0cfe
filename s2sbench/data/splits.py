"""Cutting validation and test pairs from the training pairs."""

import hashlib
from collections.abc import Container, Sequence

from s2sbench.data.pairs import Pair
from s2sbench.errors import UsageError

_SHARE = 0.05


def fingerprint(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def cut(pairs: Sequence[Pair], names: Sequence[str], by_source: bool) -> dict[str, list[Pair]]:
    """5% for each name, and the rest as `train`. Hashes order the pairs, so no seed can move one."""
    keys = [source if by_source else f"{i} {source}" for i, (source, _) in enumerate(pairs)]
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
    """The share of the distinct sources whose fingerprints are among those trained on."""
    sources = {source for source, _ in pairs}
    return sum(fingerprint(source) in trained for source in sources) / len(sources)
