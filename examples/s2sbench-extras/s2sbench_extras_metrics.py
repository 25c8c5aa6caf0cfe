"""An example metric for s2sbench."""

from collections import Counter
from collections.abc import Sequence

from s2sbench.plugins.metric import Metric


class TokenF(Metric):
    """The F-score of the output's tokens, in any order. A `beta` above 1 favours recall."""

    top, percent, by_token = 1, True, True

    def __init__(self, beta: float = 1.0) -> None:
        self.beta, self.label = beta, f"token F{beta:g}"

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """Tokens shared with the reference that shares most, tokens written, and tokens wanted."""
        written = Counter(self.split(output))
        wanted = max((Counter(self.split(text)) for text in references), key=lambda c: (c & written).total())
        return (wanted & written).total(), written.total(), wanted.total()

    def score(self, sums: Sequence[float]) -> float:
        shared, written, wanted = sums
        return (1 + self.beta**2) * shared / (self.beta**2 * wanted + written)
