"""The eager and torchscript backends: torch runs the recurrence, C++ the output head and the search."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s2sbench import _core, machine
from s2sbench.data.batches import Sentences
from s2sbench.decoding.backend import Backend, Found, Ids, Sources
from s2sbench.decoding.slots import Slots
from s2sbench.errors import UsageError
from s2sbench.store.models import ModelConfig

_MOST_LOGITS = 1 << 27  # Of a batch's projected contexts.
_TORCH_SETTINGS = threading.RLock()  # They are the process's, so calls that change them take turns.

Walk = TypeVar("Walk", bound=_core.Walk)


class TorchBackend(Backend):
    """Batching, for modules shaped like Seq2Seq. Subclasses take a batch through a walk."""

    most_lanes = 1

    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], threads: int
    ) -> None:
        super().__init__(threads)
        self.name, self.modules, self.configs = name, modules, configs

    def drive(self, walk: _core.Walk, sources: Sources, exact: bool, threads: int) -> None:
        raise NotImplementedError

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        with _TORCH_SETTINGS, torch.no_grad():
            before = torch.get_num_threads()
            torch.set_num_threads(threads)
            try:
                yield
            finally:
                torch.set_num_threads(before)

    def pad(self, member: int, sources: Sequence[Ids], width: int = 1) -> list[Tensor]:
        try:
            ids, lengths = Sentences(sources).padded(width=width)
        except OverflowError as error:
            raise UsageError("a source id is outside the vocabulary.") from error
        if ids.min() < 0 or ids.max() >= len(self.configs[member].source):
            raise UsageError(f"a source id is outside the vocabulary of {len(self.configs[member].source)}.")
        if ids.shape[1] > _core.MAX_LENGTH:
            raise UsageError(f"a source is longer than {_core.MAX_LENGTH} tokens.")
        return [torch.from_numpy(array).to(self.device) for array in (ids, lengths)]

    def _batches(self, sources: Sources, size: int) -> list[list[int]]:
        """Of sentences of similar length, the longest first."""
        if size < 1:
            raise UsageError("batch_size must be at least 1.")
        size = min(size, max(1, _MOST_LOGITS // len(self.configs[0].target)))
        order = sorted(range(len(sources[0])), key=lambda i: -len(sources[0][i]))
        return [order[first : first + size] for first in range(0, len(order), size)]

    def _walk(
        self, sources: Sources, batch_size: int, exact: bool, start: Callable[[list[int]], Walk]
    ) -> Iterator[tuple[list[int], Walk]]:
        """Each batch's sentences and finished walk. Batches go side by side where there are several:
        within one, torch's idle threads would spin on the cores that the output head needs."""
        batches = self._batches(sources, batch_size)
        lanes = max(1, min(self.threads, len(batches), self.most_lanes))
        threads = self.threads // lanes

        def finish(rows: list[int]) -> tuple[list[int], Walk]:
            self.drive(walk := start(rows), [[member[i] for i in rows] for member in sources], exact, threads)
            return rows, walk

        with self.running(threads), ThreadPoolExecutor(lanes) as pool:
            yield from (pool.map if lanes > 1 else map)(finish, batches)

    def search(self, sources: Sources, options: _core.SearchOptions, batch_size: int, exact: bool) -> Found:
        found: dict[int, list[_core.Hypothesis]] = {}
        doubtful, low = [], []
        for rows, search in self._walk(
            sources, batch_size, exact, lambda rows: _core.Search(options, len(rows))
        ):
            hypotheses, to_search, to_score = search.found()
            found.update(zip(rows, hypotheses, strict=True))
            doubtful += [rows[i] for i in to_search]
            low += [rows[i] for i in to_score]
        return [found[i] for i in range(len(found))], doubtful, low

    def score(
        self, sources: Sources, targets: Sequence[Sequence[Ids]], batch_size: int, exact: bool
    ) -> list[list[float]]:
        if any(len(target) > _core.MAX_LENGTH for group in targets for target in group):
            raise UsageError(f"a target is longer than {_core.MAX_LENGTH} tokens.")
        scores: dict[int, list[float]] = {}
        for rows, forcing in self._walk(
            sources, batch_size, exact, lambda rows: _core.Forcing([targets[i] for i in rows])
        ):
            scores.update(zip(rows, forcing.scores(), strict=True))
        return [scores[i] for i in range(len(scores))]

    def encode(self, sources: Sources) -> NDArray[Any]:
        vectors = np.empty((len(sources[0]), self.configs[0].settings.hidden), np.float32)
        with self.running(self.threads):
            for rows in self._batches(sources, 256):
                state, _, _ = self.modules[0].encoder(*self.pad(0, [sources[0][i] for i in rows]))
                vectors[rows] = state[0][:, -1].cpu().numpy()
        return vectors


class _Recurrence:
    """One member's state during a batch."""

    def __init__(self, module: Any, source: Tensor, lengths: Tensor) -> None:
        self.decoder = module.decoder
        self.state, self.by_sentence = module.start(source, lengths)
        self.constants = self.by_sentence
        self.context = module.context(self.state, self.constants).numpy()

    def step(self, parents: Tensor, tokens: Tensor, owners: Tensor | None) -> Tensor:
        if owners is not None:
            self.constants = [constant.index_select(0, owners) for constant in self.by_sentence]
        state = [part.index_select(0, parents) for part in self.state]
        features, self.state = self.decoder(tokens, state, self.constants)
        return features[:, 0]


class CpuBackend(TorchBackend):
    most_lanes = 4  # More would queue for the GIL.

    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], precision: str, threads: int
    ) -> None:
        super().__init__(name, modules, configs, threads)
        self._outputs = tuple(self._pack(member, precision) for member in range(len(modules)))

    def _pack(self, member: int, precision: str) -> _core.Projection:
        fc, isa = self.modules[member].decoder.fc, machine.instruction_set()
        if not hasattr(fc, "weight"):
            return _core.Projection.identity(isa, len(self.configs[member].target))
        with self.running(self.threads):
            width = _Recurrence(self.modules[member], *self.pad(member, [[1]])).context.shape[1]
        bias = None if fc.bias is None else fc.bias.detach().numpy()
        return _core.Projection(isa, precision, fc.weight.detach().numpy(), bias, width)

    @torch.inference_mode()
    def drive(self, walk: _core.Walk, sources: Sources, exact: bool, threads: int) -> None:
        members = [_Recurrence(module, *self.pad(m, sources[m])) for m, module in enumerate(self.modules)]
        slots, workspace = Slots(len(sources[0])), self.borrow(threads)
        try:
            workspace.bind(self._outputs, [member.context for member in members], exact)
            while len(walk):
                parents, tokens, moved = slots.advance(walk.sentences, walk.parents, walk.tokens)
                owners = torch.from_numpy(slots.owners) if moved else None
                inputs = torch.from_numpy(parents), torch.from_numpy(tokens[:, None]), owners
                features = [member.step(*inputs).numpy() for member in members]
                if len(slots.live) < len(slots.owners):
                    features = [rows[slots.live] for rows in features]
                walk.advance(*workspace.answer(walk, features))
        finally:
            self.give_back(workspace, threads)
