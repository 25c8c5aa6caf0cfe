"""Bytes to lines. Only a line feed ends a line, so parallel files stay aligned."""

import codecs
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from s2sbench import limits
from s2sbench.data.unpacking import File, several_files, unpack
from s2sbench.errors import UsageError

_BLOCK, _FIRST_LINES = 1 << 18, 16


class _Decoder:
    """Strict decoding of one input, block by block, whose refusals name the line."""

    def __init__(self, encoding: str | None, where: str) -> None:
        self._encoding, self._where, self._line = encoding or "UTF-8", where, 1
        try:
            "\n".encode(self._encoding)  # Also refuses codecs that are not for text, such as hex.
        except (LookupError, UnicodeError) as error:
            raise UsageError(f"unknown --encoding '{encoding}'.") from error
        self._codec = codecs.getincrementaldecoder(self._encoding)()

    def decode(self, data: bytes, final: bool) -> str:
        try:
            text = self._codec.decode(data, final)
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            self._line += before.decode(self._encoding, "replace").count("\n")
            raise self._refusal(data) from error
        if self._line == 1:
            text = text.removeprefix("\ufeff")
            if "\0" in text.partition("\n")[0]:  # ASCII in UTF-16 is valid UTF-8, with NULs between.
                raise self._refusal(data)
        self._line += text.count("\n")
        return text

    def _refusal(self, data: bytes) -> UsageError:
        advice = (
            "If it is UTF-16 or UTF-32, say which with --encoding. If it is a binary format, save it as CSV."
            if b"\0" in data[:1024]
            else "If only that line is damaged, mend it. If all of the text has another encoding, "
            "name that with --encoding."
        )
        return UsageError(f"{self._where}, line {self._line}: not {self._encoding} text. {advice}")


def _check_lengths(lines: list[str], where: str, first: int) -> None:
    if max(map(len, lines), default=0) > limits.LINE_CHARACTERS:
        number = first + next(i for i, line in enumerate(lines) if len(line) > limits.LINE_CHARACTERS)
        raise UsageError(f"{where}, line {number}: over the limit of {limits.LINE_CHARACTERS:,} characters.")


def decode_text(file: File, encoding: str | None) -> str:
    text = _Decoder(encoding, file.where).decode(file.data, final=True)
    # Two marks that are no one's text: a BOM left by `cat`, and the end-of-file byte of DOS.
    text = unicodedata.normalize("NFC", text).replace("\n\ufeff", "\n").removesuffix("\x1a")
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def split_lines(text: str, where: str) -> list[str]:
    lines = text.split("\n")
    _check_lengths(lines, where, 1)
    return lines[:-1] if lines[-1] == "" else lines


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """The lines of a text file, which may be compressed or the only data file in a zip."""
    file, *others = unpack(path)
    if others:
        raise several_files(path, [file.name, *(other.name for other in others)])
    return split_lines(decode_text(file, encoding), file.where)


def stream_lines(descriptor: int, encoding: str | None = None) -> Iterator[list[str]]:
    """Lines in blocks of bounded size, each as soon as it has arrived."""
    where, number, rest = "the input", 1, ""
    decoder = _Decoder(encoding, where)
    while data := os.read(descriptor, _BLOCK):
        *lines, rest = (rest + decoder.decode(data, final=False)).split("\n")
        _check_lengths([*lines, rest], where, number)
        # The first few go ahead, so that the first answer does not wait for a whole block.
        yield from filter(None, [lines[:_FIRST_LINES], lines[_FIRST_LINES:]] if number == 1 else [lines])
        number += len(lines)
    if rest := rest + decoder.decode(b"", final=True):
        yield rest.removesuffix("\r").split("\r") if number == 1 else [rest]
