"""What a reader returns."""

from collections import defaultdict
from dataclasses import dataclass, field

Pair = tuple[str, str]


@dataclass
class Reading:
    """The pairs of one file, and an account of every line that gave none."""

    name: str
    pairs: list[Pair] = field(default_factory=list)
    skipped: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, line: int, source: str, target: str) -> None:
        source, target = source.strip(), target.strip()
        if source and target:
            self.pairs.append((source, target))
        else:
            self.skipped["no target" if source else "no source" if target else "empty"].append(line)

    def notes(self) -> list[str]:
        return [
            f"{self.name}: skipped {len(lines):,} ({reason}), at line "
            + ", ".join(map(str, lines[:3]))
            + (", …" if len(lines) > 3 else "")
            for reason, lines in self.skipped.items()
        ]
