"""Notices where Python compares a length, since traces at a few lengths could all miss `if done == 20`."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from s2sbench.compiler.graph import UnsupportedError
from s2sbench.compiler.places import place
from s2sbench.compiler.sizes import Lengths, S, Size, T, at, by_source, by_step, fit

#: Up to these lengths, a program is compared with its model on every source length and at every step.
CHECKED: Lengths = (3, 7)
RELATIONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_LONGEST = 1 << 16


@dataclass(frozen=True)
class Comparison:
    holds: Callable[[Any, Any], Any]  # Of the difference and 0.
    difference: int
    place: str


class Watched(int):
    """A number that was read from a tensor. It logs its comparisons, and so do those computed from it."""

    log: list[Comparison]

    def note(self, holds: Callable[[Any, Any], Any], other: Any) -> None:
        if isinstance(other, int) or (isinstance(other, float) and other.is_integer()):
            self.log.append(Comparison(holds, int(self) - int(other), place()))

    def __bool__(self) -> bool:
        return self != 0


def watched(value: Any, log: list[Comparison]) -> Any:
    if type(value) in (list, torch.Size):
        return type(value)([watched(item, log) for item in value])
    if type(value) is not int:
        return value
    number = Watched(value)
    number.log = log
    return number


def _watch(name: str, holds: Callable[[Any, Any], Any] | None = None) -> None:
    def method(self: Watched, *others: Any) -> Any:
        if holds:
            self.note(holds, others[0])
        return watched(getattr(int, name)(self, *others), self.log)

    setattr(Watched, name, method)


for _name, _holds in RELATIONS.items():
    _watch(f"__{_name}__", _holds)
for _name in ("mod", "floordiv", "divmod"):  # These wrap around once they reach the divisor.
    _watch(f"__{_name}__", operator.lt)
for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "neg", "abs", "and", "rshift"):
    _watch(f"__{_name}__")


def _refusal(comparison: Comparison) -> UnsupportedError:
    return UnsupportedError("branches on a length, in a way that no program can follow", comparison.place)


def _limits(comparisons: Sequence[Comparison], lengths: Sequence[Lengths]) -> list[Size]:
    """For one comparison, as each trace made it."""
    holds, differences = comparisons[0].holds, [own.difference for own in comparisons]
    if (difference := fit(differences, lengths)) is None:
        raise _refusal(comparisons[0])
    outcomes = {holds(own, 0) for own in differences}
    if isinstance(difference, int) or len(outcomes) > 1:  # Both branches were traced, and were alike.
        return []
    [outcome] = outcomes
    if by_source(difference) and by_step(difference):
        untried: Any = np.mgrid[CHECKED[0] + 1 : 300, 0:300]
        if (holds(at(difference, untried), 0) != outcome).any():
            raise _refusal(comparisons[0])
        if holds in (operator.eq, operator.ne):
            return []
        margin = int(holds(0, 0) != outcome)
        return [(difference if holds(1, 0) == outcome else -difference) - margin]
    axis = int(by_step(difference))
    untried = np.arange(CHECKED[axis] + 1, _LONGEST)
    others = untried[holds(at(difference, (untried, untried)), 0) != outcome]
    if len(others) and others[0] < max(own[axis] for own in lengths):
        raise _refusal(comparisons[0])
    return [int(first) - 1 - (S, T)[axis] for first in others[:1]]


def branch_limits(logs: Sequence[list[Comparison]], lengths: Sequence[Lengths]) -> set[Size]:
    """Sizes that turn negative where the code would take a branch that no trace took.

    That suits `assert S <= 512`. An untaken branch among the traced lengths raises UnsupportedError.
    """
    limits: set[Size] = set()
    for comparisons in dict.fromkeys(zip_longest(*logs)):
        if len({own and (own.holds, own.place) for own in comparisons}) > 1:
            raise _refusal(next(filter(None, reversed(comparisons))))
        limits.update(_limits(comparisons, lengths))
    return limits
