"""What users type, as values of annotated types."""

import ast
import math
import os
import types
import typing
from dataclasses import field
from pathlib import Path
from typing import Any, Literal

from s2sbench.errors import UsageError, unknown


def option(default: Any, text: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """A setting: a dataclass field with its help text and range."""
    return field(default=default, metadata={"help": text, "range": (low, high)})


def required_type(annotation: Any) -> Any:
    """`X` for `X | None`."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return next(kind for kind in typing.get_args(annotation) if kind is not type(None))
    return annotation


def split_list(text: str, separator: str = ",") -> list[str]:
    """Splits outside brackets, so that `mine(a=1,b=2),reverse` has two items."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == separator and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def literal(text: str) -> Any:
    """A number or a boolean, if the text spells one; otherwise the text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def convert(label: str, value: Any, annotation: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """`value` as the annotated type, or a UsageError that names `label`."""
    kind = required_type(annotation)
    if value is None and kind is not annotation:
        return None
    if typing.get_origin(kind) is Literal:
        if value not in typing.get_args(kind):
            raise unknown(f"value for {label}", value, map(str, typing.get_args(kind)))
        return value
    if typing.get_origin(kind) is tuple:
        item = typing.get_args(kind)[0]
        if isinstance(value, str):
            value = [int(v) if item is int and v.isdecimal() else v for v in split_list(value)]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert(label, str(v) if item is str else v, item, low, high) for v in items)
    accepted: Any = {float: int | float, Path: str | os.PathLike}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise UsageError(f"{label} must be of type {kind.__name__}, not {value!r}.")
    if kind in (int, float) and not (low <= value <= high and math.isfinite(value)):
        raise UsageError(f"{label} must be between {low:g} and {high:.9g}, not {value}.")
    return kind(value)
