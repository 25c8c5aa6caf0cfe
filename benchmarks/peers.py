"""What users would decode with otherwise: plain PyTorch, frozen TorchScript and ONNX Runtime.

All run the same weights and the same search rule, in length-sorted batches, dropping finished sentences.
"""

import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from s2sbench import Encoded
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import EOS
from s2sbench.decoding.loading import Member

#: (source ids, beam, batch size) to each source's best target ids.
Decode = Callable[[list[list[int]], int, int], list[list[int]]]
MAX_LEN = 50


class Step(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = model.decoder

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        features, state = self.decoder(tokens.unsqueeze(1), state, constants)
        features, context = features.squeeze(1), self.decoder.context(constants)
        if context is not None:
            features = torch.cat([context, features], 1)
        return self.decoder.fc(features).log_softmax(1), state


class BeamSearch(nn.Module):
    def __init__(self, step: Any) -> None:
        super().__init__()
        self.step = step

    def forward(self, state: list[Tensor], constants: list[Tensor], beam: int, max_len: int) -> Tensor:
        count, device = state[0].size(0), state[0].device
        searching = torch.arange(count, device=device)
        best_scores = torch.full([count], -1e30, device=device)
        best = torch.full([count, max_len], 3, device=device)
        paths = torch.full([count, 1], 2, device=device)
        scores = torch.zeros(count, 1, device=device)
        for length in range(1, max_len + 1):
            logp, state = self.step(paths[:, -1], state, constants)
            logp[:, 0] = -1e30
            logp[:, 2] = -1e30
            sentences, width = scores.shape
            k = min(beam + 1, logp.size(1))
            values, words = logp.topk(k)
            totals = (values + scores.view(-1, 1)).view(sentences, -1)
            totals, ranked = totals.topk(min(2 * beam, width * k))
            words = words.view(sentences, -1).gather(1, ranked)
            parents = ranked // k + width * torch.arange(sentences, device=device).unsqueeze(1)

            ended = words == 3
            finished, place = (totals.masked_fill(~ended, -1e30) if length < max_len else totals)[
                :, :beam
            ].max(1)
            improved = (finished > best_scores[searching]).nonzero().view(-1)
            if len(improved) > 0:
                who, place = searching[improved], place[improved]
                best_scores[who] = finished[improved]
                best[who, : length - 1] = paths[parents[improved, place], 1:]
                best[who, length - 1] = words[improved, place]

            scores, kept = totals.masked_fill(ended, -1e30).topk(min(beam, totals.size(1)))
            hopeful = (scores[:, 0] > best_scores[searching]).nonzero().view(-1)
            if len(hopeful) == 0:
                break
            rows = parents.gather(1, kept)[hopeful].view(-1)
            paths = torch.cat([paths[rows], words.gather(1, kept)[hopeful].view(-1, 1)], 1)
            searching, scores = searching[hopeful], scores[hopeful]
            state = [part.index_select(0, rows) for part in state]
            if len(rows) != sentences * width:
                constants = [constant.index_select(0, rows) for constant in constants]
        return best


def _start(model: Any, sources: list[list[int]]) -> tuple[list[Tensor], list[Tensor]]:
    """Without padding, the plain layers: on one sentence, our encoder's masking would slow the peer."""
    ids, lengths = map(torch.from_numpy, Sentences(sources).padded())
    if min(map(len, sources)) < ids.size(1):
        return model.start(ids, lengths)
    layers = model.encoder.lstm
    zeros = [torch.zeros(len(ids), layers.num_layers, layers.hidden_size)] * (1 + (layers.mode == "LSTM"))
    outputs, state = layers(model.encoder.embedding(ids), zeros)
    return model.decoder.start(Encoded(state, outputs, torch.ones_like(ids, dtype=torch.bool)))


def _batched(model: Any, search: Any, torch_threads: int) -> Decode:
    @torch.no_grad()
    def decode(sources: list[list[int]], beam: int, batch_size: int) -> list[list[int]]:
        before = torch.get_num_threads()
        torch.set_num_threads(torch_threads)
        order, found = sorted(range(len(sources)), key=lambda i: len(sources[i])), {}
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            start = _start(model, [sources[i] for i in rows])
            for i, ids in zip(rows, search(*start, beam, MAX_LEN).tolist(), strict=True):
                found[i] = ids[: ids.index(EOS)] if EOS in ids else ids
        torch.set_num_threads(before)
        return [found[i] for i in range(len(sources))]

    return decode


def _onnx_step(model: Any, threads: int, int8: bool) -> Callable[..., tuple[Tensor, list[Tensor]]]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    state, constants = model.start(torch.tensor([[4], [4]]), torch.tensor([1, 1]))
    names = [f"input{i}" for i in range(1 + len(state) + len(constants))]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with tempfile.TemporaryDirectory() as folder:
        path, example = f"{folder}/step.onnx", (torch.tensor([2, 2]), state, [c.clone() for c in constants])
        axes = {name: {0: "rows"} for name in names}
        torch.onnx.export(
            Step(model).eval(), example, path, dynamo=False, input_names=names, dynamic_axes=axes
        )
        if int8:
            quantize_dynamic(path, path, per_channel=True, op_types_to_quantize=["MatMul", "LSTM"])
        session = onnxruntime.InferenceSession(path, options)

    def step(tokens: Tensor, state: list[Tensor], constants: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        feed = {
            name: tensor.numpy() for name, tensor in zip(names, [tokens, *state, *constants], strict=True)
        }
        logp, *state = map(torch.from_numpy, session.run(None, feed))
        return logp, state

    return step


def make_peer(name: str, member: Member, threads: int) -> Decode:
    """`name` is pytorch, torchscript, onnx or onnx-int8."""
    model = member.module
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name == "pytorch":
            return _batched(model, BeamSearch(Step(model)), threads)
        if name == "torchscript":
            return _batched(
                model, torch.jit.freeze(torch.jit.script(BeamSearch(Step(model)).eval())), threads
            )
        # With more than one, torch's idle threads would spin against ONNX Runtime's.
        return _batched(model, BeamSearch(_onnx_step(model, threads, name == "onnx-int8")), 1)
