"""Text to ids and back, for one side of a model."""

from collections.abc import Iterable, Sequence
from itertools import repeat

from s2sbench import limits
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.errors import UsageError

PAD, UNK, BOS, EOS = range(4)
SPECIAL_IDS = 4
# How UNK is written. Markers are ids only: the text "<unk>" or "<pad>" is a token like any other.
UNKNOWN_TEXT = "⁇"


class Unknown(int):
    """UNK, which remembers the token that it stands for."""

    token: str

    @classmethod
    def of(cls, token: str) -> "Unknown":
        unknown = cls(UNK)
        unknown.token = token
        return unknown


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, tokens: Sequence[str]) -> None:
        """`tokens` have the ids from 4 on, the most frequent first."""
        self.tokenizer = tokenizer
        self.tokens = list(tokens)
        self._ids = {token: i for i, token in enumerate(tokens, SPECIAL_IDS)}
        self.texts = ["", UNKNOWN_TEXT, "", "", *tokens]

    @classmethod
    def build(
        cls, tokenizer: Tokenizer, texts: Iterable[str], size: int | None = None, min_count: int = 1
    ) -> "Vocabulary":
        tokens = [token for token, count in tokenizer.count(texts).most_common(size) if count >= min_count]
        if len(tokens) > limits.VOCABULARY:
            raise UsageError(
                f"{len(tokens):,} distinct tokens are over the limit of {limits.VOCABULARY:,}. "
                "Set --source-vocabulary and --target-vocabulary, or use sentencepiece."
            )
        return cls(tokenizer, tokens)

    def __len__(self) -> int:
        return len(self.texts)

    def encode(self, text: str) -> list[int]:
        return self.ids(self.tokenizer.split(text))

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return list(map(self._ids.get, tokens, repeat(UNK)))

    def token(self, i: int) -> str:
        return i.token if isinstance(i, Unknown) else self.texts[i]

    def decode(self, ids: Iterable[int]) -> str:
        ids = list(ids)
        return self.tokenizer.join(map(self.token if UNK in ids else self.texts.__getitem__, ids))

    def unknown_rate(self, texts: Iterable[str]) -> float:
        ids = [i for text in texts for i in self.encode(text)]
        return ids.count(UNK) / max(1, len(ids))
