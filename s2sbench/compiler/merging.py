"""From traces at several lengths to one that holds for all: its sizes become polynomials in S and T."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from s2sbench.compiler.branches import branch_limits
from s2sbench.compiler.graph import NUMBERS, Domain, UnsupportedError, Value, View
from s2sbench.compiler.sizes import Lengths, Shape, Size, fit
from s2sbench.compiler.tracing import Call, Depends, Seen, Slot, Trace
from s2sbench.compiler.views import broadcast, laid_out, literal, select

_IRREGULAR = "has a size that is no simple function of the lengths"


@dataclass(frozen=True)
class Result:
    """What torch made of an operation."""

    shape: Shape
    dtype: str


def kind_of(dtype: torch.dtype) -> str:
    if dtype.is_floating_point or dtype.is_complex:
        return "complex" if dtype.is_complex else "float"
    return "bool" if dtype == torch.bool else "int"


def _steps(numbers: Tensor) -> list[int] | None:
    """The first of some whole numbers and the step along each axis, if those give all the others."""
    first = numbers.flatten()[0]
    steps = [
        (numbers.select(axis, 1).flatten()[0] - first).item() if extent > 1 else 0
        for axis, extent in enumerate(numbers.shape)
    ]
    found = [first.item(), *steps]
    if not all(float(number).is_integer() for number in found):
        return None
    for axis, step in enumerate(steps):
        if numbers.size(axis) > 1 and not bool((numbers.diff(dim=axis) == step).all()):
            return None
    return list(map(int, found))


def _same_numbers(first: Tensor, other: Tensor | None) -> bool:
    return other is first or (other is not None and torch.equal(other, first))


def _fork(traces: Sequence[Trace]) -> str:
    """The place of the first comparison of a length that came out both ways."""
    for comparisons in zip(*(trace.comparisons for trace in traces), strict=False):
        if len({own.place for own in comparisons}) > 1:
            break
        if len({own.holds(own.difference, 0) for own in comparisons}) > 1:
            return comparisons[0].place
    return ""


class Merged:
    """Traces of the same code. Raises UnsupportedError unless they ran the same operations."""

    def __init__(self, traces: Sequence[Trace], lengths: Sequence[Lengths]) -> None:
        self._traces, self._lengths = traces, lengths
        self._weights: dict[str, Value] = {}
        self.holds_weights = any(trace.reads_weights for trace in traces)
        if refusal := next((trace.refusal for trace in traces if trace.refusal), None):
            raise refusal
        for calls in zip_longest(*(trace.calls for trace in traces)):
            if len({call and (call.name, *call.results) for call in calls}) > 1:
                place = _fork(traces) or next(call.place for call in calls if call)
                raise UnsupportedError("runs other operations at other lengths, by a branch or a loop", place)

    def limits(self) -> frozenset[Size]:
        return frozenset(branch_limits([trace.comparisons for trace in self._traces], self._lengths))

    def _seen(self, slot: Slot) -> list[Seen]:
        return [trace.tensors[slot.number] for trace in self._traces]

    def _sizes(self, numbers: Sequence[Sequence[int]]) -> Shape | None:
        sizes = [fit(own, self._lengths) for own in zip(*numbers, strict=False)]
        known = tuple(size for size in sizes if size is not None)
        return known if all(len(own) == len(known) for own in numbers) else None

    def _regular(self, numbers: Sequence[Sequence[int]]) -> Shape:
        if (sizes := self._sizes(numbers)) is None:
            raise UnsupportedError(_IRREGULAR)
        return sizes

    def calls(self) -> Iterator[tuple[Call, list[list[Any]]]]:
        """Each with its arguments in every trace."""
        for calls in zip(*(trace.calls for trace in self._traces), strict=True):
            yield calls[0], [call.arguments for call in calls]

    def argument(self, values: Sequence[Any]) -> Any:
        first = values[0]
        if all(value == first or repr(value) == repr(first) for value in values):
            return first
        if isinstance(first, list) and all(len(value) == len(first) for value in values):
            return [self.argument(own) for own in zip(*values, strict=True)]
        if all(type(value) in (int, float) and float(value).is_integer() for value in values):
            return self._regular([[int(value)] for value in values])[0]
        raise UnsupportedError("passes torch a Python value that is no simple function of the lengths")

    def result(self, slot: Slot) -> Result:
        seen = self._seen(slot)
        return Result(self._regular([own.shape for own in seen]), kind_of(seen[0].dtype))

    def layout(self, slot: Slot, value: Value) -> View:
        """Where the tensor lies in torch's memory, as a view of `value`."""
        seen = self._seen(slot)
        places = [
            [own.offset, *(s if n != 1 else 0 for s, n in zip(own.strides, own.shape, strict=True))]
            for own in seen
        ]
        offset, *strides = self._regular(places)
        result = self.result(slot)
        return View(value, offset, (), (), dtype=result.dtype).moved(result.shape, strides)

    def sharing(self, slot: Slot) -> list[Slot]:
        """The tensors that share this one's memory, their base first."""
        return list(map(Slot, self._seen(slot)[0].memory.tensors))

    def by_lengths(self, slot: Slot) -> View | None:
        """A new tensor needs no operations if it is one number throughout, as `ones` is, or counts in
        steps, as `arange` does, or never changes."""
        seen = self._seen(slot)
        numbers = [own.numbers for own in seen if own.numbers is not None and not own.depends]
        if len(numbers) < len(seen) or (shape := self._sizes([own.shape for own in seen])) is None:
            return None
        dtype = kind_of(seen[0].dtype)
        if dtype == "complex" or not all(own.numel() for own in numbers):
            return self.unchanging(slot)
        first = numbers[0].flatten()[0]
        if dtype != "int" and all(bool((own == first).all()) for own in numbers):
            return replace(broadcast(float(first), shape), dtype=dtype)
        steps: list[list[int]] = []
        for own in numbers:  # The short ones come first, and usually settle it.
            if dtype == "bool" or (found := _steps(own)) is None:
                return self.unchanging(slot)
            steps.append(found)
        if (sizes := self._sizes(steps)) is None:
            return self.unchanging(slot)
        offset: Size = sizes[0]
        return View(NUMBERS, offset, (), (), dtype=dtype).moved(shape, sizes[1:])

    def unchanging(self, slot: Slot) -> View | None:
        """A stored weight, or any tensor that was the same in every trace."""
        seen = self._seen(slot)
        first, dtype = seen[0].numbers, kind_of(seen[0].dtype)
        if first is None:
            return None
        if name := seen[0].name:
            value = self._weights.setdefault(name, Value("array", Domain.CONSTANT, first.numel(), array=name))
            return replace(laid_out(value, first.shape), dtype=dtype)
        if not all(_same_numbers(first, own.numbers) for own in seen):
            return None
        if dtype == "complex":  # A view of the real parts. Each imaginary part follows its own.
            pairs = literal(torch.view_as_real(first.resolve_conj()).numpy())
            return replace(select(pairs, -1, 0), dtype=dtype)
        return replace(literal(first.detach().numpy()), dtype=dtype)

    def made_of_weights(self, slot: Slot) -> bool:
        return Depends.WEIGHTS in self._seen(slot)[0].depends
