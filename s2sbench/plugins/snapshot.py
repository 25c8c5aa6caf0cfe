"""A plugin's source code, frozen: its module, and all that it imports from outside the installed libraries.

Plugins run from a snapshot, so an edit on disk cannot reach a run that has begun, and a module that
this process imported before an edit is imported again.
"""

import ast
import hashlib
import importlib
import linecache
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import util
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

LIBRARIES = {"__main__", "numpy", "s2sbench", "torch"}  # Even when installed from a checkout.


class Source(NamedTuple):
    path: str
    text: bytes


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self.source = source

    def get_code(self, fullname: str | None = None) -> CodeType:
        _Finder.waiting.pop(self.name, None)
        # Tracebacks and TorchScript read the lines from here, also on machines without the file.
        lines = util.decode_source(self.source.text).splitlines(keepends=True)
        linecache.cache[self.path] = len(self.source.text), None, lines, self.path
        return compile(self.source.text, self.path, "exec", dont_inherit=True)


class _Finder:
    """Serves each module of a snapshot once, when it is first imported."""

    waiting: dict[str, Source] = {}  # noqa: RUF012

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in cls.waiting:
            return None
        source = cls.waiting[name]
        return util.spec_from_file_location(name, source.path, loader=_Loader(name, source))


_imported: dict[str, str] = {}  # The digest of the snapshot that each entry module came from.
_needed: dict[str, set[str]] = defaultdict(set)  # What each entry module was seen to import as it ran.


def _in_use(name: str) -> Source | None:
    loader = getattr(sys.modules.get(name), "__loader__", None)
    return loader.source if isinstance(loader, _Loader) else _Finder.waiting.get(name)


@dataclass(frozen=True)
class Snapshot:
    entry: str  # The name of the plugin's own module.
    sources: dict[str, Source]

    @cached_property
    def digest(self) -> str:
        """It ignores where the files lie."""
        texts = sorted((name, source.text) for name, source in self.sources.items())
        return hashlib.sha256(repr(texts).encode()).hexdigest()

    def module(self) -> ModuleType:
        current = all(_in_use(name) == source for name, source in self.sources.items())
        if not current or _imported.get(self.entry) != self.digest or self.entry not in sys.modules:
            for name in self.sources:
                sys.modules.pop(name, None)
            _Finder.waiting |= self.sources
            _imported[self.entry] = self.digest
            if _Finder not in sys.meta_path:
                sys.meta_path.insert(0, _Finder)
        return importlib.import_module(self.entry)

    def files(self) -> dict[Path, bytes]:
        """As they would lie in one folder, from which the same snapshot can be taken."""
        found = {}
        for name, source in self.sources.items():
            file = Path(source.path).name
            packages = name.split(".")[: None if file == "__init__.py" else -1]
            found[Path(*packages, file)] = source.text
        return found


@cache
def _imports(text: bytes, package: str) -> list[str]:
    """Every name that the code may import as a module, from inside functions too."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # Importing it will say so.
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (
            not node.level or package.count(".") + bool(package) >= node.level
        ):
            base = util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
    return names


def _place(spec: ModuleSpec) -> Path:
    return Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))


def is_library(spec: ModuleSpec) -> bool:
    installed = {"site-packages", "dist-packages"} & set(_place(spec).parts)
    return bool(installed) or _place(spec).is_relative_to(sysconfig.get_path("stdlib"))


class _Reader:
    """Follows imports through the files on disk, without running any."""

    def __init__(self, own: Collection[str], folder: str | None = None) -> None:
        """`own` are the top-level names of the plugin's package; `folder` holds a plugin file's siblings."""
        self.own, self.folder = own, folder
        self.sources: dict[str, Source] = {}

    def _top_level(self, name: str) -> ModuleSpec | None:
        if name in LIBRARIES or name in sys.stdlib_module_names:
            return None
        finders: list[Any] = [PathFinder, *(finder for finder in sys.meta_path if finder is not _Finder)]
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if spec and is_library(spec) and name not in self.own:
            return None
        return (PathFinder.find_spec(name, [self.folder]) if self.folder else None) or spec

    def _source(self, name: str) -> Source | None:
        parent, _, last = name.rpartition(".")
        if not parent:
            spec = self._top_level(name)
        elif Path(self.sources[parent].path).name == "__init__.py":
            spec = PathFinder.find_spec(last, [str(Path(self.sources[parent].path).parent)])
        else:
            return None
        if spec is None:
            return None
        if spec.origin is None:  # A folder without an __init__.py.
            return Source(str(_place(spec) / "__init__.py"), b"")
        return Source(spec.origin, Path(spec.origin).read_bytes()) if spec.origin.endswith(".py") else None

    def add(self, name: str, source: Source) -> None:
        self.sources[name] = source
        package = name if Path(source.path).name == "__init__.py" else name.rpartition(".")[0]
        self.follow(_imports(source.text, package))

    def follow(self, names: Iterable[str]) -> None:
        for dotted in names:
            parts = dotted.split(".")
            for name in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
                if name not in self.sources and (source := self._source(name)):
                    self.add(name, source)
                if name not in self.sources:
                    break

    def modules_of(self, package: str) -> Iterator[str]:
        init = Path(self.sources[package].path)
        for path in sorted(init.parent.rglob("*.py")) if init.name == "__init__.py" and init.exists() else ():
            yield ".".join([package, *path.relative_to(init.parent).with_suffix("").parts]).removesuffix(
                ".__init__"
            )


def _run_and_complete(reader: _Reader, entry: str) -> Snapshot:
    """Running the code may show more imports: it can change sys.path, or import by a computed name."""
    reader.follow(_needed[entry])
    before = set(sys.modules)
    Snapshot(entry, dict(reader.sources)).module()
    for name, source in list(reader.sources.items()):
        reader.add(name, source)
    reader.follow(sorted(sys.modules.keys() - before))
    _needed[entry] |= reader.sources.keys() - {entry}
    return Snapshot(entry, reader.sources)


def of_file(path: Path) -> Snapshot:
    """Runs the file. It may import the files beside it."""
    importlib.invalidate_caches()
    source = Source(str(path.resolve()), path.read_bytes())
    entry = "s2sbench_plugin_" + hashlib.sha256(source.text).hexdigest()[:16]
    reader = _Reader((), str(path.resolve().parent))
    reader.add(entry, source)
    return _run_and_complete(reader, entry)


def of_module(entry: str, own: Collection[str]) -> Snapshot:
    """Runs an installed module. All of its package is taken, since it may draw on any part."""
    importlib.invalidate_caches()
    top = entry.partition(".")[0]
    reader = _Reader({top, *own})
    reader.follow([entry])
    if top in reader.sources:
        reader.follow(reader.modules_of(top))
    return _run_and_complete(reader, entry)
