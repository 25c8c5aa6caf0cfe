"""Views, joins and indexing."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from s2sbench.compiler import indexing, views
from s2sbench.compiler.elements import apply
from s2sbench.compiler.graph import NUMBERS, UnsupportedError, View
from s2sbench.compiler.lowering.rules import formula, lowers
from s2sbench.compiler.merging import Result
from s2sbench.compiler.sizes import Size, at, product
from s2sbench.compiler.views import Operand

_NO_END = 1 << 31

formula("alias detach clone contiguous", lambda x: x)
formula("permute", lambda x, order: views.permute(x, order))
formula("cat", lambda parts, axis: indexing.concatenate(parts, axis))
formula("stack", lambda parts, axis: indexing.stack(parts, axis))
formula("embedding", lambda table, ids: indexing.take(table, 0, ids))


@lowers("dropout feature_dropout alpha_dropout")
def _dropout(_: Result, x: View, share: float, training: bool) -> View:
    if training and share:
        raise UnsupportedError("applies dropout outside training")
    return x


@lowers("view _unsafe_view reshape view_as reshape_as flatten unflatten squeeze unsqueeze")
def _reshape(out: Result, x: View, *_: Any) -> View:
    return views.reshape(x, out.shape)


@lowers("expand expand_as")
def _expand(out: Result, x: View, *_: Any) -> View:
    return views.broadcast(x, out.shape)


@lowers("transpose t")
def _transpose(_: Result, x: View, first: int = 0, second: int = -1) -> View:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return views.permute(x, order)


def _from_start(index: Size, extent: Size) -> tuple[Size, Size]:
    """A negative index counts from the end. With the place comes the limit that its sign stays the same."""
    return (index + extent, -1 - index) if at(index) < 0 else (index, index)


@lowers("select")
def _select(_: Result, x: View, axis: int, index: Size) -> View:
    index, limit = _from_start(index, x.shape[axis])
    return views.select(x.moved(x.shape, x.strides, limits=[limit]), axis, index)


@lowers("slice")
def _slice(out: Result, x: View, axis: int, start: Size | None, stop: Size | None, step: int) -> View:
    extent, count = x.shape[axis], out.shape[axis]
    start, limit = _from_start(start or 0, extent)
    limits = [limit]  # Where torch cut an end to fit, it must still do so at other lengths.
    if at(start) < 0:
        limits, start = [limit, -start], 0
    if count != 0 and stop is not None and at(stop) < _NO_END:
        stop, limit = _from_start(stop, extent)
        limits += [limit, stop - 1 - start - (count - 1) * step]
    return views.narrow(x.moved(x.shape, x.strides, limits=limits), axis, start, count, step)


@lowers("split split_with_sizes chunk unsafe_chunk unsafe_split")
def _split(out: Result | list[Result], x: View, _: Any, axis: int) -> list[View]:
    counts = [own.shape[axis] for own in (out if isinstance(out, list) else [out])]
    starts = accumulate(counts, initial=0)
    return [views.narrow(x, axis, start, count) for start, count in zip(starts, counts, strict=False)]


@lowers("unbind")
def _unbind(_: Any, x: View, axis: int) -> list[View]:
    return indexing.unbind(x, axis)


@lowers("flip")
def _flip(_: Result, x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        x = views.flip(x, axis)
    return x


@lowers("diagonal")
def _diagonal(out: Result, x: View, offset: int, first: int, second: int) -> View:
    count, axes = out.shape[-1], (first % x.rank, second % x.rank)
    x = views.narrow(views.narrow(x, first, max(-offset, 0), count), second, max(offset, 0), count)
    others = [stride for axis, stride in enumerate(x.strides) if axis not in axes]
    return x.moved(out.shape, [*others, x.strides[first] + x.strides[second]])


@lowers("unfold")
def _unfold(out: Result, x: View, axis: int, size: Size, step: int) -> View:
    axis %= x.rank
    return views.insert_axis(views.narrow(x, axis, 0, out.shape[axis], step), -1, size, x.strides[axis])


@lowers("repeat")
def _repeat(out: Result, x: View, times: Sequence[Size]) -> View:
    x = views.reshape(x, (1,) * (len(times) - x.rank) + x.shape)
    for axis, count in enumerate(times):
        x = views.insert_axis(x, 2 * axis, count)
    return views.reshape(x, out.shape)


@lowers("constant_pad_nd")
def _pad(_: Result, x: View, amounts: Sequence[Size], filler: float) -> View:
    for pair in range(len(amounts) // 2):
        x = indexing.pad(x, x.rank - 1 - pair, amounts[2 * pair], amounts[2 * pair + 1], filler)
    return x


@lowers("index_select")
def _index_select(_: Result, x: View, axis: int, ids: View) -> View:
    return indexing.take(x, axis, ids if ids.rank else views.insert_axis(ids, 0))


@lowers("gather")
def _gather(_: Result, x: View, axis: int, index: View, *__: Any) -> View:
    strides = list(x.strides)
    strides[axis] = 0
    return indexing.pick(
        views.insert_axis(x.moved(index.shape, strides), -1, x.shape[axis], x.strides[axis]), index
    )


def _wrapped(ids: View, extent: Size) -> View:
    """Negative indices count from the end."""
    if ids.dtype == "bool":
        raise UnsupportedError("selects by a mask, so that a shape depends on its values")
    if ids.value.storage == "input":
        return ids
    return apply("where", apply("lt", ids, 0), apply("add", ids, extent), ids)


@lowers("index")
def _index(_: Result, x: View, indices: Sequence[View | None]) -> View:
    given = {axis: _wrapped(ids, x.shape[axis]) for axis, ids in enumerate(indices) if ids is not None}
    if len(given) == 1:
        return indexing.take(x, *given.popitem())
    # The indexed axes go last, where each index in turn takes one away. Those that are views go first.
    axes = sorted(given, key=lambda axis: given[axis].value is NUMBERS)
    shape = views.together(*given.values())[0].shape
    first = min(axes) if max(axes) - min(axes) == len(axes) - 1 else 0
    x = views.permute(x, [axis for axis in range(x.rank) if axis not in axes] + axes)
    for place, extent in enumerate(shape, first):
        x = views.insert_axis(x, place, extent)
    for axis in reversed(axes):
        ids = views.broadcast(given[axis], shape)
        while ids.rank < x.rank - 1 - first:
            ids = views.insert_axis(ids, -1)
        x = indexing.pick(x, ids)
    return x


@lowers("index_put")
def _index_put(out: Result, x: View, indices: Sequence[View | None], values: View, adds: bool) -> View:
    mask = indices[-1]
    if mask and mask.dtype == "bool" and not any(indices[:-1]) and not any(values.strides) and not adds:
        while mask.rank < x.rank - len(indices) + 1:
            mask = views.insert_axis(mask, -1)
        return apply("where", mask, values.moved((), ()), x)
    places = _index(out, views.laid_out(NUMBERS, x.shape), indices)
    values = views.broadcast(views.reshape(values, values.shape[-places.rank :]), places.shape)
    flat, places, values = (views.reshape(y, [product(y.shape)]) for y in (x, places, values))
    return views.reshape(indexing.scatter(flat, 0, places, values, "add" if adds else "copy"), x.shape)


@lowers("index_copy")
def _index_copy(out: Result, x: View, axis: int, ids: View, values: View) -> View:
    return _index_put(out, x, [*[None] * (axis % x.rank), ids], values, False)


@lowers("index_add")
def _index_add(out: Result, x: View, axis: int, ids: View, values: View, alpha: float) -> View:
    return _index_put(out, x, [*[None] * (axis % x.rank), ids], apply("mul", values, alpha), True)


@lowers("scatter.src scatter.value")
def _scatter(_: Result, x: View, axis: int, index: View, source: Operand, function: str = "copy") -> View:
    source = source if isinstance(source, View) else views.broadcast(source, index.shape)
    return indexing.scatter(x, axis, index, source, function)


@lowers("scatter_add")
def _scatter_add(out: Result, x: View, axis: int, index: View, source: View) -> View:
    return _scatter(out, x, axis, index, source, "add")


@lowers("one_hot")
def _one_hot(out: Result, ids: View, _: int) -> View:
    return apply("eq", views.insert_axis(ids, -1), views.arange(out.shape[-1]))
