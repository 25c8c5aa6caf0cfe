"""Rows of cells to pairs: titles, the header, and the two columns."""

import itertools
import re
from collections import Counter
from pathlib import Path

from s2sbench.data import columns
from s2sbench.data.delimited import Row, find_separator, split_rows
from s2sbench.data.pairs import Reading
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings

_HEAD = 200  # Rows that the layout is judged by.
_TITLES = 12  # Rows that may stand above a header.
_LABEL = re.compile(r"(?:[^\W\d]\w*(?:[ _-]\w+)?)?")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_header(cells: list[str], settings: DataSettings) -> bool:
    names = [cell.strip() for cell in cells]
    asked = {column.casefold() for column in settings.columns if not column.isdecimal()}
    if asked:
        return asked <= {name.casefold() for name in names}
    return sum(map(columns.names_a_side, names)) >= 2


def _check_not_header(head: list[Row], path: Path) -> None:
    """A first row of bare labels above rows that are nothing like it could be either."""
    (number, first), *others = head
    labels = [all(_LABEL.fullmatch(cell.strip()) for cell in cells) for _, cells in others if _filled(cells)]
    if len(labels) >= 3 and not any(labels) and all(_LABEL.fullmatch(cell.strip()) for cell in first):
        raise UsageError(
            f"{path}, line {number}: is {first} a header or a pair? Say so with --header or --no-header."
        )


def _find_start(head: list[Row], settings: DataSettings, path: Path) -> tuple[int, bool]:
    """The first row of the table proper, and whether it is a header."""
    for i, (_, cells) in enumerate(head[:_TITLES] if settings.header is not False else []):
        # Right below a pair, a row such as "question, answer" is one more pair.
        below_pair = i > 0 and _filled(head[i - 1][1]) > 1 and not head[i - 1][1][0].startswith("#")
        if not below_pair and _is_header(cells, settings):
            return i, True
    start = next((i for i, (_, cells) in enumerate(head) if _filled(cells) > 1), None)
    if start is None:
        raise UsageError(f"{path}, line {head[0][0]}: no row has two columns. Check --separator.")
    if settings.header is None:
        _check_not_header(head[start:], path)
    return start, bool(settings.header)


def _by_content(body: list[Row], width: int, where: str) -> tuple[int, int]:
    """Without a header: the two columns left after empty ones, row numbers and Tatoeba's credits."""
    if width == 2:
        return 0, 1
    rows = [cells for _, cells in body if len(cells) == width and _filled(cells)]
    kept = [
        i
        for i in range(width)
        if not all(not row[i].strip() or row[i].strip().startswith("CC") for row in rows)
    ]
    if len(kept) == 3 and [row[kept[0]].strip() for row in rows] in (
        [str(n + first) for n in range(len(rows))] for first in (0, 1)
    ):
        kept = kept[1:]
    if len(kept) != 2:
        raise UsageError(
            f"{where}: there are {width} columns. Name the source and target with --columns 1,2."
        )
    return kept[0], kept[1]


def read_table(lines: list[str], path: Path, settings: DataSettings) -> Reading:
    separator = {"tab": "\t", "\\t": "\t"}.get(settings.separator or "", settings.separator)
    rows = split_rows(lines, separator or find_separator(lines, path), settings.quoting, path)
    head = list(itertools.islice(rows, _HEAD))
    start, has_header = _find_start(head, settings, path)
    where, first = f"{path}, line {head[start][0]}", head[start][1]
    width = (
        len(first) if has_header else Counter(len(c) for _, c in head if _filled(c) > 1).most_common(1)[0][0]
    )
    if settings.columns:
        source, target = columns.given(settings.columns, first if has_header else [""] * width, where)
    elif has_header:
        source, target = columns.by_name(first, where)
    else:
        source, target = _by_content(head[start:], width, where)

    reading = Reading(path.name)
    for number, cells in head[:start]:
        reading.skipped["above the table" if _filled(cells) else "empty"].append(number)
    for number, cells in itertools.chain(head[start:], rows):
        if has_header and cells == first:
            reading.skipped["header"].append(number)
            continue
        if len(cells) != width:
            _check_width(cells, width, f"{path}, line {number}", settings)
            cells = cells + [""] * (width - len(cells))
        reading.add(number, cells[source], cells[target])
    return reading


def _check_width(cells: list[str], width: int, where: str, settings: DataSettings) -> None:
    extra = [cell for cell in cells[width:] if cell.strip() and not cell.startswith("CC-BY")]
    if extra and not settings.columns:
        raise UsageError(
            f"{where}: {len(cells)} columns where other rows have {width}. If a sentence holds the "
            "separator, mend that line; if the rest is to be ignored, give --columns 1,2."
        )
