"""Operations on elements, and along one axis."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2sbench.compiler.counting import counted
from s2sbench.compiler.graph import SELF, Domain, Op, View, computed
from s2sbench.compiler.origins import Lookup, Product, as_lookup
from s2sbench.compiler.sizes import never_negative, product
from s2sbench.compiler.views import (
    Operand,
    broadcast,
    consecutive,
    distinct,
    insert_axis,
    laid_out,
    mapping,
    move_axis,
    narrow,
    order_of,
    permute,
    reshape,
    stored,
    together,
)

_FOLDED: dict[str, Callable[..., Any]] = {"max": max, "min": min, "abs": abs, "div": np.divide, "log": np.log}
_FOLDED |= {name: getattr(operator, name) for name in ("add", "sub", "mul", "eq", "lt", "le")}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1}  # On the right.


def _without_work(function: str, inputs: Sequence[View]) -> Operand | None:
    numbers = [x.scalar for x in inputs]
    if function == "where" and numbers[0] is not None:
        return inputs[1 if numbers[0] else 2]
    if function in _FOLDED and None not in numbers:
        with np.errstate(all="ignore"):
            return float(_FOLDED[function](*numbers))
    if function in _NEUTRAL and numbers[1] == _NEUTRAL[function]:
        return inputs[0]
    if function in ("add", "mul") and numbers[0] == _NEUTRAL[function]:
        return inputs[1]
    return counted(function, inputs)


def _by_entry(compute: Callable[..., View], out: View, inputs: Sequence[View]) -> Lookup | None:
    """The result as a lookup, if all that changes from row to row is the id that tables are read at."""
    if not out.rank or out.strides != laid_out(SELF, out.shape).strides:
        return None
    lookups = [as_lookup(x) for x in inputs]
    kinds = {(found.ids, found.table.shape[0]) for found in lookups if found}
    if len(kinds) != 1:
        return None
    tables = []
    for x, found in zip(inputs, lookups, strict=True):
        tables.append(found.table if found else x.moved(x.shape[-1:], x.strides[-1:]))
        if not found and (any(x.strides[:-1]) or tables[-1].domain != Domain.CONSTANT):
            return None
    ids, _ = kinds.pop()
    return Lookup(compute(*together(*tables)), reshape(ids, [product(out.shape[:-1])]))


def apply(function: str, *operands: Operand) -> View:
    """One of the engine's `Map` functions, with broadcasting."""
    inputs = together(*operands)
    shape = inputs[0].shape
    if (known := _without_work(function, inputs)) is not None:
        return broadcast(known, shape)
    inputs = distinct(inputs)
    out = laid_out(SELF, inputs[0].shape, order_of(*inputs))
    value = computed(product(out.shape), mapping(function, out, *inputs))
    whole = broadcast(out.of(value), shape)
    value.origin = _by_entry(lambda *tables: apply(function, *tables), out, inputs)
    if function == "mul" and not value.origin:
        value.origin = Product(whole, *together(*operands))
    return whole


def along(function: str, x: View, axis: int, *more: View | None, epsilon: float = 0.0) -> View:
    """One of the engine's `Along` functions that keep the shape. `more` are a norm's gain and bias."""
    x = consecutive(move_axis(x, axis, -1))
    refs = [None if other is None else broadcast(consecutive(other), x.shape) for other in more]
    out = laid_out(SELF, x.shape)
    value = computed(product(x.shape), Op("along", (out, x, *refs), function, epsilon))
    if all(other is None or other.domain == Domain.CONSTANT for other in more):
        value.origin = _by_entry(lambda table: along(function, table, -1, *more, epsilon=epsilon), out, [x])
    return move_axis(out.of(value), -1, axis)


def fold(function: str, x: View, axis: int) -> View:
    """The `sum` or the `max` over an axis, which goes away."""
    x = move_axis(x, axis, -1)
    count = x.shape[-1]
    if x.strides[-1] == 0:
        same = x.moved(x.shape[:-1], x.strides[:-1])
        return apply("mul", same, count) if function == "sum" else same
    if (fewer := distinct([x], keep=1)[0]).shape != x.shape:
        return broadcast(fold(function, fewer, -1), x.shape[:-1])
    x = stored(x)
    if x.strides[-1] != 1 and not never_negative(count - 1):  # It may be empty, and have no first.
        x = consecutive(x)
    first = x.moved(x.shape[:-1], x.strides[:-1])
    if x.strides[-1] == 1:
        out = laid_out(SELF, first.shape)
        return out.of(computed(product(out.shape), Op("along", (insert_axis(out, -1, count), x), function)))
    order = order_of(first)
    out = laid_out(SELF, first.shape, order)
    so_far = insert_axis(permute(out, order), 0, count - 1)
    rest = permute(narrow(x, -1, 1, count - 1), [first.rank, *order])
    step = Op("map", (so_far, so_far, rest), "add" if function == "sum" else function)
    return out.of(computed(product(out.shape), mapping("copy", out, first), step))
