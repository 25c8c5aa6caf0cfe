"""Products: with weights, where most of the time goes, and between two computed tensors."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from s2sbench.compiler.elements import apply, fold
from s2sbench.compiler.graph import SELF, Domain, Op, View, computed
from s2sbench.compiler.indexing import take
from s2sbench.compiler.origins import Product, as_lookup, parts_of
from s2sbench.compiler.sizes import Size, at, product
from s2sbench.compiler.views import (
    broadcast,
    consecutive,
    distinct,
    insert_axis,
    laid_out,
    move_axis,
    narrow,
    permute,
    reshape,
    stored,
    together,
)

_LARGEST_TABLE = 12 << 20  # Numbers. A larger one would take longer to compute than it saves.
_FEWEST_COLUMNS = 8  # The packed kernels compute 64 at once.
_MOST_PARTS = 4


def _packed(x: View, weights: View, bias: View | None) -> View:
    columns = weights.shape[0]
    found = as_lookup(x)
    if found and at(found.table.shape[0] * columns) <= _LARGEST_TABLE:
        return take(_packed(found.table, weights, bias), 0, found.ids)
    rows = consecutive(distinct([x], keep=1)[0])
    out = laid_out(SELF, (*rows.shape[:-1], columns))
    shape = (*out.shape, rows.shape[-1])
    refs = [
        insert_axis(out, -1),
        insert_axis(rows, -2),
        stored(weights),
        bias and insert_axis(stored(bias), 1),
    ]
    op = Op("linear", tuple(ref and broadcast(ref, shape) for ref in refs), "copy")
    return broadcast(out.of(computed(product(out.shape), op)), (*x.shape[:-1], columns))


class _Pace(NamedTuple):
    """How often a product with something must be computed."""

    tabulated: bool
    domain: Domain


def _pace(x: View) -> _Pace:
    return _Pace(as_lookup(x) is not None, distinct([x], keep=1)[0].domain)


def summands(x: View, weights: View, bias: View | None) -> list[View]:
    """Terms that add up to x Wᵀ + b, those that change least first.

    Where x joins parts that change at different paces, each part gets a product of its own.
    """
    parts = parts_of(x)
    paces = set(map(_pace, parts))
    alike = len(paces) == 1 < len(parts) and not paces.pop().tabulated
    if alike or len(parts) > _MOST_PARTS:
        parts = [x]
    pairs = []
    first: Size = 0
    for part in parts:
        own = narrow(weights, 1, first, part.shape[-1])
        pieces = parts_of(own)  # Weights that were joined for this product need not be.
        pairs.append((part, pieces[0] if len(pieces) == 1 else own))
        first += part.shape[-1]
    pairs = [pair for pair in pairs if pair[0].scalar != 0] or pairs[:1]
    pairs.sort(key=lambda pair: (not _pace(pair[0]).tabulated, _pace(pair[0]).domain))
    # The bias joins the term that is computed least often.
    terms = [_packed(part, own, None if i else bias) for i, (part, own) in enumerate(pairs)]
    return sorted(terms, key=lambda term: (_pace(term).domain, not _pace(term).tabulated))


def added(terms: Sequence[View]) -> View:
    return reduce(partial(apply, "add"), terms)


def is_layer(weights: View, bias: View | None) -> bool:
    constant = weights.domain == Domain.CONSTANT and (bias is None or bias.domain == Domain.CONSTANT)
    return constant and at(weights.shape[0]) >= _FEWEST_COLUMNS and weights.shape[1] != 0


def linear(x: View, weights: View, bias: View | None = None) -> View:
    """x Wᵀ + b"""
    if is_layer(weights, bias):
        return added(summands(x, weights, bias))
    y = contract(insert_axis(x, -2), weights)
    return y if bias is None else apply("add", y, bias)


def _own_axes(x: View, other: View) -> list[int]:
    return [axis for axis in range(x.rank - 1) if x.strides[axis] and not other.strides[axis]]


def _as_layer(x: View, weights: View) -> View | None:
    """The contraction as a linear layer, if that is what it is."""
    own = _own_axes(weights, x)
    shared = [axis for axis in range(x.rank - 1) if axis not in own]
    if any(weights.strides[axis] for axis in shared):
        return None
    if distinct([weights], keep=1)[0].domain != Domain.CONSTANT:
        return None
    matrix = reshape(distinct([weights], keep=1)[0], [product(x.shape[axis] for axis in own), x.shape[-1]])
    if not is_layer(matrix, None):
        return None
    y = added(summands(permute(x, [*shared, x.rank - 1]), matrix, None))
    y = reshape(y, [x.shape[axis] for axis in shared + own])
    return permute(y, [(shared + own).index(axis) for axis in range(y.rank)])


def contract(a: View, b: View, scale: float = 1.0) -> View:
    """scale × Σ a × b over the last axis, with broadcasting."""
    a, b = together(stored(a), stored(b))
    if layer := _as_layer(a, b) or _as_layer(b, a):
        return apply("mul", layer, scale)
    if not _own_axes(b, a):
        a, b = b, a
    if not (own := _own_axes(b, a)):  # The kernels want an axis of b's own, if only of one place.
        a, b, own = insert_axis(a, -2), insert_axis(b, -2), [-2]
    axis = min(own, key=lambda axis: abs(at(b.strides[axis])))
    shape = a.shape[:-1] if axis >= 0 else a.shape[:-2]
    a, b = move_axis(a, axis, -2), move_axis(b, axis, -2)
    kind = "blend" if b.strides[-2] == 1 else "dots"
    if kind == "dots":
        a, b = consecutive(a), consecutive(b)
    out = laid_out(SELF, a.shape[:-1])
    op = Op(kind, (insert_axis(out, -1, a.shape[-1]), a, b), scalar=scale)
    y = out.of(computed(product(out.shape), op))
    return move_axis(y, -1, axis) if axis >= 0 else reshape(y, shape)


def matmul(a: View, b: View, scale: float = 1.0) -> View:
    """Of tensors with at least two axes."""
    return contract(insert_axis(a, -2), insert_axis(move_axis(b, -1, -2), -3), scale)


def total(x: View, axis: int) -> View:
    """The sum over an axis. That of a product is never written out."""
    origin = x.value.origin
    if isinstance(origin, Product) and origin.whole == x and x.strides[axis]:
        return contract(move_axis(origin.a, axis, -1), move_axis(origin.b, axis, -1))
    return fold("sum", x, axis)
