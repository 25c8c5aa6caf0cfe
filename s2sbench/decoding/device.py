"""Decoding on a GPU: steps of a few fixed shapes, replayed as graphs between turns of the C++ search."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from s2sbench import _core
from s2sbench.decoding.backend import Sources
from s2sbench.decoding.stepping import TorchBackend, take_rows
from s2sbench.decoding.topk import top_k
from s2sbench.errors import UsageError
from s2sbench.model import output
from s2sbench.replay import Graphs, bucket, quiet_cuda
from s2sbench.store.models import ModelConfig

_MOST_STAGES, _MOST_STEP_SHAPES = 24, 64


class _Member:
    """One member's tensors. Graphs read and write these same ones at every replay."""

    def __init__(self, module: Any, source: Tensor, lengths: Tensor, capacity: int) -> None:
        self.module, self.source, self.lengths = module, source, lengths
        state, constants = module.start(source, lengths)
        self.context = module.context(state, constants).clone()
        self.constants = [constant.clone() for constant in constants]
        self.pool = [part.new_zeros(capacity, *part.shape[1:]) for part in state]
        _, after = module.decoder(source[:, :1] * 0, state, constants)
        self.grows = [part.shape for part in state] != [part.shape for part in after]
        self.state = self.pool

    def start(self) -> None:
        state, constants = self.module.start(self.source, self.lengths)
        self.context.copy_(self.module.context(state, constants))
        for kept, constant in zip(self.constants, constants, strict=True):
            kept.copy_(constant)
        self._keep(state)

    def _keep(self, state: list[Tensor]) -> None:
        if self.grows:
            self.state = state
            return
        for kept, part in zip(self.pool, state, strict=True):
            kept[: len(part)].copy_(part)

    def logits(self, parents: Tensor, tokens: Tensor, owners: Tensor) -> Tensor:
        state, constants = take_rows(self.state, parents), take_rows(self.constants, owners)
        features, state = self.module.decoder(tokens.unsqueeze(1), state, constants)
        self._keep(state)
        return output.logits(self.module.decoder.fc, features[:, 0], self.context, owners)


class _Stage:
    """Everything for batches of one shape: so many sentences, so wide, with so many rows at most."""

    def __init__(self, members: list[_Member], graphs: Graphs) -> None:
        self.members, self.graphs = members, graphs
        if any(member.grows for member in members):
            graphs.failure = "its state changes shape from step to step"
        self.start = graphs.replay(self._start)
        self._steps: dict[tuple[int, int, bool, bool], tuple[Any, Callable[[], None], Any, Any]] = {}

    def _start(self) -> None:
        for member in self.members:
            member.start()

    def _make_step(self, rows: int, k: int, allow_eos: bool, forced: bool) -> Any:
        device = self.graphs.device
        pinned = device.type == "cuda"
        inputs = torch.zeros(4, rows, dtype=torch.int64, pin_memory=pinned)
        tokens = torch.zeros(rows, k, dtype=torch.int32, pin_memory=pinned)
        logp = torch.zeros(rows, k, pin_memory=pinned)

        def step() -> None:
            parents, previous, owners, given = inputs.to(device, non_blocking=True)
            each = [member.logits(parents, previous, owners) for member in self.members]
            logits = each[0] if len(each) == 1 else output.mean_logp(each)
            if forced:
                found = given[:, None], logits.log_softmax(1).gather(1, given[:, None])
            else:
                found = top_k(logits, k, allow_eos)
            tokens.copy_(found[0].int(), non_blocking=True)
            logp.copy_(found[1], non_blocking=True)

        return inputs.numpy(), self.graphs.replay(step), tokens.numpy(), logp.numpy()

    def advance(self, walk: _core.Walk, vocabulary: int) -> None:
        rows, given = len(walk), walk.given
        shape = bucket(rows), min(walk.k, vocabulary), walk.allow_eos, len(given) > 0
        if shape not in self._steps:
            if len(self._steps) == _MOST_STEP_SHAPES:
                self._steps.clear()
            self._steps[shape] = self._make_step(*shape)
        inputs, step, tokens, logp = self._steps[shape]
        inputs[:3, :rows] = walk.parents, walk.tokens, walk.sentences
        inputs[3, : len(given)] = given
        inputs[:, rows:] = 0
        step()
        if self.graphs.device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        if np.isnan(logp[:rows]).any():
            raise UsageError("the model's logits are not finite")
        walk.advance(tokens[:rows], logp[:rows])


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


def _on(device: str, module: Any) -> Any:
    """A module that has to move is copied: another backend may be using it."""
    return (copy.deepcopy(module) if next(module.parameters()).is_cpu else module).to(device)


class DeviceBackend(TorchBackend):
    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], device: str, threads: int
    ) -> None:
        super().__init__(name, modules, configs, threads)
        self.device = device
        self._graphs = Graphs(torch.device(device))
        self._stages: OrderedDict[tuple[int, int, int], _Stage] = OrderedDict()
        with self.running(threads):
            self.modules = [_on(device, module) for module in modules]

    @property
    def note(self) -> str:  # type: ignore[override]
        return self._graphs.failure and f"decoded without CUDA graphs, since {self._graphs.failure}"

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        with super().running(threads), ExitStack() as stack, _without_tf32(), quiet_cuda():
            if self.device != "cpu":
                stack.enter_context(torch.cuda.device(self.device))
            try:
                yield
            except torch.OutOfMemoryError as error:
                self._stages.clear()
                raise UsageError(
                    "the GPU is out of memory. Lower --batch-size or --beam, or use --device cpu."
                ) from error

    def drive(self, walk: _core.Walk, sources: Sources, rigour: _core.Rigour, threads: int) -> None:
        count = bucket(len(sources[0]))
        width = bucket(max(8, *(len(ids) for each in sources for ids in each)))
        rows = len(walk) if len(walk.given) else count * walk.k
        shape = count, width, bucket(max(count, rows))
        padded = [
            self.pad(m, [*each, *[each[0]] * (count - len(each))], width) for m, each in enumerate(sources)
        ]
        stage = self._stages.pop(shape, None)
        if stage is None:
            members = [_Member(m, p[0], p[1], shape[2]) for m, p in zip(self.modules, padded, strict=True)]
            stage = _Stage(members, self._graphs)
        self._stages[shape] = stage
        if len(self._stages) > _MOST_STAGES:
            self._stages.popitem(last=False)
        for member, (source, lengths) in zip(stage.members, padded, strict=True):
            member.source.copy_(source)
            member.lengths.copy_(lengths)
        stage.start()
        while len(walk):
            stage.advance(walk, len(self.configs[0].target))
