"""Where live hypotheses sit among the rows that a torch module steps."""

import numpy as np

from s2sbench.data.batches import Indices


class Slots:
    """Each sentence keeps its run of slots while they suffice and are mostly in use, so that its
    constants need no copying. The spare slots compute nonsense that nobody reads."""

    def __init__(self, sentences: int) -> None:
        self.owners = np.arange(sentences)  # Each slot's sentence, ascending.
        self.live = np.arange(sentences)  # Each live row's slot.

    def advance(self, sentences: Indices, parents: Indices, tokens: Indices) -> tuple[Indices, Indices, bool]:
        """Seats the next rows. Returns each slot's parent slot and token, and whether `owners` changed."""
        parents, rows = self.live[parents], np.arange(len(sentences))
        seats = np.searchsorted(self.owners, sentences) + rows - np.searchsorted(sentences, sentences)
        fits = seats.max() < len(self.owners) and np.array_equal(self.owners[seats], sentences)
        if not fits or len(rows) < 0.95 * len(self.owners):
            self.owners, self.live = sentences, rows
            return parents, tokens, True
        self.live = seats
        # A spare slot follows the live row before it, so that it holds finite values.
        nearest = np.maximum(np.searchsorted(seats, np.arange(len(self.owners)), "right") - 1, 0)
        return parents[nearest], tokens[nearest], False
