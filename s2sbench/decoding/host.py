"""Decoding torch modules on the CPU: torch runs the recurrence, C++ the output head and the search."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from s2sbench import _core, machine
from s2sbench.decoding.backend import Sources
from s2sbench.decoding.slots import Slots
from s2sbench.decoding.stepping import Decoding, TorchBackend, take_rows
from s2sbench.store.models import ModelConfig


class _MemberState:
    """One member's state during a batch."""

    def __init__(self, module: Any, source: Tensor, lengths: Tensor) -> None:
        self.decoder = module.decoder
        self.state, self.by_sentence = module.start(source, lengths)
        self.constants = self.by_sentence
        self.context = module.context(self.state, self.constants).numpy()

    def step(self, parents: Tensor, tokens: Tensor, owners: Tensor | None) -> Tensor:
        if owners is not None:
            self.constants = take_rows(self.by_sentence, owners)
        features, self.state = self.decoder(tokens, take_rows(self.state, parents), self.constants)
        return features[:, 0]


class CpuBackend(TorchBackend):
    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], precision: str, threads: int
    ) -> None:
        super().__init__(name, modules, configs, threads)
        # More than 4 would queue for the GIL. Where plugins take turns, one lane steps while the other
        # is in the output head.
        self._most_lanes = 4 if isinstance(self.turn, nullcontext) else 2
        self._outputs = tuple(self._pack(member, precision) for member in range(len(modules)))

    def _pack(self, member: int, precision: str) -> _core.Projection:
        fc, isa = self.modules[member].decoder.fc, machine.instruction_set()
        if not hasattr(fc, "weight"):
            return _core.Projection.identity(isa, len(self.configs[member].target))
        with self.running(self.threads), self.turn:
            width = _MemberState(self.modules[member], *self.pad(member, [[1]])).context.shape[1]
        bias = None if fc.bias is None else fc.bias.detach().numpy()
        return _core.Projection(isa, precision, fc.weight.detach().numpy(), bias, width)

    def decode(
        self,
        sources: Sources,
        batches: list[list[int]],
        precision: str,
        start: Callable[[list[int]], Decoding],
    ) -> Iterator[tuple[list[int], Decoding]]:
        """Batches go side by side where there are several: within one, torch's idle threads would spin on
        the cores that the output head needs."""
        lanes = max(1, min(self.threads, len(batches), self._most_lanes))
        threads = self.threads // lanes

        def finish(rows: list[int]) -> tuple[list[int], Decoding]:
            own = [[member[i] for i in rows] for member in sources]
            self._drive(decoding := start(rows), own, precision, threads)
            return rows, decoding

        with self.running(threads), ThreadPoolExecutor(lanes) as pool:
            yield from (pool.map if lanes > 1 else map)(finish, batches)

    @torch.inference_mode()
    def _drive(self, decoding: _core.Decoding, sources: Sources, precision: str, threads: int) -> None:
        with self.turn:
            members = [
                _MemberState(module, *self.pad(m, sources[m])) for m, module in enumerate(self.modules)
            ]
        slots, workspace = Slots(len(sources[0])), self.borrow(threads)
        try:
            workspace.bind(self._outputs, [member.context for member in members], precision)
            while len(decoding):
                parents, tokens, moved = slots.advance(decoding.sentences, decoding.parents, decoding.tokens)
                owners = torch.from_numpy(slots.owners) if moved else None
                inputs = torch.from_numpy(parents), torch.from_numpy(tokens[:, None]), owners
                with self.turn:
                    features = [member.step(*inputs).numpy() for member in members]
                if len(slots.live) < len(slots.owners):
                    features = [rows[slots.live] for rows in features]
                decoding.advance(*workspace.answer(decoding, features))
        finally:
            self.give_back(workspace, threads)
