"""One batch on a GPU: plain steps, and the same steps as graphs over tensors that last."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s2sbench import _core
from s2sbench.data.batches import Indices
from s2sbench.data.vocabulary import PAD
from s2sbench.decoding import topk
from s2sbench.decoding.head import Head
from s2sbench.decoding.stepping import take_rows
from s2sbench.graphs.replay import Graphs, Groups, padded_size

_FEWEST_ROWS = 8
_MANY_ROWS = 2048  # With fewer, spare rows cost less than further graphs would.

Padded = Sequence[tuple[Indices, Indices]]  # Each member's source ids and lengths.


def padded_rows(rows: int) -> int:
    return padded_size(max(rows, _FEWEST_ROWS), 1 if rows < _MANY_ROWS else 2)


@dataclass
class Ensemble:
    """Its methods change none of their arguments and wait for nothing, so a graph can repeat them."""

    modules: Sequence[Any]
    head: Head
    vocabulary: int
    card: torch.device
    running: Callable[[], AbstractContextManager[None]]  # Needed around any of torch's work but a replay.

    def start(self, sources: Sequence[Sequence[Tensor]]) -> tuple[Groups, Groups]:
        """The state, and the constants, of which the context is the first."""
        states, constants = [], []
        for module, source in zip(self.modules, sources, strict=True):
            state, own = module.start(*map(self._here, source))
            states.append(state)
            constants.append([module.context(state, own), *own])
        return states, constants

    def step(self, rows: Tensor, states: Groups, constants: Groups) -> tuple[list[Tensor], Groups]:
        """What the head reads, and the next state. `rows` [3, N] are parents, tokens and sentences."""
        (parents, tokens, owners), features, after = self._here(rows), [], []
        for module, state, (context, *own) in zip(self.modules, states, constants, strict=True):
            x, state = module.decoder(tokens[:, None], take_rows(state, parents), take_rows(own, owners))
            features.append(torch.cat([context[owners], x[:, 0]], 1) if context.size(1) else x[:, 0])
            after.append(state)
        return features, after

    def _here(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.card, non_blocking=True, copy=True)


class PlainBatch:
    """After `start`, `ask` and `answer` take turns. Between those two, the host may do other work."""

    def __init__(self, model: Ensemble) -> None:
        self.model = model
        self.state: Groups = []
        self.constants: Groups = []
        self._candidates: NDArray[np.float32] = np.empty(0, np.float32)

    def start(self, sources: Padded) -> None:
        with self.model.running():
            self.state, self.constants = self.model.start([[*map(torch.from_numpy, own)] for own in sources])

    def ask(self, decoding: _core.Decoding) -> None:
        decoding.write_rows(rows := np.empty((3, len(decoding)), np.int64))
        with self.model.running():
            features, self.state = self.model.step(torch.from_numpy(rows), self.state, self.constants)
        self._read(features, decoding)

    def answer(self) -> NDArray[np.float32]:
        """Tokens and log-probabilities [2, rows, k], perhaps with spare rows."""
        return self._candidates

    def _read(self, features: Sequence[Tensor], decoding: _core.Decoding) -> None:
        head, features = self.model.head, [own[: len(decoding)] for own in features]
        with self.model.running():
            if decoding.plain:
                found = head.top_k(features, min(decoding.k, self.model.vocabulary), decoding.allow_eos)
            else:
                found = topk.answer(decoding, head.logits(features))
            self._candidates = found.cpu().numpy()


class _Shared:
    """Host memory that a graph can copy from and to, as a tensor and as an array."""

    def __init__(self, card: torch.device, dtype: torch.dtype, *shape: int) -> None:
        with torch.inference_mode(False):
            self.tensor = torch.zeros(shape, dtype=dtype, pin_memory=card.type == "cuda")
        self.array = self.tensor.numpy()


def _forms(groups: Groups) -> list[list[Any]]:
    return [[(tensor.shape[1:], tensor.dtype) for tensor in own] for own in groups]


def _room(rows: int, groups: Groups) -> Groups:
    return [[tensor.new_zeros(rows, *tensor.shape[1:]) for tensor in own] for own in groups]


def _first(rows: int, groups: Groups) -> Groups:
    return [[tensor[:rows] for tensor in own] for own in groups]


class GraphedBatch(PlainBatch):
    """Serves one batch after another, all padded to one shape. A step is then a single replay, which reads
    its rows from the host and leaves its candidates there. If the graphs fail, it goes on plainly."""

    def __init__(
        self, model: Ensemble, graphs: Graphs, sentences: int, widths: Sequence[int], rows: int
    ) -> None:
        super().__init__(model)
        self._graphs, self._most_rows = graphs, rows
        ids = partial(_Shared, model.card, torch.int64, sentences)
        self._sources = [(ids(width), ids()) for width in widths]
        # The rows that go to a step and the candidates that come back, by the count of rows and by k.
        self._mail: dict[tuple[int, int], tuple[_Shared, _Shared]] = {}
        self._features: Groups = []
        self._done = torch.cuda.Event()
        self._stream: Any = None

    def start(self, sources: Padded) -> None:
        """Spare sentences repeat the last. After a failure here, it cannot be asked."""
        for (ids, lengths), (our_ids, our_lengths) in zip(sources, self._sources, strict=True):
            count, width = ids.shape
            our_ids.array[:count, :width], our_lengths.array[:count] = ids, lengths
            our_ids.array[:, width:] = PAD
            if count < len(our_lengths.array):
                our_ids.array[count:, :width], our_lengths.array[count:] = ids[-1], lengths[-1]
        self._stream = torch.cuda.current_stream(self.model.card)
        if self._graphs.replay(key := self._sources[0]) is None:
            with self.model.running():
                self._graphs.run(key, self._start, self._homes_at_start)

    def _start(self) -> Groups:
        state, constants = self.model.start([[part.tensor for part in own] for own in self._sources])
        return [*state, *constants]

    def _homes_at_start(self, outputs: Groups) -> Groups:
        members, sentences = len(self._sources), len(outputs[-1][0])
        if not self.constants:
            self.state = _room(self._most_rows, outputs[:members])
            self.constants = _room(sentences, outputs[members:])
        return [*_first(sentences, self.state), *self.constants]

    def ask(self, decoding: _core.Decoding) -> None:
        """Only a plain question is answered within the graph. For any other, k is 0."""
        if self._graphs.failure:
            return super().ask(decoding)
        sizes = padded_rows(len(decoding)), min(decoding.k, self.model.vocabulary) if decoding.plain else 0
        if sizes not in self._mail:
            shared = partial(_Shared, self.model.card)
            self._mail[sizes] = shared(torch.int64, 3, sizes[0]), shared(torch.float32, 2, *sizes)
        (rows, candidates), k = self._mail[sizes], sizes[1]
        decoding.write_rows(rows.array)
        key = rows, decoding.allow_eos, self.model.head.failure
        if (outputs := self._graphs.replay(key)) is None:
            step = partial(self._step, rows.tensor, k, decoding.allow_eos)
            homes = partial(self._homes_of_step, candidates.tensor)
            with self.model.running():
                outputs = self._graphs.run(key, step, homes, carried=len(self.state))
            if self._graphs.failure:
                self.state = outputs[1:]
        if not k:
            self._read(outputs[0], decoding)
        else:
            self._candidates = outputs[0][0].cpu().numpy() if self._graphs.failure else candidates.array
        self._done.record(self._stream)

    def _step(self, rows: Tensor, k: int, allow_eos: bool) -> Groups:
        features, state = self.model.step(rows, self.state, self.constants)
        return [[self.model.head.top_k(features, k, allow_eos)] if k else features, *state]

    def _homes_of_step(self, candidates: Tensor, outputs: Groups) -> Groups:
        _, rows, k = candidates.shape
        if _forms(outputs[1:]) != _forms(self.state):
            raise RuntimeError("the decoder's state changes shape from step to step")
        if k:
            return [[candidates], *_first(rows, self.state)]
        self._features = self._features or _room(self._most_rows, outputs[:1])
        return _first(rows, [*self._features, *self.state])

    def answer(self) -> NDArray[np.float32]:
        self._done.synchronize()
        return self._candidates
