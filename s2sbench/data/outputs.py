"""Other systems' outputs: lined up with the test sources, and in the form of the references."""

import html
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from s2sbench.data.tokenizers import Tokenizer, Tutorial
from s2sbench.data.vocabulary import UNKNOWN_TEXT
from s2sbench.errors import UsageError
from s2sbench.text import kinds
from s2sbench.text.segmentation import find_segmentation, joined

IGNORABLE = ("case", "spacing")
_ESCAPE = re.compile(r"&(?:apos|quot|amp|lt|gt|#91|#93|#124);")  # Those that Moses's tokenizer writes.
_MARK = re.compile(r"[!-/:-@\[-`{-~¡«»¿‐-‧、-〃〈-】،؛؟।！-／：-？]")
_DETACHED, _ATTACHED = re.compile(r" [.,](?: |$)"), re.compile(r"\S[.,](?: |$)")


class Alignment:
    """Which line of a file of outputs answers each distinct source."""

    def __init__(self, sources: Sequence[str], listings: Sequence[Sequence[str]], where: str) -> None:
        """A file may follow `sources`, or one of the `listings`, which can repeat them or hold others."""
        self._sources, self._where = sources, where
        self._listings = {len(listing): listing for listing in (sources, *listings)}

    def _refusal(self, name: str, count: int) -> UsageError:
        distinct, *others = sorted(self._listings)
        lines = f", in {' or '.join(f'{other:,}' for other in others)} lines" if others else ""
        return UsageError(
            f"{name} has {count:,} lines, but {self._where} has {distinct:,} sources{lines}. "
            "Outputs need a line for each, in that order: a blank one where there is no output."
        )

    def answers(self, lines: Sequence[str], name: str) -> list[str]:
        """Blank lines past the end are only an editor's habit."""
        written = max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)
        fitting = [count for count in self._listings if written <= count <= len(lines)]
        if not fitting:
            raise self._refusal(name, len(lines))
        first: dict[str, str] = {}
        for source, line in zip(self._listings[max(fitting)], lines, strict=False):
            first.setdefault(source, line)
        return _without_sources([first[source] for source in self._sources], self._sources)


def _without_sources(lines: list[str], sources: Sequence[str]) -> list[str]:
    """Shared tasks ask for the source, a tab and the output."""
    cells, clean = (line.partition("\t") for line in lines), Tokenizer().clean
    repeated = all(clean(cell[0]) == source for cell, source in zip(cells, sources, strict=True))
    has_tabs = repeated and any("\t" in line for line in lines)
    return [line.partition("\t")[2] for line in lines] if has_tabs else lines


@dataclass(frozen=True)
class Form:
    """The form in which references and outputs meet."""

    cleaner: Tokenizer
    ignored: Collection[str] = ()

    def _of_text(self, text: str) -> str:
        if "spacing" in self.ignored or isinstance(self.cleaner, Tutorial):
            text = _ESCAPE.sub(lambda found: html.unescape(found[0]), text)
        if isinstance(self.cleaner, Tutorial):  # It would erase an unknown word, which must stay an error.
            text = f" {UNKNOWN_TEXT} ".join(map(self.cleaner.clean, text.split(UNKNOWN_TEXT)))
        if "spacing" in self.ignored:
            text = _MARK.sub(r" \g<0> ", text.replace("@-@", "-"))
        return Tokenizer().clean(text.lower() if "case" in self.ignored else text)

    def of(self, texts: Sequence[str]) -> list[str]:
        """Subwords are joined first, since cleaning would take their marks for punctuation."""
        return list(map(self._of_text, joined(texts, find_segmentation(texts))))


def _habits(texts: Sequence[str]) -> dict[str, float]:
    """The share of the texts that show each."""
    texts = [text for text in kinds.sample(texts) if text]
    tests: dict[str, Callable[[str], object]] = {
        "capitals": lambda text: text != text.lower(),
        "detached": _DETACHED.search,
        "attached": _ATTACHED.search,
        "escapes": _ESCAPE.search,
    }
    return {name: sum(map(bool, map(test, texts))) / max(1, len(texts)) for name, test in tests.items()}


def mismatches(outputs: Sequence[str], references: Sequence[str]) -> Iterator[str]:
    """How the outputs are written otherwise than the references, which costs points but is no error."""
    if not any(outputs):
        return
    ours, theirs = _habits(outputs), _habits(references)

    def only(habit: str, a: dict[str, float], b: dict[str, float], least: float = 0.2) -> bool:
        return a[habit] > least and b[habit] < 0.1 * a[habit]

    for a, b, one, other in (
        (ours, theirs, "outputs", "references"),
        (theirs, ours, "references", "outputs"),
    ):
        if only("capitals", a, b):
            yield f"the {one} have capitals and the {other} do not. Mend that, or give --ignore case"
        if (only("detached", a, b) and only("attached", b, a)) or only("escapes", a, b, 0.01):
            yield f"the {one} look tokenised and the {other} do not. Mend that, or give --ignore spacing"
