"""Every row's outputs, packed for the page. Its script sets any two rows against each other.

Thirty rows make 435 pairs, so the page holds the text and not the analyses.
"""

import base64
import gzip
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from s2sbench.errors import UsageError
from s2sbench.report.wording import ensemble_name, visible
from s2sbench.store.attention import read_attention
from s2sbench.store.metrics import METRICS
from s2sbench.store.references import StoredReferences, read_references, read_stored_lines
from s2sbench.store.results import Results
from s2sbench.store.statistics import hypotheses_beside
from s2sbench.text import kinds
from s2sbench.text.segmentation import Segmentation, find_segmentation, joined

#: In bytes: what the text may add to the page before base64, and what a browser has to unpack.
MOST_PACKED, MOST_UNPACKED = 10_000_000, 100_000_000
_LONGEST_WORD = 15  # More characters without a space hold several words, as a Thai sentence does.
_PROBE = 300  # Sentences, which tell how large all would be.


class Outputs(NamedTuple):
    packed: str  # JSON, gzip and base64, so that no text can end the element that holds it. Empty if none.
    notes: list[str]  # On what is left out.


class _Row(NamedTuple):
    name: str
    files: list[Path]  # One for each seed.


def _rows(results: Results) -> list[_Row]:
    rows = []
    for variant in results.variants:
        name, seeds = variant["name"], variant["seeds"]
        rows.append(_Row(name, [results.folder / seed["hypotheses"] for seed in seeds]))
        if "statistics" in variant.get("ensemble", {}):
            outputs = hypotheses_beside(results.folder / variant["ensemble"]["statistics"])
            rows.append(_Row(ensemble_name(variant), [outputs]))
    return rows


def _shown(texts: Sequence[str], segmentation: Segmentation | None = None) -> list[str]:
    """Subwords are joined, as they are for the metrics."""
    return visible("\n".join(joined(texts, segmentation))).split("\n")


def _unit(results: Results, references: Sequence[str]) -> str:
    """What differences are marked in at first."""
    some = kinds.sample(references)
    if kinds.is_unspaced(some):
        words = " ".join(some).split()
        return "words" if sum(map(len, words)) > _LONGEST_WORD * len(words) else "characters"
    if sum(" " in text for text in some) < len(some) / 4:
        return "characters"
    return "tokens" if results["data"]["tokenizers"][1] == "spaces" else "words"


class _Reader:
    def __init__(self, sentences: StoredReferences) -> None:
        self.sentences, self.count = sentences, len(sentences.sources)
        self._segmentation = find_segmentation([text for texts in sentences.references for text in texts])

    def outputs(self, path: Path, lines: Sequence[int]) -> list[str]:
        try:
            outputs = read_stored_lines(path)
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not UTF-8") from error
        if len(outputs) != self.count:
            raise UsageError(f"{path} has {len(outputs):,} lines for {self.count:,} sources")
        segmentation = self._segmentation or find_segmentation(kinds.sample(outputs))
        return _shown([outputs[line] for line in lines], segmentation)

    def table(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> list[Any]:
        """Each text of a sentence is there once: its references, then the other outputs.

        A sentence is [line, source, the number of references, texts, which text each column has].
        """
        table = []
        for line, outputs in zip(lines, zip(*columns, strict=True), strict=True):
            references = dict.fromkeys(_shown(self.sentences.references[line], self._segmentation))
            places = {text: place for place, text in enumerate(references | dict.fromkeys(outputs))}
            picks = list(map(places.__getitem__, outputs))
            table.append([line, visible(self.sentences.sources[line]), len(references), [*places], picks])
        return table

    def draw(self, count: int) -> list[int]:
        """Lines at random, and the same ones every time."""
        return sorted(random.Random(0).sample(range(self.count), min(count, self.count)))


def _pack(value: Any) -> tuple[bytes, int]:
    """With its size unpacked."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    return gzip.compress(text, compresslevel=5, mtime=0), len(text)


def _fit(reader: _Reader, rows: list[_Row], notes: list[str]) -> tuple[list[_Row], list[int]]:
    """The rows that can be read, and as much of them as fits: further seeds go first, and then sentences."""
    probe = reader.draw(_PROBE)
    samples: dict[Path, list[str]] = {}
    for row in rows:
        try:
            samples |= {path: reader.outputs(path, probe) for path in row.files}
        except UsageError as error:
            notes.append(f"{row.name} is left out: {error}.")
    rows = [row for row in rows if row.files[0] in samples]
    if not rows:
        return [], []

    def room() -> int:
        packed, unpacked = _pack(reader.table(probe, [samples[path] for row in rows for path in row.files]))
        return max(1, int(len(probe) * min(MOST_PACKED / len(packed), MOST_UNPACKED / unpacked)))

    # Further seeds add less than sentences do, so they get only half the room.
    if room() < 2 * reader.count and any(len(row.files) > 1 for row in rows):
        rows = [_Row(row.name, row.files[:1]) for row in rows]
        notes.append("To stay small, the page holds only each row's first seed.")
    lines = reader.draw(room())
    if len(lines) < reader.count:
        notes.append(f"The page holds {len(lines):,} of the {reader.count:,} sentences, drawn at random.")
    return rows, lines


def _maps(row: _Row, sources: Sequence[str], notes: list[str]) -> list[dict[str, Any]]:
    try:
        attention = read_attention(row.files[0]) or {"maps": [], "error": ""}
    except UsageError as error:
        attention = {"maps": [], "error": str(error)}
    if attention["error"]:
        notes.append(f"{row.name} has no attention maps: {attention['error']}")
    return [
        {
            "line": each["line"],
            "sentence": visible(sources[each["line"]]),
            "source": [visible(token.strip("\t")) for token in each["source"]],  # See `Words`.
            "output": [visible(token.strip("\t")) for token in each["output"]],
            "weights": each["weights"],
        }
        for each in attention["maps"]
        if each["line"] < len(sources)
    ]


def _first_pair(results: Results, names: list[str]) -> list[int]:
    """The best of the other rows, and the baseline."""
    metric, baseline = results["metric"], results["baseline"]
    scores = {
        v["name"]: METRICS[metric].sign * v["metrics"][metric]["mean"]
        for v in results.variants
        if v["name"] in names and v["name"] != baseline
    }
    best = max(scores, key=scores.__getitem__, default=names[-1])
    return [names.index(best), names.index(baseline) if baseline in names else 0]


def pack_outputs(results: Results) -> Outputs:
    """Of one data set's results. A file that is lost or damaged gives a note, and the rest is still shown."""
    notes: list[str] = []
    try:
        reader = _Reader(sentences := read_references(results))
    except UsageError as error:
        return Outputs("", [f"The outputs cannot be shown: {error}"])
    rows, lines = _fit(reader, _rows(results), notes)
    if not rows:
        return Outputs("", notes)
    packed, _ = _pack(
        {
            "rows": [
                {
                    "name": visible(row.name),
                    "seeds": len(row.files),
                    "maps": _maps(row, sentences.sources, notes),
                }
                for row in rows
            ],
            "pair": _first_pair(results, [row.name for row in rows]),
            "hasSources": results["data"].get("has_sources", True),
            "unit": _unit(results, [texts[0] for texts in sentences.references]),
            "sentences": reader.table(lines, [reader.outputs(p, lines) for row in rows for p in row.files]),
        }
    )
    return Outputs(base64.b64encode(packed).decode(), notes)
