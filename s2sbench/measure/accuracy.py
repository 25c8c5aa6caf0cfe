"""Accuracy as statistics per sentence, which add up to a score for any set of sentences."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU, CHRF

from s2sbench.data import kinds, splits
from s2sbench.data.pairs import Pair
from s2sbench.data.segmentation import Segmentation, find_segmentation
from s2sbench.data.tokenizers import Tokenizer

Statistics = dict[str, NDArray[np.float64]]  # By metric: [sources, columns].

TEXT_METRICS = ("exact_match", "word_error", "token_error", "bleu", "chrf")
_SACREBLEU = {"bleu": BLEU(), "chrf": CHRF()}


def score(metric: str, sums: NDArray[np.float64]) -> float:
    """The metric of the sentences whose statistics add up to `sums`."""
    if metric in _SACREBLEU:
        return _SACREBLEU[metric]._compute_score_from_stats(sums.astype(int).tolist()).score
    ratio = float(sums[0] / max(sums[1], 1))
    return math.exp(min(ratio, 300)) if metric == "perplexity" else ratio


def scores(statistics: Statistics) -> dict[str, float]:
    return {metric: score(metric, rows.sum(0)) for metric, rows in statistics.items()}


def _joined(texts: Sequence[str], segmentation: Segmentation | None) -> Sequence[str]:
    return list(map(segmentation.join, texts)) if segmentation else texts


class References:
    """Held-out pairs. Outputs are judged against their own text, and every translation of a source counts.

    Text that is segmented into subwords is judged joined, while `targets` keeps it as the model writes it.
    """

    def __init__(self, pairs: Sequence[Pair], tokenizer: Tokenizer) -> None:
        self.pairs, self._tokenizer = pairs, tokenizer
        grouped = splits.references(pairs)
        self.sources, self.targets = list(grouped), list(grouped.values())
        self._segmentation = find_segmentation([target for _, target in pairs])
        self._judged = [_joined(targets, self._segmentation) for targets in self.targets]

    def _streams(self) -> list[Any]:
        return list(zip_longest(*self._judged))

    @cached_property
    def bleu(self) -> BLEU:
        texts = [target for targets in self._judged for target in targets]
        tokenize = "13a" if not kinds.is_unspaced(texts) else "zh" if kinds.is_chinese(texts) else "char"
        return BLEU(tokenize=tokenize, force=True, references=self._streams())

    @cached_property
    def chrf(self) -> CHRF:
        return CHRF(references=self._streams())

    def signatures(self) -> dict[str, str]:
        return {name: str(getattr(self, name).get_signature()) for name in _SACREBLEU}

    def _edits(self, output: str, targets: Sequence[str]) -> tuple[int, int]:
        """The distance to the nearest reference, and that reference's length."""
        split = self._tokenizer.split
        return min(
            (Levenshtein.distance(split(output), tokens), len(tokens)) for tokens in map(split, targets)
        )

    def statistics(self, outputs: Sequence[str], metrics: Iterable[str] = TEXT_METRICS) -> Statistics:
        """`outputs` has one text for each of `sources`."""
        found = {}
        outputs = _joined(outputs, self._segmentation or find_segmentation(outputs))
        judged = list(zip(outputs, self._judged, strict=True))
        for metric in metrics:
            if metric in _SACREBLEU:
                rows = getattr(self, metric)._extract_corpus_statistics(outputs, None)
            elif metric == "token_error":
                rows = [self._edits(output, targets) for output, targets in judged]
            else:
                rows = [((output in targets) == (metric == "exact_match"), 1) for output, targets in judged]
            found[metric] = np.array(rows, np.float64)
        return found
