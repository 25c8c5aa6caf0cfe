"""Decoding on a GPU: torch's steps between turns of the C++ search, as graphs where those match."""

import copy
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from s2sbench import _core
from s2sbench.data.vocabulary import BOS, UNK
from s2sbench.decoding import head
from s2sbench.decoding.backend import Sources
from s2sbench.decoding.device_batches import Ensemble, GraphedBatch, PlainBatch, padded_rows
from s2sbench.decoding.stepping import TORCH_SETTINGS, Decoding, TorchBackend
from s2sbench.errors import UsageError
from s2sbench.graphs.replay import Graphs, Outputs, padded_size, quiet_cuda
from s2sbench.store.models import ModelConfig

_NARROWEST = 8  # Of padded sources.
_LANES = 2  # The host searches one batch while the GPU steps another.


def _agree(found: Outputs, expected: Outputs) -> bool:
    pairs = zip(found, expected, strict=True)
    return all(torch.allclose(ours, theirs, 1e-4, 1e-4, equal_nan=True) for ours, theirs in pairs)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """cuDNN rounds fp32 products to TF32 by default, which can change outputs."""
    backends: Any = torch.backends
    knobs = backends.cudnn.rnn, backends.cudnn.conv, backends.cuda.matmul
    before = [knob.fp32_precision for knob in knobs]
    for knob in knobs:
        knob.fp32_precision = "ieee"
    try:
        yield
    finally:
        for knob, precision in zip(knobs, before, strict=True):
            knob.fp32_precision = precision


def _on(device: torch.device, module: Any) -> Any:
    """Leaves `module` as it is, since it may be in training. Even to its own device, `to` would move
    recurrent weights to new memory, away from the graphs that read them."""
    return module if next(module.parameters()).device == device else copy.deepcopy(module).to(device)


class DeviceBackend(TorchBackend):
    largest_batch = 1024  # This fills a GPU, and leaves the other lane some of a test set.

    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], device: str, threads: int
    ) -> None:
        super().__init__(name, modules, configs, threads)
        self.device = device
        self._card = card = torch.empty(0, device=device).device  # With its index.
        self._graphed: dict[Hashable, GraphedBatch] = {}
        with self.running(threads):
            self.modules = modules = [_on(card, module) for module in modules]
            self._head = head.Head([module.decoder.fc for module in modules], head.kernel_for(card))
            # Without a cycle, the GPU's memory is freed as soon as the backend is dropped.
            running = partial(DeviceBackend.running, weakref.proxy(self), threads)
            self._model = Ensemble(modules, self._head, len(configs[0].target), card, running)
            self._graphs = Graphs(modules[0] if len(modules) == 1 else nn.ModuleList(modules), _agree)
            self._check_padding()

    @property
    def note(self) -> str:  # type: ignore[override]
        failures = ("CUDA graphs", self._graphs.failure), ("the Triton kernels", self._head.failure)
        return "; ".join(f"decoded without {what}: {why}" for what, why in failures if why)

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        # Tensors that last must be writable in later calls, whatever mode this one is made in.
        with torch.inference_mode(False), super().running(threads), self.turn, ExitStack() as stack:
            stack.enter_context(_without_tf32())
            stack.enter_context(quiet_cuda())
            if self.device != "cpu":
                stack.enter_context(torch.cuda.device(self._card))
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise UsageError(
                    "the GPU is out of memory. Lower --batch-size or --beam, or use --device cpu."
                ) from error

    def _check_padding(self) -> None:
        """Graphs need spare rows and columns, which must leave a sentence's logits as they are."""
        with self._graphs.attempt():
            if not _agree([self._first_logits(2, _NARROWEST)], [self._first_logits(1, 1)]):
                self._graphs.give_up("a padded batch's logits differed from a plain one's")

    def _first_logits(self, count: int, width: int) -> Tensor:
        source, rows = torch.zeros(count, width, dtype=torch.int64), torch.tensor([[0], [BOS], [0]])
        source[:, 0] = UNK
        started = self._model.start([(source, source.new_ones(count))] * len(self.modules))
        return self._head.logits(self._model.step(rows.repeat(1, count), *started)[0])[0]

    def decode(
        self,
        sources: Sources,
        batches: list[list[int]],
        precision: str,
        start: Callable[[list[int]], Decoding],
    ) -> Iterator[tuple[list[int], Decoding]]:
        def lane(index: int) -> Iterator[tuple[list[int], Decoding] | None]:
            """Yields None wherever it would wait for the GPU."""
            for rows in batches[index::_LANES]:
                decoding = start(rows)
                batch = self._start(index, [[member[i] for i in rows] for member in sources], decoding)
                while count := len(decoding):
                    batch.ask(decoding)
                    yield None
                    candidates = batch.answer()
                    if np.isnan(logp := candidates[1, :count]).any():
                        raise UsageError("the model's logits are not finite")
                    decoding.advance(candidates[0, :count], logp)
                yield rows, decoding

        with TORCH_SETTINGS:  # Calls take turns, since all graphs share their scratch memory.
            for turn in zip_longest(*map(lane, range(_LANES))):
                yield from filter(None, turn)

    def _start(self, lane: int, sources: Sources, decoding: _core.Decoding) -> PlainBatch:
        padded = [self.padded(member, own) for member, own in enumerate(sources)]
        if not self._graphs.failure:
            sentences = padded_size(len(sources[0]), 1)
            widths = tuple(padded_size(max(_NARROWEST, ids.shape[1])) for ids, _ in padded)
            shape = sentences, widths, padded_rows(max(len(decoding), sentences * decoding.k))
            with self._graphs.attempt():
                if (lane, shape) not in self._graphed:
                    self._graphed[lane, shape] = GraphedBatch(self._model, self._graphs, *shape)
                (graphed := self._graphed[lane, shape]).start(padded)
            if not self._graphs.failure:
                return graphed
        self._graphed.clear()
        (plain := PlainBatch(self._model)).start(padded)
        return plain
