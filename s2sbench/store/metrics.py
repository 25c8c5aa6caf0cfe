"""How each metric is shown and compared."""

import math
from typing import NamedTuple


class Scale(NamedTuple):
    label: str
    factor: int = 1  # Shares are shown in per cent.
    sign: int = 1  # −1 if lower is better.
    top: float = 1  # The highest that it can be; none is below 0.
    by_token: bool = False  # It counts tokens, so it means something else under another tokenizer.

    @property
    def heading(self) -> str:
        return self.label + " %" * (self.factor == 100)

    @property
    def span(self) -> float:
        """From a perfect output to a useless one."""
        return self.top if math.isfinite(self.top) else 1


METRICS = {
    "exact_match": Scale("exact match", 100),
    "token_accuracy": Scale("token accuracy", 100, by_token=True),
    "perplexity": Scale("perplexity", sign=-1, top=math.inf, by_token=True),
    "bleu": Scale("BLEU", top=100),
    "chrf": Scale("chrF", top=100),
    "word_error": Scale("word error", 100, -1),
    "token_error": Scale("token error", 100, -1, top=math.inf, by_token=True),
}
