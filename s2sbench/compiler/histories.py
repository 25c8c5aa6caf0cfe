"""Keys and values that grow with each step stay where that step wrote them, and are computed only then.

A value is *growing* if it has a slab of numbers for each of the T + 1 steps, of which all but the newest
are what they were a step ago. That holds for a concatenation of the state with something new, provided that
the state gets it back; and for whatever treats each slab of growing values by itself, such as a stack of
all layers' keys, a projection, or a rotation. Attention then reads a history of the newest slabs.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from s2sbench.compiler.graph import SELF, Carry, Domain, Graph, Op, Value, View, computed, in_order
from s2sbench.compiler.sizes import Size, T, after, at, by_step
from s2sbench.compiler.views import laid_out

#: How many of an operation's last axes mix numbers, and so cannot be that of the steps.
_MIXING_AXES = {"map": 0, "count": 0, "along": 1, "gather": 1, "linear": 2}


def _width(value: Value) -> int:
    """Of a slab; 0 for a value that has none."""
    width, slabs = after(value.size, 1) - after(value.size, 0), T if value.storage == "state" else T + 1
    return width if isinstance(width, int) and value.size == slabs * width else 0


def _steps_axis(view: View, steps: Size = T + 1) -> int | None:
    """The axis that has this extent, if nothing else about the view changes from step to step."""
    changing = [axis for axis, extent in enumerate(view.shape) if by_step(extent)]
    if len(changing) != 1 or any(map(by_step, (view.offset, *view.strides))):
        return None
    return changing[0] if view.shape[changing[0]] == steps else None


def _walks(view: View, width: int, steps: Size = T + 1) -> bool:
    """Whether it takes the same numbers from each slab."""
    axis = _steps_axis(view, steps)
    return axis is not None and view.strides[axis] == width


def _one_step(view: View) -> View:
    return view.moved([1 if by_step(extent) else extent for extent in view.shape], view.strides)


def _places(view: View) -> NDArray[Any]:
    """Where in a slab each of its numbers lies."""
    view = _one_step(view)
    grids = np.indices(list(map(at, view.shape)), sparse=True)
    return np.asarray(at(view.offset) + sum(i * at(s) for i, s in zip(grids, view.strides, strict=True)))


def _appends(value: Value) -> bool:
    """Whether it is a state's slabs, and then a new one."""
    if [(op.kind, op.function) for op in value.ops] != [("map", "copy")] * 2:
        return False
    (kept, past), added, width = map(value.ops[0].ref, (0, 1)), value.ops[1].ref(0), _width(value)
    from_state = past.value.storage == "state" and _walks(past, _width(past.value), T)
    return width > 0 and from_state and _walks(kept, width, T) and added.offset == T * width


def _by_slab(op: Op, value: Value, growing: set[Value]) -> bool:
    """Whether it computes each slab from the same step's slabs, and from what no step changes."""
    axis = _steps_axis(op.ref(0))
    if axis is None or axis >= op.ref(0).rank - _MIXING_AXES.get(op.kind, op.ref(0).rank):
        return False

    def suits(ref: View) -> bool:
        if ref.value is SELF or ref.value in growing:
            return _walks(ref, _width(value if ref.value is SELF else ref.value))
        return ref.value.domain <= Domain.SENTENCE and _steps_axis(ref) == axis

    return all(map(suits, filter(None, op.refs)))


def _growing(values: Iterable[Value], appending: set[Value]) -> set[Value]:
    growing = set(appending)
    for value in values:
        if value.ops and _width(value) > 0 and all(_by_slab(op, value, growing) for op in value.ops):
            growing.add(value)
    return growing


def _returned(graph: Graph, growing: set[Value], appending: set[Value]) -> set[Value]:
    """Those of the appending values that find in the state the very numbers that they appended."""
    labels: dict[Value, NDArray[Any]] = {}  # For each number in a slab: equal where one copies another.
    used = 0
    for value in filter(growing.__contains__, graph.values()):
        labels[value] = used + np.arange(_width(value))
        used += _width(value)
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
    return _steps_axis(lines) == across and _walks(lines, _width(lines.value))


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
        step = _one_step(ref)
        if ref.value is SELF or ref.value in self._newest:
            return step.of(self._newest.get(ref.value, SELF))
        return step.moved(step.shape, step.strides, T * ref.strides[ref.shape.index(T + 1)])

    def _newest_slab(self, value: Value, appends: bool) -> Value:
        if appends:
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

    def _shortcut(self, ref: View | None) -> View | None:
        """What reads only the newest slab needs none of the others."""
        if ref is None or ref.value not in self._newest:
            return ref
        offset = ref.offset - T * _width(ref.value)
        sizes = (offset, *ref.shape, *ref.strides)
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            return ref
        return replace(ref, value=self._newest[ref.value], offset=offset)

    def __call__(self, old: Value, value: Value) -> Value:
        if not value.ops:
            return value
        ops = [replace(op, refs=tuple(map(self._shortcut, op.refs))) for op in value.ops]
        if value.domain == Domain.ROW and _reads_history(old.ops[0], self._growing):
            lines = ops[0].ref(2)
            in_slab = replace(lines, value=self._history(lines.value), strides=_one_step(lines).strides)
            ops[0] = replace(ops[0], refs=(*ops[0].refs[:2], in_slab))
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
            return _without_idle_states(graph.rewritten(_Rewrite(growing, appending)))
        appending = returned
