"""Presets: one name for several parts, with defaults that suit them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    parts: str | Sequence[Any]  # As in `--variants`, or a list of names, classes and functions.
    defaults: Mapping[str, Any] = field(default_factory=dict)  # They give way to what the user sets.
    name: str = ""  # Needed only where it is given as a Python object.


TRANSFORMER = Preset(
    "s2sbench:self-attention+s2sbench:transformer-decoder",
    {"layers": 3, "hidden": 256, "dropout": 0.1},
)
