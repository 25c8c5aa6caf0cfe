"""One plugin with its options, named like `peeky`, `mine(k=2)` or `FILE.py:name`."""

import hashlib
import inspect
import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins import registry, snapshot
from s2sbench.plugins.snapshot import Snapshot
from s2sbench.values import convert, literal, required_type, split_list


@dataclass(frozen=True)
class Code:
    """Where a stranger's plugin is found: a name within a snapshot."""

    snapshot: Snapshot
    attribute: str
    package: str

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
    kind: registry.Kind
    options: tuple[tuple[str, Any], ...] = ()
    file_hash: str = ""  # Set for a plugin that was given as a file.
    code_hash: str = ""  # Of its snapshot. Built-ins have none, nor do plugins stored in format 1.
    found: Code | None = field(default=None, compare=False)  # A stored model has only the hashes.

    def __str__(self) -> str:
        return self.name + (f"({','.join(f'{k}={v!r}' for k, v in self.options)})" if self.options else "")

    def code(self) -> Any:
        """The function or class."""
        found = self.found or self.with_code((), Path("RUN")).found
        return found.load() if found else registry.find(self.name).point.load()

    def bound(self) -> Any:
        return partial(self.code(), **dict(self.options)) if self.options else self.code()

    def with_code(self, named: Sequence["Plugin"], run: Path) -> "Plugin":
        """A stored plugin with the code that trained it, from `named` or its package; `run` kept a copy."""
        candidates = [p for p in named if (p.name, bool(p.file_hash)) == (self.name, bool(self.file_hash))]
        if not candidates and not self.file_hash:
            candidates = [_installed(self.name)]
        for other in candidates:
            if other.file_hash == self.file_hash and self.code_hash in ("", other.code_hash):
                return replace(self, found=other.found)
        if candidates:
            problem = f"the code of plugin {self.name} has changed since this model was trained."
        else:
            problem = (
                f"this model's plugin {self.name} was given as a file. Name the same file again: "
                f"--plugins FILE.py:{self.name}, or plugins=[…] in Python."
            )
        raise UsageError(problem + self._how_to_use_the_copy(run / kept_folder(self.code_hash)))

    def _how_to_use_the_copy(self, folder: Path) -> str:
        if not self.code_hash:
            return ""
        for path in folder.glob("*.py"):
            if _hash(path) == self.file_hash:
                return f" Its run kept a copy: --plugins {path}:{self.name}"
        if folder.is_dir():
            return f" Its run kept a copy: put PYTHONPATH={folder} before the command."
        return f" Its run kept a copy, in {kept_folder(self.code_hash)}."

    def origin(self) -> dict[str, str]:
        if self.found:
            return {"package": self.found.package, "code": self.found.snapshot.digest}
        return {"package": registry.find(self.name).package, "code": ""}


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _installed(name: str) -> Plugin:
    entry = registry.find(name)
    if entry.built_in:
        return Plugin(name, entry.kind)
    try:
        taken = snapshot.of_module(entry.point.module, entry.top_level_names())
        found = Code(taken, entry.point.attr, entry.package)
        found.load()
    except (Exception, SystemExit) as error:
        raise UsageError(f"plugin '{name}' of package {entry.package} does not load: {error!r}") from error
    return Plugin(name, entry.kind, code_hash=taken.digest, found=found)


def _from_file(path: Path, name: str) -> Plugin:
    try:
        file_hash = _hash(path)
    except OSError as error:
        raise UsageError(f"cannot read the plugin file {path}: {error.strerror}") from error
    try:
        found = Code(snapshot.of_file(path), name, "a file")
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not load: {error!r}") from error
    if not callable(code := found.load()):
        raise UsageError(f"{name} in {path} is neither a function nor a class.")
    kind: registry.Kind = "decoder" if inspect.isclass(code) else "transform"
    return Plugin(name, kind, (), file_hash, found.snapshot.digest, found)


def _checked_options(plugin: Plugin, text: str) -> tuple[tuple[str, Any], ...]:
    """A plugin's options are its parameters after the first, typed by annotation or default."""
    parameters = dict(list(inspect.signature(plugin.code(), eval_str=True).parameters.items())[1:])
    options = {}
    for item in split_list(text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if key not in parameters or not equals:
            raise unknown(f"option of {plugin.name}", key, (f"{name}=" for name in parameters))
        kind = parameters[key].annotation
        options[key] = literal(value)
        if kind is inspect.Parameter.empty:
            kind = type(parameters[key].default)
        if required_type(kind) in (bool, int, float, str) or typing.get_origin(kind) is typing.Literal:
            options[key] = convert(f"option {key} of {plugin.name}", options[key], kind)
        elif not isinstance(options[key], bool | int | float | str | None):
            raise UsageError(f"option {key} of {plugin.name} must be a number, a boolean or a string.")
    for name, p in parameters.items():
        if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and name not in options:
            raise UsageError(f"{plugin.name} needs an option: write '{plugin.name}({name}=…)'.")
    return tuple(sorted(options.items()))


def parse_plugin(text: str) -> Plugin:
    """`name`, or `FILE.py:name`; either may end in `(option=value,…)`."""
    match = re.fullmatch(r"(?:(.+\.py):)?([^()]+?)\s*(?:\((.*)\))?", text.strip())
    if not match or match[2].endswith(".py"):
        raise UsageError(f"cannot read the plugin '{text}'. Write name, name(k=2) or FILE.py:name.")
    path, name, options = match.groups()
    plugin = _from_file(Path(path), name) if path else _installed(name)
    return replace(plugin, options=_checked_options(plugin, options or ""))


def parse_plugins(texts: str | Sequence[str]) -> list[Plugin]:
    return [parse_plugin(text) for text in convert("plugins", texts, tuple[str, ...])]
