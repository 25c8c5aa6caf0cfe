"""ONNX Runtime as a peer: it runs the encoder, and each step with its top-k."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from benchmarks.peer_search import Search, Step
from s2sbench.data.vocabulary import BOS, EOS, PAD

Session = Callable[[Sequence[NDArray[Any]]], list[NDArray[Any]]]


class _FlatStart(torch.nn.Module):
    """The exporter takes no nested outputs."""

    def __init__(self, start: torch.nn.Module) -> None:
        super().__init__()
        self.start = start

    def forward(self, ids: Tensor) -> Any:
        state, constants = self.start(ids)
        return *state, *constants


class _TopK(Step):
    """A step with a fixed k. It bans tokens by a sum, since an assignment would export as a slow scatter."""

    def __init__(self, model: Any, k: int) -> None:
        super().__init__(model)
        self.banned = torch.zeros(model.decoder.fc.out_features)
        self.banned[[PAD, BOS]] = -1e30
        self.k = min(k, len(self.banned))

    def forward(self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]) -> Any:
        logp, state = self.logp(tokens, state, constants)
        return *(logp + self.banned).topk(self.k), *state


def _session(
    module: torch.nn.Module, example: tuple[Any, ...], axes: Sequence[list[int]], threads: int, int8: bool
) -> Session:
    """`axes` are each flattened input's dynamic ones."""
    names = [f"input{i}" for i in range(len(axes))]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Threads spin between a call's operators, but not after it, when another session needs the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with (
        tempfile.TemporaryDirectory() as folder,
        torch.inference_mode(False),
        warnings.catch_warnings(action="ignore"),
    ):
        path, dynamic = f"{folder}/model.onnx", dict(zip(names, axes, strict=True))
        torch.onnx.export(module.eval(), example, path, dynamo=False, input_names=names, dynamic_axes=dynamic)
        if int8:
            quantize_dynamic(path, path, per_channel=True, op_types_to_quantize=["MatMul", "LSTM"])
        session = onnxruntime.InferenceSession(path, options)
    outputs = [output.name for output in session.get_outputs()]
    used = [(own.name, names.index(own.name)) for own in session.get_inputs()]
    return lambda inputs: session.run(outputs, {name: inputs[i] for name, i in used})


def _step_inputs(model: Any, start: Any, size: int) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """A step's inputs for `size` rows, `size` + 1 source tokens and `size` + 2 tokens so far."""
    tokens, (state, constants) = torch.full((size,), 4), start(torch.full((size, size + 1), 4))
    for _ in range(size + 2):
        _, state = Step(model).logp(tokens, state, constants)
    return tokens, [part.clone() for part in state], [constant.clone() for constant in constants]


def _varying_axes(*examples: tuple[Tensor, list[Tensor], list[Tensor]]) -> list[list[int]]:
    first, second = ([tokens, *state, *constants] for tokens, state, constants in examples)
    return [[i for i in range(a.dim()) if a.size(i) != b.size(i)] for a, b in zip(first, second, strict=True)]


class OnnxSearch(Search):
    """Beam search keeps its books in torch. Greedy search is a numpy loop, whose calls cost less."""

    def __init__(self, model: Any, start: Any, threads: int, int8: bool) -> None:
        super().__init__(self._step)
        session, example = partial(_session, threads=threads, int8=int8), _step_inputs(model, start, 2)
        self._parts = len(example[1])
        self._encode = session(_FlatStart(start), (torch.full((2, 3), 4),), [[0, 1]])
        axes = _varying_axes(example, _step_inputs(model, start, 3))
        self._top = cache(lambda k: session(_TopK(model, k), example, axes))

    def start(self, ids: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        tensors = list(map(torch.from_numpy, self._encode([ids.numpy()])))
        return tensors[: self._parts], tensors[self._parts :]

    def _step(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor], k: int
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        found = self._top(k)([tensor.numpy() for tensor in (tokens, *state, *constants)])
        values, words, *state = map(torch.from_numpy, found)
        return values, words, state

    def greedy(self, state: list[Tensor], constants: list[Tensor], max_len: int) -> tuple[Any, Any]:
        count, step = len((state + constants)[0]), self._top(1)
        searching, inputs = np.arange(count), [np.full(count, BOS), *(t.numpy() for t in state + constants)]
        outputs, scores = np.full((count, max_len), EOS), np.zeros(count)
        for position in range(max_len):
            values, words, *after = step(inputs)
            inputs[: 1 + len(after)] = words[:, 0], *after
            outputs[searching, position] = inputs[0]
            scores[searching] += values[:, 0]
            rows = (inputs[0] != EOS).nonzero()[0]
            if len(rows) == 0:
                break
            if len(rows) < len(searching):
                searching, inputs = searching[rows], [array[rows] for array in inputs]
        return outputs, scores
