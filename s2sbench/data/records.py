"""Records to a table: flat ones, or Hugging Face's {"translation": {"en": …, "fr": …}}."""

import json
import re
import unicodedata
from typing import Any

from s2sbench.data.lines import split_lines
from s2sbench.data.pairs import Table
from s2sbench.errors import UsageError

Record = tuple[int, Any]  # A number, and what should be a dictionary.

# Numbers keep their spelling: the target 1.50 is not 1.5. NaN is how pandas writes a missing value.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_DOCUMENT = re.compile(r'\s*(?:\[\s*[\[{]|\{\s*\n|\{\s*"[^"]*"\s*:\s*\[\s*\{.*\]\s*\}\s*\Z)')
_LOOKS = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:[^\t\n]*(?:\n|\Z)')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NAMING_RECORDS = 200  # The keys of these are the table's columns.


def looks_like_json(text: str) -> bool:
    return bool(_LOOKS.match(text))


def _parse(text: str, where: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{where}, line {line + error.lineno - 1}: not JSON: {error.msg}.") from error
    except RecursionError as error:
        raise UsageError(f"{where}, line {line}: nested too deeply.") from error


def json_records(text: str, where: str) -> tuple[list[Record], str]:
    """One from each line, or those of the file's one array; and what their numbers count."""
    if not _DOCUMENT.match(text):
        lines = enumerate(split_lines(text, where), 1)
        return [
            (number, _parse(line, where, number) if line.strip() else {}) for number, line in lines
        ], "line"
    value = _parse(text, where, 1)
    arrays = [value] if isinstance(value, list) else [v for v in value.values() if isinstance(v, list)]
    if len(arrays) != 1:
        raise UsageError(f"{where}: expected one array of records, or one record a line.")
    return list(enumerate(arrays[0], 1)), "record"


def _flat(record: Any, table: Table, number: int) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise UsageError(f"{table.place(number)}: expected a record, with keys and values.")
    return record["translation"] if isinstance(record.get("translation"), dict) else record


def _cell(value: Any) -> Any:
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else "" if value is None else value


def record_table(where: str, records: list[Record], unit: str) -> Table:
    table = Table(where, [], unit=unit)
    flat = [(number, _flat(record, table, number)) for number, record in records]
    filled = [(number, record) for number, record in flat if record]
    if not filled:
        raise UsageError(f"{where} is empty.")
    table.first = filled[0][0]
    fullest_first = sorted((record for _, record in filled[:_NAMING_RECORDS]), key=len, reverse=True)
    table.names = names = list({key: None for record in fullest_first for key in record})
    usual = fullest_first[0].keys()
    for number, record in flat:
        if record and usual.isdisjoint(record):
            raise UsageError(
                f"{table.place(number)}: the keys are {list(record)}, where other records have {list(usual)}."
            )
        table.rows.append((number, [_cell(record.get(name)) for name in names]))
    return table


def check_texts(table: Table, columns: list[int]) -> None:
    """Only the chosen columns of records need to hold text."""
    for i, name in enumerate(table.names or ()):
        for number, cells in table.rows if i in columns else ():
            if not isinstance(cells[i], str):
                raise UsageError(f"{table.place(number)}: '{name}' holds no text.")
            if _SURROGATE.search(cells[i]):
                raise UsageError(f"{table.place(number)}: '{name}' holds half of a surrogate pair.")
