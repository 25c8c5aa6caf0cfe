"""One plugin with its options, named like `peeky`, `mine(k=2)` or `FILE.py:name`."""

import ast
import hashlib
import inspect
import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins import registry
from s2sbench.values import convert, required_type, split_list


@dataclass(frozen=True)
class Plugin:
    name: str
    kind: registry.Kind
    options: tuple[tuple[str, Any], ...] = ()
    file_hash: str = ""  # Set for a plugin that was given as a file…
    file: tuple[str, bytes] | None = field(default=None, compare=False)  # …whose code is never stored.

    def __str__(self) -> str:
        return self.name + (f"({','.join(f'{k}={v!r}' for k, v in self.options)})" if self.options else "")

    def code(self) -> Any:
        """The function or class."""
        if not self.file_hash:
            return registry.find(self.name).load()
        if self.file is None:
            raise UsageError(
                f"this model's plugin {self.name} was given as a file. Name the same file again: "
                f"--plugins FILE.py:{self.name}, or plugins=[…] in Python."
            )
        module = registry.run_file(*self.file)
        if not callable(getattr(module, self.name, None)):
            own = [
                n for n, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
            ]
            raise unknown(f"name in {self.file[0]}", self.name, own)
        return getattr(module, self.name)

    def bound(self) -> Any:
        return partial(self.code(), **dict(self.options)) if self.options else self.code()

    def origin(self) -> dict[str, str]:
        if self.file_hash:
            return {"package": "a file", "code": self.file_hash}
        entry = registry.find(self.name)
        return {"package": entry.package, "code": entry.code_hash()}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def _checked_options(plugin: Plugin, text: str) -> tuple[tuple[str, Any], ...]:
    """A plugin's options are its parameters after the first, typed by annotation or default."""
    parameters = dict(list(inspect.signature(plugin.code(), eval_str=True).parameters.items())[1:])
    options = {}
    for item in split_list(text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if key not in parameters or not equals:
            raise unknown(f"option of {plugin.name}", key, (f"{name}=" for name in parameters))
        kind = parameters[key].annotation
        options[key] = _literal(value)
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
    if path:
        try:
            source = Path(path).read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read the plugin file {path}: {error.strerror}") from error
        file = str(Path(path).resolve()), source
        plugin = Plugin(name, "transform", file_hash=hashlib.sha256(source).hexdigest(), file=file)
        plugin = replace(plugin, kind="decoder" if inspect.isclass(plugin.code()) else "transform")
    else:
        plugin = Plugin(name, registry.find(name).kind)
    return replace(plugin, options=_checked_options(plugin, options or ""))


def parse_plugins(texts: str | Sequence[str]) -> list[Plugin]:
    return [parse_plugin(text) for text in convert("plugins", texts, tuple[str, ...])]
