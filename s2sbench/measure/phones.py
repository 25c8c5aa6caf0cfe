"""Pronunciations: knowing them from other targets, and their error rate in phones."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from s2sbench.plugins.text_metrics import TokenError
from s2sbench.text import kinds

_IPA = re.compile("[\u0250-\u02b8\u02c8\u02cc\u02d0\u02e5-\u02e9\u0361ŋ]")
_ARPABET = re.compile(
    "(?:A[AEHOWXY]|E[HRY]|I[HXY]|O[WY]|U[HW])[012]?|[CDHJSTZ]H|NG|[BDFGKLMNPRSTVWYZ]", re.ASCII
)
_ASCII_PHONE = re.compile(r"[a-zA-Z@{}&?][!-~]{0,2}|\d:?")  # As in X-SAMPA.
_TIES = "\u0361\u035c"
_NO_PHONES = "ˈˌ./[]‿ "  # Stress, syllable breaks, and the brackets around a transcription.


def _are_spaced(texts: Sequence[str]) -> bool:
    """Whether spaces part phones, not words."""
    symbols = " ".join(texts).split()
    letters = sum(
        unicodedata.category(c) not in ("Mn", "Lm", "Sk", "Nd") for symbol in symbols for c in symbol
    )
    return len(symbols) >= 1.5 * len(texts) and letters < 2.2 * len(symbols)


def are_pronunciations(sources: Sequence[str], targets: Sequence[str]) -> bool:
    """In IPA or ARPAbet; or single words that become short symbols with spaces between them."""
    sources, targets = kinds.sample(sources), kinds.sample(targets)
    spelling = set("".join(sources))  # Some alphabets have a few of the IPA's letters.
    found = [set(_IPA.findall(text)) - spelling for text in targets]
    if not _are_spaced(targets):
        common = sum(map(bool, found)) > 0.5 * len(targets)
        return common and len(set().union(*found)) >= 4 and kinds.is_unbroken(targets)
    symbols = " ".join(targets).split()

    def share(pattern: re.Pattern[str]) -> float:
        return sum(bool(pattern.fullmatch(symbol)) for symbol in symbols) / len(symbols)

    if sum(map(bool, found)) > 0.1 * len(targets):
        return True
    if share(_ARPABET) > 0.95 and any(len(symbol) > 1 for symbol in symbols):
        return True
    from_words = sum(source.isalpha() for source in sources) > 0.8 * len(sources)
    return from_words and not kinds.is_numeric(targets) and share(_ASCII_PHONE) > 0.95


def ipa_phones(text: str) -> list[str]:
    """A letter with its diacritics and length marks is one phone, and so are two that are tied."""
    phones: list[str] = []
    for character in text:
        if character in _NO_PHONES:
            continue
        if phones and (unicodedata.category(character) in ("Mn", "Lm", "Sk") or phones[-1][-1] in _TIES):
            phones[-1] += character
        else:
            phones.append(character)
    return phones


class PhoneError(TokenError):
    """The references say what a phone is, so it compares between models with any tokenizers."""

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        spaced = _are_spaced(kinds.sample([texts[0] for texts in references]))
        super().prepare(references, str.split if spaced else ipa_phones)
