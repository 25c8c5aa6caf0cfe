"""Replays a model's functions as CUDA graphs, each only once it has matched a plain call."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from s2sbench.errors import first_line
from s2sbench.graphs.capture import capture
from s2sbench.graphs.python_state import own_state, shared_state

_MOST_GRAPHS = 256  # Further shapes are simply called.

Outputs = Sequence[Any]  # Tensors, or None.
Groups = Sequence[Outputs]


def padded_size(size: int, steps_per_doubling: int = 2) -> int:
    """The next of a few sizes, such as 1, 2, 3, 4, 6, 8, 12, 16, so that a few graphs serve all shapes."""
    step = max(1, (1 << (max(size, 1).bit_length() - 1)) // steps_per_doubling)
    return -(-max(size, 1) // step) * step


@contextmanager
def quiet_cuda() -> Iterator[None]:
    """cuDNN is meant to get one layer's weights at a time, which torch warns of."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        yield


def random_mark(device: torch.device) -> Callable[[], None]:
    """Returns a function that puts the device's random generator back to where it is now."""
    generator = (
        torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    )
    state = generator.get_state()

    def rewind() -> None:
        generator.set_state(state)

    return rewind


def _flat(groups: Groups) -> Outputs:
    return [tensor for group in groups for tensor in group]


def _copy(targets: Groups, values: Groups) -> None:
    for target, value in zip(_flat(targets), _flat(values), strict=True):
        if target is not None or value is not None:
            target.copy_(value, non_blocking=True)


@dataclass
class _Graph:
    replay: Callable[[], None]
    homes: Groups
    trusted: bool = False


class Graphs:
    """One model's graphs, each under a key. One failure ends the use of them all."""

    def __init__(self, model: nn.Module, agree: Callable[[Outputs, Outputs], bool]) -> None:
        """`agree` tells whether some outputs are the expected ones, but for rounding."""
        self.model, self.agree = model, agree
        self.device = next(model.parameters()).device
        self.failure = ""
        self._graphs: dict[Hashable, _Graph | None] = {}  # None for a key that has come only once.
        self._buffers: dict[Hashable, Tensor] = {}
        self._state: dict[str, str] = {}

    def replay(self, key: Hashable) -> Groups | None:
        """What `run` gives, if a graph can give it."""
        graph = self._graphs.get(key)
        if graph and graph.trusted:
            try:
                graph.replay()
                return graph.homes
            except Exception as error:
                self.give_up(first_line(error))
        return None

    def run(
        self,
        key: Hashable,
        work: Callable[[], Groups],
        homes_for: Callable[[Groups], Groups],
        carried: int = 0,
    ) -> Groups:
        """`work()`, which reads only lasting tensors and changes none.

        Until a failure, its outputs are moved to the lasting tensors that `homes_for` gives for them. It may
        read the last `carried` groups of those. A key's first call warms it up, and its second captures and
        checks it; both give a plain result.
        """
        if (found := self.replay(key)) is not None:
            return found
        if self.failure:
            return work()
        to_start = random_mark(self.device)
        with self.watch():
            expected = work()
        with self.attempt():
            if not self.failure:
                homes = homes_for(expected)
                if key in self._graphs:
                    self._check(key, work, homes, carried, expected, to_start)
                elif len(self._graphs) < _MOST_GRAPHS:
                    self._graphs[key] = None
                _copy(homes, expected)
                return homes
        return expected

    def call(self, function: Callable[..., Outputs], *inputs: Any) -> Outputs:
        """`run` for `function(*inputs)`, whose outputs last until its next call. Inputs may be anywhere."""
        name = function.__name__
        _copy(lasting := self._buffered(f"inputs of {name}", [inputs]), [inputs])
        return self.run(
            (name, *(tensor.shape for tensor in inputs)),
            lambda: [function(*(tensor.clone() for tensor in lasting[0]))],  # It may change them in place.
            partial(self._buffered, f"outputs of {name}"),
        )[0]

    def recheck(self) -> None:
        """Each graph must match a plain call again before it is used."""
        for graph in filter(None, self._graphs.values()):
            graph.trusted = False

    def give_up(self, reason: str) -> None:
        self.failure = self.failure or reason
        self._graphs.clear()
        self._buffers.clear()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Around work that plain steps can do without: an error gives up the graphs, and goes no further."""
        try:
            yield
        except Exception as error:
            self.give_up(first_line(error))

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Around the model's Python code. Comparing results would miss a branch that is seldom taken, so
        the graphs are given up if anything changes that such a branch could depend on."""
        before: dict[str, str] = {}
        with self.attempt():
            self._state = self._state or own_state(self.model)
            before = self._state | shared_state(self.model)
        yield
        with self.attempt():
            after = own_state(self.model) | shared_state(self.model)
            changed = [name for name in after | before if after.get(name) != before.get(name)]
            if changed:
                self.give_up(f"{changed[0]} changes between steps")

    def _check(
        self,
        key: Hashable,
        work: Callable[[], Groups],
        homes: Groups,
        carried: int,
        expected: Groups,
        to_start: Callable[[], None],
    ) -> None:
        """Leaves the random state of one plain call, whatever the graph does."""
        to_end = random_mark(self.device)
        try:
            graph = self._graphs[key] = self._graphs[key] or _Graph(
                capture(lambda: _copy(homes, work()), self.device).replay, homes
            )
            for stale in _flat(homes[: len(homes) - carried]):
                if stale is not None:
                    stale.zero_()
            to_start()
            graph.replay()
        finally:
            to_end()
        found = [home if home is None else home.to(self.device) for home in _flat(graph.homes)]
        graph.trusted = self.agree(found, _flat(expected))
        if not graph.trusted:
            raise RuntimeError("a graph's results differed from a plain step's")

    def _buffered(self, role: str, groups: Groups) -> Groups:
        """Lasting tensors like one group's. Graphs share them by role and shape, so gradients exist once."""
        (tensors,) = groups
        keys = [None if t is None else (role, i, t.shape, t.dtype) for i, t in enumerate(tensors)]
        for key, tensor in zip(keys, tensors, strict=True):
            if key and key not in self._buffers:
                self._buffers[key] = torch.empty_like(tensor, device=self.device)
        return [[self._buffers.get(key) for key in keys]]
