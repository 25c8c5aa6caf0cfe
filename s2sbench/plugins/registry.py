"""Finds installed plugins by name, and imports none of them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Literal

from s2sbench.errors import UsageError, unknown

Kind = Literal["transform", "encoder", "decoder", "loss", "preset", "metric", "task"]
_GROUPS: dict[Kind, str] = {
    "transform": "s2sbench.transforms",
    "encoder": "s2sbench.encoders",
    "decoder": "s2sbench.decoders",
    "loss": "s2sbench.losses",
    "preset": "s2sbench.variants",
    "metric": "s2sbench.metrics",
    "task": "s2sbench.tasks",
}
#: The kinds that a variant is made of. They share one set of names; metrics and tasks each have their own.
PARTS: tuple[Kind, ...] = ("transform", "encoder", "decoder", "loss", "preset")
#: No package can have had these names first. Every other built-in gives way to a package's plugin.
FIRST_BUILT_INS = ("forward", "reverse", "standard", "peeky", "peeky-output")


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Kind
    point: metadata.EntryPoint

    @property
    def package(self) -> str:
        return f"{self.point.dist.name} {self.point.dist.version}" if self.point.dist else "unknown"

    @property
    def built_in(self) -> bool:
        return self.point.module.startswith("s2sbench.")

    def top_level_names(self) -> set[str]:
        """Of the modules and packages that were installed with it."""
        files = (self.point.dist and self.point.dist.files) or ()
        return {file.parts[0].removesuffix(".py") for file in files}

    def claimants(self) -> list["Entry"]:
        """Those that its name may mean. With several, the name is refused."""
        return matches(self.name, PARTS if self.kind in PARTS else [self.kind])


@cache
def installed() -> list[Entry]:
    points = metadata.entry_points()
    return [Entry(p.name, kind, p) for kind, group in _GROUPS.items() for p in points.select(group=group)]


def matches(name: str, kinds: Collection[Kind], built_in: bool | None = None) -> list[Entry]:
    """`built_in` asks for only the toolkit's own, or for only other packages'."""
    entries = [
        e for e in installed() if e.name == name and e.kind in kinds and built_in in (None, e.built_in)
    ]
    others = [entry for entry in entries if not entry.built_in]
    return others if others and name not in FIRST_BUILT_INS else entries


def find(name: str, kinds: Collection[Kind] = PARTS, built_in: bool | None = None) -> Entry:
    entries = matches(name, kinds, built_in)
    if not entries:
        known = {e.name for e in installed() if e.kind in kinds and built_in in (None, e.built_in)}
        raise unknown("plugin" if set(kinds) & set(PARTS) else " or ".join(kinds), name, known)
    if len(entries) > 1:
        packages = " and ".join(entry.package for entry in entries)
        raise UsageError(f"{packages} each have a plugin called '{name}'. Uninstall one, or rename it.")
    return entries[0]
