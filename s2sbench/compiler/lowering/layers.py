"""Products, norms, attention, convolutions and recurrent layers."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from s2sbench.compiler.causality import is_causal
from s2sbench.compiler.elements import along, apply, fold
from s2sbench.compiler.graph import UnsupportedError, View
from s2sbench.compiler.indexing import concatenate, pad, stack, unbind, windows
from s2sbench.compiler.lowering.arithmetic import add, div, le, lt, mul, sqrt, sub, where
from s2sbench.compiler.lowering.rules import formula, lowers
from s2sbench.compiler.merging import Result
from s2sbench.compiler.products import added, contract, linear, matmul
from s2sbench.compiler.recurrence import recur
from s2sbench.compiler.sizes import Size, at, product
from s2sbench.compiler.views import arange, broadcast, flip, insert_axis, move_axis, narrow, reshape, select

formula("baddbmm addmm", lambda y, a, b, beta, alpha: add(mul(y, beta) if beta else 0, matmul(a, b, alpha)))


@lowers("linear")
def _linear(_: Result, x: View, weights: View, bias: View | None) -> View:
    if weights.rank == 2:
        return linear(x, weights, bias and broadcast(bias, weights.shape[:1]))
    return add(contract(x, weights), bias or 0)


@lowers("matmul mm bmm mv dot")
def _matmul(out: Result, a: View, b: View) -> View:
    a, b = a if a.rank > 1 else insert_axis(a, 0), b if b.rank > 1 else insert_axis(b, 1)
    return reshape(matmul(a, b), out.shape)


@lowers("bilinear")
def _bilinear(_: Result, a: View, b: View, weights: View, bias: View | None) -> View:
    by_b = contract(insert_axis(insert_axis(b, -2), -2), weights)
    return add(contract(insert_axis(a, -2), by_b), bias or 0)


@lowers("glu")
def _glu(out: Result, x: View, axis: int) -> View:
    half = out.shape[axis]
    return mul(narrow(x, axis, 0, half), apply("sigmoid", narrow(x, axis, half, half)))


def _normalise(function: str, x: View, shape: Sequence[Size], epsilon: float, *more: View | None) -> View:
    rows = reshape(x, [*x.shape[: -len(shape)], product(shape)])
    flat = [other and reshape(other, rows.shape[-1:]) for other in more]
    return reshape(along(function, rows, -1, *flat, epsilon=epsilon), x.shape)


_EPSILON = float(np.finfo(np.float32).eps)
formula("layer_norm", lambda x, shape, gain, bias, eps: _normalise("layer_norm", x, shape, eps, gain, bias))
formula("rms_norm", lambda x, shape, gain, eps: _normalise("rms_norm", x, shape, eps or _EPSILON, gain))


@lowers("group_norm")
def _group_norm(_: Result, x: View, groups: int, gain: View | None, bias: View | None, *more: Any) -> View:
    rows = reshape(x, [x.shape[0], groups, at(x.shape[1]) // groups * product(x.shape[2:])])
    y = move_axis(reshape(along("layer_norm", rows, -1, epsilon=more[0]), x.shape), 1, -1)
    return move_axis(add(mul(y, gain or 1), bias or 0), -1, 1)


@lowers("batch_norm")
def _batch_norm(_: Result, x: View, gain: Any, bias: Any, mean: View, variance: View, *more: Any) -> View:
    training, _, epsilon = more[:3]
    if training:
        raise UnsupportedError("normalises by the statistics of its batch")
    factor = div(gain or 1, sqrt(add(variance, epsilon)))
    return move_axis(add(mul(move_axis(x, 1, -1), factor), sub(bias or 0, mul(mean, factor))), -1, 1)


@lowers("scaled_dot_product_attention")
def _attention(out: Result, queries: View, keys: View, values: View, mask: View | None, *more: Any) -> View:
    dropout, causal, scale, grouped = more
    if dropout:
        raise UnsupportedError("applies dropout to its attention outside training")
    shape = (*out.shape[:-1], keys.shape[-2])
    if grouped:  # Several heads of queries share each head of keys and values.
        groups = (keys.shape[-3], at(queries.shape[-3]) // at(keys.shape[-3]))
        queries = reshape(queries, [*queries.shape[:-3], *groups, *queries.shape[-2:]])
        keys, values = insert_axis(keys, -3), insert_axis(values, -3)
    scale = at(keys.shape[-1]) ** -0.5 if scale is None else scale
    scores = matmul(queries, move_axis(keys, -1, -2), scale)
    last_two = (len(shape) - 2, len(shape) - 1)
    if mask and is_causal(broadcast(mask, shape), last_two, adds=mask.dtype != "bool"):
        causal, mask = True, None
    if causal:
        scores = where(le(arange(shape[-1]), insert_axis(arange(shape[-2]), 1)), scores, -math.inf)
    if mask is None:
        return reshape(matmul(along("softmax", scores, -1), values), out.shape)
    spread = reshape(broadcast(mask, shape), scores.shape)
    if mask.dtype == "bool":
        scores, attends = where(spread, scores, -math.inf), fold("max", spread, -1)
    else:
        scores, attends = add(scores, spread), lt(-math.inf, fold("max", spread, -1))
    weights = where(insert_axis(attends, -1), along("softmax", scores, -1), 0)  # As torch, not NaN.
    return reshape(matmul(weights, values), out.shape)


def _taps(
    x: View, size: int, stride: Sequence[int], edges: Sequence[int], dilation: int, filler: float
) -> list[View]:
    """What each place of a window sees, as [.., time, channels], of x [.., channels, time]."""
    if list(stride) != [1]:
        raise UnsupportedError("slides a window in strides of more than one")
    return windows(pad(move_axis(x, -1, -2), x.rank - 2, edges[0], edges[-1], filler), -2, size, dilation)


@lowers("conv1d")
def _convolve(_: Result, x: View, weights: View, bias: View | None, *more: Any) -> View:
    stride, edges, [dilation], groups = more
    outputs, inputs, size = map(at, weights.shape)
    if isinstance(edges, str):
        reach = dilation * (size - 1) if edges == "same" else 0
        edges = [reach // 2, reach - reach // 2]
    terms: list[View] = []
    for tap, own in zip(_taps(x, size, stride, edges, dilation, 0), unbind(weights, 2), strict=True):
        if groups == 1:
            terms.append(linear(tap, own, None if terms else bias))
        elif groups == outputs and inputs == 1:
            terms.append(mul(tap, select(own, 1, 0)))
        else:
            by_group = reshape(tap, [*tap.shape[:-1], groups, 1, inputs])
            y = contract(by_group, reshape(own, [groups, outputs // groups, inputs]))
            terms.append(reshape(y, [*tap.shape[:-1], outputs]))
    return move_axis(add(added(terms), bias if bias and groups > 1 else 0), -1, -2)


@lowers("max_pool1d")
def _max_pool(_: Result, x: View, size: list[int], stride: list[int], *more: Any) -> View:
    taps = _taps(x, size[0], stride or size, more[0], more[1][0], -math.inf)
    return move_axis(reduce(partial(apply, "max"), taps), -1, -2)


@lowers("avg_pool1d")
def _average_pool(
    _: Result, x: View, size: list[int], stride: list[int], edges: list[int], *more: bool
) -> View:
    def summed(y: View) -> View:
        return added(_taps(y, size[0], stride or size, edges, 1, 0))

    counts_padding = more[1]
    count = size[0] if counts_padding else summed(broadcast(1, [1, x.shape[-1]]))
    return move_axis(div(summed(x), count), -1, -2)


def _one_row(x: View, axis: int) -> View:
    if x.shape[axis] != 1:
        raise UnsupportedError("runs a recurrent layer over several sequences for one sentence")
    return select(x, axis, 0)


def _layers(cell: str, x: View, first: Any, weights: list[View], *options: Any) -> list[View]:
    """Outputs [time, width], then each part of the last state, for x [time, inputs]."""
    biased, layers, _, _, both_ways = options
    first, count, ways = first if isinstance(first, list) else [first], 4 if biased else 2, 1 + both_ways
    if len(weights) != count * layers * ways:
        raise UnsupportedError("uses an LSTM with a proj_size")
    last = []
    for layer in range(layers):
        outputs = []
        for i in range(layer * ways, (layer + 1) * ways):
            turn = (lambda y: flip(y, 0)) if i % ways else (lambda y: y)
            own = [*weights[i * count : (i + 1) * count], None, None][:4]
            y, state = recur(cell, turn(x), [_one_row(select(part, 0, i), 0) for part in first], own)
            outputs.append(turn(y))
            last.append(state)
        x = concatenate(outputs, 1)
    return [x, *(insert_axis(stack(parts, 0), 1) for parts in zip(*last, strict=True))]


def _recurrent(name: str, cell: str) -> None:
    @lowers(f"{name}.input")
    def padded(_: Any, x: View, first: Any, weights: list[View], *options: Any) -> list[View]:
        rows = 0 if options[-1] else 1
        outputs, *last = _layers(cell, _one_row(x, rows), first, weights, *options[:-1])
        return [insert_axis(outputs, rows), *last]

    @lowers(f"{name}.data")
    def packed(_: Any, x: View, __: View, *rest: Any) -> list[View]:
        return _layers(cell, x, *rest)

    @lowers(f"{name}_cell")
    def single(_: Any, x: View, first: Any, *weights: View | None) -> list[View]:
        state = [_one_row(part, 0) for part in (first if isinstance(first, list) else [first])]
        return [insert_axis(part, 0) for part in recur(cell, x, state, weights)[1]]


_recurrent("lstm", "lstm")
_recurrent("gru", "gru")
_recurrent("rnn_tanh", "rnn")
_recurrent("rnn_relu", "relu")


# One sentence at its true length is the same packed or padded.


@lowers("_pack_padded_sequence")
def _pack(out: list[Result], x: View, _: View, batch_first: bool) -> list[View]:
    return [_one_row(x, 0 if batch_first else 1), broadcast(1, out[1].shape)]


@lowers("_pad_packed_sequence")
def _unpack(out: list[Result], x: View, _: View, batch_first: bool, *__: Any) -> list[View]:
    return [insert_axis(x, 0 if batch_first else 1), broadcast(x.shape[0], out[1].shape)]
