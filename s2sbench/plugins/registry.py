"""Finds plugins by name, and imports only those that are asked for."""

import hashlib
import linecache
import sys
import types
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any, Literal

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

    def load(self) -> Any:
        try:
            return self.point.load()
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"plugin '{self.name}' of package {self.package} does not load: {error!r}"
            ) from error

    def code_hash(self) -> str:
        """Of the plugin's whole package, which it may draw on; for a built-in, of its module."""
        top = self.point.module.partition(".")[0]
        spec = util.find_spec(self.point.module if top == "s2sbench" else top)
        paths = [Path(spec.origin)] if spec and spec.origin else []
        for folder in (spec and spec.submodule_search_locations) or ():
            paths += sorted(Path(folder).rglob("*.py"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()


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


@cache
def run_file(path: str, source: bytes) -> types.ModuleType:
    """A plugin file as a module. It runs from `source`, so that editing the file cannot alter a run."""
    module = types.ModuleType("s2sbench_plugin_" + hashlib.sha256(source).hexdigest()[:16])
    module.__file__ = path
    # Tracebacks and TorchScript read the lines from here, also on machines without the file.
    linecache.cache[path] = (len(source), None, util.decode_source(source).splitlines(keepends=True), path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not load: {error!r}") from error
    return module
