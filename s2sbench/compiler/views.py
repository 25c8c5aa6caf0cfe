"""Views cost nothing: they are arithmetic on offsets and strides. Only `copied` moves numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from s2sbench.compiler.graph import NUMBERS, SELF, Domain, Op, UnsupportedError, Value, View, computed
from s2sbench.compiler.sizes import Polynomial, Shape, Size, at, by_step, product

Operand = View | Size | float
Order = Sequence[int]  # Axes, from the outermost in.


def laid_out(value: Value, shape: Sequence[Size], order: Order | None = None) -> View:
    """The whole of a value, without gaps."""
    strides: list[Size] = [0] * len(shape)
    step: Size = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return View(value, 0, (), ()).moved(shape, strides)


def literal(numbers: Any) -> View:
    array = np.array(numbers, np.float32, order="C")
    return laid_out(Value("array", Domain.CONSTANT, array.size, array=array.reshape(-1)), array.shape)


def as_view(x: Operand) -> View:
    if isinstance(x, View):
        return x
    return View(NUMBERS, x, (), ()) if isinstance(x, Polynomial) else literal(x)


def arange(count: Size) -> View:
    return laid_out(NUMBERS, [count])


def permute(x: View, order: Order) -> View:
    return x.moved([x.shape[axis] for axis in order], [x.strides[axis] for axis in order])


def move_axis(x: View, axis: int, to: int) -> View:
    order = [other for other in range(x.rank) if other != axis % x.rank]
    order.insert(to % x.rank, axis % x.rank)
    return permute(x, order)


def insert_axis(x: View, axis: int, extent: Size = 1, stride: Size = 0) -> View:
    axis %= x.rank + 1
    return x.moved((*x.shape[:axis], extent, *x.shape[axis:]), (*x.strides[:axis], stride, *x.strides[axis:]))


def narrow(x: View, axis: int, start: Size, count: Size, step: int = 1) -> View:
    shape, strides = list(x.shape), list(x.strides)
    shape[axis], strides[axis] = count, strides[axis] * step
    ends = (start, start + (count - 1) * step)
    first, last = ends if step > 0 else ends[::-1]
    limits = (count, first, x.shape[axis] - 1 - last) if count != 0 else ()
    return x.moved(shape, strides, start * x.strides[axis], limits)


def select(x: View, axis: int, index: Size) -> View:
    x = move_axis(narrow(x, axis, index, 1), axis, 0)
    return x.moved(x.shape[1:], x.strides[1:])


def flip(x: View, axis: int) -> View:
    return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def broadcast(x: Operand, shape: Sequence[Size]) -> View:
    x = as_view(x)
    own = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.rank > len(shape) or any(extent not in (1, wanted) for extent, wanted in own):
        raise UnsupportedError("has shapes that fit together only at some lengths")
    return x.moved(shape, (0,) * (len(shape) - x.rank) + x.strides)


def together(*operands: Operand) -> list[View]:
    """Broadcast to one shape."""
    views = list(map(as_view, operands))
    rank = max(x.rank for x in views)
    extents = zip(*((1,) * (rank - x.rank) + x.shape for x in views), strict=True)
    shape = [next((extent for extent in own if extent != 1), 1) for own in extents]
    return [broadcast(x, shape) for x in views]


def distinct(views: Sequence[View], keep: int = 0) -> list[View]:
    """With only one place on each axis along which all of them repeat, but for the last `keep` axes."""
    shape = list(views[0].shape)
    for axis in range(len(shape) - keep):
        if not any(x.strides[axis] for x in views):
            shape[axis] = 1
    return [x.moved(shape, x.strides) for x in views]


def order_of(*views: View) -> list[int]:
    """The order in which the largest of them lies. A result that follows it is written without jumps."""
    largest = max(views, key=lambda x: at(product(distinct([x])[0].shape)))
    if any(x.strides[axis] and not largest.strides[axis] for x in views for axis in range(largest.rank)):
        return list(range(largest.rank))  # In an outer product, it says nothing of the others' axes.
    return sorted(range(largest.rank), key=lambda axis: -abs(at(largest.strides[axis]) or np.inf))


def growing_order(shape: Shape) -> list[int]:
    """An axis that grows with each step comes first, so that growing is appending."""
    return sorted(range(len(shape)), key=lambda axis: not by_step(shape[axis]))


def stored(x: View) -> View:
    """Something that an operation can read: a view of NUMBERS is written out."""
    if x.value is not NUMBERS:
        return x
    if x.scalar is not None:
        return broadcast(x.scalar, x.shape)
    [numbers] = distinct([x])
    out = laid_out(SELF, numbers.shape)
    return broadcast(out.of(computed(product(out.shape), Op("count", (out, numbers)))), x.shape)


def mapping(function: str, out: View, *inputs: View) -> Op:
    order = order_of(out)
    return Op("map", tuple(permute(stored(x), order) for x in (out, *inputs)), function)


def copied(x: View, order: Order | None = None, domain: Domain = Domain.CONSTANT) -> View:
    out = laid_out(SELF, x.shape, order)
    return out.of(computed(product(x.shape), mapping("copy", out, x), domain=domain))


def dense(x: View, order: Order | None = None) -> View:
    x = stored(x)
    return x if x.strides == laid_out(SELF, x.shape, order).strides else copied(x, order)


def consecutive(x: View) -> View:
    """With no gaps along its last axis."""
    x = stored(x)
    if x.shape[-1] == 1 or x.strides[-1] == 1:
        return x
    return broadcast(copied(distinct([x], keep=1)[0]), x.shape)


def runs(views: Sequence[View]) -> list[View]:
    """The same numbers in the same order, on as few axes as all of the views allow."""
    shape: list[Size] = []
    strides: list[list[Size]] = []  # [axis][view]
    for axis, extent in enumerate(views[0].shape):
        own = [x.strides[axis] for x in views]
        if extent == 1:
            continue
        if strides and strides[-1] == [stride * extent for stride in own]:
            shape[-1], strides[-1] = shape[-1] * extent, own
        else:
            shape.append(extent)
            strides.append(own)
    return [x.moved(shape, [own[i] for own in strides]) for i, x in enumerate(views)]


def _regrouped(x: View, shape: Sequence[Size]) -> View | None:
    """x in another shape, if strides can give that."""
    [old] = runs([x])
    left = list(zip(old.shape, old.strides, strict=True))
    strides: list[Size] = []
    covered: Size = 1  # Of the innermost run that is left.
    for extent in reversed(shape):
        strides.insert(0, left[-1][1] * covered if left else 0)
        covered *= extent
        if left and covered == left[-1][0]:
            left.pop()
            covered = 1
    return None if left else x.moved(shape, strides)


def reshape(x: View, shape: Sequence[Size]) -> View:
    if product(shape) != product(x.shape):
        raise UnsupportedError("has shapes that fit together only at some lengths")
    if product(shape) == 0:
        return x.moved(shape, [0] * len(shape))
    found = _regrouped(x, shape) or _regrouped(copied(x, growing_order(x.shape)), shape)
    if found is None:
        found = laid_out(copied(x).value, shape)
    return replace(found, dtype=x.dtype)
