"""What the eager and torchscript backends do on any device: batching and padding."""

import sys
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s2sbench import _core
from s2sbench.data.batches import Indices, Sentences
from s2sbench.data.vocabulary import BOS
from s2sbench.decoding.backend import Backend, Found, Ids, Scores, Sources, turn_for
from s2sbench.errors import UsageError
from s2sbench.store.models import ModelConfig

_MOST_LOGITS = 1 << 27  # Of a batch's projected contexts.
TORCH_SETTINGS = threading.RLock()  # They are the process's, so calls that change them take turns.

Decoding = TypeVar("Decoding", bound=_core.Decoding)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    with TORCH_SETTINGS:
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def take_rows(tensors: Sequence[Tensor], rows: Tensor) -> list[Tensor]:
    return [tensor.index_select(0, rows) for tensor in tensors]


class TorchBackend(Backend):
    """Batching, for modules shaped like Seq2Seq. Subclasses decode the batches."""

    largest_batch = sys.maxsize

    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], threads: int
    ) -> None:
        super().__init__(threads)
        self.name, self.modules, self.configs = name, modules, configs
        # Exports of the first release have neither `copies` nor `encode`.
        self.copiers = [
            m for m, module in enumerate(modules) if hasattr(module, "copies") and module.copies()
        ]
        self.turn = turn_for(part for c in configs for part in (c.variant.encoder, c.variant.decoder))

    @abstractmethod
    def decode(
        self,
        sources: Sources,
        batches: list[list[int]],
        precision: str,
        start: Callable[[list[int]], Decoding],
    ) -> Iterator[tuple[list[int], Decoding]]:
        """Each batch's sentences and finished decoding, in any order."""

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        with torch_threads(threads), torch.no_grad():
            yield

    def padded(self, member: int, sources: Sequence[Ids]) -> tuple[Indices, Indices]:
        """The ids [B, S], and their lengths."""
        try:
            ids, lengths = Sentences(sources).padded()
        except OverflowError as error:
            raise UsageError("a source id is outside the vocabulary.") from error
        if ids.min() < 0 or ids.max() >= len(self.configs[member].source):
            raise UsageError(f"a source id is outside the vocabulary of {len(self.configs[member].source)}.")
        if ids.shape[1] > _core.MAX_LENGTH:
            raise UsageError(f"a source is longer than {_core.MAX_LENGTH} tokens.")
        return ids, lengths

    def pad(self, member: int, sources: Sequence[Ids]) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in self.padded(member, sources)]

    def _batches(self, sources: Sources, size: int) -> list[list[int]]:
        """Of sentences of similar length, the longest first."""
        if size < 1:
            raise UsageError("batch_size must be at least 1.")
        size = min(size, self.largest_batch, max(1, _MOST_LOGITS // len(self.configs[0].target)))
        order = sorted(range(len(sources[0])), key=list(map(len, sources[0])).__getitem__, reverse=True)
        return [order[first : first + size] for first in range(0, len(order), size)]

    def search(
        self, sources: Sources, options: _core.SearchOptions, batch_size: int, precision: str
    ) -> Found:
        found: dict[int, list[_core.Hypothesis]] = {}
        batches = self._batches(sources, batch_size)
        for rows, search in self.decode(
            sources, batches, precision, lambda rows: _core.BeamSearch(options.only(rows), len(rows))
        ):
            found.update(zip(rows, search.found(), strict=True))
        return [found[i] for i in range(len(found))]

    def score(
        self, sources: Sources, targets: Sequence[Sequence[Ids]], batch_size: int, precision: str
    ) -> Scores:
        if any(len(target) > _core.MAX_LENGTH for group in targets for target in group):
            raise UsageError(f"a target is longer than {_core.MAX_LENGTH} tokens.")
        scores: dict[int, list[list[float]]] = {}
        batches = self._batches(sources, batch_size)
        for rows, forcing in self.decode(
            sources, batches, precision, lambda rows: _core.TeacherForcing([targets[i] for i in rows])
        ):
            scores.update(zip(rows, forcing.scores(), strict=True))
        return [scores[i] for i in range(len(scores))]

    def encode(self, sources: Sources) -> NDArray[Any]:
        vectors = np.empty((len(sources[0]), self.configs[0].settings.hidden), np.float32)
        encode = getattr(self.modules[0], "encode", self.modules[0].encoder)
        with self.running(self.threads), self.turn:
            for rows in self._batches(sources, 256):
                state = encode(*self.pad(0, [sources[0][i] for i in rows])).state
                vectors[rows] = state[0][:, -1].cpu().numpy()
        return vectors

    def attention(self, member: int, source: Ids, output: Ids) -> NDArray[Any]:
        tokens = torch.tensor([[BOS, *output[:-1]]], device=self.device)
        with self.running(self.threads), self.turn:
            return self.modules[member].attention(*self.pad(member, [source]), tokens)[0].cpu().numpy()
