"""One plugin with its options: how it is stored, and how its code is found again."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins import objects, registry, snapshot
from s2sbench.plugins.faults import located
from s2sbench.plugins.fingerprint import Fingerprint
from s2sbench.plugins.registry import PARTS, Kind
from s2sbench.plugins.snapshot import Snapshot

BUILT_IN_PREFIX = (
    "s2sbench:"  # Before a name, it means the built-in even where a package has taken that name.
)


@dataclass(frozen=True)
class Code:
    """Where a stranger's plugin is found: a name within a snapshot."""

    snapshot: Snapshot
    attribute: str
    package: str

    @property
    def digest(self) -> str:
        return self.snapshot.digest

    def files(self) -> dict[Path, bytes]:
        return self.snapshot.files()

    def load(self) -> Any:
        module = self.snapshot.module()
        try:
            return attrgetter(self.attribute)(module)
        except AttributeError:
            own = [
                n for n, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
            ]
            raise unknown(f"name in {module.__file__}", self.attribute, own) from None


def kept_folder(code_hash: str) -> Path:
    """Where, within a run, the code with this hash is kept."""
    return Path("code", code_hash[:12])


@dataclass(frozen=True)
class Plugin:
    name: str
    kind: Kind
    options: tuple[tuple[str, Any], ...] = ()
    file_hash: str = ""  # Set for a plugin that was given as a file, or as a Python object.
    code_hash: str = ""  # Of its snapshot. Built-ins have none, nor do plugins stored in format 1.
    built_in: bool = True
    found: Code | objects.PythonObject | None = field(default=None, compare=False)  # Never stored.
    preset: str = field(default="", compare=False)  # The one that it came with.

    def __str__(self) -> str:
        return self.name + (f"({','.join(f'{k}={v!r}' for k, v in self.options)})" if self.options else "")

    @property
    def is_object(self) -> bool:
        """It has no file, so one hash stands for both."""
        return self.file_hash == self.code_hash != ""

    def unambiguous(self) -> str:
        """What names an installed plugin, even a built-in whose name a package has taken."""
        is_hidden = self.built_in and registry.matches(self.name, PARTS, built_in=False)
        return BUILT_IN_PREFIX * bool(is_hidden) + str(self)

    def code(self) -> Any:
        """The function or class. An entry point may name a dictionary, which holds it under its name."""
        found = self.found or self.with_code((), Path("RUN")).found
        code = found.load() if found else registry.find(self.name, [self.kind], built_in=True).point.load()
        return code[self.name] if isinstance(code, Mapping) and self.name in code else code

    def bound(self) -> Any:
        return partial(self.code(), **dict(self.options)) if self.options else self.code()

    def with_code(self, named: Sequence["Plugin"], run: Path) -> "Plugin":
        """A stored plugin with the code that trained it, from `named` or its package; `run` kept a copy."""
        if self.built_in:
            registry.find(self.name, [self.kind], built_in=True)
            return self
        candidates = [p for p in named if (p.name, p.kind, p.built_in) == (self.name, self.kind, False)]
        candidates = [p for p in candidates if self.is_object or p._given_as() == self._given_as()]
        if not candidates and not self.file_hash:
            claimants = registry.matches(self.name, PARTS)
            if claimants and all(entry.built_in for entry in claimants):
                raise UsageError(f"this model's {self.name} is not the built-in one. Install its package.")
            candidates = [installed_plugin(registry.find(self.name, [self.kind], built_in=False))]
        for other in candidates:
            if self._has_code_of(other):
                return replace(self, found=other.found)
        if candidates:
            problem = f"the code of plugin {self.name} has changed since this model was trained."
        elif self.is_object:
            problem = (
                f"this model's plugin {self.name} was given as a Python object. Give it again: "
                f"plugins=[{self.name}], or --plugins FILE.py:{self.name}."
            )
        else:
            problem = (
                f"this model's plugin {self.name} was given as a file. Name the same file again: "
                f"--plugins FILE.py:{self.name}, or plugins=[…] in Python."
            )
        raise UsageError(problem + self._how_to_use_the_copy(run / kept_folder(self.code_hash)))

    def _given_as(self) -> str:
        return "an object" if self.is_object else "a file" if self.file_hash else "a package"

    def _has_code_of(self, other: "Plugin") -> bool:
        if self.is_object and not other.is_object:
            return Fingerprint(other.code()).digest == self.code_hash
        return other.file_hash == self.file_hash and self.code_hash in ("", other.code_hash)

    def _how_to_use_the_copy(self, folder: Path) -> str:
        if not self.code_hash:
            return ""
        if self.is_object:
            return f" Its run kept its source, in {folder}." * folder.is_dir()
        for path in folder.glob("*.py"):
            if hash_of_file(path) == self.file_hash:
                return f" Its run kept a copy: --plugins {path}:{self.name}"
        if folder.is_dir():
            return f" Its run kept a copy: put PYTHONPATH={folder} before the command."
        return f" Its run kept a copy, in {kept_folder(self.code_hash)}."

    def origin(self) -> dict[str, str]:
        if self.found:
            return {"package": self.found.package, "code": self.found.digest}
        entries = [] if self.file_hash else registry.matches(self.name, [self.kind], self.built_in)
        return {"package": entries[0].package if entries else self._given_as(), "code": self.code_hash}

    def to_json(self) -> dict[str, Any]:
        named = {"name": self.name, "kind": self.kind, "options": dict(self.options)}
        return named | {"file_hash": self.file_hash, "code_hash": self.code_hash, "built_in": self.built_in}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Plugin":
        name, file_hash, options = values["name"], values["file_hash"], tuple(values["options"].items())
        built_in = values.get("built_in", name in registry.FIRST_BUILT_INS and not file_hash)  # Format 1.
        return cls(name, values["kind"], options, file_hash, values.get("code_hash", ""), built_in)


def hash_of_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def installed_plugin(entry: registry.Entry) -> Plugin:
    name = entry.name
    if entry.built_in:
        return Plugin(name, entry.kind)
    try:
        taken = snapshot.of_module(entry.point.module, entry.top_level_names())
        found = Code(taken, entry.point.attr, entry.package)
        found.load()
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"plugin '{name}' of package {entry.package} does not load: {located(error)}"
        ) from error
    return Plugin(name, entry.kind, code_hash=taken.digest, built_in=False, found=found)
