"""The seeds of samples. Each depends on the caller's seed and on its source, and not on its batch."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable

from s2sbench import _core
from s2sbench.decoding.backend import Ids
from s2sbench.errors import UsageError
from s2sbench.values import convert


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


class Seeds:
    """Counts each source's samples, so that a repeated source gets a new one, also in a later call."""

    def __init__(self, seed: int | None = None) -> None:
        seed = random.SystemRandom().getrandbits(64) if seed is None else seed
        self._seed = convert("seed", seed, int, 0, 2**64 - 1)
        self._drawn: Counter[int] = Counter()

    def take(self, sources: Iterable[Ids]) -> list[int]:
        """A seed for the next sample of each source."""
        seeds = []
        for ids in sources:
            source = _digest(*map(int, ids))
            seeds.append(_digest(self._seed, source, self._drawn[source]))
            self._drawn[source] += 1
        return seeds


def sample_count(beam: int | None, n_best: int, length_penalty: float) -> int:
    """How many samples of each source these options ask for. Refuses those that only a search can heed."""
    count: int = convert("n_best", n_best, int, 1, _core.MAX_BEAM)
    if beam not in (None, 1, count):
        raise UsageError("sampling keeps no beam. Leave beam out; n_best sets the samples of each source.")
    if length_penalty != 0:
        raise UsageError("sampling ranks nothing, so it takes no length_penalty.")
    return count
