"""Replays a model's functions as CUDA graphs, each only once it has matched a plain call."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from s2sbench.errors import first_line
from s2sbench.graphs.capture import capture
from s2sbench.graphs.python_state import own_state, shared_state

_MOST_GRAPHS = 256  # Further shapes are simply called.

Outputs = Sequence[Any]  # Tensors, or None.
Function = Callable[..., Outputs]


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


def _copy(targets: Outputs, values: Outputs) -> None:
    for target, value in zip(targets, values, strict=True):
        if target is not None or value is not None:
            target.copy_(value)


@dataclass
class _Graph:
    replay: Callable[[], None]
    inputs: Outputs
    outputs: Outputs
    trusted: bool = False

    def __call__(self, inputs: Outputs) -> Outputs:
        _copy(self.inputs, inputs)
        self.replay()
        return self.outputs


class Graphs:
    """One model's graphs, for each function and shape of inputs. One failure ends the use of them all."""

    def __init__(self, model: nn.Module, agree: Callable[[Outputs, Outputs], bool]) -> None:
        """`agree` tells whether some outputs are the expected ones, but for rounding."""
        self.model, self.agree = model, agree
        self.device = next(model.parameters()).device
        self.failure = ""
        self._graphs: dict[Hashable, _Graph | None] = {}  # None for a shape that has come only once.
        self._buffers: dict[Hashable, Tensor] = {}
        self._state: dict[str, str] = {}

    def call(self, function: Function, *inputs: Tensor) -> Outputs:
        """`function(*inputs)`, whose outputs last until its next call.

        A shape's first call warms it up, and its second captures and checks it; both give a plain result.
        """
        key = function.__name__, *(tensor.shape for tensor in inputs)
        graph = self._graphs.get(key)
        if graph and graph.trusted:
            with self.attempt():
                return graph(inputs)
        if self.failure:
            return function(*inputs)
        if key in self._graphs:
            return self._check(key, function, inputs)
        if len(self._graphs) < _MOST_GRAPHS:
            self._graphs[key] = None
        with self.watch():
            return function(*inputs)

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

    def _check(self, key: Hashable, function: Function, inputs: Outputs) -> Outputs:
        """Leaves the outputs and the random state of one plain call, whatever the graph does."""
        to_start = random_mark(self.device)
        with self.watch():
            expected = function(*(tensor.clone() for tensor in inputs))  # It may change them in place.
        if self.failure:
            return expected
        to_end = random_mark(self.device)
        with self.attempt():
            graph = self._graphs[key] = self._graphs[key] or self._capture(function, inputs, expected)
            for stale in graph.outputs:
                if stale is not None:
                    stale.zero_()
            to_start()
            graph.trusted = self.agree(graph(inputs), expected)
            if not graph.trusted:
                self.give_up("a graph's results differed from a plain step's")
        to_end()
        return expected

    def _capture(self, function: Function, inputs: Outputs, outputs: Outputs) -> _Graph:
        inputs = self._buffered(inputs, f"inputs of {function.__name__}")
        outputs = self._buffered(outputs, f"outputs of {function.__name__}")
        graph = capture(lambda: _copy(outputs, function(*inputs)), self.device)
        return _Graph(graph.replay, inputs, outputs)

    def _buffered(self, tensors: Outputs, role: str) -> Outputs:
        """Lasting copies. Graphs share those of one role and shape, so gradients are held only once."""
        keys = [None if t is None else (role, i, t.shape, t.dtype) for i, t in enumerate(tensors)]
        for key, tensor in zip(keys, tensors, strict=True):
            if key and key not in self._buffers:
                self._buffers[key] = torch.empty_like(tensor)
        buffers = [self._buffers.get(key) for key in keys]
        _copy(buffers, tensors)
        return buffers
