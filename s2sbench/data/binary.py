"""Parquet files and workbooks, each read by a library that is an extra."""

import datetime
import decimal
import io
import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from s2sbench.data.pairs import Row
from s2sbench.data.records import Record
from s2sbench.data.unpacking import File, check_size
from s2sbench.errors import UsageError, unknown


@contextmanager
def _library(file: File, kind: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(f"{file.where} is {kind}. To read it: pip install 's2sbench[{extra}]'") from error
    except UsageError:
        raise
    except Exception as error:  # The libraries have many error types, and no common one.
        raise UsageError(f"cannot read {file.where} as {kind}: {error}") from error


def _spelled(value: Any) -> Any:
    """Numbers, dates and times as text; anything else as it is."""
    if isinstance(value, dict):
        return {key: _spelled(inner) for key, inner in value.items()}
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    if isinstance(value, int | decimal.Decimal | datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return value


def is_parquet(file: File) -> bool:
    return file.data.startswith(b"PAR1\x15") or file.data[:4] == file.data[-4:] == b"PAR1"


def parquet_records(file: File) -> list[Record]:
    records, size = [], 0
    with _library(file, "Parquet", "parquet"):
        import pyarrow.parquet

        # Small batches, since a dictionary-encoded column can grow without bound.
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(file.data)).iter_batches(1024):
            size += batch.nbytes
            check_size(size, file.where)
            records += batch.to_pylist()
    return list(enumerate(map(_spelled, records), 1))


def _sheet(file: File, name: str | None) -> list[list[Any]]:
    with _library(file, "a workbook", "xlsx"):
        import python_calamine as calamine

        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        sheets = {
            about.name: book.get_sheet_by_name(about.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for about in book.sheets_metadata
            if about.typ == calamine.SheetTypeEnum.WorkSheet
            and (about.visible == calamine.SheetVisibleEnum.Visible or about.name == name)
        }
    # A sheet that has no two cells in a row, such as one of notes, holds no pairs.
    sheets = {title: rows for title, rows in sheets.items() if any(len(r) - r.count("") > 1 for r in rows)}
    if len(sheets) <= 1:
        return next(iter(sheets.values()), [])
    if name is None:
        raise UsageError(f"{file.where} has the sheets {list(sheets)}. Choose one with --sheet.")
    if name not in sheets:
        raise unknown(f"sheet of {file.where}", name, sheets)
    return sheets[name]


def sheet_rows(file: File, name: str | None) -> tuple[list[Row], list[str]]:
    """The rows of the only sheet with pairs, or of the named one; and remarks for the user."""
    sheet = _sheet(file, name)
    if not sheet:
        raise UsageError(f"{file.where} has no sheet with two columns.")
    rows = [[unicodedata.normalize("NFC", _spelled(cell)) for cell in cells] for cells in sheet]
    values = sum(not isinstance(cell, str) for cells in sheet for cell in cells)
    remarks = [f"{values:,} numbers and dates are read as values, without their cells' format"]
    return list(enumerate(rows, 1)), remarks if values else []
