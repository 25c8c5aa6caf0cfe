"""Operations that move numbers: concatenation, gathering and scattering."""

from collections.abc import Sequence

from s2sbench.compiler.graph import NUMBERS, SELF, Domain, Op, View, computed
from s2sbench.compiler.origins import Joined, Lookup
from s2sbench.compiler.sizes import Size, at, by_step, product
from s2sbench.compiler.views import (
    Operand,
    broadcast,
    growing_order,
    insert_axis,
    laid_out,
    mapping,
    move_axis,
    narrow,
    order_of,
    permute,
    reshape,
    select,
    stored,
)


def concatenate(parts: Sequence[View], axis: int) -> View:
    parts = [part for part in parts if product(part.shape) != 0] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    axis %= parts[0].rank
    shape = list(parts[0].shape)
    shape[axis] = sum((part.shape[axis] for part in parts), 0)
    if any(map(by_step, shape)):
        order = growing_order(tuple(shape))
    else:  # Where a part has one place on the axis, how it lies says nothing of where that axis belongs.
        order = order_of(*parts) if all(part.strides[axis] for part in parts) else [*range(len(shape))]
    out, ops = laid_out(SELF, shape, order), []
    first: Size = 0
    for part in parts:
        ops.append(mapping("copy", narrow(out, axis, first, part.shape[axis]), part))
        first += part.shape[axis]
    value = computed(product(shape), *ops)
    if order[-1] == axis:
        rows = product(shape[other] for other in order[:-1])
        value.origin = Joined(
            tuple(reshape(permute(part, order), [rows, part.shape[axis]]) for part in parts)
        )
    return out.of(value)


def stack(parts: Sequence[View], axis: int) -> View:
    return concatenate([insert_axis(part, axis) for part in parts], axis)


def pad(x: View, axis: int, before: Size, after: Size, filler: Operand) -> View:
    """A negative amount cuts."""
    cut = [-amount if at(amount) < 0 else 0 for amount in (before, after)]
    x = narrow(x, axis, cut[0], x.shape[axis] - cut[0] - cut[1])
    shape = move_axis(x, axis, 0).shape[1:]
    edges = [move_axis(broadcast(filler, [n, *shape]), 0, axis) for n in (before + cut[0], after + cut[1])]
    return concatenate([edges[0], x, edges[1]], axis)


def pick(table: View, index: View) -> View:
    """table[…, index[…]], where the index broadcasts to all axes of the table but the last."""
    index, entries, step = broadcast(index, table.shape[:-1]), table.shape[-1], table.strides[-1]
    if index.value is NUMBERS:
        lowest, highest = index.reach
        strides = [own + more * step for own, more in zip(table.strides, index.strides, strict=False)]
        return table.moved(index.shape, strides, index.offset * step, [lowest, entries - 1 - highest])
    out = laid_out(SELF, index.shape)
    refs = insert_axis(out, -1, entries), stored(table), insert_axis(index, -1, entries)
    return out.of(computed(product(out.shape), Op("gather", refs)))


def take(x: View, axis: int, ids: View) -> View:
    """The axes of the ids take the place of `axis`."""
    axis %= x.rank
    table = move_axis(x, axis, -1)
    for place, extent in enumerate(ids.shape, axis):
        table = insert_axis(table, place, extent)
    index = ids.moved((*ids.shape, *[1] * (x.rank - axis - 1)), (*ids.strides, *[0] * (x.rank - axis - 1)))
    found = pick(table, index)
    if ids.value is not NUMBERS and (x.rank, axis, x.domain) == (2, 0, Domain.CONSTANT):
        found.value.origin = Lookup(x, reshape(ids, [product(ids.shape)]))
    return found


def scatter(x: View, axis: int, index: View, source: View, function: str) -> View:
    """As torch's. `function` is `copy` or `add`."""
    out, entries = laid_out(SELF, x.shape), x.shape[axis]
    strides = list(out.strides)
    strides[axis] = 0
    target = insert_axis(out.moved(index.shape, strides), -1, entries, out.strides[axis])
    others = [insert_axis(stored(y.moved(index.shape, y.strides)), -1, entries) for y in (source, index)]
    return out.of(
        computed(product(x.shape), mapping("copy", out, x), Op("scatter", (target, *others), function))
    )


def windows(x: View, axis: int, size: int, dilation: int = 1) -> list[View]:
    """What each place of a window sees as it slides along an axis."""
    count = x.shape[axis] - (size - 1) * dilation
    return [narrow(x, axis, place * dilation, count) for place in range(size)]


def unbind(x: View, axis: int) -> list[View]:
    return [select(x, axis, place) for place in range(at(x.shape[axis]))]
