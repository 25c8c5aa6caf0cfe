"""When screening gives way to fp32, for a sentence or a whole model. Values decide, never time."""

import random
from collections.abc import Sequence

import numpy as np

from s2sbench import _core
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK, Vocabulary
from s2sbench.decoding.backend import Backend, Ids, Sources
from s2sbench.store.models import ModelConfig

#: A sentence whose search had to choose between scores this close is decoded again in fp32.
CLOSE_CALL = 1e-3
#: Rounding errors add up along with the score, by up to 1e-4 of it. A lower score is computed again.
LOWEST_SCORE = -80.0

_BEAM, _LONGEST = 4, 16
_MOST_REDONE = 0.4
_RECOMPUTE_COST = 12  # Of one logit on its own, against one in a matrix product.


def _frequent(vocabulary: Vocabulary, lengths: Sequence[int]) -> list[list[int]]:
    rng, count = random.Random(0), min(500, len(vocabulary.tokens))
    return [
        [SPECIAL_IDS + int(rng.random() ** 3 * count) if count else UNK for _ in range(n)] for n in lengths
    ]


def _error(backend: Backend, sources: Sources, targets: Sequence[Ids]) -> float:
    rough, exact = (backend.score(sources, [[t] for t in targets], 64, exact) for exact in (False, True))
    return float(np.abs(np.subtract(rough, exact)).max())


def screens_well(backend: Backend, configs: Sequence[ModelConfig]) -> bool:
    """Judged on fixed sources of frequent tokens: by the work that is redone, and by the error."""
    short = [_frequent(config.source, [2, 3, 4, 5, 6, 7] * 4) for config in configs]
    options = _core.SearchOptions(
        _BEAM, 1, 0, min(_LONGEST, configs[0].max_len), 0.0, CLOSE_CALL, LOWEST_SCORE
    )
    found, doubtful = backend.search(short, options, 64, False)
    work = backend.take_work()
    recomputed = work["recomputed_logits"] * _RECOMPUTE_COST / len(configs[0].target) / len(configs)
    if (work["fallback_rows"] + recomputed) / max(1, work["rows"]) + len(doubtful) / len(
        found
    ) > _MOST_REDONE:
        return False
    # A chaotic recurrence multiplies its rounding errors at each step, which shows on long sentences.
    long = [_frequent(config.source, [24] * 6) for config in configs]
    chaotic = _error(backend, long, _frequent(configs[0].target, [24] * 6)) > 0.1
    return not chaotic and _error(backend, short, [best.ids for best, *_ in found]) < 5e-3
