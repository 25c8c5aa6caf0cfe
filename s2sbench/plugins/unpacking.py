"""Lets TorchScript compile `state, outputs, mask = encoded`.

Python asks `Encoded.__iter__`, which gives these three. TorchScript counts all four fields, so it is shown
the same method with `encoded[:3]` in its source.
"""

import copy
import inspect
import linecache
import re
from types import FunctionType
from typing import Any


def with_explicit_slice(decoder: Any) -> Any:
    """The decoder; or, if its `start` unpacks three, a twin that shares its weights."""
    kind = type(decoder)
    start, code = kind.start, kind.start.__code__
    source, encoded = inspect.getsource(start), code.co_varnames[1]
    sliced = re.sub(rf"(?m)^(\s*\(?\w+, *\w+, *\w+\)? *= *{encoded})(?= *(#|$))", r"\1[:3]", source)
    if sliced == source:
        return decoder
    name = f"{code.co_filename} ({start.__qualname__})"
    lines = ["\n"] * (code.co_firstlineno - 1) + sliced.splitlines(keepends=True)
    linecache.cache[name] = len(sliced), None, lines, name
    shown = FunctionType(code.replace(co_filename=name), start.__globals__, closure=start.__closure__)
    shown.__annotations__ = start.__annotations__
    twin = copy.copy(decoder)
    twin.__class__ = type(kind.__name__, (kind,), {"start": shown, "__module__": kind.__module__})
    return twin
