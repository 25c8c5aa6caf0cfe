"""What a model's Python code can remember between calls. A graph runs no Python, and would freeze it."""

import gc
import random
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from s2sbench import scripting

_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch"}

Parts = dict[str, Any]


def shared_state(model: nn.Module) -> dict[str, str]:
    """What others may change between a model's calls, but the model may not: its weights, and each global
    source of random numbers except the device's own."""
    states: Parts = {"random": random.getstate(), "numpy.random": np.random.get_state()}
    if next(model.parameters()).device.type != "cpu":
        states["torch's CPU generator"] = torch.get_rng_state().tolist()
    states |= {f"model.{name}'s value": _checksum(weight) for name, weight in model.named_parameters()}
    return {name: repr(state) for name, state in states.items()}


def own_state(model: nn.Module) -> dict[str, str]:
    """Each value that the model's attributes, classes, closures and globals lead to, by its path."""
    return dict(_leaves("model", model, {}))


def _leaves(path: str, value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, str]]:
    if value is None or isinstance(value, int | float | str | bytes):
        yield path, repr(value)
    elif id(value) in seen:
        yield path, seen[id(value)][0]
    else:
        seen[id(value)] = path, value  # Kept alive, so that no other takes its id.
        yield path, _summary(value)
        for name, part in _parts(value).items():
            yield from _leaves(f"{path}.{name}", part, seen)


def _checksum(tensor: Tensor) -> float:
    return tensor.detach().nan_to_num(0, 0, 0).sum(dtype=torch.float64).item()


def _summary(value: Any) -> str:
    """Of a tensor, its address too: that is what a graph holds."""
    if isinstance(value, Tensor):
        return repr((value.data_ptr(), isinstance(value, nn.Parameter) or _checksum(value)))
    return (value if isinstance(value, type | FunctionType) else type(value)).__qualname__


def _parts(value: Any) -> Parts:
    if isinstance(value, Tensor | ModuleType):
        return {}
    if scripting.is_scripted(value):
        return dict(value.named_parameters()) | dict(value.named_buffers())
    if isinstance(value, nn.Module):
        return (
            value._modules | value._parameters | value._buffers | _attributes(value) | {"class": type(value)}
        )
    if isinstance(value, type):
        return {} if _is_library(value.__module__) else _attributes(value) | {"bases": value.__bases__}
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, dict):
        return {str(key): part for key, part in value.items()}
    if isinstance(value, list | tuple):
        return {str(i): part for i, part in enumerate(value)}
    if isinstance(value, GeneratorType | property | staticmethod | classmethod):
        return _parts(gc.get_referents(value))
    if isinstance(value, MethodType):
        return {"object": value.__self__, "function": value.__func__}
    try:  # What pickle would save, which includes state that is kept in C.
        return _parts([list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)])
    except Exception:  # A lock or a file, say.
        return {}


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _attributes(owner: Any) -> Parts:
    """Without the `__notes__` that Python and TorchScript add as they go."""
    return {name: part for name, part in vars(owner).items() if callable(part) or not name.startswith("__")}


def _names(code: CodeType) -> list[str]:
    inner = [name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part)]
    return [*code.co_names, *inner]


def _function_parts(function: FunctionType) -> Parts:
    if _is_library(function.__globals__.get("__name__")):
        return {"wrapped": getattr(function, "__wrapped__", None)}
    parts = _attributes(function) | {
        "closure": gc.get_referents(*function.__closure__ or ()),
        "defaults": (function.__defaults__, function.__kwdefaults__),
    }
    names, scopes = _names(function.__code__), [function.__globals__]
    for scope in scopes:  # It grows by the modules that the function names, as in `helper.count`.
        for name in filter(scope.__contains__, names):
            value = parts[f"{scope.get('__name__')}.{name}"] = scope[name]
            is_helper = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if is_helper and all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))
    return parts
