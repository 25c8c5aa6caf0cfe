"""Writes a graph as the words that csrc/engine/program.cpp reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from s2sbench.compiler.graph import NUMBERS, SELF, Domain, Graph, Op, UnsupportedError, Value, View
from s2sbench.compiler.sizes import TERMS, Size, product, terms
from s2sbench.compiler.views import insert_axis, runs
from s2sbench.store.programs import VERSION

# In the order of the engine's enums.
_STORAGES = ("array", "input", "state", "computed", "pointer", "history")
_MAPS = (
    *("copy", "relu", "tanh", "sigmoid", "gelu", "erf", "exp", "log", "sqrt", "sin", "cos", "abs", "floor"),
    *("trunc", "round", "add", "sub", "mul", "div", "max", "min", "pow", "eq", "lt", "le", "where"),
)
_ALONG = ("sum", "max", "softmax", "log_softmax", "layer_norm", "rms_norm", "cumsum", "logcumsumexp")
#: Each kind's functions, how many of its last axes have a meaning of their own, and its least rank.
_KINDS: dict[str, tuple[Sequence[str], int, int]] = {
    "map": (_MAPS, 0, 2),
    "along": (_ALONG, 1, 2),
    "count": ([""], 0, 0),
    "gather": ([""], 1, 2),
    "scatter": (_MAPS, 1, 1),
    "point": ([""], 1, 2),
    "remember": ([""], 0, 2),
    "dots": ([""], 2, 3),
    "blend": ([""], 2, 3),
    "linear": (_MAPS, 2, 2),
    "recurrent": (("lstm", "gru", "rnn", "relu"), 5, 5),
}
_MOST_AXES = 6


def _compact(op: Op) -> Op:
    """With as few axes as the engine takes."""
    _, inner, least = _KINDS[op.kind]
    refs = [ref for ref in op.refs if ref]
    cut = refs[0].rank - inner
    outer = runs([ref.moved(ref.shape[:cut], ref.strides[:cut]) for ref in refs])
    refs = [
        a.moved(a.shape + b.shape[cut:], a.strides + b.strides[cut:])
        for a, b in zip(outer, refs, strict=True)
    ]
    while refs[0].rank < least:
        refs = [insert_axis(ref, 0) for ref in refs]
    if refs[0].rank > _MOST_AXES:
        raise UnsupportedError(f"has a tensor of more than {_MOST_AXES} axes")
    remaining = iter(refs)
    return replace(op, refs=tuple(ref and next(remaining) for ref in op.refs))


def _points(value: Value) -> bool:
    """Whether it is one row of a constant table, which need not be copied."""
    if [op.kind for op in value.ops] != ["gather"] or value.domain == Domain.CONSTANT:
        return False
    op = _compact(value.ops[0])
    table, index = op.ref(1), op.ref(2)
    return (
        table.domain == Domain.CONSTANT
        and table.rank == 2
        and table.strides[0] == 1
        and not any(index.strides)
    )


def _stage(value: Value) -> int:
    return (value.domain > Domain.CONSTANT) + (value.domain >= Domain.STEP)


def _size(size: Size) -> list[int]:
    own = terms(size)
    if own.keys() - set(TERMS) or any(abs(coefficient) >> 31 for coefficient in own.values()):
        raise UnsupportedError("has a tensor that is too large, or grows with the cube of the lengths")
    return [own.get(powers, 0) for powers in TERMS]


def _listed(items: Sequence[list[int]]) -> list[int]:
    return [len(items), *(word for item in items for word in item)]


def assemble(graph: Graph, source_vocabulary: int) -> tuple[NDArray[np.int32], list[Any]]:
    """The program's words, and each of its arrays: a weight's name, or the numbers."""
    values = graph.values()
    numbers = {value: i for i, value in enumerate(values)} | {NUMBERS: -1}
    storages = {value: "pointer" if _points(value) else value.storage for value in values}

    def operation(op: Op, value: Value) -> list[int]:
        op = _compact(replace(op, kind="point") if storages[value] == "pointer" else op)
        shape, refs = op.ref(0).shape, []
        for ref in op.refs:
            sizes = (ref.offset, *ref.strides) if ref else (0,) * (1 + len(shape))
            number = numbers[value if ref.value is SELF else ref.value] if ref else -1
            refs.append([number, *(word for size in sizes for word in _size(size))])
        kind = [list(_KINDS).index(op.kind), _KINDS[op.kind][0].index(op.function)]
        return [
            *kind,
            int(np.float32(op.scalar).view(np.int32)),
            *_listed(list(map(_size, shape))),
            *_listed(refs),
        ]

    def piece(view: View | None) -> list[int]:
        if view is None or product(view.shape) == 0:
            return [-1 if view is None else 0, *_size(0), *_size(0)]
        return [numbers[view.value], *_size(view.offset), *_size(product(view.shape))]

    views = [*graph.ends(), *(ref for value in values for op in value.ops for ref in op.refs if ref)]
    words = [VERSION, source_vocabulary]
    words += _listed([[_STORAGES.index(storages[v]), v.domain, *_size(v.size)] for v in values])
    words += _listed([operation(op, value) for value in sorted(values, key=_stage) for op in value.ops])
    words += _listed([[numbers[own.state], *piece(own.first), *piece(own.next)] for own in graph.carries])
    words += _listed(sorted(map(_size, graph.limits.union(*(view.limits for view in views)))))
    words += [word for result in graph.results for word in piece(result)]
    return np.array(words, np.int32), [value.array for value in values if value.storage == "array"]
