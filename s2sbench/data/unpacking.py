"""A path to the bytes of its data files, whatever they are compressed or zipped with."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from s2sbench import limits
from s2sbench.errors import UsageError

_NO_DATA_PREFIXES = ("_", ".", "readme", "licen")
_NO_DATA_SUFFIXES = (".xml", ".ids", ".md", ".html", ".pdf")


@dataclass(frozen=True)
class File:
    where: str  # For messages.
    name: str
    data: bytes
    is_workbook: bool = False


def check_size(size: int, where: object) -> None:
    if size > limits.UNPACKED_BYTES:
        raise UsageError(f"{where} is over the limit of {limits.UNPACKED_BYTES:,} bytes, unpacked.")


def _read(stream: IO[bytes], where: object) -> io.BytesIO:
    data = io.BytesIO()
    while block := stream.read(16 << 20):
        data.write(block)
        check_size(data.tell(), where)
    data.seek(0)
    return data


def _decompress(stream: IO[bytes], where: object) -> bytes:
    from xopen import xopen

    # The copy has no name, so its first bytes decide: browsers unpack files without renaming them.
    with xopen(_read(stream, where), "rb", threads=0) as plain:
        data = _read(plain, where).getvalue()
    if data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in data[:257]:
        raise UsageError(f"{where} is a tar archive. Unpack it, and name the files inside.")
    return data


def _holds_data(entry: zipfile.ZipInfo) -> bool:
    name = PurePosixPath(entry.filename).name.lower()
    return not (entry.is_dir() or name.startswith(_NO_DATA_PREFIXES) or name.endswith(_NO_DATA_SUFFIXES))


def _files(stream: IO[bytes], where: str, name: str, zipped: bool = False) -> list[File]:
    data = _decompress(stream, where)
    if not data.startswith(b"PK\x03\x04"):
        return [File(where, name, data, is_workbook=data.startswith(b"\xd0\xcf\x11\xe0"))]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(sum(entry.file_size for entry in archive.infolist()), where)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return [File(where, name, data, is_workbook=True)]
        if zipped:
            raise UsageError(f"{where} is a zip inside a zip. Unpack it.")
        members = [entry.filename for entry in archive.infolist() if _holds_data(entry)]
        if not 1 <= len(members) <= 2:
            raise several_files(where, members)
        return [
            file
            for member in members
            for file in _files(archive.open(member), f"{where}/{member}", PurePosixPath(member).name, True)
        ]


def several_files(where: object, names: list[str]) -> UsageError:
    return UsageError(f"{where} holds {len(names)} data files {names[:5]}. Unpack those that you mean.")


def unpack(path: Path) -> list[File]:
    """The file itself, or the one or two data files of a zip."""
    try:
        with path.open("rb") as stream:
            return _files(stream, str(path), path.name)
    except UsageError:
        raise
    except Exception as error:  # Each compressor has an error type of its own.
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
