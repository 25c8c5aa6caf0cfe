"""Rewrites of a whole graph: what they may do depends on who else reads a value."""

from dataclasses import replace
from typing import Any

import numpy as np

from s2sbench.compiler.graph import Graph, Op, Value
from s2sbench.compiler.histories import keep_histories
from s2sbench.compiler.sizes import at
from s2sbench.compiler.views import insert_axis

_PANEL = 64  # The engine adds to a product only where its columns fill whole panels.


def share_equals(graph: Graph) -> Graph:
    """What is computed twice is computed once."""
    known: dict[Any, Value] = {}

    def rule(_: Value, value: Value) -> Value:
        if isinstance(value.array, np.ndarray):
            return known.setdefault(value.array.tobytes(), value)
        return known.setdefault((value.domain, value.size, value.ops), value) if value.ops else value

    return graph.rewritten(rule)


def _fused(op: Op, place: int, value: Value) -> Op | None:
    """The product that is the map's operand at `place`, with the map done by it."""
    x = op.ref(place)
    alike = (x.value.domain, x.value.size) == (value.domain, value.size)
    if not alike or [own.kind for own in x.value.ops] != ["linear"]:
        return None
    [product] = x.value.ops
    if product.function != "copy" or replace(x, limits=frozenset()) != op.ref(0).of(x.value):
        return None
    if op.function == "relu":
        return replace(product, function="relu")
    out, other = product.ref(0), op.ref(3 - place)
    if len(product.refs) > 4 or at(out.shape[-2]) % _PANEL:
        return None
    # The map's axes must be the product's, but for those of one place.
    axes = [
        (extent, stride) for extent, stride in zip(other.shape, other.strides, strict=True) if extent != 1
    ]
    wanted = [extent for extent in out.shape[:-1] if extent != 1]
    if [extent for extent, _ in axes] != wanted or axes[-1][1] != 1:
        return None
    strides = iter(stride for _, stride in axes)
    addend = other.moved(out.shape[:-1], [0 if extent == 1 else next(strides) for extent in out.shape[:-1]])
    return replace(product, refs=(*product.refs, insert_axis(addend, -1, out.shape[-1])))


def fuse_products(graph: Graph) -> Graph:
    """A product adds a residual, and applies a ReLU, as it writes its results."""
    readers = graph.readers()

    def rule(old: Value, value: Value) -> Value:
        if len(value.ops) == 1 and (op := value.ops[0]).kind == "map" and op.function in ("add", "relu"):
            for place in range(len(op.refs) - 1, 0, -1):
                if len(readers[old.ops[0].ref(place).value]) == 1 and (fused := _fused(op, place, value)):
                    return replace(value, ops=(fused,))
        return value

    return graph.rewritten(rule)


def drop_unread_outputs(graph: Graph) -> Graph:
    """A recurrent layer need not write each step's h where only its last state is read."""
    readers = graph.readers()

    def rule(old: Value, value: Value) -> Value:
        if value.ops and (op := value.ops[0]).kind == "recurrent" and (outputs := op.refs[2]):
            ends = [view.reach[1] for _, view in readers[old]]
            if all(isinstance(end, int) and end < at(outputs.offset) for end in ends):
                shorter = replace(op, refs=(*op.refs[:2], None, *op.refs[3:]))
                return replace(value, size=outputs.offset, ops=(shorter,))
        return value

    return graph.rewritten(rule)


def optimised(graph: Graph) -> Graph:
    for rewrite in (share_equals, keep_histories, fuse_products, drop_unread_outputs):
        graph = rewrite(graph)
    return graph
