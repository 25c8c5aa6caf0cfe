"""Decides, from a model's values alone, whether screening suits it."""

import random
from collections.abc import Sequence

from s2sbench import _core
from s2sbench.data.vocabulary import UNK
from s2sbench.decoding.backend import Backend
from s2sbench.store.models import ModelConfig

# A sentence whose search had to choose between scores this close is decoded again in fp32.
CLOSE_CALL = 1e-3

_SENTENCES, _LONGEST, _BEAM = 24, 16, 4
_LARGEST_ERROR = 5e-3
_RECOMPUTE_COST = 12  # Of one logit on its own, against one in a matrix product.


def screens_well(backend: Backend, configs: Sequence[ModelConfig]) -> bool:
    """Decodes a few fixed sources of frequent tokens, and looks at the error and at the work redone."""
    rng = random.Random(0)
    ranks = [[rng.random() ** 3 for _ in range(2 + i % 6)] for i in range(_SENTENCES)]
    sources = [
        [
            [4 + int(r * min(500, len(c.source) - 4)) if len(c.source) > 4 else UNK for r in row]
            for row in ranks
        ]
        for c in configs
    ]
    options = _core.SearchOptions(_BEAM, 1, 0, min(_LONGEST, configs[0].max_len), 0.0, CLOSE_CALL)
    found, close_calls = backend.search(sources, options, _SENTENCES, False)
    work = backend.take_work()
    redone = work["fallback_rows"] + work["recomputed_logits"] * _RECOMPUTE_COST / len(
        configs[0].target
    ) / len(configs)
    if redone / max(1, work["rows"]) + len(close_calls) / _SENTENCES > 0.4:
        return False
    targets = [[best.ids for best in n_best] for n_best in found]
    rough, exact = (backend.score(sources, targets, _SENTENCES, exact) for exact in (False, True))
    backend.take_work()
    return all(
        abs(a - b) < _LARGEST_ERROR
        for pair in zip(rough, exact, strict=True)
        for a, b in zip(*pair, strict=True)
    )
