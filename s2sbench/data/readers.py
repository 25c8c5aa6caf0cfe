"""Users' files to pairs."""

from pathlib import Path

from s2sbench.data import binary, columns, records
from s2sbench.data.delimited import delimited_rows
from s2sbench.data.grids import grid_table
from s2sbench.data.lines import decode_text, split_lines
from s2sbench.data.pairs import Heading, Reading, Table
from s2sbench.data.parallel import read_parallel, zipped_table
from s2sbench.data.unpacking import File, unpack
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings

SPLITS = ("train", "valid", "test")


def _text_table(file: File, settings: DataSettings, earlier: Heading | None) -> Table:
    text = decode_text(file, settings.encoding)
    if not text.strip():
        raise UsageError(f"{file.where} is empty.")
    if ".json" not in file.name.lower() and (settings.separator or not records.looks_like_json(text)):
        rows = delimited_rows(split_lines(text, file.where), file, settings)
        return grid_table(file.where, rows, "line", settings, earlier)
    found, unit = records.json_records(text, file.where)
    arrays = [(number, value) for number, value in found if value]
    if arrays and all(isinstance(v, list) and all(isinstance(cell, str) for cell in v) for _, v in arrays):
        return grid_table(file.where, arrays, unit, settings, earlier)
    return records.record_table(file.where, found, unit)


def _table(path: Path, settings: DataSettings, earlier: Heading | None) -> Table:
    files = unpack(path)
    if len(files) > 1:
        return zipped_table(path, files, settings.encoding)
    file = files[0]
    if binary.is_parquet(file):
        return records.record_table(file.where, binary.parquet_records(file), "row")
    if file.is_workbook:
        rows, remarks = binary.sheet_rows(file, settings.sheet)
        table = grid_table(file.where, rows, "row", settings, earlier)
        table.remarks += remarks
        return table
    return _text_table(file, settings, earlier)


def _side(table: Table, chosen: list[int]) -> list[str]:
    """Each row's text, from one column or several."""
    parts = [[cells[i] for _, cells in table.rows] for i in chosen]
    return (
        parts[0] if len(parts) == 1 else [" ".join(map(str.strip, row)) for row in zip(*parts, strict=True)]
    )


def read_pairs(path: Path, settings: DataSettings, earlier: Heading | None = None) -> Reading:
    """Columns are matched by name with `earlier`, the heading of the training file."""
    table = _table(path, settings, earlier)
    reading = Reading(path.name, unit=table.unit, skipped=table.skipped, remarks=table.remarks)
    if not table.rows:
        return reading
    source, target = choice = columns.choose(table, settings.columns, earlier)
    reading.heading, reading.joined = columns.heading(table, choice), (len(source) > 1, len(target) > 1)
    if reading.heading:
        reading.remarks.append(f"pairs come from {columns.describe(reading.heading)}")
    elif choice != ([0], [1]) and not settings.columns:
        reading.remarks.append(f"pairs come from columns {source[0] + 1} and {target[0] + 1}")
    records.check_texts(table, source + target)
    for (number, _), *pair in zip(table.rows, _side(table, source), _side(table, target), strict=True):
        reading.add(number, *pair)
    return reading


def read_files(settings: DataSettings, earlier: Heading | None = None) -> dict[str, Reading]:
    """Each split that the settings name files for."""
    readings = {}
    for split in SPLITS:
        both, source, target = (getattr(settings, split + end) for end in ("", "_source", "_target"))
        if (both and source) or bool(source) != bool(target):
            raise UsageError(f"give either --{split}, or both --{split}-source and --{split}-target.")
        if not (both or source):
            continue
        reading = (
            read_pairs(both, settings, earlier) if both else read_parallel(source, target, settings.encoding)
        )
        if not reading.pairs:
            raise UsageError(f"{reading.name}: no line has both a source and a target.")
        readings[split], earlier = reading, earlier or reading.heading
    return readings
