"""Running one check, and tracing its fault to the plugin's own line."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from s2sbench.errors import OUT_OF_MEMORY, UsageError, is_out_of_memory
from s2sbench.plugins.faults import defining_line, failing_line
from s2sbench.plugins.plugin import Plugin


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


def _suspect(code: Any, method: str) -> Any:
    """A function itself; or a class's method, for which one that it does not inherit may stand in."""
    if not inspect.isclass(code):
        return code
    own = [vars(code).get(name) for name in (method, "forward", "start", "__init__")]
    return next(filter(inspect.isfunction, [*own, getattr(code, method, None)]), None)


def _place(plugin: Plugin, error: Exception) -> str:
    """The last of the plugin's own lines that the error came through, or else where its code begins."""
    method = error.method if isinstance(error, FaultError) else "forward"
    line = failing_line(error.__cause__ or error) or defining_line(_suspect(plugin.code(), method))
    return f" ({line})" if line else ""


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
