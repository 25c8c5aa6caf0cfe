"""JSON Lines to pairs: flat records, or Hugging Face's {"translation": {"en": …, "fr": …}}."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from s2sbench.data import columns
from s2sbench.data.pairs import Reading
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings

# Numbers keep their spelling: the target 1.50 is not 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def _values(lines: list[str], path: Path, reading: Reading) -> Iterator[tuple[int, Any]]:
    """One from each line; or, from a file that is one array, its items numbered from 1."""
    if re.match(r"\s*\[\s*[\[{]", "".join(lines[:9])):
        yield from enumerate(_parse("\n".join(lines), path, 1), 1)
        return
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, _parse(line, path, number)
        else:
            reading.skipped["empty"].append(number)


def _parse(text: str, path: Path, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {line + error.lineno - 1}: not JSON: {error.msg}.") from error
    except RecursionError as error:
        raise UsageError(f"{path}, line {line}: nested too deeply.") from error


def _records(lines: list[str], path: Path, reading: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, record in _values(lines, path, reading):
        if isinstance(record, list) and all(isinstance(value, str) for value in record):
            record = {str(i): value for i, value in enumerate(record, 1)}
        if not isinstance(record, dict):
            raise UsageError(f"{path}, line {number}: expected one JSON record a line.")
        yield number, record["translation"] if isinstance(record.get("translation"), dict) else record


def _text(record: dict[str, Any], key: str, where: str) -> str:
    value = record.get(key)
    if not isinstance(value, str | None):
        raise UsageError(f"{where}: '{key}' holds no text. Choose other keys with --columns A,B.")
    try:
        (value or "").encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{where}: '{key}' holds half of a surrogate pair.") from error
    return unicodedata.normalize("NFC", value or "")


def read_records(lines: list[str], path: Path, settings: DataSettings) -> Reading:
    reading, keys = Reading(path.name), None
    for number, record in _records(lines, path, reading):
        where = f"{path}, line {number}"
        if keys is None:
            names = list(record)
            at = (
                columns.given(settings.columns, names, where)
                if settings.columns
                else columns.by_name(names, where)
            )
            keys = names[at[0]], names[at[1]]
        if record and not record.keys() & keys:
            raise UsageError(f"{where}: the keys are {list(record)}, where earlier lines have {list(keys)}.")
        reading.add(number, _text(record, keys[0], where), _text(record, keys[1], where))
    return reading
