"""Atomic writes, and JSON files that carry a format number."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError

FORMAT = 2
PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. `path` becomes that file whole, or stays as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write(path, "".join(f"{line}\n" for line in lines))


def to_json(values: dict[str, Any], indent: int | None = 1) -> str:
    values = {"format": FORMAT} | values
    return json.dumps(values, ensure_ascii=False, allow_nan=False, indent=indent, default=str) + "\n"


def from_json(content: bytes, name: object) -> dict[str, Any]:
    try:
        values = json.loads(content)
        found = values["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{name} is damaged, or not one of s2sbench's files: {error!r}") from error
    if found not in range(1, FORMAT + 1):
        raise UsageError(
            f"{name} has format {found}, and this version reads up to {FORMAT}. Upgrade s2sbench."
        )
    return values


def write_json(path: Path, values: dict[str, Any], indent: int | None = 1) -> None:
    write(path, to_json(values, indent))


def relative(path: Path, folder: Path) -> str:
    return os.path.relpath(path.resolve(), folder.resolve())


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def read_json(path: Path) -> dict[str, Any]:
    return from_json(read(path), path)
