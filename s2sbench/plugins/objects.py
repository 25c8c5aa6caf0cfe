"""Plugins given as Python objects. In settings, each stands as a text like `python:Mine@1f2e3d4c`."""

import io
import linecache
import re
import sys
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import cloudpickle

from s2sbench.errors import UsageError
from s2sbench.plugins.fingerprint import Fingerprint
from s2sbench.values import split_list

PREFIX = "python:"


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """cloudpickle sends a cached function by name, and a worker has no notebook to look it up in."""
        if isinstance(value, type(lru_cache(len))):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


class PythonObject:
    """The object itself in the process that gave it; other processes are sent a copy."""

    package = "Python"

    def __init__(self, value: Any) -> None:
        self.name = _name_of(value)
        self._fingerprint = Fingerprint(value)
        self.digest = self._fingerprint.digest
        self._value, self._pickled = value, b""

    @cached_property
    def _value(self) -> Any:
        return cloudpickle.loads(self._pickled)

    def load(self) -> Any:
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        self._pickled = self._pickled or self._by_value()
        return {"name": self.name, "digest": self.digest, "_pickled": self._pickled}

    def _by_value(self) -> bytes:
        """A worker that imported the user's modules would get them as they now are on disk."""
        names = self._fingerprint.modules - cloudpickle.list_registry_pickle_by_value() - {"__main__"}
        modules = [sys.modules[name] for name in names if name in sys.modules]
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            _Pickler(buffer := io.BytesIO()).dump(self._value)
            return buffer.getvalue()
        except Exception as error:
            raise UsageError(
                f"{self.name} cannot be sent to a worker process: {error!r}. Give executor='inline'."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def files(self) -> dict[Path, bytes]:
        """The files and cells that define it, where Python still has their text, and its constants."""
        texts = {
            re.sub(r"[^\w.-]+", "", f"{module}.{Path(file).stem}.py"): "".join(linecache.getlines(file))
            for file, module in self._fingerprint.files.items()
        }
        constants = self._fingerprint.constants.items()
        texts["constants.txt"] = "".join(f"{name} = {value!r:.2000}\n" for name, value in constants)
        return {Path(name): text.encode() for name, text in texts.items() if text}


_given: dict[str, PythonObject] = {}


def _name_of(value: Any) -> str:
    name = getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__
    return re.sub(r"[^\w-]+", "", str(name))


def as_text(value: Any) -> str:
    """What names a plugin in settings. A `functools.partial` gives its options, and a list a row's parts."""
    if isinstance(value, str | Path | int | float):
        return str(value)
    if isinstance(value, list | tuple):
        return "+".join(map(as_text, value))
    if isinstance(value, partial) and not value.args:
        return f"{as_text(value.func)}({','.join(f'{k}={v!r}' for k, v in value.keywords.items())})"
    found = PythonObject(value)
    _given[text := f"{PREFIX}{found.name}@{found.digest[:8]}"] = found
    return text


def as_texts(given: Any) -> list[str]:
    if isinstance(given, str):
        return split_list(given)
    return list(map(as_text, given if isinstance(given, list | tuple) else [given]))


def find(text: str) -> PythonObject:
    if text not in _given:
        name = text.removeprefix(PREFIX).partition("@")[0]
        raise UsageError(
            f"{name} was given as a Python object. Give it again, in Python or as FILE.py:{name}."
        )
    return _given[text]


def forget_changed() -> None:
    """So that a text from an earlier run's settings cannot stand for code that has changed since."""
    for text, found in list(_given.items()):
        if Fingerprint(found.load()).digest != found.digest:
            del _given[text]
