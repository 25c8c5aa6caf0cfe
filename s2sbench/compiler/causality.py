"""Recognises attention of all the steps so far to each other, under a mask that hides the later ones."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from s2sbench.compiler.graph import Op, Value, View
from s2sbench.compiler.sizes import Size, T

_HIDDEN = -1e9  # A score this low gets no weight.
_FAR = 1 << 30
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "eq")},
    "copy": float,
    "where": lambda condition, a, b: a if condition else b,
}
Axes = tuple[int, int]  # Of the queries, and of the keys.


def _only_op(value: Value, kind: str) -> Op | None:
    return value.ops[0] if [op.kind for op in value.ops] == [kind] else None


def _axis(view: View, stride: Size) -> int | None:
    pairs = list(zip(view.shape, view.strides, strict=True))
    return pairs.index((T + 1, stride)) if (T + 1, stride) in pairs else None


def _only_along(view: View, axes: Axes) -> bool:
    return not any(stride for axis, stride in enumerate(view.strides) if axis not in axes)


def _position(x: View, axes: Axes) -> list[Size] | None:
    """x as a number, plus multiples of the query's position and of the key's."""
    if x.scalar is not None:
        return [int(x.scalar), 0, 0] if float(x.scalar).is_integer() else None
    if not (op := _only_op(x.value, "count")) or x.offset != 0 or not _only_along(x, axes):
        return None
    found = [op.ref(1).offset]
    for stride in (x.strides[axis] for axis in axes):
        if stride and _axis(op.ref(0), stride) is None:
            return None
        found.append(stride and op.ref(1).strides[op.ref(0).strides.index(stride)])
    return found


def _compared(op: Op, axes: Axes) -> tuple[float, float] | None:
    a, b = _position(op.ref(1), axes), _position(op.ref(2), axes)
    if a is None or b is None:
        return None
    start, by_query, by_key = (own - other for own, other in zip(a, b, strict=True))
    if not (isinstance(start, int) and isinstance(by_key, int) and by_query == -by_key):
        return None
    holds = getattr(operator, op.function)
    first, own, following, last = (holds(start + by_key * ahead, 0) for ahead in (-_FAR, 0, 1, _FAR))
    return (own, following) if (first, last) == (own, following) else None


def _sides(x: View, axes: Axes) -> tuple[float, float] | None:
    """The one number that x has for keys up to the query's own place, and the one for later keys."""
    if x.scalar is not None:
        return x.scalar, x.scalar
    if not (op := _only_op(x.value, "map")) or x.offset != 0 or not _only_along(x, axes):
        return None
    queries, keys = (_axis(op.ref(0), x.strides[axis]) for axis in axes)
    if queries is None or keys is None:
        return None
    if op.function in ("lt", "le"):
        return _compared(op, (queries, keys))
    operands = [found for ref in op.refs[1:] if ref and (found := _sides(ref, (queries, keys)))]
    if op.function not in _FUNCTIONS or len(operands) != len(op.refs) - 1:
        return None
    so_far, later = (_FUNCTIONS[op.function](*side) for side in zip(*operands, strict=True))
    return so_far, later


def is_causal(mask: View, axes: Axes, adds: bool) -> bool:
    """For a mask that is added to the scores, or else one that is true where attention is allowed."""
    sides = _sides(mask, axes)
    if sides is None or not adds:
        return sides == (1, 0)
    return sides[0] == 0 and sides[1] <= _HIDDEN


def _unmasked(op: Op) -> View | None:
    """The scores, if this map hides the later keys and does nothing else."""
    queries, keys = _axis(op.ref(0), T + 1), _axis(op.ref(0), 1)
    if queries is None or keys is None:
        return None
    axes = queries, keys
    if op.function == "add":
        return next((op.ref(3 - i) for i in (1, 2) if is_causal(op.ref(i), axes, adds=True)), None)
    if op.function == "where" and (sides := _sides(op.ref(1), axes)) in ((1, 0), (0, 1)):
        scores, filler = (op.ref(2), op.ref(3)) if sides == (1, 0) else (op.ref(3), op.ref(2))
        return scores if (filler.scalar or 0) <= _HIDDEN else None
    return None


@dataclass(frozen=True)
class Attention:
    """Its scores lie as [heads, queries, keys] from the one product to the other."""

    dots: Op
    scale: float
    blend: Op


def _layout(view: View) -> list[tuple[Size, Size]]:
    return [(extent, stride) for extent, stride in zip(view.shape, view.strides, strict=True) if stride]


def causal_attention(value: Value) -> Attention | None:
    """What the value is made by, if that is a product, scaling, a causal mask, a softmax and a product."""
    if not (blend := _only_op(value, "blend")):
        return None
    x, scale, masked = blend.ref(1), 1.0, False
    layout = _layout(x)

    def in_place(*views: View) -> bool:
        return all(view.offset == 0 and _layout(view) == layout for view in views)

    softmax = _only_op(x.value, "along")
    if not softmax or softmax.function != "softmax" or layout[-2:] != [(T + 1, T + 1), (T + 1, 1)]:
        return None
    if not in_place(x, softmax.ref(0), softmax.ref(1)):
        return None
    x = softmax.ref(1)
    while op := _only_op(x.value, "map"):
        if not masked and (scores := _unmasked(op)):
            x, masked = scores, True
        elif masked and op.function in ("mul", "div") and (factor := op.ref(2).scalar):
            x, scale = op.ref(1), scale * (factor if op.function == "mul" else 1 / factor)
        else:
            return None
        if not in_place(x, op.ref(0)):
            return None
    dots = _only_op(x.value, "dots")
    return Attention(dots, scale * dots.scalar, blend) if masked and dots and in_place(dots.ref(0)) else None
