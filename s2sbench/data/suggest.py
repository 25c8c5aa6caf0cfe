"""The tokenizer that suits a side's text."""

from collections.abc import Sequence

from s2sbench import limits
from s2sbench.data.tokenizers import Characters, SentencePiece, Tagged, Tokenizer, Words, make_tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.errors import UsageError
from s2sbench.text import kinds
from s2sbench.text.segmentation import SENTENCEPIECE, find_segmentation

_MOST_UNKNOWN = 0.03
_MOST_WORDS = 50_000
_MOST_PIECES = 16_000


def _subwords(train: Sequence[str], size: int | None) -> SentencePiece:
    if find_segmentation(kinds.sample(train)) == SENTENCEPIECE:
        raise UsageError("this text is in SentencePiece's pieces already. Use the spaces tokenizer.")
    if size:
        return SentencePiece.train(train, size)
    characters = len(set().union(*map(set, train)))
    suited = min(_MOST_PIECES, 200 + sum(map(len, train)) // 250)
    tokenizer = SentencePiece.train(train, characters + suited)
    # A few long texts need longer pieces than their amount suggests, to stay within the limit.
    if suited < _MOST_PIECES and len(tokenizer.split(max(train, key=len))) > 0.8 * limits.TRAINING_TOKENS:
        return SentencePiece.train(train, characters + _MOST_PIECES)
    return tokenizer


def are_tagged_words(texts: Sequence[str]) -> bool:
    """Whether texts that were joined from several columns are a word or two with tags, not sentences."""
    texts = kinds.sample(texts)
    words = sum(not Tagged.are_tags(field, i) for text in texts for i, field in enumerate(text.split()))
    return words < 3 * len(texts)


def choose_tokenizer(
    name: str, train: Sequence[str], held_out: Sequence[str], size: int | None
) -> tuple[Tokenizer, str]:
    """The tokenizer called `name`, or for `auto` the one that suits; and why."""
    if name != "auto":
        return _subwords(train, size) if name == "sentencepiece" else make_tokenizer(name), ""
    if segmentation := find_segmentation(kinds.sample(train)):
        return Tokenizer(), f"the text is segmented already, with {segmentation.mark}"
    if kinds.is_numeric(train):
        return Characters(), "much of the text is digits"
    if kinds.is_unbroken(train):
        return Characters(), "the text has few spaces"
    if kinds.classify(train) == kinds.SYMBOLS:
        return Words(), "the text has few distinct symbols"
    words = Vocabulary.build(Words(), train, size or _MOST_WORDS)
    unknown = words.unknown_rate(held_out)
    reason = f"{unknown:.1%} of held-out words are unknown"
    if unknown <= _MOST_UNKNOWN and (size or len(words.tokens) < _MOST_WORDS):
        return Words(), reason
    if kinds.is_unspaced(train):
        return Characters(), reason
    if size:
        return Words(), f"its vocabulary is limited to {size:,} words; {reason}"
    subwords = _subwords(train, None)
    typical = sorted(train, key=len)[len(train) // 2]
    if len(subwords.split(typical)) > 0.9 * limits.TRAINING_TOKENS:
        return Words(), f"its texts are too long in subwords; {reason}"
    return subwords, reason
