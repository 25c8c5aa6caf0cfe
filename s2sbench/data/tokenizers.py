"""Text to tokens and back. No tokenizer emits a line break, so one output is one line."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from s2sbench import limits
from s2sbench.errors import UsageError


class Tokenizer:
    """Splits at white space, for text that is tokenised already."""

    name = "spaces"
    model = b""  # What a trained tokenizer stores.

    def clean(self, text: str) -> str:
        """The form in which texts are compared."""
        return " ".join(unicodedata.normalize("NFC", text).split())

    def split(self, text: str) -> Sequence[str]:
        return unicodedata.normalize("NFC", text).split()

    def join(self, tokens: Iterable[str]) -> str:
        return " ".join(tokens)

    def count(self, texts: Iterable[str]) -> Counter[str]:
        return Counter(token for text in texts for token in self.split(text))


class Characters(Tokenizer):
    name = "chars"

    def split(self, text: str) -> Sequence[str]:
        return self.clean(text)

    def join(self, tokens: Iterable[str]) -> str:
        return "".join(tokens).strip()


class Jamo(Characters):
    """Characters, with each Korean syllable block taken apart into its letters."""

    name = "jamo"
    _SYLLABLES = re.compile("[\uac00-\ud7a3]+")

    def split(self, text: str) -> Sequence[str]:
        return self._SYLLABLES.sub(lambda found: unicodedata.normalize("NFD", found[0]), self.clean(text))

    def join(self, tokens: Iterable[str]) -> str:
        return unicodedata.normalize("NFC", super().join(tokens))


class Tagged(Characters):
    """Characters, but each tag is one token: `walk V;PST` has `w`, `a`, `l`, `k`, ` `, `V`, `;` and `PST`."""

    name = "tagged"

    @staticmethod
    def are_tags(field: str, position: int) -> bool:
        """A list; or, after the first word, capitals or a number."""
        return bool(re.search("[;|=]", field)) or (position > 0 and (field.isupper() or field.isdecimal()))

    def split(self, text: str) -> Sequence[str]:
        tokens: list[str] = []
        for i, field in enumerate(self.clean(text).split()):
            tokens += [" ", *(re.findall("[;|,]|[^;|,]+", field) if self.are_tags(field, i) else field)]
        return tokens[1:]


class Words(Tokenizer):
    """Splits punctuation from words. A tab, which no token has, marks a side that had no space."""

    name = "words"
    _MARKS = r"!-/:-@\[-^`{-~¡«»¿‐-‧‰-⁞、-〃〈-】،؛؟।！-／：-？"
    _TOKEN = re.compile(rf"( ?)(?:([^ {_MARKS}]+)|([{_MARKS}])(?=([^ {_MARKS}])?))")

    def split(self, text: str) -> Sequence[str]:
        return [
            word or ("" if space else "\t") + mark + ("\t" if word_follows else "")
            for space, word, mark, word_follows in self._TOKEN.findall(" " + self.clean(text))
        ]

    def join(self, tokens: Iterable[str]) -> str:
        return " ".join(tokens).replace("\t ", "\t").replace(" \t", "").replace("\t", "")

    def count(self, texts: Iterable[str]) -> Counter[str]:
        """No token reaches across a space, so what stands between two is split only once."""
        counts: Counter[str] = Counter()
        for chunk, times in Counter(chunk for text in texts for chunk in text.split()).items():
            for token in self.split(chunk):
                counts[token] += times
        return counts


class _TutorialTable(dict[int, str]):
    """For str.translate. The tutorial's rules cover Latin letters; other scripts keep theirs."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        latin = code < 0x370 or "LATIN" in unicodedata.name(character, "")
        if not latin and unicodedata.category(character)[0] in "LM":
            cleaned = character
        else:
            bare = (c for c in unicodedata.normalize("NFD", character) if unicodedata.category(c) != "Mn")
            cleaned = "".join(c if "a" <= c <= "z" else f" {c}" if c in ".!?" else " " for c in bare)
        self[code] = cleaned
        return cleaned


class Tutorial(Tokenizer):
    """Lower case without accents; `.`, `!` and `?` start a token, and other non-letters go."""

    name = "tutorial"
    _TABLE = _TutorialTable()

    def clean(self, text: str) -> str:
        return " ".join(self.split(text))

    def split(self, text: str) -> Sequence[str]:
        return unicodedata.normalize("NFC", text).lower().translate(self._TABLE).split()


class SentencePiece(Tokenizer):
    name = "sentencepiece"

    def __init__(self, model: bytes) -> None:
        import sentencepiece

        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(model)
        except RuntimeError as error:
            raise UsageError(f"the SentencePiece model is damaged: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return SentencePiece, (self.model,)

    @classmethod
    def train(cls, texts: Sequence[str], size: int) -> "SentencePiece":
        import sentencepiece

        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.Train(
                sentence_iterator=iter(texts[:: len(texts) // 200_000 + 1]),
                model_writer=model,
                vocab_size=size,
                hard_vocab_limit=False,
                max_sentence_length=4 * limits.LINE_CHARACTERS,  # In bytes. Longer ones are skipped.
                character_coverage=1.0,
                normalization_rule_name="identity",
                num_threads=1,  # With more, the pieces depend on the count.
                minloglevel=2,
            )
        except RuntimeError as error:
            raise UsageError(f"SentencePiece cannot learn {size} pieces from this text: {error}") from error
        return cls(model.getvalue())

    def split(self, text: str) -> Sequence[str]:
        return self._processor.EncodeAsPieces(self.clean(text))

    def join(self, tokens: Iterable[str]) -> str:
        return " ".join("".join(tokens).replace("▁", " ").split())


def make_tokenizer(name: str, model: bytes = b"") -> Tokenizer:
    if name == SentencePiece.name:
        return SentencePiece(model)
    return {kind.name: kind for kind in (Tokenizer, Characters, Jamo, Tagged, Words, Tutorial)}[name]()
