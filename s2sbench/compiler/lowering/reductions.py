"""Sums, extremes, softmaxes and scans."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from s2sbench.compiler.elements import along, apply, fold
from s2sbench.compiler.graph import UnsupportedError, View
from s2sbench.compiler.indexing import concatenate, pick
from s2sbench.compiler.lowering.arithmetic import cast, div, eq, mul, sqrt, sub, where
from s2sbench.compiler.lowering.rules import formula, lowers
from s2sbench.compiler.merging import Result
from s2sbench.compiler.products import total
from s2sbench.compiler.sizes import Size, product
from s2sbench.compiler.views import arange, broadcast, insert_axis, move_axis, reshape

Axes = Sequence[int] | int | None

_MOST_RANKED = 8
_FINITE = 1e38

formula("softmax _softmax", lambda x, axis: along("softmax", x, axis))
formula("log_softmax _log_softmax", lambda x, axis: along("log_softmax", x, axis))
formula("logcumsumexp", lambda x, axis: along("logcumsumexp", x, axis))


@lowers("cumsum")
def _cumsum(_: Result, x: View, axis: int, *__: Any) -> View:
    if x.strides[axis]:
        return along("cumsum", x, axis)
    return move_axis(mul(move_axis(x, axis, -1), apply("add", arange(x.shape[axis]), 1)), -1, axis)


@lowers("cumprod")
def _cumprod(_: Result, x: View, axis: int, *__: Any) -> View:
    size = apply("exp", along("cumsum", apply("log", apply("abs", x)), axis))
    negatives = along("cumsum", apply("lt", x, 0), axis)
    return mul(size, apply("cos", mul(negatives, math.pi)))


def _axes(x: View, axes: Any) -> list[int]:
    """No axes, or a dtype in their place, mean all."""
    if not isinstance(axes, int | list) or axes == []:
        return list(range(x.rank))
    return [axis % x.rank for axis in ([axes] if isinstance(axes, int) else axes)]


def _over(reduction: Callable[[View, int], View], x: View, axes: Axes) -> View:
    """The axes stay, with one place each."""
    for axis in sorted(_axes(x, axes), reverse=True):
        x = insert_axis(reduction(x, axis), axis)
    return x


def _count(x: View, axes: Axes) -> Size:
    return product(x.shape[axis] for axis in _axes(x, axes))


_sum, _max = partial(_over, total), partial(_over, partial(fold, "max"))


def _min(x: View, axes: Axes) -> View:
    return mul(_max(mul(x, -1), axes), -1)


def _mean(x: View, axes: Axes) -> View:
    return div(_sum(x, axes), _count(x, axes))


def _logsumexp(x: View, axes: Axes) -> View:
    top = apply("max", _max(x, axes), -_FINITE)  # Finite, even where all is −∞.
    return apply("add", apply("log", _sum(apply("exp", sub(x, top)), axes)), top)


def _place_of(x: View, axes: Axes, extreme: Callable[[View, Axes], View]) -> View:
    """The first place that holds the extreme."""
    if not isinstance(axes, int):
        x, axes = reshape(x, [product(x.shape)]), 0
    x = move_axis(x, axes, -1)
    return _min(where(eq(x, extreme(x, -1)), arange(x.shape[-1]), math.inf), -1)


def _reduction(names: str, function: Callable[[View, Axes], View]) -> None:
    @lowers(names)
    def rule(out: Result, x: View, axes: Axes = None, *_: Any) -> View:
        return reshape(function(x, axes), out.shape)


_reduction("sum", _sum)
_reduction("mean", _mean)
_reduction("amax max.default", _max)
_reduction("amin min.default", _min)
_reduction("any", lambda x, axes: _max(cast(x, "bool"), axes))
_reduction("all", lambda x, axes: _min(cast(x, "bool"), axes))
_reduction("logsumexp", _logsumexp)
_reduction("argmax", partial(_place_of, extreme=_max))
_reduction("argmin", partial(_place_of, extreme=_min))


def _with_place(name: str, extreme: Callable[[View, Axes], View]) -> None:
    @lowers(name)
    def rule(out: list[Result], x: View, axis: int, _: bool) -> list[View]:
        return [reshape(y, out[0].shape) for y in (extreme(x, axis), _place_of(x, axis, extreme))]


_with_place("max.dim", _max)
_with_place("min.dim", _min)


@lowers("topk")
def _top(_: list[Result], x: View, count: Size, axis: int, largest: bool = True, *__: Any) -> list[View]:
    """One after another, so only for a few, such as a mixture's experts."""
    if not isinstance(count, int) or count > _MOST_RANKED:
        raise UnsupportedError(f"ranks more than {_MOST_RANKED} numbers")
    x = move_axis(x, axis, -1)
    left, places = apply("max", mul(x, 1 if largest else -1), -_FINITE), []
    for _rank in range(count):
        places.append(_place_of(left, -1, _max) if x.shape[-1] != 1 else broadcast(0, x.shape))
        left = where(eq(arange(x.shape[-1]), places[-1]), -math.inf, left)
    index = concatenate(places, -1)
    return [move_axis(y, -1, axis) for y in (pick(insert_axis(x, -2, count), index), index)]


@lowers("sort.default")
def _sort(out: list[Result], x: View, axis: int, descending: bool) -> list[View]:
    if x.shape[axis] == 1:  # As when sentences are sorted by length.
        return [x, broadcast(0, x.shape)]
    return _top(out, x, x.shape[axis], axis, descending)


@lowers("sort.stable")
def _stable_sort(out: list[Result], x: View, _: bool, axis: int, descending: bool) -> list[View]:
    return _sort(out, x, axis, descending)


@lowers("var.correction")
def _variance(out: Result, x: View, axes: Axes, correction: int | None, _: bool) -> View:
    centred = sub(x, _mean(x, axes))
    count = sub(_count(x, axes), 1 if correction is None else correction)
    return reshape(div(_sum(mul(centred, centred), axes), count), out.shape)


@lowers("std.correction")
def _deviation(*arguments: Any) -> View:
    return sqrt(_variance(*arguments))


@lowers("linalg_vector_norm norm.ScalarOpt_dim")
def _norm(out: Result, x: View, order: float | None, axes: Axes, *_: Any) -> View:
    if order not in (None, 1, 2):
        raise UnsupportedError(f"takes a norm of order {order}")
    return reshape(_sum(apply("abs", x), axes) if order == 1 else sqrt(_sum(mul(x, x), axes)), out.shape)
