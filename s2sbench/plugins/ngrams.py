"""How many n-grams outputs share with their references, for all sentences at once.

An n-gram's key joins the number of its first n − 1 tokens with its last token. Numbers begin as those of the
sentences, so equal keys mean the same tokens in the same sentence, and no hashing can confuse two.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
_BASE = 1 << 31  # Above any token's id.
_END = _BASE - 1  # Follows each text, so that no n-gram reaches into the next.


@dataclass(frozen=True)
class Texts:
    tokens: Integers  # Of all, end to end.
    lengths: Integers

    @classmethod
    def of_characters(cls, texts: Sequence[str]) -> "Texts":
        """Without white space."""
        bare = ["".join(text.split()) for text in texts]
        codes = np.frombuffer("".join(bare).encode("utf-32-le", "surrogatepass"), "<u4")
        return cls(codes.astype(np.int64), np.fromiter(map(len, bare), np.int64, len(bare)))

    def ended(self) -> Integers:
        return np.insert(self.tokens, np.cumsum(self.lengths), _END)

    def counts(self, orders: int) -> Integers:
        """[texts, orders]: how many n-grams each has."""
        return np.maximum(self.lengths[:, None] - np.arange(orders), 0)


@dataclass(frozen=True)
class _Order:
    keys: Integers  # Sorted. An n-gram's number is its place here. One above all others ends them.
    numbers: Integers  # These three have an entry for each distinct n-gram of each owner.
    owners: Integers
    counts: Integers
    starts: Integers  # By the number of a shorter n-gram: where the keys that go on from it begin.

    def find(self, shorter: Integers, tokens: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """The longer n-grams' numbers, and which of those the references have."""
        keys, numbers = shorter * _BASE + tokens, self.starts[shorter]
        # Most n-grams go on in only one way, and then need no search.
        open_ = np.flatnonzero((self.starts[shorter + 1] > numbers + 1) & (self.keys[numbers] < keys))
        numbers[open_] = np.searchsorted(self.keys, keys[open_])
        return numbers, self.keys[numbers] == keys


class Ngrams:
    def __init__(self, references: Texts, sentences: Integers, orders: int, pooled: bool) -> None:
        """`sentences` has each reference's. If `pooled`, a sentence has the most that any reference has."""
        tokens, self._orders = references.ended(), []
        self._owners = int(sentences[-1]) + 1 if pooled else len(sentences)
        reference_at = np.repeat(np.arange(len(sentences)), references.lengths + 1)
        places, numbers = np.arange(len(tokens)), sentences[reference_at]
        shorter = int(sentences[-1]) + 1
        for _ in range(orders):
            within = tokens[places] != _END
            places, numbers = places[within], numbers[within]
            keys, numbers = np.unique(numbers * _BASE + tokens[places], return_inverse=True)
            entries, counts = np.unique(reference_at[places] * _BASE + numbers, return_counts=True)
            owners, own = np.divmod(entries, _BASE)
            if pooled:
                most, holders = np.zeros((2, len(keys)), np.int64)
                np.maximum.at(most, own, counts)
                holders[own] = sentences[owners]
                own, owners, counts = np.arange(len(keys)), holders, most
            starts = np.append(0, np.bincount(keys // _BASE, minlength=shorter).cumsum())
            self._orders.append(_Order(np.append(keys, _BASE**2), own, owners, counts, starts))
            places, shorter = places + 1, len(keys)

    def matches(self, outputs: Texts) -> Integers:
        """[references, orders], or if pooled [sentences, orders]. There is one output for each sentence."""
        tokens, found = outputs.ended(), np.zeros((self._owners, len(self._orders)), np.int64)
        places = np.arange(len(tokens))
        numbers = np.repeat(np.arange(len(outputs.lengths)), outputs.lengths + 1)
        for n, order in enumerate(self._orders):
            numbers, shared = order.find(numbers, tokens[places])  # Only shared ones begin a longer match.
            places, numbers = places[shared] + 1, numbers[shared]
            written = np.bincount(numbers, minlength=len(order.keys))
            clipped = np.minimum(written[order.numbers], order.counts)
            found[:, n] = np.bincount(order.owners, clipped, self._owners)
        return found
