"""Users' files to pairs."""

import re
from pathlib import Path

from s2sbench.data.pairs import Reading
from s2sbench.data.records import read_records
from s2sbench.data.tables import read_table
from s2sbench.data.text import read_lines
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings

SPLITS = ("train", "valid", "test")


def read_pairs(path: Path, settings: DataSettings) -> Reading:
    lines = read_lines(path, settings.encoding)
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        raise UsageError(f"{path} is empty.")
    is_json = ".json" in path.name.lower() or re.fullmatch(r'\s*\{\s*"[^"]*"\s*:[^\t]*\}\s*', first)
    return (read_records if is_json and not settings.separator else read_table)(lines, path, settings)


def aligned_lines(source: Path, target: Path, encoding: str | None) -> tuple[list[str], list[str]]:
    """Blank lines past the end of the other file are only an editor's habit."""
    sides = read_lines(source, encoding), read_lines(target, encoding)
    shorter, longer = sorted(sides, key=len)
    if any(line.strip() for line in longer[len(shorter) :]):
        raise UsageError(
            f"{source} has {len(sides[0]):,} lines but {target} has {len(sides[1]):,}. "
            "Parallel files need one line each for every pair."
        )
    return sides[0][: len(shorter)], sides[1][: len(shorter)]


def read_parallel(source: Path, target: Path, encoding: str | None = None) -> Reading:
    reading = Reading(f"{source.name} and {target.name}")
    for number, pair in enumerate(zip(*aligned_lines(source, target, encoding), strict=True), 1):
        reading.add(number, *pair)
    return reading


def read_files(settings: DataSettings) -> dict[str, Reading]:
    """Each split that the settings name files for."""
    readings = {}
    for split in SPLITS:
        both, source, target = (getattr(settings, split + end) for end in ("", "_source", "_target"))
        if (both and source) or bool(source) != bool(target):
            raise UsageError(f"give either --{split}, or both --{split}-source and --{split}-target.")
        if both:
            readings[split] = read_pairs(both, settings)
        elif source:
            readings[split] = read_parallel(source, target, settings.encoding)
        if split in readings and not readings[split].pairs:
            raise UsageError(f"{readings[split].name}: no line has both a source and a target.")
    return readings
