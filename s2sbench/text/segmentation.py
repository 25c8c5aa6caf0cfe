"""Text that a subword tool has segmented already: knowing it by its marks, and joining it again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Segmentation:
    mark: str
    sign: str  # A pattern that shows the mark in use.
    share: float  # Of the texts, which must show it.
    joint: str  # A pattern for what stands between two pieces of a word.

    def join(self, text: str) -> str:
        """Text without the mark stays as it is, so that joining twice does no harm."""
        if self.mark not in text:
            return text
        return " ".join(re.sub(self.joint, "", text).replace("▁", " ").split())


SENTENCEPIECE = Segmentation("▁", "(?:^| )▁", 0.5, " ")
_KNOWN = (
    SENTENCEPIECE,
    Segmentation("@@", r"\S@@ \S", 0.01, "@@(?: |$)"),  # subword-nmt and fastBPE
    Segmentation("##", r"\w ##\w", 0.1, "(?:^| )##"),  # WordPiece
    Segmentation("￭", "￭ | ￭", 0.01, " ?￭ ?"),  # OpenNMT
)


def find_segmentation(texts: Sequence[str]) -> Segmentation | None:
    for known in _KNOWN:
        marked = sum(bool(re.search(known.sign, text)) for text in texts if known.mark in text)
        if marked > known.share * len(texts):
            return known
    return None


def joined(texts: Sequence[str], segmentation: Segmentation | None) -> Sequence[str]:
    return list(map(segmentation.join, texts)) if segmentation else texts
