"""What kind of text one side holds. Only the text decides, never its tokenizer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from s2sbench.text.segmentation import find_segmentation, joined

_KANA_AND_HANGUL = "\u1100-\u11ff\u3040-\u30ff\uac00-\ud7af"
_HAN = "\u3400-\u9fff\uf900-\ufaff"
_THAI_TO_KHMER = "\u0e00-\u109f\u1780-\u17ff"  # With Lao, Tibetan and Burmese.
_SENTENCE_END = re.compile(r"\w ?[.!?…][\"'»” ]*$")
_FORMAL = re.compile(r"[(){}\[\]=]|(?i:^select .*from )")
_NOTATION = re.compile(r"[(){}\[\]=+*^#|\\]|[a-z][A-Z]")


@dataclass(frozen=True)
class Kind:
    description: str
    metric: str
    symbolic: bool = False  # Whether a small model suits it.


SYMBOLS = Kind("single words or strings of few symbols", "exact_match", symbolic=True)
FORMAL = Kind("expressions of a formal language", "exact_match")
UNSPACED = Kind("in a script whose spaces do not part words", "chrf")
PHRASES = Kind("mostly shorter than BLEU's four words", "chrf")
SENTENCES = Kind("sentences", "bleu")


def sample(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: len(texts) // 2000 + 1]


def _character_share(characters: str, texts: Sequence[str]) -> float:
    joined = "".join(sample(texts)).replace(" ", "")
    return len(re.findall(f"[{characters}]", joined)) / max(1, len(joined))


def _text_share(pattern: re.Pattern[str], texts: Sequence[str]) -> float:
    return sum(bool(pattern.search(text)) for text in sample(texts)) / len(sample(texts))


def is_unspaced(texts: Sequence[str]) -> bool:
    """Korean counts too: its spaces part phrases."""
    return _character_share(_HAN + _KANA_AND_HANGUL + _THAI_TO_KHMER, texts) > 0.3


def is_chinese(texts: Sequence[str]) -> bool:
    return _character_share(_HAN, texts) > 0.3 and _character_share(_KANA_AND_HANGUL, texts) < 0.05


def is_numeric(texts: Sequence[str]) -> bool:
    return _character_share(r"\d", texts) > 0.3


def is_unbroken(texts: Sequence[str]) -> bool:
    """Single words, or a few strings too long to be words, such as molecules."""
    words = " ".join(sample(texts)).split()
    return len(words) < 1.5 * len(sample(texts)) or sum(map(len, words)) > 12 * len(words)


def _has_few_symbols(texts: Sequence[str]) -> bool:
    """A small sample of prose has few words too, but they are long and seldom repeat."""
    words = " ".join(texts).split()
    distinct = len(set(words))
    return distinct < 200 and (len(words) >= 4 * distinct or sum(map(len, words)) <= 3 * len(words))


def _is_prose(texts: Sequence[str]) -> bool:
    return _text_share(_SENTENCE_END, texts) > 0.5


def is_notation(texts: Sequence[str]) -> bool:
    """Whether case and punctuation are the content, as in sums, molecules and code."""
    return _text_share(_NOTATION, texts) > 0.3 and not _is_prose(texts)


def classify(texts: Sequence[str]) -> Kind:
    texts = sample(texts)
    segmentation = find_segmentation(texts)
    texts = joined(texts, segmentation)
    if is_unspaced(texts):
        return UNSPACED
    if is_unbroken(texts) or is_numeric(texts):
        return SYMBOLS
    if not _is_prose(texts):
        if _has_few_symbols(texts) and not segmentation:
            return SYMBOLS
        if _text_share(_FORMAL, texts) > 0.5:
            return FORMAL
    has_four_words = sum(text.count(" ") >= 3 for text in texts)
    return SENTENCES if 2 * has_four_words >= len(texts) else PHRASES
