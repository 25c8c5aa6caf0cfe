"""A table for the terminal that breaks neither a name nor a figure, however narrow it must be."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

_GAP = 2
_NARROWEST_NAMES = 12  # With less room for them, the columns are parted among several tables.


def wrapped(text: Text, console: Console, width: int) -> list[Text]:
    """Breaks at spaces; a word that is longer than a line, after the signs that join a name's parts."""
    cuts = []
    for word in re.finditer(r"\S+", text.plain):
        start = word.start()
        for part in re.finditer(r"[^+,/]*[+,/]?", word[0]) if cell_len(word[0]) > width else ():
            begin, end = word.start() + part.start(), word.start() + part.end()
            if start < begin < end and cell_len(text.plain[start:end]) > width:
                cuts.append(start := begin)
    lines = [line for piece in text.divide(cuts) for line in piece.wrap(console, width)]
    for line in lines:
        line.rstrip()
    return lines


def _longest(texts: Sequence[Text], separator: str | None) -> int:
    return max((cell_len(piece) for text in texts for piece in text.plain.split(separator)), default=0)


@dataclass
class _Column:
    header: Text
    cells: list[Text]
    holds_text: bool
    width: int = 0

    def least(self) -> int:
        return max(1, _longest([self.header], None), _longest(self.cells, None if self.holds_text else "\n"))

    def aligned(self, line: Text) -> Text:
        padding = " " * (self.width - line.cell_len)
        return Text.assemble(line, padding) if self.holds_text else Text.assemble(padding, line)


@dataclass
class Table:
    """The columns after the first `text_columns` hold figures. If `tight`, their headers always wrap."""

    header: Sequence[Text]
    rows: Sequence[Sequence[Text]]
    text_columns: int = 1
    tight: bool = False

    def _parts(self, width: int) -> Iterator[list[_Column]]:
        """Each starts with the names."""
        first, *others = (
            _Column(name, [row[i] if i < len(row) else Text() for row in self.rows], i < self.text_columns)
            for i, name in enumerate(self.header)
        )
        part, names = [first], min(first.least(), _NARROWEST_NAMES)
        for column in others:
            # Text without spaces, such as a Thai sentence, has to break somewhere.
            column.width = min(column.least(), width // 2) if column.holds_text else column.least()
            if len(part) > 1 and names + sum(_GAP + c.width for c in (*part[1:], column)) > width:
                yield part
                part = [first]
            part.append(column)
        yield part

    def _share_out(self, columns: list[_Column], width: int) -> None:
        first, *others = columns
        room = width - sum(_GAP + column.width for column in others)
        words = [_longest([cell], None) for cell in first.cells]
        first.width = max(1, _longest([first.header], None), *(word for word in words if word <= room))
        for group in ([c for c in columns if c.holds_text], [] if self.tight else others):
            wanted = [
                _longest([c.header, *(cell for cell in c.cells if not self._overflows(c, cell, room))], "\n")
                for c in group
            ]
            for _ in range(width - sum(_GAP + column.width for column in columns) + _GAP):
                short = [c for c, most in zip(group, wanted, strict=True) if c.width < most]
                if short:
                    min(short, key=lambda column: column.width).width += 1

    def _overflows(self, column: _Column, cell: Text, room: int) -> bool:
        return column.header is self.header[0] and _longest([cell], None) > room

    @staticmethod
    def _lines(columns: list[_Column], cells: list[Text], console: Console, low: bool) -> Iterator[Text]:
        """If `low`, short cells stand at the bottom."""
        each = [wrapped(cell, console, column.width) for column, cell in zip(columns, cells, strict=True)]
        height = max(map(len, each))
        blanks = [[Text()] * (height - len(lines)) for lines in each]
        padded = [blank + lines if low else lines + blank for blank, lines in zip(blanks, each, strict=True)]
        for across in zip(*padded, strict=True):
            line = Text(" " * _GAP).join(map(_Column.aligned, columns, across))
            line.rstrip()
            yield line

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        for number, columns in enumerate(self._parts(options.max_width)):
            self._share_out(columns, options.max_width)
            yield from [Text()] * bool(number)
            for line in self._lines(columns, [column.header for column in columns], console, low=True):
                line.stylize("bold")
                yield line
            yield Text("─" * (sum(_GAP + column.width for column in columns) - _GAP))
            for name, *cells in zip(*(column.cells for column in columns), strict=True):
                if _longest([name], None) > columns[0].width:  # It gets a line of its own.
                    yield from wrapped(name, console, options.max_width)
                    name = Text()
                yield from self._lines(columns, [name, *cells], console, low=False)
