"""Rewrites of a whole graph: what they may do depends on who else reads a value."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from s2sbench.compiler.graph import Domain, Op, Value, View, in_order
from s2sbench.compiler.sizes import Size, T, after, at, by_step
from s2sbench.compiler.views import insert_axis, runs

_PANEL = 64  # The engine adds to a product only where its columns fill whole panels.


@dataclass(frozen=True)
class Carry:
    state: Value
    first: View
    next: View


@dataclass(frozen=True)
class Graph:
    """All its views are dense."""

    inputs: tuple[Value, ...]  # The source, whether that is empty, and the token.
    carries: tuple[Carry, ...]
    results: tuple[View | None, ...]  # Features, context, sentence vector and attention.

    def ends(self) -> Iterator[View]:
        yield from (view for view in self.results if view)
        for carry in self.carries:
            yield from (carry.first, carry.next)

    def values(self) -> list[Value]:
        states = [carry.state for carry in self.carries]
        return in_order([*self.inputs, *states, *(view.value for view in self.ends())])

    def readers(self) -> dict[Value, list[tuple[Op | None, View]]]:
        """None stands for the engine, which reads the ends."""
        found: dict[Value, list[tuple[Op | None, View]]] = defaultdict(list)
        for view in self.ends():
            found[view.value].append((None, view))
        for op in (op for value in self.values() for op in value.ops):
            for ref in filter(None, op.refs):
                found[ref.value].append((op, ref))
        return found

    def rewritten(self, rule: Callable[[Value, Value], Value]) -> "Graph":
        """Each value becomes rule(the value, the same with its inputs rewritten)."""
        new: dict[Value, Value] = {}

        def moved(view: Any) -> Any:
            return view and view.of(new.get(view.value, view.value))

        for value in self.values():
            ops = tuple(replace(op, refs=tuple(map(moved, op.refs))) for op in value.ops)
            new[value] = rule(value, replace(value, ops=ops) if ops else value)
        carries = tuple(Carry(carry.state, moved(carry.first), moved(carry.next)) for carry in self.carries)
        return Graph(self.inputs, carries, tuple(map(moved, self.results)))


def share_equals(graph: Graph) -> Graph:
    """What is computed twice is computed once."""
    known: dict[Any, Value] = {}

    def rule(_: Value, value: Value) -> Value:
        if isinstance(value.array, np.ndarray):
            return known.setdefault(value.array.tobytes(), value)
        return known.setdefault((value.domain, value.size, value.ops), value) if value.ops else value

    return graph.rewritten(rule)


def _across(op: Op | None, view: View, width: Size) -> int | None:
    """The axis by which a contraction goes through all the steps of this view, if it does."""
    if op is None or op.kind not in ("dots", "blend") or op.refs[2] is not view:
        return None
    axis = view.rank - (2 if op.kind == "dots" else 1)
    others = (view.offset, *view.shape[:axis], *view.shape[axis + 1 :], *view.strides)
    through = (view.shape[axis], view.strides[axis]) == (T + 1, width)
    return axis if through and not any(map(by_step, others)) else None


def keep_histories(graph: Graph) -> Graph:
    """A state that only grows, and that only attention reads, stays where each step wrote it."""
    readers, widths = graph.readers(), dict[Value, Size]()
    for carry in graph.carries:
        grown, width = carry.next.value, after(carry.state.size, 1)
        if carry.state.size != T * width or grown.size != (T + 1) * width or len(grown.ops) != 2:
            continue
        kept, added = grown.ops
        to, past = kept.ref(0), kept.ref(1)
        appends = (kept.function, added.function, added.ref(0).offset) == ("copy", "copy", T * width)
        only_kept = readers[carry.state] == [(kept, past)] and past == to.of(carry.state)
        others = [reader for reader in readers[grown] if reader[1] is not carry.next]
        attended = all(_across(op, view, width) is not None for op, view in others)
        if appends and only_kept and attended and carry.next.offset == 0:
            widths[grown] = width

    def rule(old: Value, value: Value) -> Value:
        if old in widths:
            out, x = value.ops[1].ref(0), value.ops[1].ref(1)
            remember = Op("remember", (out.moved(out.shape, out.strides, -out.offset), x))
            return Value("history", Domain.ROW, widths[old], (remember,))
        if old.ops and (b := old.ops[0].refs[-1]) and b.value in widths:
            [op], axis = value.ops, _across(old.ops[0], b, widths[b.value])
            lines = replace(op.ref(2), strides=tuple(0 if i == axis else s for i, s in enumerate(b.strides)))
            return replace(value, ops=(replace(op, refs=(*op.refs[:2], lines)),))
        return value

    carries = tuple(carry for carry in graph.carries if carry.next.value not in widths)
    return replace(graph, carries=carries).rewritten(rule)


def _fused(op: Op, place: int, value: Value) -> Op | None:
    """The product that is the map's operand at `place`, with the map done by it."""
    x = op.ref(place)
    if [own.kind for own in x.value.ops] != ["linear"] or (x.value.domain, x.value.size) != (
        value.domain,
        value.size,
    ):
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

    def highest(view: View) -> Size:
        [view] = runs([view])
        return view.offset + sum(
            ((n - 1) * s for n, s in zip(view.shape, view.strides, strict=True) if at(s) > 0), 0
        )

    def rule(old: Value, value: Value) -> Value:
        if value.ops and (op := value.ops[0]).kind == "recurrent" and (outputs := op.refs[2]):
            ends = [highest(view) for _, view in readers[old]]
            if all(isinstance(end, int) and end < at(outputs.offset) for end in ends):
                return replace(
                    value, size=outputs.offset, ops=(replace(op, refs=(*op.refs[:2], None, *op.refs[3:])),)
                )
        return value

    return graph.rewritten(rule)


def optimised(graph: Graph) -> Graph:
    for rewrite in (share_equals, keep_histories, fuse_products, drop_unread_outputs):
        graph = rewrite(graph)
    return graph
