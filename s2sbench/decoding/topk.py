"""From logits to the search's candidates, in torch: log-softmax, then top-k or a draw."""

from collections.abc import Sequence

import torch
from torch import Tensor

from s2sbench import _core
from s2sbench.data.vocabulary import BOS, EOS, PAD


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


def packed(tokens: Tensor, logp: Tensor) -> Tensor:
    """Candidates [2, rows, k], for one copy to the host. A float holds any id exactly."""
    return torch.stack([tokens.float(), logp])


def top_k_in_torch(logits: Tensor, k: int, allow_eos: bool) -> Tensor:
    return packed(*best_of(allowed_logp(logits, allow_eos), k))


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


def answer(decoding: _core.Decoding, logits: Tensor) -> Tensor:
    """The candidates for any question."""
    forced = decoding.forced
    if len(forced) and forced.min() >= 0:
        found = logits.new_zeros(len(logits), 1, dtype=torch.int64), logits.new_zeros(len(logits), 1)
    elif decoding.sampling:
        logp = allowed_logp(logits, decoding.allow_eos, decoding.banned)
        found = draw(logp, decoding.sampling, decoding.uniforms)
    else:
        logp = allowed_logp(logits, decoding.allow_eos, decoding.banned)
        found = best_of(logp, min(decoding.k, logits.size(1)))
    if len(forced) and forced.max() >= 0:
        found = force(*found, logits, torch.from_numpy(forced).to(logits.device))
    return packed(*found)
