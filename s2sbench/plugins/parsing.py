"""From `peeky`, `mine(k=2)`, `FILE.py:name` or a Python object to a plugin, with its options checked."""

import inspect
import re
import typing
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins import objects, registry, snapshot
from s2sbench.plugins.faults import located
from s2sbench.plugins.metric import Metric
from s2sbench.plugins.plugin import BUILT_IN_PREFIX, Code, Plugin, hash_of_file, installed_plugin
from s2sbench.plugins.presets import Preset
from s2sbench.plugins.registry import PARTS, Kind
from s2sbench.plugins.task import Suite, Task
from s2sbench.values import convert, literal, required_type, split_list

#: How many parameters the toolkit fills in. Those that follow are the plugin's options.
_ARGUMENTS: dict[Kind, int] = {"transform": 1, "encoder": 1, "decoder": 1, "loss": 3, "metric": 2, "task": 0}
_DECLARED: dict[type, Kind] = {Preset: "preset", Task: "task", Suite: "task", Metric: "metric"}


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
            return installed_plugin(entry)
    kind = _kind_of(found.load(), found.name, kinds)
    return Plugin(found.name, kind, (), found.digest, found.digest, False, found)


def _from_file(path: Path, name: str, kinds: Collection[Kind]) -> Plugin:
    try:
        file_hash = hash_of_file(path)
    except OSError as error:
        raise UsageError(f"cannot read the plugin file {path}: {error.strerror}") from error
    try:
        found = Code(snapshot.of_file(path), name, "a file")
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not load: {located(error)}") from error
    kind = _kind_of(found.load(), f"{name} in {path}", kinds)
    return Plugin(name, kind, (), file_hash, found.snapshot.digest, False, found)


def _declared_parts(preset: Plugin) -> list[Plugin]:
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
        found = {name: p for part in _declared_parts(plugin) for name, p in _parameters(part).items()}
        given = {name: value for part in _declared_parts(plugin) for name, value in part.options}
        return {name: p.replace(default=given.get(name, p.default)) for name, p in found.items()}
    code = plugin.code()
    code = code.read if isinstance(code, Task) else code
    if not callable(code):
        return {}
    filled = 0 if plugin.kind == "metric" and inspect.isclass(code) else _ARGUMENTS[plugin.kind]
    return dict(list(inspect.signature(code, eval_str=True).parameters.items())[filled:])


def parts_of(plugin: Plugin) -> list[Plugin]:
    """Of a preset, each with those of its options that it takes. Any other plugin is its own."""
    if plugin.kind != "preset":
        return [plugin]
    parts = []
    for part in _declared_parts(plugin):
        options = dict(part.options) | {k: v for k, v in plugin.options if k in _parameters(part)}
        parts.append(replace(part, options=tuple(sorted(options.items())), preset=str(plugin)))
    return parts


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
        built_in = True if name.startswith(BUILT_IN_PREFIX) else None
        plugin = installed_plugin(registry.find(name.removeprefix(BUILT_IN_PREFIX), kinds, built_in))
    if plugin.kind not in kinds:
        raise UsageError(
            f"{plugin.name} is of the kind '{plugin.kind}', and here {' or '.join(kinds)} is needed."
        )
    return replace(plugin, options=_checked_options(plugin, options or ""))


def parse_plugins(given: Any, kinds: Collection[Kind] = PARTS) -> list[Plugin]:
    """From names with commas between them, or a list of names, classes and functions."""
    return [parse_plugin(text, kinds) for text in objects.as_texts(given)]
