"""Bytes to lines. Only a line feed ends a line, so parallel files stay aligned."""

import codecs
import gzip
import io
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import chardet

from s2sbench import limits
from s2sbench.errors import UsageError

_BLOCK, _FIRST_LINES = 1 << 18, 16


def _data_member(archive: zipfile.ZipFile, path: Path) -> str:
    if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
        raise UsageError(f"{path} is an office document. Save it as CSV.")
    names = [
        entry.filename
        for entry in archive.infolist()
        if not entry.is_dir()
        and not PurePosixPath(entry.filename).name.lower().startswith(("_", ".", "readme", "licen"))
    ]
    if len(names) != 1:
        raise UsageError(f"{path} holds {len(names)} data files {names[:5]}. Unpack the one that you mean.")
    return names[0]


def _unpack(path: Path) -> bytes:
    with path.open("rb") as file:
        stream: io.BufferedIOBase = file
        if file.peek(2).startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=file)
        elif file.peek(4).startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(file)
            stream = archive.open(_data_member(archive, path))  # type: ignore[assignment]
        data = bytearray()
        while block := stream.read(16 << 20):
            data += block
            if len(data) > limits.UNPACKED_BYTES:
                raise UsageError(f"{path} is over the limit of {limits.UNPACKED_BYTES:,} bytes, unpacked.")
        return bytes(data)


def _codec(data: bytes, encoding: str | None, name: object) -> codecs.IncrementalDecoder:
    # The two that are left out spell other scripts in plain ASCII, such as "+AGE-", which text may hold.
    encoding = (
        encoding
        or chardet.detect(data, max_bytes=len(data) + 1, exclude_encodings=["utf-7", "hz"])["encoding"]
    )
    if encoding is None:
        raise UsageError(f"{name} does not look like text. If it is, give its --encoding.")
    try:
        return codecs.getincrementaldecoder("utf-8-sig" if encoding in ("ascii", "utf-8") else encoding)()
    except LookupError as error:
        raise UsageError(f"unknown --encoding '{encoding}'.") from error


def _decode(codec: codecs.IncrementalDecoder, data: bytes, final: bool, name: object, line: int) -> str:
    try:
        return codec.decode(data, final)
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise UsageError(f"{name}, line {line}: not {error.encoding} text. Give its --encoding.") from error


def _check_lengths(lines: list[str], name: object, first: int) -> None:
    if max(map(len, lines), default=0) > limits.LINE_CHARACTERS:
        number = first + next(i for i, line in enumerate(lines) if len(line) > limits.LINE_CHARACTERS)
        raise UsageError(f"{name}, line {number}: over the limit of {limits.LINE_CHARACTERS:,} characters.")


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """The lines of a text file, which may be gzipped or the only data file in a zip."""
    try:
        data = _unpack(path)
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    text = _decode(_codec(data, encoding, path), data, True, path, 1)
    # Two marks that are no one's text: a BOM left by `cat`, and the end-of-file byte of DOS.
    text = unicodedata.normalize("NFC", text).replace("\n\ufeff", "\n").removesuffix("\x1a")
    lines = text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r")
    _check_lengths(lines, path, 1)
    return lines[:-1] if lines[-1] == "" else lines


def stream_lines(descriptor: int, encoding: str | None = None) -> Iterator[list[str]]:
    """Lines in blocks of bounded size, each as soon as it has arrived."""
    name, number, rest = "the input", 1, ""
    data = os.read(descriptor, _BLOCK)
    # Judge by whole lines: the block may end inside a character.
    codec = _codec(data[: data.rfind(b"\n") + 1] or data, encoding, name)
    while data:
        *lines, rest = (rest + _decode(codec, data, False, name, number)).split("\n")
        _check_lengths([*lines, rest], name, number)
        # The first few go ahead, so that the first answer does not wait for a whole block.
        yield from filter(None, [lines[:_FIRST_LINES], lines[_FIRST_LINES:]] if number == 1 else [lines])
        number += len(lines)
        data = os.read(descriptor, _BLOCK)
    if rest := rest + _decode(codec, b"", True, name, number):
        yield rest.removesuffix("\r").split("\r") if number == 1 else [rest]
