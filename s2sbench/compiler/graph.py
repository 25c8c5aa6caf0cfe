"""A computation as the engine runs it: flat values, strided views of them, and operations on views.

csrc/engine/program.hpp gives each kind of operation's axes and refs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from s2sbench.compiler.sizes import Shape, Size, at, by_source, by_step, never_negative


class UnsupportedError(Exception):
    """The engine cannot run this. The message completes "it …"."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason)
        self.place = place  # FILE:LINE


class Domain(IntEnum):
    """How seldom a value changes. The engine computes it once for each member of its domain."""

    CONSTANT = 0
    LENGTH = 1
    SENTENCE = 2
    STEP = 3
    PARENT = 4
    ROW = 5


def joined(domains: Iterable[Domain]) -> Domain:
    """The coarsest domain that can read all of these."""
    found = {Domain.CONSTANT, *domains}
    if max(found) == Domain.STEP and found & {Domain.LENGTH, Domain.SENTENCE}:
        return Domain.PARENT
    return max(found)


@dataclass(eq=False)
class Value:
    storage: str  # array, input, state, computed or history
    domain: Domain
    size: Size
    ops: tuple["Op", ...] = ()  # Those that write it.
    array: str | NDArray[Any] | None = None  # A stored weight's name, or the numbers themselves.
    origin: Any = None  # What it equals, in a form that lets its readers do less. See origins.py.


#: In an operation's refs, the value that it writes.
SELF = Value("computed", Domain.CONSTANT, 0)
#: Each whole number, at its own place. So `arange` is a view, and so is indexing with one.
NUMBERS = Value("array", Domain.CONSTANT, 0)


@dataclass(frozen=True)
class View:
    value: Value
    offset: Size
    shape: Shape
    strides: Shape  # 0 on an axis of one.
    limits: frozenset[Size] = frozenset()  # It stays inside its table while none of these is negative.
    dtype: str = field(default="float", compare=False)  # float, int, bool or complex

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def domain(self) -> Domain:
        sizes = (self.offset, *self.shape, *self.strides)
        source, step = any(map(by_source, sizes)), any(map(by_step, sizes))
        return joined([self.value.domain, *[Domain.LENGTH] * source, *[Domain.STEP] * step])

    @property
    def scalar(self) -> float | None:
        """The number that it holds everywhere, if that is known."""
        if self.value is NUMBERS:
            return self.offset if isinstance(self.offset, int) and not any(self.strides) else None
        array = self.value.array
        return array.item() if isinstance(array, np.ndarray) and array.size == 1 else None

    @property
    def reach(self) -> tuple[Size, Size]:
        """The lowest and the highest place that it reads."""
        spans = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        back, ahead = (sum((span for span in spans if sign * at(span) > 0), 0) for sign in (-1, 1))
        return self.offset + back, self.offset + ahead

    def moved(
        self, shape: Sequence[Size], strides: Sequence[Size], by: Size = 0, limits: Iterable[Size] = ()
    ) -> "View":
        """Another view of the same value."""
        strides = [0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True)]
        limits = self.limits.union(limit for limit in limits if not never_negative(limit))
        return View(self.value, self.offset + by, tuple(shape), tuple(strides), limits, self.dtype)

    def of(self, value: Value) -> "View":
        return replace(self, value=value)


@dataclass(frozen=True)
class Op:
    kind: str
    refs: tuple[View | None, ...]  # All of one shape. The first is written.
    function: str = ""
    scalar: float = 0.0

    def ref(self, number: int) -> View:
        found = self.refs[number]
        assert found is not None
        return found

    def inputs(self) -> Iterator[Value]:
        return (ref.value for ref in self.refs if ref and ref.value not in (SELF, NUMBERS))


def computed(size: Size, *ops: Op, domain: Domain = Domain.CONSTANT, origin: Any = None) -> Value:
    domains = [ref.domain for op in ops for ref in op.refs if ref]
    return Value("computed", joined([domain, *domains]), size, ops, origin=origin)


def in_order(results: Iterable[Value]) -> list[Value]:
    """All that the results need, each after its inputs."""
    done: dict[Value, None] = {}
    pending = list(results)[::-1]
    while pending:
        value = pending[-1]
        missing = [other for op in value.ops for other in op.inputs() if other not in done]
        if missing:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


@dataclass(frozen=True)
class Carry:
    state: Value
    first: View
    next: View


@dataclass(frozen=True)
class Graph:
    """All its views are dense."""

    inputs: tuple[Value, ...]  # The source, whether that is empty, and the token.
    carries: tuple[Carry, ...]
    results: tuple[View | None, ...]  # Features, context, sentence vector and attention.
    limits: frozenset[Size] = frozenset()  # Beside those of its views.
    holds_weights: bool = False  # Whether some of its numbers were computed from the weights.

    def ends(self) -> Iterator[View]:
        yield from (view for view in self.results if view)
        for carry in self.carries:
            yield from (carry.first, carry.next)

    def values(self) -> list[Value]:
        states = [carry.state for carry in self.carries]
        return in_order([*self.inputs, *states, *(view.value for view in self.ends())])

    def readers(self) -> dict[Value, list[tuple[Op | None, View]]]:
        """None stands for the engine, which reads the ends."""
        found: dict[Value, list[tuple[Op | None, View]]] = defaultdict(list)
        for view in self.ends():
            found[view.value].append((None, view))
        for op in (op for value in self.values() for op in value.ops):
            for ref in filter(None, op.refs):
                found[ref.value].append((op, ref))
        return found

    def rewritten(self, rule: Callable[[Value, Value], Value]) -> "Graph":
        """Each value becomes rule(the value, the same with its inputs rewritten)."""
        new: dict[Value, Value] = {}

        def moved(view: Any) -> Any:
            return view and view.of(new.get(view.value, view.value))

        for value in self.values():
            ops = tuple(replace(op, refs=tuple(map(moved, op.refs))) for op in value.ops)
            new[value] = rule(value, replace(value, ops=ops) if ops else value)
        carries = tuple(Carry(carry.state, moved(carry.first), moved(carry.next)) for carry in self.carries)
        return replace(self, carries=carries, results=tuple(map(moved, self.results)))
