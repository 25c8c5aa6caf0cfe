"""Running one check, and tracing its fault to the plugin's own line."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from s2sbench.errors import OUT_OF_MEMORY, UsageError, is_out_of_memory
from s2sbench.plugins.plugin import Plugin

#: The folders of the installed libraries, of Python's own, and of the toolkit.
_LIBRARIES = Path(torch.__file__).parents[1], Path(inspect.__file__).parent, Path(__file__).parents[1]


@dataclass(frozen=True)
class Finding:
    check: str
    problem: str = ""  # Empty if it passed.
    required: bool = True


class FaultError(Exception):
    """A broken promise of the contract. `method` is where to look for it first."""

    def __init__(self, problem: str, method: str = "forward") -> None:
        super().__init__(problem)
        self.method = method


def expect(condition: object, problem: str, method: str = "forward") -> None:
    if not condition:
        raise FaultError(problem, method)


def same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-4)


def _definition(code: Any, method: str) -> CodeType | None:
    """Of a function; or of a class's method, for which one that it does not inherit may stand in."""
    candidates = [code]
    if inspect.isclass(code):
        own = [vars(code).get(name) for name in (method, "forward", "start", "__init__")]
        candidates = [*own, getattr(code, method, None)]
    return next((inspect.unwrap(f).__code__ for f in candidates if inspect.isfunction(f)), None)


def _place(plugin: Plugin, error: Exception) -> str:
    """The last of the plugin's own lines that the error came through, or else where its code begins."""
    definition = _definition(plugin.code(), error.method if isinstance(error, FaultError) else "forward")
    places = [(definition.co_filename, definition.co_firstlineno)] if definition else []
    for frame in traceback.extract_tb((error.__cause__ or error).__traceback__):
        in_library = any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
        if not in_library or (definition and frame.filename == definition.co_filename):
            places.append((frame.filename, frame.lineno or 0))
    return " ({}, line {})".format(*places[-1]) if places else ""


def attempt(plugin: Plugin, name: str, check: Callable[[], object], required: bool = True) -> Finding:
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            check()
    except UsageError as error:  # A compiler's refusal, which names the line itself.
        return Finding(name, str(error), required)
    except Exception as error:
        if is_out_of_memory(error):
            return Finding(name, OUT_OF_MEMORY, required)
        problem = str(error) if isinstance(error, FaultError) else repr(error)
        return Finding(name, problem + _place(plugin, error), required)
    return Finding(name, "", required)
