"""Sentences of ids, and the order in which training meets them."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from s2sbench.data.vocabulary import PAD

Indices = NDArray[np.int64]

_PADDED_TOKENS = 1 << 14  # In one pass through a model, both sides together.


class Sentences:
    """Lists of ids, end to end in one array."""

    def __init__(self, sentences: Iterable[Sequence[int]]) -> None:
        ids, ends = array("i"), array("q", [0])
        for sentence in sentences:
            ids.extend(sentence)
            ends.append(len(ids))
        ids.append(PAD)
        self.ids = np.array(ids)
        self.starts = np.array(ends)[:-1]
        self.lengths = np.diff(ends)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[list[int]]:
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield self.ids[start : start + length].tolist()

    def padded(self, rows: Indices | slice = slice(None), width: int = 1) -> tuple[Indices, Indices]:
        """Some rows, right-padded to their longest and to at least `width`; and their lengths."""
        lengths = self.lengths[rows]
        steps = np.arange(max(width, lengths.max(initial=0)))
        places = np.where(steps < lengths[:, None], self.starts[rows, None] + steps, -1)
        return self.ids[places].astype(np.int64), lengths


def epoch_batches(sizes: Indices, batch_size: int, bucket: int, seed: int, epoch: int) -> list[Indices]:
    """One epoch's batches. Each pool of `bucket` batches is sorted by `sizes`, which saves padding."""
    rng = np.random.default_rng([seed, epoch])
    order = rng.permutation(len(sizes))
    pools = np.arange(len(sizes)) // (batch_size * bucket)
    order = order[np.lexsort((sizes[order], pools))]
    starts = rng.permutation(np.arange(0, len(sizes), batch_size))
    return [order[start : start + batch_size] for start in starts]


def pieces(rows: Indices, sources: Sentences, targets: Sentences) -> list[Indices]:
    """A batch, cut only where its padding would take much memory: one long pair must not widen the rest."""
    if len(rows) * (sources.lengths[rows].max() + targets.lengths[rows].max()) <= _PADDED_TOKENS:
        return [rows]
    lengths = sources.lengths[rows] + targets.lengths[rows]
    halves = np.array_split(rows[np.argsort(lengths, kind="stable")], 2)
    return [piece for half in halves for piece in pieces(half, sources, targets)] if len(rows) > 1 else [rows]
