"""One plugin with its options, named like `peeky`, `mine(k=2)` or `FILE.py:name`."""

import hashlib
import inspect
import re
import typing
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins import objects, registry, snapshot
from s2sbench.plugins.faults import located
from s2sbench.plugins.fingerprint import Fingerprint
from s2sbench.plugins.metric import Metric
from s2sbench.plugins.presets import Preset
from s2sbench.plugins.registry import PARTS, Kind
from s2sbench.plugins.snapshot import Snapshot
from s2sbench.plugins.task import Suite, Task
from s2sbench.values import convert, literal, required_type, split_list

_BUILT_IN = "s2sbench:"  # Before a name, it means the built-in even where a package has taken that name.
#: How many parameters the toolkit fills in. Those that follow are the plugin's options.
_ARGUMENTS: dict[Kind, int] = {"transform": 1, "encoder": 1, "decoder": 1, "loss": 3, "metric": 2, "task": 0}
_DECLARED: dict[type, Kind] = {Preset: "preset", Task: "task", Suite: "task", Metric: "metric"}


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
        return _BUILT_IN * bool(is_hidden) + str(self)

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
            candidates = [_installed(registry.find(self.name, [self.kind], built_in=False))]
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
            if _hash(path) == self.file_hash:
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

    def parts(self) -> list["Plugin"]:
        """Of a preset, each with those of its options that it takes. Any other plugin is its own."""
        if self.kind != "preset":
            return [self]
        parts = []
        for part in _parts_of(self):
            options = dict(part.options) | {k: v for k, v in self.options if k in _parameters(part)}
            parts.append(replace(part, options=tuple(sorted(options.items())), preset=str(self)))
        return parts


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _installed(entry: registry.Entry) -> Plugin:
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


def _kind_of(code: Any, name: str, wanted: Collection[Kind]) -> Kind:
    """Of a plugin that no entry point describes."""
    bases = code.__mro__ if inspect.isclass(code) else type(code).__mro__
    if declared := [kind for base, kind in _DECLARED.items() if base in bases]:
        return declared[0]
    names = {f"{base.__module__}.{base.__name__}" for base in bases}  # These classes would bring torch.
    if inspect.isclass(code):
        return "encoder" if "s2sbench.plugins.contract.Encoder" in names else "decoder"
    if not callable(code) or "torch.nn.modules.module.Module" in names:
        raise UsageError(f"{name} is neither a function nor a class.")
    if len(wanted) == 1:
        return next(iter(wanted))
    parameters = inspect.signature(code).parameters
    if list(parameters)[:1] == ["logits"]:
        return "loss"
    if list(parameters)[1:2] == ["references"]:
        return "metric"
    is_task = "task" in wanted and all(p.default is not p.empty for p in parameters.values())
    return "task" if is_task else "transform"


def _from_object(text: str, kinds: Collection[Kind]) -> Plugin:
    """A built-in's own class is that built-in."""
    found = objects.find(text)
    home = getattr(found.load(), "__module__", None), getattr(found.load(), "__qualname__", None)
    for entry in registry.installed():
        if entry.built_in and (entry.point.module, entry.point.attr) == home:
            return _installed(entry)
    kind = _kind_of(found.load(), found.name, kinds)
    return Plugin(found.name, kind, (), found.digest, found.digest, False, found)


def _from_file(path: Path, name: str, kinds: Collection[Kind]) -> Plugin:
    try:
        file_hash = _hash(path)
    except OSError as error:
        raise UsageError(f"cannot read the plugin file {path}: {error.strerror}") from error
    try:
        found = Code(snapshot.of_file(path), name, "a file")
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not load: {located(error)}") from error
    kind = _kind_of(found.load(), f"{name} in {path}", kinds)
    return Plugin(name, kind, (), file_hash, found.snapshot.digest, False, found)


def _parts_of(preset: Plugin) -> list[Plugin]:
    if not isinstance(code := preset.code(), Preset):
        raise UsageError(f"{preset.name} is listed as a preset, but is no Preset.")
    names = (
        split_list(code.parts, "+") if isinstance(code.parts, str) else list(map(objects.as_text, code.parts))
    )
    if not names:
        raise UsageError(f"the preset {preset.name} has no parts.")
    return [parse_plugin(name, [kind for kind in PARTS if kind != "preset"]) for name in names]


def _parameters(plugin: Plugin) -> dict[str, inspect.Parameter]:
    """Those that are its options. A preset has those of its parts."""
    if plugin.kind == "preset":
        found = {name: p for part in _parts_of(plugin) for name, p in _parameters(part).items()}
        given = {name: value for part in _parts_of(plugin) for name, value in part.options}
        return {name: p.replace(default=given.get(name, p.default)) for name, p in found.items()}
    code = plugin.code()
    code = code.read if isinstance(code, Task) else code
    if not callable(code):
        return {}
    filled = 0 if plugin.kind == "metric" and inspect.isclass(code) else _ARGUMENTS[plugin.kind]
    return dict(list(inspect.signature(code, eval_str=True).parameters.items())[filled:])


def _checked_options(plugin: Plugin, text: str) -> tuple[tuple[str, Any], ...]:
    """Each is typed by its annotation or its default."""
    parameters = _parameters(plugin)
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


def parse_plugin(text: str, kinds: Collection[Kind] = PARTS) -> Plugin:
    """`name`, or `FILE.py:name`; either may end in `(option=value,…)`."""
    match = re.fullmatch(r"(?:(.+\.py):)?([^()]+?)\s*(?:\((.*)\))?", text.strip())
    if not match or match[2].endswith(".py"):
        raise UsageError(f"cannot read the plugin '{text}'. Write name, name(k=2) or FILE.py:name.")
    path, name, options = match.groups()
    if path:
        plugin = _from_file(Path(path), name, kinds)
    elif name.startswith(objects.PREFIX):
        plugin = _from_object(name, kinds)
    else:
        built_in = True if name.startswith(_BUILT_IN) else None
        plugin = _installed(registry.find(name.removeprefix(_BUILT_IN), kinds, built_in))
    if plugin.kind not in kinds:
        raise UsageError(
            f"{plugin.name} is of the kind '{plugin.kind}', and here {' or '.join(kinds)} is needed."
        )
    return replace(plugin, options=_checked_options(plugin, options or ""))


def parse_plugins(given: Any, kinds: Collection[Kind] = PARTS) -> list[Plugin]:
    """From names with commas between them, or a list of names, classes and functions."""
    return [parse_plugin(text, kinds) for text in objects.as_texts(given)]
