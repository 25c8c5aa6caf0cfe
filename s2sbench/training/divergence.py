"""Says why a step's gradients were not finite."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from s2sbench.data.batches import Indices
from s2sbench.training.gradients import Gradients

_BLOWN_UP = 50.0  # No sound model has a weight this large.


class DivergedError(ArithmeticError):
    pass


def _finite(value: Any) -> bool:
    """−∞ is how masks are written."""
    if isinstance(value, tuple | list):
        return all(map(_finite, value))
    return not (isinstance(value, Tensor) and value.is_floating_point()) or bool((value < torch.inf).all())


def _first_bad_module(gradients: Gradients, rows: Indices) -> str:
    """Runs the batch again, on this process alone. Inner modules finish first, so the first is the cause."""
    names = {module: name for name, module in gradients.model.named_modules()}
    bad: list[str] = []

    def watch(module: nn.Module, _: Any, result: Any) -> None:
        if module in names and not _finite(result):
            bad.append(names[module])

    with nn.modules.module.register_module_forward_hook(watch):
        Gradients.__call__(gradients, rows)
    return next(iter(bad), "")


def explain(gradients: Gradients, rows: Indices, step: int) -> DivergedError:
    """`step` counts from 1."""
    named = list(gradients.model.named_parameters())
    largest, name = max(
        (float(p.detach().abs().nan_to_num(torch.inf, torch.inf).max()), name)
        for name, p in named
        if p.numel()
    )
    if not math.isfinite(largest) or (step > 1 and largest > _BLOWN_UP):
        return DivergedError(
            f"training diverged at step {step}, where {name} reached {largest:.3g}; lower --learning-rate"
        )
    spoilt = [name for name, p in named if p.grad is not None and not p.grad.isfinite().all()]
    module = _first_bad_module(gradients, rows)
    cause = f"{module} gives NaN or ∞" if module else "a derivative is infinite, as that of sqrt or log at 0"
    return DivergedError(
        f"training diverged at step {step}, although the weights are sound: the gradient of "
        f"{spoilt[-1] if spoilt else 'the whole model'} is not finite, since {cause}"
    )
