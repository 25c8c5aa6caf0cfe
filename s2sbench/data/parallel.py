"""Two files with a line each for every pair, named one by one or found in a zip."""

import re
from pathlib import Path

from s2sbench.data import names as naming
from s2sbench.data.lines import decode_text, read_lines, split_lines
from s2sbench.data.pairs import Reading, Table
from s2sbench.data.unpacking import File, several_files
from s2sbench.errors import UsageError

_CODE = re.compile(r"(?!txt|[ct]sv|tab|dat|dev|val|tst)[a-z]{2,3}(?:_\w+)?")  # Of a language.


def _align(sources: list[str], targets: list[str], source: object, target: object) -> list[tuple[str, str]]:
    """Blank lines past the end of the other file are only an editor's habit."""
    shorter, longer = sorted((sources, targets), key=len)
    if any(line.strip() for line in longer[len(shorter) :]):
        raise UsageError(
            f"{source} has {len(sources):,} lines but {target} has {len(targets):,}. "
            "Parallel files need one line each for every pair."
        )
    return list(zip(sources, targets, strict=False))


def aligned_lines(source: Path, target: Path, encoding: str | None) -> list[tuple[str, str]]:
    return _align(read_lines(source, encoding), read_lines(target, encoding), source, target)


def read_parallel(source: Path, target: Path, encoding: str | None = None) -> Reading:
    reading = Reading(f"{source.name} and {target.name}")
    for number, pair in enumerate(aligned_lines(source, target, encoding), 1):
        reading.add(number, *pair)
    return reading


def _side_names(path: Path, files: list[File]) -> list[str]:
    """The one part in which the two names differ, if it names a side: `en` and `fr`, or `src` and `tgt`."""
    first, second = (file.name.split(".") for file in files)
    differences = [[a, b] for a, b in zip(first, second, strict=False) if a != b]
    if len(first) == len(second) and len(differences) == 1:
        names = differences[0]
        are_codes = first[0] == second[0] and all(map(_CODE.fullmatch, names))
        if are_codes or len(naming.sides(names)) == 2:
            return names
    raise several_files(path, [file.name for file in files])


def zipped_table(path: Path, files: list[File], encoding: str | None) -> Table:
    """A column for each of a zip's two files, in the order of a name such as `news.fr-en.en`."""
    names = _side_names(path, files)
    if f"{names[1]}-{names[0]}" in files[0].name:
        names, files = names[::-1], files[::-1]
    first, second = (split_lines(decode_text(file, encoding), file.where) for file in files)
    pairs = _align(first, second, files[0].where, files[1].where)
    return Table(str(path), list(enumerate(map(list, pairs), 1)), names)
