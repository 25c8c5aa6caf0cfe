"""Keys and values that grow with each step stay where that step wrote them, and are computed only then.

A value is *growing* if it has a slab of numbers for each of the T + 1 steps, of which all but the newest
are what they were a step ago. That holds for a concatenation of the state with something new, provided that
the state gets it back; and for whatever treats each slab of growing values by itself, such as a stack of
all layers' keys, a projection or a rotation; and for causal attention among them. Only the newest slab is
computed, and attention reads a history of those. So even a decoder without a cache gets one.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from s2sbench.compiler.causality import Attention, causal_attention
from s2sbench.compiler.elements import along
from s2sbench.compiler.graph import SELF, Carry, Domain, Graph, Op, Value, View, computed, in_order
from s2sbench.compiler.sizes import Shape, Size, T, after, at, by_step, product
from s2sbench.compiler.views import laid_out

#: How many of an operation's last axes mix numbers, and so cannot be that of the steps.
_MIXING_AXES = {"map": 0, "count": 0, "along": 1, "gather": 1, "linear": 2, "dots": 2, "blend": 2}


def _width(value: Value) -> Size:
    """Of a slab; 0 for a value that has none."""
    width, slabs = after(value.size, 1) - after(value.size, 0), T if value.storage == "state" else T + 1
    return width if value.size == slabs * width else 0


def _steps_axis(view: View, steps: Size = T + 1) -> int | None:
    """The axis that has this extent, if no other changes from step to step."""
    changing = [axis for axis, extent in enumerate(view.shape) if by_step(extent)]
    return changing[0] if [view.shape[axis] for axis in changing] == [steps] else None


def _pitch(value: Value) -> Size:
    """From one step's numbers to the next's. Less than the width where heads, say, are the outer axis."""
    if not value.ops:
        return _width(value)
    written = value.ops[0].ref(0)
    pairs = zip(written.shape, written.strides, strict=True)
    return next((stride for extent, stride in pairs if by_step(extent)), 0)


def _in_first_slab(view: View, pitch: Size) -> bool:
    """An outer axis moves by multiples of T + 1, so with T = −1 only the inner ones are left."""
    start = at(after(view.offset, -1))
    pairs = zip(view.shape, view.strides, strict=True)
    reaches = [at((extent - 1) * after(stride, -1)) for extent, stride in pairs]
    lowest, highest = (start + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    return lowest >= 0 and highest < at(pitch) and not any(map(by_step, view.shape))


def _without_steps(view: View) -> View:
    return view.moved([1 if by_step(extent) else extent for extent in view.shape], view.strides)


def _walks(view: View, value: Value, steps: Size = T + 1) -> bool:
    """Whether it takes the same numbers from each of the value's slabs."""
    axis, pitch = _steps_axis(view, steps), _pitch(value)
    return axis is not None and view.strides[axis] == pitch and _in_first_slab(_without_steps(view), pitch)


def _one_step(view: View) -> View:
    """The same view of a slab that is kept by itself."""
    view = _without_steps(view)
    return replace(view, offset=after(view.offset, 0), strides=tuple(after(s, 0) for s in view.strides))


def _places(view: View) -> NDArray[Any]:
    """Where in a slab each of its numbers lies."""
    view = _one_step(view)
    grids = np.indices(list(map(at, view.shape)), sparse=True)
    return np.asarray(at(view.offset) + sum(i * at(s) for i, s in zip(grids, view.strides, strict=True)))


def _appends(value: Value) -> bool:
    """Whether it is a state's slabs, and then a new one."""
    if [(op.kind, op.function) for op in value.ops] != [("map", "copy")] * 2:
        return False
    kept, past, added = value.ops[0].ref(0), value.ops[0].ref(1), value.ops[1].ref(0)
    width = _width(value)
    if past.value.storage != "state" or width != _pitch(value) or added.offset != T * width:
        return False
    fixed = all(isinstance(own, int) and own > 0 for own in (width, _width(past.value)))
    return fixed and _walks(past, past.value, T) and _walks(kept, value, T)


