"""Lines to rows of cells: which separator, and whether quotation marks are syntax or text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from s2sbench.data.pairs import Row
from s2sbench.data.unpacking import File
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings

_SAMPLE = 500
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_LEXICON_NAME = re.compile(r"cmudict|lexicon|\.(?:dict?|lex)\b")


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that have the most usual number of cells, if that is two or more."""
    rows = csv.reader((line.replace("\r", " ") for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        widths = Counter(len(row) for row in rows)
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0) / widths.total()


def _find_separator(lines: list[str], file: File) -> str:
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0]):
        return hint[1]
    filled = [line for line in lines if line.strip()]
    sample = filled[: _SAMPLE // 2] + filled[_SAMPLE // 2 :: max(1, len(filled) // _SAMPLE)]
    is_csv = ".csv" in file.name.lower()
    for separator in ["\t"] if is_csv else ["\t", " ||| "]:
        if sum(separator in line for line in sample) * 2 >= len(sample):
            return separator
    shares = {separator: _regularity(filled[:_SAMPLE], separator) for separator in ",;|"}
    best, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    # In a file meant to have tabs, commas are the sentences' own.
    needed = 0.5 if is_csv else 0.9
    place = f"{file.where}, line {lines.index(filled[0]) + 1}"
    if shares[best] < needed:
        if _LEXICON_NAME.search(file.name.lower()) and not is_csv:
            return " "
        raise UsageError(
            f"{place}: found no tab, comma or semicolon between a source and a target. Name what stands "
            "between them with --separator; 'space' makes each line's first word the source, and the rest "
            "the target. Parallel files take --train-source and --train-target."
        )
    if shares[best] == shares[second]:
        raise UsageError(f"{place}: both '{best}' and '{second}' split every row. Choose with --separator.")
    return best


def _quotes_enclose_cells(lines: list[str], separator: str) -> bool:
    """Whether each quotation mark belongs to a well-formed quoted cell, with spaces around it at most."""
    cell = rf'(?: *{_QUOTED.pattern} *|[^"\n{re.escape(separator)}]*)'
    return bool(re.fullmatch(rf"(?:{cell}(?:[\n{re.escape(separator)}]|\Z))*+", "\n".join(lines)))


def _quoted_by_a_program(lines: list[str], separator: str) -> bool:
    """In tab-separated text, quotation marks are the sentences' own unless they fit a writer's habits."""
    marked = [line for line in lines if '"' in line]
    if not marked or not _quotes_enclose_cells(lines, separator):
        return False
    if any('""' in line for line in marked) or len(marked) >= 0.9 * sum(map(bool, lines)):
        return True
    # Spreadsheets quote every cell that has a comma or a line break, and no other.
    quoted = _QUOTED.findall("\n".join(lines))
    commas_quoted = not any("," in line for line in lines if '"' not in line)
    return all(("," in text and commas_quoted) or ("\n" in text and separator not in text) for text in quoted)


def _csv_rows(lines: list[str], separator: str, where: str) -> Iterator[Row]:
    if len(separator) != 1:
        raise UsageError("--quoting needs a --separator of one character.")
    # Strict reading finds unpaired marks, but also refuses a space after a closing one.
    padded = any('" ' in line for line in lines) and _quotes_enclose_cells(lines, separator)
    # The csv module ends a row at a lone CR, so that travels as a code point that text cannot hold.
    feed = (line.replace("\r", "\ud800") + "\n" for line in lines)
    reader = csv.reader(feed, delimiter=separator, skipinitialspace=separator != " ", strict=not padded)
    number = 1
    try:
        for cells in reader:
            yield number, [cell.replace("\ud800", "\r") for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{where}, line {number}: a quotation mark does not pair up ({error}). Mend that line, "
            "or give --no-quoting if every quotation mark in the file is part of the text."
        ) from error


def _lexicon_cells(line: str) -> list[str]:
    """A word and the rest. CMUdict has comments, and writes a second pronunciation as `word(2)`."""
    if line.startswith(";;;"):
        return [line]
    return [re.sub(r"(?<=\S)\(\d\)$| # .*", "", cell) for cell in line.split(maxsplit=1)]


def delimited_rows(lines: list[str], file: File, settings: DataSettings) -> list[Row]:
    separator = _SEPARATORS.get(settings.separator or "", settings.separator) or _find_separator(lines, file)
    quoting = settings.quoting
    if separator == " " and not quoting:
        has_columns = settings.columns and len({len(line.split()) for line in lines} - {0}) == 1
        return list(enumerate(map(str.split if has_columns else _lexicon_cells, lines), 1))
    if quoting is None:
        quoting = separator in (",", ";") or (len(separator) == 1 and _quoted_by_a_program(lines, separator))
    if quoting:
        return list(_csv_rows(lines, separator, file.where))
    return [(number, line.split(separator)) for number, line in enumerate(lines, 1)]
