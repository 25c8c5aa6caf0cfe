"""Whether a model suits the default precision at all. Values decide, never time.

For a model that does, csrc/engine/precision.hpp says what is rounded.
"""

import math
import random
import statistics
from collections.abc import Mapping, Sequence

from s2sbench import _core
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK, Vocabulary
from s2sbench.decoding.backend import Backend, Found, Sources, tokens_emitted
from s2sbench.store.models import ModelConfig

_BEAM = 4
_SOURCE_LENGTHS = range(2, 8)
_TOLERANCE = 0.01  # What is promised. So few ordinary outputs must stay well within it.
_NEAR_TIE = 0.02  # A trained model's two best outputs lie about 1 apart.
_MOST_WASTED = 0.55  # Of the time that rounding saves.


def _frequent(vocabulary: Vocabulary, lengths: Sequence[int]) -> list[list[int]]:
    rng, count = random.Random(0), min(500, len(vocabulary.tokens))
    return [
        [SPECIAL_IDS + int(rng.random() ** 3 * count) if count else UNK for _ in range(n)] for n in lengths
    ]


def _search(backend: Backend, sources: Sources, beam: int, min_len: int, max_len: int) -> Found:
    return backend.search(
        sources, _core.SearchOptions(beam, min(beam, 2), min_len, max_len, 0.0), 64, "screened"
    )


def _accurate(backend: Backend, sources: Sources, found: Found, tolerance: float) -> bool:
    """Whether fp32 gives these outputs the same scores."""
    exact = backend.score(sources, [[best.ids for best in n_best] for n_best in found], 64, "fp32")
    return all(
        abs(best.score - sum(scores[: tokens_emitted(best)])) < tolerance
        for n_best, own in zip(found, exact, strict=True)
        for best, scores in zip(n_best, own, strict=True)
    )


def _undecided(found: Found) -> bool:
    """Whether near-ties are the rule, as before training. Even small errors then change outputs."""
    gaps = [n_best[0].score - n_best[1].score if len(n_best) > 1 else math.inf for n_best in found]
    return statistics.median(gaps) < _NEAR_TIE


def _pays(work: Mapping[str, int], restarted: float, logits_per_row: int) -> bool:
    """Whether rounding saves well more than is redone. Against fp32, int16 costs half and int8 a quarter."""
    int8, int16 = work["int8_flops"], work["int16_flops"]
    rows_redone = work["fallback_rows"] + work["recomputed_logits"] * _core.RECOMPUTE_COST / logits_per_row
    wasted = int8 * rows_redone / max(1, work["rows"]) + (int8 + int16) * restarted
    return wasted < _MOST_WASTED * (0.75 * int8 + 0.5 * int16)


def screens_well(backend: Backend, configs: Sequence[ModelConfig]) -> bool:
    """Judged on fixed sources of frequent tokens: by the work that is redone, and by the error."""
    # Without a recurrence one step is much like another, so a few will do, even for a large model.
    copies, steps = (2, _core.LAST_STEP_IF_RECURRENT) if backend.recurrent else (1, 4)
    sources = [_frequent(config.source, [*_SOURCE_LENGTHS] * copies) for config in configs]
    found = _search(backend, sources, _BEAM, 0, min(steps, configs[0].max_len))
    work, logits_per_row = backend.take_work(), len(configs[0].target) * len(configs)
    if not backend.recurrent:
        return _pays(work, 0, logits_per_row) and _accurate(backend, sources, found, _TOLERANCE / 2)

    cut = sum(best.truncated for n_best in found for best in n_best[:1]) / len(found)
    restarted = cut if configs[0].max_len > steps else 0
    if not _pays(work, restarted, logits_per_row) or _undecided(found):
        return False
    # A chaotic recurrence multiplies its errors at each step, which shows on longer outputs.
    longer = _search(backend, sources, 1, _core.ROUNDED_RECURRENCE, steps)
    return _accurate(backend, sources, found, _TOLERANCE / 2) and _accurate(
        backend, sources, longer, _TOLERANCE
    )
