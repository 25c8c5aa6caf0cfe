"""Lines to rows of cells: which separator, and whether quotation marks are syntax or text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from s2sbench.errors import UsageError

Row = tuple[int, list[str]]  # A line number, and cells.

_SAMPLE = 500
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that have the most usual number of cells, if that is two or more."""
    rows = csv.reader((line.replace("\r", " ") for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        widths = Counter(len(row) for row in rows)
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0) / widths.total()


def find_separator(lines: list[str], path: Path) -> str:
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0]):
        return hint[1]
    filled = [line for line in lines if line.strip()]
    sample = filled[: _SAMPLE // 2] + filled[_SAMPLE // 2 :: max(1, len(filled) // _SAMPLE)]
    is_csv = ".csv" in path.name.lower()
    for separator in ["\t"] if is_csv else ["\t", " ||| "]:
        if sum(separator in line for line in sample) * 2 >= len(sample):
            return separator
    shares = {separator: _regularity(filled[:_SAMPLE], separator) for separator in ",;|"}
    best, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    # In a file meant to have tabs, commas are the sentences' own.
    needed = 0.5 if is_csv else 0.9
    if shares[best] < needed:
        raise UsageError(
            f"{path}, line {lines.index(filled[0]) + 1}: found no tab, comma or semicolon between a source "
            "and a target. Give --separator, or --train-source and --train-target for parallel files."
        )
    if shares[best] == shares[second]:
        raise UsageError(
            f"{path}, line {lines.index(filled[0]) + 1}: both '{best}' and '{second}' split every row. "
            "Choose with --separator."
        )
    return best


def _quoted_by_a_program(lines: list[str], separator: str) -> bool:
    """In tab-separated text, quotation marks are the sentences' own unless they fit a writer's habits."""
    marked = [line for line in lines if '"' in line]
    if not marked:
        return False
    cell = rf'(?:{_QUOTED.pattern}|[^"\n{re.escape(separator)}]*)'
    if not re.fullmatch(rf"(?:{cell}(?:[\n{re.escape(separator)}]|\Z))*+", "\n".join(lines)):
        return False
    if any('""' in line for line in marked) or len(marked) >= 0.9 * sum(map(bool, lines)):
        return True
    # Spreadsheets quote every cell that has a comma or a line break, and no other.
    quoted = _QUOTED.findall("\n".join(lines))
    commas_quoted = not any("," in line for line in lines if '"' not in line)
    return all(("," in text and commas_quoted) or ("\n" in text and separator not in text) for text in quoted)


def split_rows(lines: list[str], separator: str, quoting: bool | None, path: Path) -> Iterator[Row]:
    if quoting is None:
        quoting = separator in (",", ";") or (len(separator) == 1 and _quoted_by_a_program(lines, separator))
    if not quoting:
        yield from ((number, line.split(separator)) for number, line in enumerate(lines, 1))
        return
    if len(separator) != 1:
        raise UsageError("--quoting needs a --separator of one character.")
    # The csv module ends a row at a lone CR, so that travels as a code point that text cannot hold.
    padded = re.compile(rf'(?<=") +(?={re.escape(separator)}|$)')
    feed = (padded.sub("", line.replace("\r", "\ud800")) + "\n" for line in lines)
    reader = csv.reader(feed, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, [cell.replace("\ud800", "\r") for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {number}: a quotation mark does not pair up ({error}). "
            "If the marks are part of the text, give --no-quoting."
        ) from error
