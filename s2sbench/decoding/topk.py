"""The output head on a device: log-softmax and top-k."""

from importlib import util

import torch
from torch import Tensor

from s2sbench.data.vocabulary import BOS, EOS, PAD

_HAS_TRITON = util.find_spec("triton") is not None


def top_k_in_torch(logits: Tensor, k: int, allow_eos: bool) -> tuple[Tensor, Tensor]:
    """Each row's best tokens and their log-probabilities; the lower id wins a tie."""
    logp = logits.log_softmax(1)
    for token in (PAD, BOS) if allow_eos else (PAD, BOS, EOS):
        logp[:, token].fill_(-torch.inf)
    # topk leaves ties in any order, so it ranks integers: the value's bits, then the id.
    ids = torch.arange(logp.size(1), device=logp.device)
    keys = (logp.abs().view(torch.int32).long() << 32) | ids
    tokens = keys.topk(k, largest=False).indices
    return tokens, logp.gather(1, tokens)


def top_k(logits: Tensor, k: int, allow_eos: bool) -> tuple[Tensor, Tensor]:
    if logits.is_cuda and _HAS_TRITON:
        from s2sbench.decoding.topk_kernel import top_k_in_triton

        return top_k_in_triton(logits, k, allow_eos)
    return top_k_in_torch(logits, k, allow_eos)
