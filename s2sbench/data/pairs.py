"""What the readers return: a table of cells, and the pairs that are taken from it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypedDict

Pair = tuple[str, str]
Row = tuple[int, list[Any]]  # A number, and cells. Those of records may hold other things than text.
Skipped = dict[str, list[int]]  # The numbers of rows that gave no pair, by reason.


class Heading(TypedDict):
    """The names of the columns that a file's pairs came from. Later files are matched against it."""

    source: list[str]
    target: list[str]
    target_first: bool


@dataclass
class Table:
    where: str  # The file, for messages.
    rows: list[Row]  # All of one width.
    names: list[str] | None = None
    first: int = 1  # The number of the header, or else of the first row.
    unit: str = "line"  # What the numbers count.
    skipped: Skipped = field(default_factory=lambda: defaultdict(list))
    remarks: list[str] = field(default_factory=list)

    def place(self, number: int) -> str:
        return f"{self.where}, {self.unit} {number}"


@dataclass
class Reading:
    """The pairs of one file, and an account of every line that gave none."""

    name: str
    pairs: list[Pair] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # Of each pair's line, where there was a file.
    unit: str = "line"
    skipped: Skipped = field(default_factory=lambda: defaultdict(list))
    remarks: list[str] = field(default_factory=list)
    unused: int = 0  # Pairs past --max-pairs.
    heading: Heading | None = None
    joined: tuple[bool, bool] = (False, False)  # Whether several columns made the source, and the target.

    def add(self, number: int, source: str, target: str) -> None:
        source, target = source.strip(), target.strip()
        if source and target:
            self.pairs.append((source, target))
            self.numbers.append(number)
        else:
            self.skipped["no target" if source else "no source" if target else "empty"].append(number)

    def swap(self) -> None:
        self.pairs = [(target, source) for source, target in self.pairs]
        self.joined = self.joined[::-1]

    def place(self, index: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[index] if self.numbers else index + 1}"

    def notes(self) -> list[str]:
        skips = [
            f"skipped {len(numbers):,} ({reason}), at {self.unit} "
            + ", ".join(map(str, numbers[:3]))
            + (", …" if len(numbers) > 3 else "")
            for reason, numbers in self.skipped.items()
        ]
        return [f"{self.name}: {note}" for note in self.remarks + skips]