def _by_slab(op: Op, value: Value, growing: set[Value]) -> bool:
    """Whether it computes each slab from the same step's slabs, and from what no step changes."""
    axis = _steps_axis(op.ref(0))
    if axis is None or axis >= op.ref(0).rank - _MIXING_AXES.get(op.kind, op.ref(0).rank):
        return False

    def suits(ref: View) -> bool:
        if ref.value is SELF or ref.value in growing:
            return _walks(ref, value if ref.value is SELF else ref.value)
        return ref.value.domain <= Domain.SENTENCE and not any(map(by_step, (ref.offset, *ref.strides)))

    return all(map(suits, filter(None, op.refs)))


def _by_key(view: View, axis: int) -> View:
    """One query's share of a product whose keys are on `axis`."""
    shape = [
        1 if by_step(extent) and own != axis % view.rank else extent for own, extent in enumerate(view.shape)
    ]
    return view.moved(shape, view.strides)


def _by_query(view: View, axis: int) -> View:
    """One key's share."""
    shape = list(view.shape)
    shape[axis] = 1
    return view.moved(shape, view.strides)


def _attends_by_slab(attention: Attention | None, growing: set[Value]) -> bool:
    if attention is None:
        return False
    queries, keys, values = attention.dots.ref(1), attention.dots.ref(2), attention.blend.ref(2)
    lines = [(keys, -2), (values, -1)]
    if queries.strides[-2] or any(_by_key(view, axis).strides != view.strides for view, axis in lines):
        return False
    parts = [_by_query(queries, -2), *(_by_key(view, axis) for view, axis in lines)]
    return all(part.value in growing and _walks(part, part.value) for part in parts)


def _growing(values: Iterable[Value], appending: set[Value]) -> set[Value]:
    growing = set(appending)
    for value in values:
        if not value.ops or _width(value) == 0 or by_step(_width(value)):
            continue
        by_slab = all(_by_slab(op, value, growing) for op in value.ops)
        if by_slab or _attends_by_slab(causal_attention(value), growing):
            growing.add(value)
    return growing


def _returned(graph: Graph, growing: set[Value], appending: set[Value]) -> set[Value]:
    """Those of the appending values that find in the state the very numbers that they appended."""
    labels: dict[Value, NDArray[Any]] = {}  # For each number in a slab: equal where one copies another.
    used = 0
    for value in filter(growing.__contains__, graph.values()):
        if not isinstance(width := _width(value), int) or width != _pitch(value):
            continue
        labels[value] = used + np.arange(width)
        used += width
        if value not in appending and all((op.kind, op.function) == ("map", "copy") for op in value.ops):
            for op in value.ops:
                if op.ref(1).value in labels:
                    labels[value][_places(op.ref(0))] = labels[op.ref(1).value][_places(op.ref(1))]
    following = {carry.state: carry.next for carry in graph.carries}

    def returns(value: Value) -> bool:
        kept, past = value.ops[0].ref(0), value.ops[0].ref(1)
        given = following[past.value]
        if given.value not in labels or given.offset != 0 or _width(given.value) != _width(past.value):
            return False
        return np.array_equal(labels[given.value][_places(past)], labels[value][_places(kept)])

    return set(filter(returns, appending))


def _reads_history(op: Op, growing: set[Value]) -> bool:
    if op.kind not in ("dots", "blend") or (lines := op.ref(2)).value not in growing:
        return False
    across = lines.rank - (2 if op.kind == "dots" else 1)
    return _steps_axis(lines) == across and _walks(lines, lines.value)


def _without_idle_states(graph: Graph) -> Graph:
    carries: tuple[Carry, ...] = ()
    while True:
        needed = set(in_order(view.value for view in replace(graph, carries=carries).ends()))
        before, carries = carries, tuple(carry for carry in graph.carries if carry.state in needed)
        if len(before) == len(carries):
            return replace(graph, carries=carries)


