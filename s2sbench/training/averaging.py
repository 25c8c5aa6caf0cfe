"""A running average of the weights, to validate and store: it has less of the last steps' noise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

_EVERY = 4  # Steps between updates.


class Average:
    def __init__(self, parameters: Sequence[Tensor], share: float) -> None:
        """It looks back over about `share` of the steps so far; with 0 it does nothing."""
        self._share = share
        self._parameters = list(parameters) if share else []  # Not detached: a module may move their storage.
        self.values = [parameter.detach().clone() for parameter in self._parameters]

    @torch.no_grad()
    def update(self, step: int, last_of_epoch: bool) -> None:
        if step % _EVERY == 0 or last_of_epoch:
            for value, parameter in zip(self.values, self._parameters, strict=True):
                value.lerp_(parameter, min(1.0, _EVERY / (self._share * step)))

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for value, parameter in zip(self.values, self._parameters, strict=True):
            kept = parameter.clone()
            parameter.copy_(value)
            value.copy_(kept)
