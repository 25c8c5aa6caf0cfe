"""Arithmetic on positions and lengths, done on paper. This is how masks that are always true vanish."""

from collections.abc import Sequence
from dataclasses import replace

from s2sbench.compiler.graph import NUMBERS, View
from s2sbench.compiler.sizes import Size, never_negative
from s2sbench.compiler.views import Operand

_LARGEST = 1 << 16


def _as_counts(x: View) -> View | None:
    if x.value is NUMBERS:
        return x
    if x.scalar is None or not float(x.scalar).is_integer() or abs(x.scalar) > _LARGEST:
        return None
    return View(NUMBERS, int(x.scalar), x.shape, (0,) * x.rank, x.limits)


def _scaled(x: View, factor: Size) -> View:
    return replace(x, offset=x.offset * factor, strides=tuple(stride * factor for stride in x.strides))


def _sum(a: View, b: View) -> View:
    strides = [own + other for own, other in zip(a.strides, b.strides, strict=True)]
    return a.moved(a.shape, strides, b.offset, b.limits)


def _at_least(x: View, bound: int) -> bool:
    """Whether that is plain to see of all its numbers, at all lengths."""
    lowest = x.offset
    for extent, stride in zip(x.shape, x.strides, strict=True):
        if never_negative(-stride):
            lowest += (extent - 1) * stride
        elif not never_negative(stride):
            return False
    return never_negative(lowest - bound)


def counted(function: str, inputs: Sequence[View]) -> Operand | None:
    """The result of a `Map` function, if it takes no operation. The inputs have one shape."""
    if len(inputs) != 2 or not (a := _as_counts(inputs[0])) or not (b := _as_counts(inputs[1])):
        return None
    excess, lack = _sum(a, _scaled(b, -1)), _sum(b, _scaled(a, -1))
    above, below = _at_least(excess, 1), _at_least(lack, 1)
    not_below, not_above = _at_least(excess, 0), _at_least(lack, 0)
    match function:
        case "add":
            return _sum(a, b)
        case "sub":
            return excess
        case "mul" if not any(b.strides):
            return _scaled(a, b.offset)
        case "mul" if not any(a.strides):
            return _scaled(b, a.offset)
        case "max" if not_below or not_above:
            return a if not_below else b
        case "min" if not_below or not_above:
            return b if not_below else a
        case "lt" if below or not_below:
            return float(below)
        case "le" if above or not_above:
            return float(not_above)
        case "eq" if above or below or (not_below and not_above):
            return float(not above and not below)
    return None
