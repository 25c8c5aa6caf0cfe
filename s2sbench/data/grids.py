"""Rows as a text file or a sheet has them, to a table: titles, the header, and the width."""

import re
import statistics

from s2sbench.data import names as naming
from s2sbench.data.pairs import Heading, Row, Table
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings

_HEAD = 200  # Rows that the layout is judged by.
_TITLES = 12  # Rows that may stand above a header.
_NAME = re.compile(r"(?:[^\W\d]|#)[^\s;]{0,30}(?: [^\s;]{1,30}){0,2}(?<![.!?…。！？।؟])")
_CREDITS = ("CC-BY", "CC BY", "CC0 ")  # Tatoeba ends its rows with one.


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _has_known_names(cells: list[str], settings: DataSettings, earlier: Heading | None) -> bool:
    def has(name: str) -> bool:
        return naming.find(name, cells) is not None

    asked = [spec for spec in settings.columns if not spec.replace("+", "").replace(" ", "").isdecimal()]
    if asked and all(has(spec) or any(map(has, spec.split("+"))) for spec in asked):
        return True
    if earlier and all(map(has, earlier["source"] + earlier["target"])):
        return True
    # The same word twice, or a sentence such as "Question?", is a pair.
    return len({cells[i].casefold() for i in naming.sides(cells) if _NAME.fullmatch(cells[i].strip())}) >= 2


def _could_be_names(cells: list[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    return all(map(_NAME.fullmatch, filled)) or filled == [str(i) for i in range(len(filled))]


def _is_lexicon_entry(first: list[str], others: list[list[str]]) -> bool:
    """Whether the row is a word and short symbols, such as phonemes, that the rows below use too."""
    symbols = [symbol for cells in others for symbol in cells[1].split()]
    words = sum(" " not in cells[0].strip() for cells in others)
    are_short = len("".join(symbols)) <= 3 * len(symbols)
    return are_short and 2 * words > len(others) and not set(symbols).isdisjoint(first[1].split())


def _is_header(head: list[Row], table: Table) -> bool:
    """For a first row without two known names. Two signs make it a header, and one raises a question."""
    (number, first), others = head[0], [cells for _, cells in head[1:] if _filled(cells) > 1]
    if not _could_be_names(first) or _is_lexicon_entry(first, others):
        return False
    has_a_name = any(naming.roles([cell for cell in first if len(cell.strip()) > 1]))
    stands_out = len(others) >= 2 and 10 * sum(map(_could_be_names, others)) <= len(others)
    if has_a_name and stands_out:
        return True
    # Wide tables mostly have a header, and their rows mostly share some label.
    recurs = any(a == b != "" for cells in others for a, b in zip(first, cells, strict=False))
    if has_a_name or stands_out or (_filled(first) > 2 and not recurs):
        raise UsageError(
            f"{table.place(number)}: is {first} a header or a pair? Say so with --header or --no-header."
        )
    return False


def _find_start(
    head: list[Row], table: Table, settings: DataSettings, earlier: Heading | None
) -> tuple[int, bool]:
    """The first row of the table proper, and whether it is a header."""
    for i, (_, cells) in enumerate(head[:_TITLES] if settings.header is not False else []):
        # Right below a pair, a row such as "question, answer" is one more pair.
        below_pair = i > 0 and _filled(head[i - 1][1]) > 1 and not head[i - 1][1][0].startswith("#")
        if not below_pair and _has_known_names(cells, settings, earlier):
            return i, True
    start = next((i for i, (_, cells) in enumerate(head) if _filled(cells) > 1), None)
    if start is None:
        raise UsageError(f"{table.place(head[0][0])}: no row has two columns. Check --separator.")
    return start, _is_header(head[start:], table) if settings.header is None else settings.header


def _without_credit(cells: list[str]) -> list[str]:
    return cells[:-1] if cells[-1].lstrip().startswith(_CREDITS) else cells


def _fitted(cells: list[str], width: int, place: str) -> list[str]:
    if _filled(cells[width:]):
        raise UsageError(
            f"{place}: {len(cells)} columns where the table has {width}. If a text holds the separator, "
            "mend that text. If the rest is a remark, remove it."
        )
    return (cells + [""] * width)[:width]


def grid_table(
    where: str, rows: list[Row], unit: str, settings: DataSettings, earlier: Heading | None
) -> Table:
    table = Table(where, [], unit=unit)
    start, has_header = _find_start(rows[:_HEAD], table, settings, earlier)
    for number, cells in rows[:start]:
        table.skipped["above the table" if _filled(cells) else "empty"].append(number)
    (table.first, first), body = rows[start], rows[start:]
    named = max(i for i, name in enumerate(first, 1) if name.strip()) if has_header else 0
    table.names = [name.strip() for name in first[:named]] or None
    if named <= 2:
        body = [row if len(row[1]) <= 2 else (row[0], _without_credit(row[1])) for row in body]
    width = named or statistics.mode([len(cells) for _, cells in body[:_HEAD] if _filled(cells) > 1] or [2])
    for row in body:
        number, cells = row
        if has_header and cells == first:
            table.skipped["header"].append(number)
        elif len(cells) == width:
            table.rows.append(row)
        else:
            table.rows.append((number, _fitted(cells, width, table.place(number))))
    return table