class _Rewrite:
    """A rule for `Graph.rewritten`."""

    def __init__(self, growing: set[Value], appending: set[Value]) -> None:
        self._growing, self._appending = growing, appending
        self._newest: dict[Value, Value] = {}  # By the rewritten value.
        self._histories: dict[Value, Value] = {}

    def _at_newest(self, ref: View) -> View:
        if ref.value is SELF or ref.value in self._newest:
            return _one_step(ref).of(self._newest.get(ref.value, SELF))
        step = _without_steps(ref)  # Of a table, such as that of positions.
        return step.moved(step.shape, step.strides, T * ref.strides[ref.shape.index(T + 1)])

    def _lines(self, view: View) -> View:
        """Keys or values, in their history."""
        return replace(_one_step(view), value=self._history(view.value), shape=view.shape)

    def _newest_attention(self, attention: Attention) -> Op:
        """The newest query sees all the keys, and so needs no mask."""

        def scores(view: View, axis: int) -> View:
            view = _by_key(view, axis)
            strides = [after(s, 0) * (T + 1) if by_step(s) else s for s in view.strides]
            return view.moved(view.shape, strides)

        def one_query(view: View, axis: int, shape: Shape) -> View:
            return replace(self._at_newest(_by_query(view, axis)), shape=shape)

        dots, blend = attention.dots, attention.blend
        out = scores(dots.ref(0), -2)
        refs = (out, one_query(dots.ref(1), -2, out.shape), self._lines(_by_key(dots.ref(2), -2)))
        products = computed(product(out.shape[:-1]), Op("dots", refs, scalar=attention.scale))
        weights = along("softmax", laid_out(products, out.shape[:-1]), -1)
        weighing = scores(blend.ref(1), -1).of(weights.value)
        result = one_query(blend.ref(0), -1, weighing.shape)
        return replace(blend, refs=(result, weighing, self._lines(_by_key(blend.ref(2), -1))))

    def _newest_slab(self, value: Value, appends: bool) -> Value:
        if attention := causal_attention(value):
            ops = [self._newest_attention(attention)]
        elif appends:
            out, added = value.ops[1].ref(0), value.ops[1].ref(1)
            ops = [replace(value.ops[1], refs=(replace(out, offset=0), added))]
        else:
            ops = [
                replace(op, refs=tuple(ref and self._at_newest(ref) for ref in op.refs)) for op in value.ops
            ]
        return computed(_width(value), *ops)

    def _history(self, value: Value) -> Value:
        if value not in self._histories:
            slab = self._newest[value]
            whole = laid_out(SELF, [slab.size])
            only_copies = [(op.kind, op.function) for op in slab.ops] == [("map", "copy")]
            refs = slab.ops[0].refs if only_copies else (whole, whole.of(slab))
            self._histories[value] = Value("history", Domain.ROW, slab.size, (Op("remember", refs),))
        return self._histories[value]

    def shortcut(self, ref: View | None) -> View | None:
        """What reads only the newest slab needs none of the others."""
        if ref is None or ref.value not in self._newest:
            return ref
        moved = replace(ref, offset=ref.offset - T * _pitch(ref.value))
        return (
            _one_step(moved).of(self._newest[ref.value]) if _in_first_slab(moved, _pitch(ref.value)) else ref
        )

    def __call__(self, old: Value, value: Value) -> Value:
        if not value.ops:
            return value
        ops = [replace(op, refs=tuple(map(self.shortcut, op.refs))) for op in value.ops]
        if value.domain == Domain.ROW and _reads_history(old.ops[0], self._growing):
            ops[0] = replace(ops[0], refs=(*ops[0].refs[:2], self._lines(ops[0].ref(2))))
        value = replace(value, ops=tuple(ops))
        if old in self._growing:
            self._newest[value] = self._newest_slab(value, old in self._appending)
        return value


def keep_histories(graph: Graph) -> Graph:
    values = graph.values()
    appending = set(filter(_appends, values))
    while True:  # Each is assumed to get its slabs back, until that proves false.
        growing = _growing(values, appending)
        if (returned := _returned(graph, growing, appending)) == appending:
            break
        appending = returned
    rewrite = _Rewrite(growing, appending)
    graph = graph.rewritten(rewrite)
    return _without_idle_states(replace(graph, results=tuple(map(rewrite.shortcut, graph.results))))
