"""A loss against its contract."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from s2sbench.checks.finding import Finding, attempt, expect
from s2sbench.plugins.contract import Loss
from s2sbench.plugins.plugin import Plugin

_TOKENS = 64


def _batch(tokens: int, vocabulary: int) -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    return torch.randn(tokens, vocabulary), torch.randint(1, vocabulary, (tokens,))


def _shapes(loss: Loss, vocabulary: int) -> None:
    value = loss(*_batch(_TOKENS, vocabulary), 0.5)
    expect(
        isinstance(value, Tensor) and value.dim() == 0, "it must return one number, as a tensor of shape []"
    )


def _gradients(loss: Loss, vocabulary: int) -> None:
    for tokens, progress in itertools.product((_TOKENS, 1), (0.0, 0.5, 1.0)):
        logits, labels = _batch(tokens, vocabulary)
        with torch.enable_grad():
            value = loss(logits.requires_grad_().clone(), labels, progress)
        expect(value.requires_grad, "autograd does not lead from it to the logits: an item() or detach()?")
        (gradient,) = torch.autograd.grad(value, logits)
        expect(
            value.isfinite() and gradient.isfinite().all(),
            f"it or its gradient is not finite, with N = {tokens} and progress {progress}",
        )


def _mean(loss: Loss, vocabulary: int) -> None:
    """Loosely, since a loss may draw random numbers."""
    logits, labels = _batch(_TOKENS, vocabulary)
    fourfold, once = loss(logits.repeat(4, 1), labels.repeat(4), 0.5), loss(logits, labels, 0.5)
    expect(
        abs(fourfold - once) <= abs(fourfold - 4 * once),
        "it grows with the number of tokens: return their mean, not their sum",
    )


def findings(plugin: Plugin, vocabulary: int) -> Iterator[Finding]:
    for name, check in (("shapes", _shapes), ("gradients", _gradients), ("mean over tokens", _mean)):
        yield (found := attempt(plugin, name, partial(check, plugin.bound(), vocabulary)))
        if found.problem:  # The other checks would only echo it.
            return
