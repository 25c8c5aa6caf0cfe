"""The sources and references that a table was scored on, as text files that line up with the outputs."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from s2sbench.data import splits
from s2sbench.data.corpus import digest
from s2sbench.data.pairs import Pair
from s2sbench.errors import UsageError
from s2sbench.store import files
from s2sbench.store.held_out import HELD_OUT, read_held_out
from s2sbench.store.results import Results


class StoredReferences(NamedTuple):
    sources: list[str]
    references: list[list[str]]  # For each source, one or more.


def _reference_paths(folder: Path, split: str) -> Iterator[Path]:
    yield folder / f"{split}.reference.txt"
    yield from (folder / f"{split}.reference.{n}.txt" for n in itertools.count(2))


def write_references(
    folder: Path, split: str, sources: Sequence[str], references: Sequence[Sequence[str]]
) -> None:
    """File N has each source's Nth reference, or a blank line where it has fewer."""
    files.write_lines(folder / f"{split}.source.txt", sources)
    paths = _reference_paths(folder, split)
    for lines in itertools.zip_longest(*references, fillvalue=""):
        files.write_lines(next(paths), lines)
    for stale in itertools.takewhile(Path.exists, paths):
        stale.unlink()


def read_stored_lines(path: Path) -> list[str]:
    """Of a file that a run wrote, such as a seed's hypotheses."""
    return files.read(path).decode().split("\n")[:-1]


def scored_pairs(results: Results) -> list[Pair]:
    """The held-out pairs in their folder, if those are what they were scored on."""
    folder, evaluation = results.folder, results["evaluation"]
    pairs = read_held_out(folder, evaluation["split"]) if (folder / HELD_OUT).exists() else []
    return pairs if digest(pairs) == evaluation["hash"] else []


def read_references(results: Results) -> StoredReferences:
    """Of one data set's results, in the order of the lines of its hypotheses."""
    folder, split = results.folder, results["evaluation"]["split"]
    if paths := list(itertools.takewhile(Path.exists, _reference_paths(folder, split))):
        sources, *columns = map(read_stored_lines, [folder / f"{split}.source.txt", *paths])
        if any(len(column) != len(sources) for column in columns) or not all(columns[0]):
            raise UsageError(f"the references in {folder} are damaged: they do not line up with the sources.")
        return StoredReferences(sources, [list(filter(None, row)) for row in zip(*columns, strict=True)])
    # Runs of earlier versions have only the held-out pairs.
    if not (pairs := scored_pairs(results)):
        raise UsageError(f"{folder} does not hold its references. Repeat `s2sbench evaluate` to write them.")
    grouped = splits.references(pairs)
    return StoredReferences(list(grouped), list(grouped.values()))
