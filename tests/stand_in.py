"""Stands in for a GPU, on the CPU, at the level of `torch.cuda`.

A capture records operations on their storages and leaves no effect; a replay repeats them on those same
storages, without the Python that issued them. Recurrent weights move on `.to()`, as they do with cuDNN.
"""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
WAITING = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def address(tensor):
    return tensor.untyped_storage().data_ptr()


def pinned(tree):
    """The same memory, wherever the tensors themselves are pointed later."""
    return tree_map_only(Tensor, lambda tensor: tensor.data, tree)


class Recording(TorchDispatchMode):
    """Runs the operations, to learn their shapes, and can undo them."""

    def __init__(self):
        super().__init__()
        self.operations, self.outside, self.scratch = [], {}, {}
        self.random_state = torch.get_rng_state()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket in WAITING:
            raise RuntimeError("called a synchronizing CUDA operation")
        inputs = pinned((args, kwargs or {}))
        for tensor in tensors(inputs):
            if address(tensor) not in self.scratch and address(tensor) not in self.outside:
                self.outside[address(tensor)] = tensor.untyped_storage(), tensor.untyped_storage().clone()
        result = function(*args, **kwargs or {})
        read = set(map(address, tensors(inputs)))
        made = {i: t for i, t in enumerate(tensors(pinned(result))) if address(t) not in read}
        self.scratch |= {address(tensor): tensor.untyped_storage() for tensor in made.values()}
        if made or (function._schema.is_mutable and torch.Tag.inplace_view not in function.tags):
            self.operations.append((function, inputs, made, torch.is_grad_enabled()))
        return result

    def undo(self):
        for storage, before in self.outside.values():
            storage.copy_(before)
        for storage in self.scratch.values():
            storage.fill_(255)  # NaN, as a float.
        torch.set_rng_state(self.random_state)


@dataclass
class Card:
    """What has happened on the stand-in, and what is to go wrong."""

    graphs: list = field(default_factory=list)
    replays: int = 0
    fault: str | None = None  # "skip" or "raise" in replays, or "spoil" in the next capture.
    spared: int = 0  # No replay raises until this many have been done.


def flatten_parameters(layers):
    flat = torch.cat([weight.detach().flatten() for weight in layers._flat_weights])
    parts = flat.split([weight.numel() for weight in layers._flat_weights])
    for weight, part in zip(layers._flat_weights, parts, strict=True):
        weight.data = part.view_as(weight)


def install(monkeypatch):
    card = Card()

    class Graph:
        def replay(self):
            card.replays += 1
            if card.fault == "raise" and card.replays > card.spared:
                raise RuntimeError("CUDA error: unspecified launch failure")
            for function, (args, kwargs), made, grad_mode in [] if card.fault == "skip" else self.operations:
                with torch.set_grad_enabled(grad_mode):  # oneDNN's LSTM keeps a workspace only under it.
                    results = tensors(function(*args, **kwargs))
                for i, tensor in made.items():
                    tensor.copy_(results[i])

    @contextmanager
    def capturing(graph, pool=None, stream=None, **_):
        graph.pool, graph.stream, recording = pool, stream, Recording()
        card.graphs.append(graph)
        try:
            with recording:
                yield
        finally:
            recording.undo()
        graph.operations = recording.operations
        if card.fault == "spoil":
            card.fault = None
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")

    for name, value in {
        "CUDAGraph": Graph,
        "graph": capturing,
        "graph_pool_handle": object,
        "Stream": lambda device: object(),
        "stream": nullcontext,
        "current_stream": lambda device: None,
        "Event": lambda: SimpleNamespace(record=lambda stream: None, synchronize=lambda: None),
        "device": nullcontext,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: None,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(nn.Parameter, "is_cpu", False, raising=False)
    monkeypatch.setattr(nn.RNNBase, "flatten_parameters", flatten_parameters)
    return card
