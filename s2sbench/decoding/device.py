"""Decoding on a GPU: torch's steps between turns of the C++ search, as graphs where those match."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from s2sbench import _core
from s2sbench.data.vocabulary import BOS, UNK
from s2sbench.decoding import topk
from s2sbench.decoding.backend import Ids, Sources
from s2sbench.decoding.stepping import TorchBackend, take_rows
from s2sbench.errors import UsageError
from s2sbench.graphs.replay import Graphs, Outputs, padded_size, quiet_cuda
from s2sbench.models import output
from s2sbench.store.models import ModelConfig

_NARROWEST = 8  # Of padded sources.


def _agree(found: Outputs, expected: Outputs) -> bool:
    pairs = zip(found, expected, strict=True)
    return all(torch.allclose(ours, theirs, 1e-4, 1e-4, equal_nan=True) for ours, theirs in pairs)


class _MemberState:
    """One member's graphs, and its tensors during a batch."""

    def __init__(self, module: Any) -> None:
        self.module, self.graphs = module, Graphs(module, _agree)
        self.state: list[Tensor] = []
        self.by_sentence: list[Tensor] = []  # The context, then the constants.
        self._state_parts = 0  # How many of `_start`'s outputs are the state.

    def start(self, source: Tensor, lengths: Tensor) -> None:
        outputs = list(self.graphs.call(self._start, source, lengths))
        self.state, self.by_sentence = outputs[: self._state_parts], outputs[self._state_parts :]

    def step(self, parents: Tensor, tokens: Tensor, owners: Tensor) -> Tensor:
        """Returns each row's logits."""
        state = take_rows(self.state, parents)
        logits, *self.state = self.graphs.call(self._step, tokens, owners, *state, *self.by_sentence)
        if [part.shape for part in state] != [part.shape for part in self.state]:
            self.graphs.give_up("the decoder's state changes shape from step to step")
        return logits

    def _start(self, source: Tensor, lengths: Tensor) -> Outputs:
        state, constants = self.module.start(source, lengths)
        self._state_parts = len(state)
        return [*state, self.module.context(state, constants), *constants]

    def _step(self, tokens: Tensor, owners: Tensor, *tensors: Tensor) -> Outputs:
        state, (context, *constants) = list(tensors[: len(self.state)]), tensors[len(self.state) :]
        features, state = self.module.decoder(tokens.unsqueeze(1), state, take_rows(constants, owners))
        return [output.logits(self.module.decoder.fc, features[:, 0], context, owners), *state]

    def check_padding(self) -> None:
        """Graphs need spare rows and columns, which must leave a sentence's logits as they are."""
        with self.graphs.attempt():
            if not _agree([self._first_logits(2, _NARROWEST)], [self._first_logits(1, 1)]):
                self.graphs.give_up("a padded batch's logits differed from a plain one's")

    def _first_logits(self, rows: int, width: int) -> Tensor:
        source = torch.zeros(rows, width, dtype=torch.int64, device=self.graphs.device)
        source[:, 0] = UNK
        zeros = source.new_zeros(rows)
        self.start(source, zeros + 1)
        return self.step(zeros, zeros + BOS, zeros)[0]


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
    def __init__(
        self, name: str, modules: Sequence[Any], configs: Sequence[ModelConfig], device: str, threads: int
    ) -> None:
        super().__init__(name, modules, configs, threads)
        self.device = device
        self._card = torch.empty(0, device=device).device  # With its index.
        with self.running(threads):
            self.modules = [_on(self._card, module) for module in modules]
            self._members = [_MemberState(module) for module in self.modules]
            self._top_k = topk.TopK(topk.kernel_for(self._card))
            for member in self._members:
                member.check_padding()

    @property
    def note(self) -> str:  # type: ignore[override]
        failures = [("CUDA graphs", member.graphs.failure) for member in self._members]
        failures.append(("the Triton kernel", self._top_k.failure))
        return "; ".join(dict.fromkeys(f"decoded without {what}: {why}" for what, why in failures if why))

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        with super().running(threads), self.turn, ExitStack() as stack, _without_tf32(), quiet_cuda():
            if self.device != "cpu":
                stack.enter_context(torch.cuda.device(self._card))
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise UsageError(
                    "the GPU is out of memory. Lower --batch-size or --beam, or use --device cpu."
                ) from error

    def drive(self, decoding: _core.Decoding, sources: Sources, precision: str, threads: int) -> None:
        for index, sentences in enumerate(sources):
            self._start(index, sentences)
        while len(decoding):
            tokens, logp = self._answer(decoding, self._logits(decoding))
            logp = logp.cpu()
            if logp.isnan().any():
                raise UsageError("the model's logits are not finite")
            decoding.advance(tokens.cpu().int().numpy(), logp.numpy())

    def _answer(self, decoding: _core.Decoding, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's candidates. The kernel answers only the plain question."""
        k, forced, banned = min(decoding.k, logits.size(1)), decoding.forced, decoding.banned
        if len(forced) and forced.min() >= 0:
            found = logits.new_zeros(len(logits), 1, dtype=torch.int64), logits.new_zeros(len(logits), 1)
        elif decoding.sampling:
            logp = topk.allowed_logp(logits, decoding.allow_eos, banned)
            found = topk.draw(logp, decoding.sampling, decoding.uniforms)
        elif any(banned):
            found = topk.best_of(topk.allowed_logp(logits, decoding.allow_eos, banned), k)
        else:
            found = self._top_k(logits, k, decoding.allow_eos)
        if len(forced) and forced.max() >= 0:
            return topk.force(*found, logits, torch.from_numpy(forced).to(self._card))
        return found

    def _start(self, index: int, sentences: Sequence[Ids]) -> None:
        """For graphs, spare sentences repeat real ones."""
        member, (source, lengths) = self._members[index], self.pad(index, sentences)
        if not member.graphs.failure:
            rows = torch.arange(padded_size(len(source)), device=self._card) % len(source)
            spare = padded_size(max(_NARROWEST, source.size(1))) - source.size(1)
            with member.graphs.attempt():
                return member.start(functional.pad(source[rows], (0, spare)), lengths[rows])
        return member.start(source, lengths)

    def _logits(self, decoding: _core.Decoding) -> Tensor:
        """For graphs, spare rows repeat the last."""
        rows = len(decoding)
        spare = 0 if all(member.graphs.failure for member in self._members) else padded_size(rows) - rows
        inputs = np.pad(
            np.stack([decoding.parents, decoding.tokens, decoding.sentences]), [(0, 0), (0, spare)], "edge"
        )
        parents, tokens, owners = torch.from_numpy(inputs).to(self._card, torch.int64)
        each = [member.step(parents, tokens, owners)[:rows] for member in self._members]
        return each[0] if len(each) == 1 else output.mean_logp(each)
