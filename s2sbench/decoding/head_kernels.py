"""The output layer, log-softmax and top-k in two Triton kernels, for any vocabulary and any k.

The first notes each tile of logits' best value and log-sum-exp, so that the second reads only k tiles.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

_FEW_ROWS = 32
#: Rows and words in a tile, features in a turn, warps, and stages of loading.
_FOR_FEW, _FOR_MANY = (16, 64, 64, 4, 4), (64, 128, 32, 4, 3)


@triton.jit
def _may_come(ids, first_allowed):  # type: ignore[no-untyped-def]
    return (ids == 1) | (ids >= first_allowed)  # UNK is 1.


@triton.jit(do_not_specialize=["rows", "first_allowed"])
def _survey(  # type: ignore[no-untyped-def]
    x, weight, bias, logits, tops, sums, rows, first_allowed,
    width: tl.constexpr, vocabulary: tl.constexpr, stride: tl.constexpr, tiles: tl.constexpr,
    tile_rows: tl.constexpr, tile_words: tl.constexpr, turn: tl.constexpr,
):  # fmt: skip
    """One program a tile. With a weight it writes the logits, and without one it reads them."""
    never = -float("inf")
    tile = tl.program_id(0) % tiles
    row = (tl.program_id(0) // tiles * tile_rows + tl.arange(0, tile_rows)).to(tl.int64)
    down, ids = row[:, None], (tile * tile_words + tl.arange(0, tile_words))[None, :]
    if weight is None:
        values = tl.load(logits + down * stride + ids, (down < rows) & (ids < vocabulary), never)
    else:
        values = tl.zeros([tile_rows, tile_words], tl.float32)
        for first in range(0, width, turn):
            at = first + tl.arange(0, turn)
            a = tl.load(x + down * width + at[None, :], (down < rows) & (at[None, :] < width), 0.0)
            b = tl.load(
                weight + ids.to(tl.int64) * width + at[:, None],
                (ids < vocabulary) & (at[:, None] < width),
                0.0,
            )
            # Three products on the tensor cores, of each operand's high and low bits, are as exact as fp32.
            values = tl.dot(a, b, values, input_precision="tf32x3")
        if bias is not None:
            values += tl.load(bias + ids, ids < vocabulary)
        values = tl.where(ids < vocabulary, values, never)
        tl.store(logits + down * stride + ids, values, down < rows)
    top = tl.maximum(tl.max(values, 1), -1e37)
    tl.store(sums + row * tiles + tile, top + tl.log(tl.sum(tl.exp(values - top[:, None]), 1)), row < rows)
    best = tl.max(tl.where(_may_come(ids, first_allowed), values, never), 1)
    tl.store(tops + row * tiles + tile, best, row < rows)


@triton.jit(do_not_specialize=["k", "first_allowed"])
def _pick(  # type: ignore[no-untyped-def]
    logits, tops, sums, found, k, first_allowed,
    vocabulary: tl.constexpr, stride: tl.constexpr, tiles: tl.constexpr, tile_words: tl.constexpr,
    lanes: tl.constexpr,
):  # fmt: skip
    """One program a row. Each of k turns takes the best tile's best word, and notes that tile's next best."""
    never = -float("inf")
    row, each = tl.program_id(0).to(tl.int64), tl.arange(0, lanes)
    best = tl.load(tops + row * tiles + each, each < tiles, never)
    parts = tl.load(sums + row * tiles + each, each < tiles, never)
    largest = tl.max(parts, 0)
    log_sum = tl.log(tl.sum(tl.exp(parts - largest), 0))

    last_value = tl.full([], float("inf"), tl.float32)
    last_id = tl.full([], -1, tl.int32)
    place = 0
    while place < k:
        value = tl.max(best, 0)
        tile = tl.min(tl.where(best == value, each, tiles - 1), 0)
        ids = tile * tile_words + tl.arange(0, tile_words)
        values = tl.load(
            logits + row * stride + ids, (ids < vocabulary) & _may_come(ids, first_allowed), never
        )
        after = tl.where(value < last_value, -1, last_id)  # Equals come in the order of their ids.
        last_value, last_id = value, tl.min(tl.where((values == value) & (ids > after), ids, vocabulary), 0)
        left = (values < value) | ((values == value) & (ids > last_id))
        best = tl.where(each == tile, tl.max(tl.where(left, values, never), 0), best)
        tl.store(found + row * k + place, last_id.to(tl.float32))
        tl.store(found + (tl.num_programs(0) + row) * k + place, value - largest - log_sum)
        place += 1


def top_k_in_triton(x: Tensor, layer: Any, k: int, allow_eos: bool) -> Tensor:
    """A `head.Kernel`."""
    x, (rows, width) = x.contiguous(), x.shape
    weight, bias = (None, None) if layer is None else (layer.weight.contiguous(), layer.bias)
    vocabulary = width if weight is None else len(weight)
    tile_rows, tile_words, turn, warps, stages = _FOR_FEW if rows <= _FEW_ROWS else _FOR_MANY
    tiles = triton.cdiv(vocabulary, tile_words)
    logits = x if weight is None else x.new_empty(rows, tiles * tile_words)
    tops, sums, found = x.new_empty(rows, tiles), x.new_empty(rows, tiles), x.new_empty(2, rows, k)
    first_allowed, sizes = 3 if allow_eos else 4, (vocabulary, logits.size(1), tiles)
    _survey[(triton.cdiv(rows, tile_rows) * tiles,)](
        x, weight, bias, logits, tops, sums, rows, first_allowed,
        width, *sizes, tile_rows, tile_words, turn, num_warps=warps, num_stages=stages,
    )  # fmt: skip
    lanes = triton.next_power_of_2(tiles)
    _pick[(rows,)](logits, tops, sums, found, k, first_allowed, *sizes, tile_words, lanes, num_warps=1)
    return found
