"""Finds installed plugins by name, and imports none of them."""

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Literal

from s2sbench.errors import UsageError, unknown

Kind = Literal["transform", "decoder"]
_GROUPS: dict[Kind, str] = {"transform": "s2sbench.transforms", "decoder": "s2sbench.decoders"}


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


@cache
def installed() -> list[Entry]:
    points = metadata.entry_points()
    return [Entry(p.name, kind, p) for kind, group in _GROUPS.items() for p in points.select(group=group)]


def find(name: str) -> Entry:
    entries = [entry for entry in installed() if entry.name == name]
    if not entries:
        raise unknown("plugin", name, {entry.name for entry in installed()})
    if len(entries) > 1:
        packages = " and ".join(entry.package for entry in entries)
        raise UsageError(f"{packages} each have a plugin called '{name}'. Uninstall one, or rename it.")
    return entries[0]
