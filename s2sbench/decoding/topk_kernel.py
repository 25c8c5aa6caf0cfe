"""Log-softmax and top-k in one Triton kernel, for any vocabulary and any k."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def kernel(  # type: ignore[no-untyped-def]
    logits, tokens, logp, stride, k, first_allowed, vocabulary: tl.constexpr, block: tl.constexpr
):
    """One program a row. Each of the k passes finds the best (value, id) after the one before."""
    row = tl.program_id(0).to(tl.int64)
    logits += row * stride
    lanes = tl.arange(0, block)
    never = -float("inf")

    top = tl.full([block], -1e37, tl.float32)
    total = tl.zeros([block], tl.float32)
    for first in range(0, vocabulary, block):
        x = tl.load(logits + first + lanes, first + lanes < vocabulary, never)
        higher = tl.maximum(top, x)
        total = total * tl.exp(top - higher) + tl.exp(x - higher)
        top = higher
    largest = tl.max(top, 0)
    log_sum = tl.log(tl.sum(total * tl.exp(top - largest), 0))

    last_value = tl.full([], float("inf"), tl.float32)
    last_id = tl.full([], -1, tl.int32)
    place = 0
    while place < k:
        best = tl.full([block], never, tl.float32)
        best_id = tl.zeros([block], tl.int32)
        for first in range(0, vocabulary, block):
            ids = first + lanes
            x = tl.load(logits + ids, (ids < vocabulary) & ((ids == 1) | (ids >= first_allowed)), never)
            better = (x > best) & ((x < last_value) | ((x == last_value) & (ids > last_id)))
            best_id = tl.where(better, ids, best_id)
            best = tl.where(better, x, best)
        last_value = tl.max(best, 0)
        last_id = tl.min(tl.where(best == last_value, best_id, vocabulary), 0)
        tl.store(tokens + row * k + place, last_id)
        tl.store(logp + row * k + place, last_value - largest - log_sum)
        place += 1


def top_k_in_triton(logits: Tensor, k: int, allow_eos: bool) -> tuple[Tensor, Tensor]:
    logits = logits.contiguous()
    rows, vocabulary = logits.shape
    tokens = torch.empty(rows, k, dtype=torch.int32, device=logits.device)
    logp = torch.empty(rows, k, dtype=torch.float32, device=logits.device)
    block = min(4096, max(32, triton.next_power_of_2(vocabulary)))
    first_allowed = 3 if allow_eos else 4  # Besides UNK, which is 1.
    kernel[(rows,)](logits, tokens, logp, vocabulary, k, first_allowed, vocabulary, block, num_warps=8)
    return tokens, logp
