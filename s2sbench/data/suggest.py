"""Defaults that suit a user's text: tokenizers, the main metric, sizes and epochs."""

import re
from collections.abc import Sequence
from typing import Any

from s2sbench.data.defaults import suggest_sizes
from s2sbench.data.tokenizers import Characters, SentencePiece, Tokenizer, Words, make_tokenizer
from s2sbench.data.vocabulary import Vocabulary

_MOST_UNKNOWN = 0.03
_MOST_WORDS = 50_000
_CJK = re.compile("[\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]")


def _sample(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: len(texts) // 2000 + 1]


def _share(pattern: re.Pattern[str] | str, texts: Sequence[str]) -> float:
    joined = "".join(_sample(texts)).replace(" ", "")
    return len(re.findall(pattern, joined)) / max(1, len(joined))


def _words_per_text(texts: Sequence[str]) -> float:
    return sum(text.count(" ") + 1 for text in _sample(texts)) / len(_sample(texts))


def is_cjk(texts: Sequence[str]) -> bool:
    return _share(_CJK, texts) > 0.3


def is_chinese(texts: Sequence[str]) -> bool:
    return is_cjk(texts) and _share("[\u3040-\u30ff\uac00-\ud7af]", texts) < 0.05


def _subwords(train: Sequence[str], size: int | None) -> SentencePiece:
    characters = len(set().union(*map(set, train)))
    suited = min(16_000, 200 + sum(map(len, train)) // 250)
    return SentencePiece.train(train, size or characters + suited)


def choose_tokenizer(
    name: str, train: Sequence[str], held_out: Sequence[str], size: int | None
) -> tuple[Tokenizer, str]:
    """The tokenizer called `name`, or for `auto` the one that suits; and why."""
    if name != "auto":
        return _subwords(train, size) if name == "sentencepiece" else make_tokenizer(name), ""
    if _share(r"\d", train) > 0.3:
        return Characters(), "much of the text is digits"
    words = Vocabulary.build(Words(), train, size or _MOST_WORDS)
    unknown = words.unknown_rate(held_out)
    reason = f"{unknown:.1%} of held-out words are unknown"
    if unknown <= _MOST_UNKNOWN and (size or len(words.tokens) < _MOST_WORDS):
        return Words(), reason
    if is_cjk(train) or _words_per_text(train) < 1.5:
        return Characters(), reason
    if size:
        return Words(), f"its vocabulary is limited to {size:,} words; {reason}"
    return _subwords(train, None), reason


def suggest_training(targets: Sequence[str], vocabulary: Vocabulary) -> dict[str, Any]:
    """For the training targets and their vocabulary."""
    words, cjk = _words_per_text(targets), is_cjk(targets)
    # Sums, spellings, phonemes: targets that are right or wrong, rather than sentences.
    few_symbols = len(vocabulary) < 200 and vocabulary.tokenizer.name not in ("chars", "sentencepiece")
    symbolic = not cjk and (words < 1.5 or few_symbols or _share(r"\d", targets) > 0.3)
    metric = "exact_match" if symbolic else "chrf" if cjk or words < 3 else "bleu"
    return suggest_sizes(len(targets), symbolic) | {"metric": metric}
