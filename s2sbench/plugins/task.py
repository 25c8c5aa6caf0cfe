"""What a task plugin provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Task:
    """`read` takes any options, and gives "train", and "valid" and "test" where it has them.

    Each is pairs of texts, or the path of a file of pairs.
    """

    read: Callable[..., Mapping[str, Any]]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Settings that suit it.
    summary: str = ""
    credit: str = ""
    parts_near_duplicates: bool = False  # For a split that published scores rest on.
    name: str = ""  # Needed only where it is given as a Python object.


@dataclass(frozen=True)
class Suite:
    """Tasks that are run together, and whose scores are averaged."""

    tasks: Mapping[str, Task] | Sequence[str]  # Its own by name, or the names of installed ones.
    name: str = ""
