"""The built-in metrics of an output's text."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU, CHRF

from s2sbench.data import kinds
from s2sbench.plugins.metric import Metric


class ExactMatch(Metric):
    label, top, percent = "exact match", 1, True

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return output in references, 1


class WordError(Metric):
    label, top, percent, higher_is_better = "word error", 1, True, False

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return output not in references, 1


class TokenError(Metric):
    label, percent, higher_is_better, by_token = "token error", True, False, True

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """The distance to the nearest reference, and that reference's length."""
        written = self.split(output)
        return min((Levenshtein.distance(written, each), len(each)) for each in map(self.split, references))


class Sacrebleu(Metric):
    top = 100
    scorer: Any  # Once prepared, it holds the references' n-grams.

    def all_statistics(
        self, outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Sequence[Sequence[float]]:
        return self.scorer._extract_corpus_statistics(outputs, None)

    def score(self, sums: Sequence[float]) -> float:
        return self.scorer._compute_score_from_stats(list(map(int, sums))).score


class Bleu(Sacrebleu):
    label, scorer = "BLEU", BLEU()

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        texts = [text for group in references for text in group]
        tokenize = "13a" if not kinds.is_unspaced(texts) else "zh" if kinds.is_chinese(texts) else "char"
        self.scorer = BLEU(tokenize=tokenize, force=True, references=list(zip_longest(*references)))


class Chrf(Sacrebleu):
    label, scorer = "chrF", CHRF()

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        self.scorer = CHRF(references=list(zip_longest(*references)))


#: Every run is scored by these.
TEXT_METRICS: dict[str, type[Metric]] = {
    "exact_match": ExactMatch,
    "bleu": Bleu,
    "chrf": Chrf,
    "word_error": WordError,
    "token_error": TokenError,
}
