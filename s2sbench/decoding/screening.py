"""When screening gives way to fp32, for a sentence or a whole model. Values decide, never time."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from s2sbench import _core
from s2sbench._core import Rigour
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK, Vocabulary
from s2sbench.decoding.backend import Backend, Ids, Sources
from s2sbench.store.models import ModelConfig

#: A sentence whose result turned on scores this close is decoded again in fp32.
CLOSE_CALL = 1e-3
#: Rounding errors add up along with the score, by up to 1e-4 of it. From here down, more care is taken.
LOWEST_SCORE = -80.0
#: With this many tokens demanded, scores are likely to fall that low, so the care starts at once.
_LONG = 32
#: So it does for a source this long: its output may run on for long, with scores that never fall that low.
LONG_SOURCE = 16
#: Even with care, the scores of a long source's outputs are off by up to this much.
_LONG_CLOSE_CALL = 4e-3

_BEAM, _LONGEST = 4, 16
_MOST_WASTED = 0.55  # Of the time that rounding saves.

Result = TypeVar("Result")


def _only(sources: Sources, sentences: Sequence[int]) -> Sources:
    return [[member[i] for i in sentences] for member in sources]


def _any_long(sources: Sources) -> bool:
    """Every call asks this, and for one sentence loops take a third of the time of `any`."""
    for member in sources:
        for ids in member:
            if len(ids) >= LONG_SOURCE:
                return True
    return False


def _by_source_length(sources: Sources, run: Callable[[list[int], Rigour], list[Result]]) -> list[Result]:
    """Runs the short sentences rounded and the long ones with care. The results keep their order."""
    is_long = [max(map(len, readings)) >= LONG_SOURCE for readings in zip(*sources, strict=True)]
    results: dict[int, Result] = {}
    for wanted, rigour in ((False, Rigour.rounded), (True, Rigour.careful)):
        if sentences := [i for i, long in enumerate(is_long) if long == wanted]:
            results.update(zip(sentences, run(sentences, rigour), strict=True))
    return [results[i] for i in range(len(is_long))]


def search(
    backend: Backend, sources: Sources, options: _core.SearchOptions, batch_size: int
) -> list[list[_core.Hypothesis]]:
    if not _any_long(sources):
        return _search(backend, sources, options, batch_size, Rigour.rounded)

    def run(some: list[int], rigour: Rigour) -> list[list[_core.Hypothesis]]:
        margin = CLOSE_CALL if rigour is Rigour.rounded else _LONG_CLOSE_CALL
        return _search(backend, _only(sources, some), options.only(some), batch_size, rigour, margin)

    return _by_source_length(sources, run)


def _search(
    backend: Backend,
    sources: Sources,
    options: _core.SearchOptions,
    batch_size: int,
    rigour: Rigour,
    margin: float = CLOSE_CALL,
) -> list[list[_core.Hypothesis]]:
    """Searches, then searches with more rigour for the sentences that could not be vouched for."""
    if rigour is Rigour.rounded and options.min_len >= _LONG:
        rigour = Rigour.careful
    lowest = LOWEST_SCORE if rigour is Rigour.rounded else -math.inf
    guarded = options if rigour is Rigour.exact else options.with_margin(margin, lowest)
    found, close, low = backend.search(sources, guarded, batch_size, rigour)
    for sentences, stricter in ((close, Rigour.exact), (low, Rigour.careful)):
        if sentences:
            again = _search(backend, _only(sources, sentences), options.only(sentences), batch_size, stricter)
            for i, hypotheses in zip(sentences, again, strict=True):
                found[i] = hypotheses
    return found


def score(
    backend: Backend, sources: Sources, targets: Sequence[Sequence[Ids]], batch_size: int
) -> list[list[float]]:
    """Scores with rounding, then computes the low scores again in fp32."""
    scores = _by_source_length(
        sources,
        lambda some, rigour: backend.score(
            _only(sources, some), [targets[i] for i in some], batch_size, rigour
        ),
    )
    low = [i for i, own in enumerate(scores) if min(own) < LOWEST_SCORE]
    if low:
        places = [[j for j, value in enumerate(scores[i]) if value < LOWEST_SCORE] for i in low]
        chosen = [[targets[i][j] for j in own] for i, own in zip(low, places, strict=True)]
        exact = backend.score(_only(sources, low), chosen, batch_size, Rigour.exact)
        for i, own, values in zip(low, places, exact, strict=True):
            for j, value in zip(own, values, strict=True):
                scores[i][j] = value
    return scores


def _frequent(vocabulary: Vocabulary, lengths: Sequence[int]) -> list[list[int]]:
    rng, count = random.Random(0), min(500, len(vocabulary.tokens))
    return [
        [SPECIAL_IDS + int(rng.random() ** 3 * count) if count else UNK for _ in range(n)] for n in lengths
    ]


def _error(backend: Backend, sources: Sources, targets: Sequence[Ids]) -> float:
    rough, exact = (
        backend.score(sources, [[t] for t in targets], 64, r) for r in (Rigour.rounded, Rigour.exact)
    )
    return float(np.abs(np.subtract(rough, exact)).max())


def _pays(work: Mapping[str, int], doubtful: float, logits_per_row: int) -> bool:
    """Whether rounding saves well more than is redone. Against fp32, int16 costs half and int8 a quarter."""
    int8, int16 = work["int8_flops"], work["int16_flops"]
    rows_redone = work["fallback_rows"] + work["recomputed_logits"] * _core.RECOMPUTE_COST / logits_per_row
    wasted = int8 * rows_redone / max(1, work["rows"]) + (int8 + int16) * doubtful
    return wasted < _MOST_WASTED * (0.75 * int8 + 0.5 * int16)


def screens_well(backend: Backend, configs: Sequence[ModelConfig]) -> bool:
    """Judged on fixed sources of frequent tokens: by the work that is redone, and by the error."""
    short = [_frequent(config.source, [2, 3, 4, 5, 6, 7] * 4) for config in configs]
    options = _core.SearchOptions(_BEAM, 1, 0, min(_LONGEST, configs[0].max_len), 0.0)
    found, doubtful, _ = backend.search(
        short, options.with_margin(CLOSE_CALL, LOWEST_SCORE), 64, Rigour.rounded
    )
    if not _pays(backend.take_work(), len(doubtful) / len(found), len(configs[0].target) * len(configs)):
        return False
    # A chaotic recurrence multiplies its rounding errors at each step, which shows on long sentences.
    long = [_frequent(config.source, [24] * 6) for config in configs]
    chaotic = _error(backend, long, _frequent(configs[0].target, [24] * 6)) > 0.1
    outputs = [best[0].ids if best else [] for best in found]
    return not chaotic and _error(backend, short, outputs) < 5e-3
