"""What a metric plugin provides."""

import math
from collections.abc import Callable, Sequence


class Metric:
    """Subclasses take any options, and define `statistics`.

    Statistics add up over sentences, so that any subset of them can be scored, which intervals need.
    """

    label = ""  # In tables. Default: the plugin's name.
    higher_is_better = True
    top = math.inf  # The highest score that there can be. None is below 0.
    percent = False  # Whether scores are shares, and shown times 100.
    by_token = False  # Whether it counts tokens, and so means something else under another tokenizer.

    def prepare(self, references: Sequence[Sequence[str]], split: Callable[[str], Sequence[str]]) -> None:
        """Is shown each source's references before any output, and how the model splits a target."""
        self.split = split

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """One sentence's counts: the same number of them for each."""
        raise NotImplementedError

    def all_statistics(
        self, outputs: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Sequence[Sequence[float]]:
        """For a metric that is faster on all sentences at once."""
        return [self.statistics(*sentence) for sentence in zip(outputs, references, strict=True)]

    def score(self, sums: Sequence[float]) -> float:
        """From the sums of some sentences' statistics. A division by zero counts as a score of 0."""
        return sums[0] / sums[1]


class Mean(Metric):
    """What a plain function of an output and its references stands for."""

    def __init__(self, function: Callable[[str, Sequence[str]], float]) -> None:
        self.function = function

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return self.function(output, references), 1
