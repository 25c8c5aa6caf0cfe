"""The output head on a device: log-softmax, then top-k or a draw."""

from collections.abc import Callable, Sequence
from importlib import util

import torch
from torch import Tensor

from s2sbench import _core
from s2sbench.data.vocabulary import BOS, EOS, PAD
from s2sbench.errors import first_line

Kernel = Callable[[Tensor, int, bool], tuple[Tensor, Tensor]]


def allowed_logp(logits: Tensor, allow_eos: bool, banned: Sequence[Sequence[int]] = ()) -> Tensor:
    logp = logits.log_softmax(1)
    if places := [(row, token) for row, tokens in enumerate(banned) for token in tokens]:
        logp[torch.tensor(places, device=logp.device).unbind(1)] = -torch.inf
    for token in (PAD, BOS) if allow_eos else (PAD, BOS, EOS):
        logp[:, token].fill_(-torch.inf)
    return logp


def best_of(logp: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's best tokens and their log-probabilities; the lower id wins a tie."""
    # topk leaves ties in any order, so it ranks integers: the value's bits, then the id.
    ids = torch.arange(logp.size(1), device=logp.device)
    keys = (logp.abs().view(torch.int32).long() << 32) | ids
    tokens = keys.topk(k, largest=False).indices
    return tokens, logp.gather(1, tokens)


def top_k_in_torch(logits: Tensor, k: int, allow_eos: bool) -> tuple[Tensor, Tensor]:
    return best_of(allowed_logp(logits, allow_eos), k)


def draw(logp: Tensor, sampling: _core.Sampling, uniforms: Sequence[float]) -> tuple[Tensor, Tensor]:
    """A token for each row, and its log-probability, as csrc/search/sampling.hpp defines them."""
    top = logp.amax(1, keepdim=True).clamp(min=torch.finfo(logp.dtype).min)
    weights = ((logp - top).double() / sampling.temperature).exp()
    if sampling.top_k or sampling.top_p < 1:
        order = logp.argsort(dim=1, descending=True, stable=True)[:, : sampling.top_k or None]
        ranked = weights.gather(1, order)
        kept = ranked.cumsum(1) - ranked < sampling.top_p * ranked.sum(1, keepdim=True)
        weights = torch.zeros_like(weights).scatter(1, order, ranked * kept)
    cumulative = weights.cumsum(1)
    points = cumulative.new_tensor(uniforms)[:, None] * cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, points, right=True).clamp(max=logp.size(1) - 1)
    return tokens, logp.gather(1, tokens)


def force(tokens: Tensor, logp: Tensor, logits: Tensor, forced: Tensor) -> tuple[Tensor, Tensor]:
    """Where a row's forced token is not negative, it becomes that row's only candidate."""
    free, forced = forced[:, None] < 0, forced[:, None].clamp(min=0)
    alone = torch.full_like(logp, -torch.inf)
    alone[:, :1] = logits.log_softmax(1).gather(1, forced)
    return torch.where(free, tokens, forced), torch.where(free, logp, alone)


def _top_k_in_triton(logits: Tensor, k: int, allow_eos: bool) -> tuple[Tensor, Tensor]:
    """Triton is imported only here, where its failure is survived."""
    from s2sbench.decoding.topk_kernel import top_k_in_triton

    return top_k_in_triton(logits, k, allow_eos)


def kernel_for(device: torch.device) -> Kernel | None:
    return _top_k_in_triton if device.type == "cuda" and util.find_spec("triton") else None


def _is_top_k(tokens: Tensor, logp: Tensor, logits: Tensor, k: int, allow_eos: bool) -> bool:
    """Tokens may swap where only rounding parts them."""
    _, expected = top_k_in_torch(logits, k, allow_eos)
    used = expected.isfinite()
    known = tokens.long().clamp(0, logits.size(1) - 1)  # On a GPU, a bad index would end the process.
    ids = torch.where(used, known, -1 - torch.arange(k, device=known.device))
    of_tokens = allowed_logp(logits, allow_eos).gather(1, known)
    return (
        torch.equal(known[used], tokens.long()[used])
        and bool(ids.sort(1).values.diff(dim=1).all())
        and torch.allclose(logp, expected, 1e-5, 1e-4)
        and torch.allclose(of_tokens[used], expected[used], 1e-6, 1e-6)
    )


class TopK:
    """`top_k_in_torch`, or a kernel once it has matched that on one model's logits."""

    def __init__(self, kernel: Kernel | None) -> None:
        self._kernel = kernel
        self._checked: set[tuple[int, bool]] = set()
        self.failure = ""

    def __call__(self, logits: Tensor, k: int, allow_eos: bool) -> tuple[Tensor, Tensor]:
        if self._kernel and not self.failure:
            try:
                found = self._kernel(logits, k, allow_eos)
                if (k, allow_eos) in self._checked or _is_top_k(*found, logits, k, allow_eos):
                    self._checked.add((k, allow_eos))
                    return found
                self.failure = "its results differed from torch's"
            except Exception as error:  # Triton needs a C compiler, Python's headers and a recent card.
                self.failure = first_line(error)
        return top_k_in_torch(logits, k, allow_eos)
