"""The built-in metrics of an output's text."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU, CHRF

from s2sbench.plugins.metric import Metric
from s2sbench.plugins.ngrams import Ngrams, Texts
from s2sbench.text import kinds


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

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        self.split = split
        self._tokens = {text: split(text) for group in references for text in group}

    def _of(self, text: str) -> Sequence[str]:
        return self._tokens.get(text) or self.split(text)

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """The distance to the nearest reference, and that reference's length."""
        written = self._of(output)
        return min((Levenshtein.distance(written, each), len(each)) for each in map(self._of, references))


class Sacrebleu(Metric):
    """sacrebleu's tokens, statistics and scores. Only the counting is ours, which is much faster."""

    top = 100
    scorer: Any

    def _lay_out(self, references: Sequence[Sequence[str]]) -> list[str]:
        """All the references in a row."""
        counts = list(map(len, references))
        self.scorer.num_refs = counts[0] if len(set(counts)) == 1 else -1  # For the signature.
        self._sentences = np.repeat(np.arange(len(counts)), counts)
        self._firsts = np.cumsum([0, *counts[:-1]])
        return list(chain.from_iterable(references))

    def score(self, sums: Sequence[float]) -> float:
        return self.scorer._compute_score_from_stats(list(map(int, sums))).score


class _Words(dict[str, list[int]]):
    """The ids of the tokens in each word, which is tokenised only once."""

    def __init__(self, tokenize: Callable[[str], str]) -> None:
        self._tokenize, self._ids = tokenize, dict[str, int]()

    def ids(self, text: str) -> list[int]:
        return [self._ids.setdefault(token, len(self._ids)) for token in self._tokenize(text).split()]

    def __missing__(self, word: str) -> list[int]:
        self[word] = ids = self.ids(word)
        return ids


class Bleu(Sacrebleu):
    label, scorer = "BLEU", BLEU()

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        texts = [text for group in references for text in group]
        tokenize = "13a" if not kinds.is_unspaced(texts) else "zh" if kinds.is_chinese(texts) else "char"
        self.scorer = BLEU(tokenize=tokenize, force=True)
        self._words, self._by_word = _Words(self.scorer.tokenizer), tokenize == "13a"
        self._references = self._texts(self._lay_out(references))
        self._ngrams = Ngrams(self._references, self._sentences, self.scorer.max_ngram_order, pooled=True)

    def _texts(self, texts: Sequence[str]) -> Texts:
        """No rule of 13a reaches across a space, and words repeat far more often than sentences."""
        if self._by_word:
            rows = [list(chain.from_iterable(map(self._words.__getitem__, t.split(" ")))) for t in texts]
        else:
            rows = [self._words.ids(text.rstrip()) for text in texts]
        return Texts(np.fromiter(chain.from_iterable(rows), np.int64), np.array(list(map(len, rows))))

    def all_statistics(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Any:
        """The length, that of the nearest reference (the shorter of two), the matches and the n-grams."""
        written, lengths = self._texts(outputs), self._references.lengths
        gaps = abs(lengths - written.lengths[self._sentences])
        nearest = lengths[np.lexsort((lengths, gaps, self._sentences))[self._firsts]]
        counts = written.counts(self.scorer.max_ngram_order)
        return np.column_stack([written.lengths, nearest, self._ngrams.matches(written), counts])


class Chrf(Sacrebleu):
    label, scorer = "chrF", CHRF()

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        self.scorer = CHRF()
        texts = Texts.of_characters(self._lay_out(references))
        self._counts = texts.counts(self.scorer.char_order)
        self._ngrams = Ngrams(texts, self._sentences, self.scorer.char_order, pooled=False)

    def all_statistics(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Any:
        """For each order, the output's n-grams, the reference's and the matches: of its best reference."""
        written = Texts.of_characters(outputs)
        counts = written.counts(self.scorer.char_order)[self._sentences] * (self._counts > 0)
        rows = np.stack([counts, self._counts, self._ngrams.matches(written)], -1).reshape(len(counts), -1)
        contested = np.bincount(self._sentences)[self._sentences] > 1
        merits = np.zeros(len(rows))
        merits[contested] = list(map(self.scorer._compute_f_score, rows[contested].tolist()))
        return rows[np.lexsort((-merits, self._sentences))[self._firsts]]


#: Every run is scored by these.
TEXT_METRICS: dict[str, type[Metric]] = {
    "exact_match": ExactMatch,
    "bleu": Bleu,
    "chrf": Chrf,
    "word_error": WordError,
    "token_error": TokenError,
}
