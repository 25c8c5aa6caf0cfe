"""What users would decode with otherwise: plain PyTorch, frozen TorchScript and ONNX Runtime.

All run the same weights and the same search rule, in length-sorted batches, and give outputs with scores.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from benchmarks.peer_search import Search, Start, Step
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import EOS
from s2sbench.decoding.loading import Member

Sources = list[list[int]]
MAX_LEN = 50


@dataclass
class Peer:
    """Call it inside `running()`, so that no call pays for changing torch's settings."""

    member: Member
    start: Callable[[Tensor], tuple[list[Tensor], list[Tensor]]]
    search: Any
    torch_threads: int
    onednn: bool = True

    @contextmanager
    def running(self) -> Iterator[None]:
        before = torch.get_num_threads(), torch.backends.mkldnn.enabled
        torch.set_num_threads(self.torch_threads)
        torch.backends.mkldnn.enabled = self.onednn
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.set_num_threads(before[0])
            torch.backends.mkldnn.enabled = before[1]

    def _encode(self, sources: Sources) -> tuple[list[Tensor], list[Tensor]]:
        """Sources of one length go together, which costs less than padding and masking them."""
        if len(sources[0]) == len(sources[-1]):
            return self.start(torch.tensor(sources))
        if not self.member.config.variant.is_native:  # Its constants may be as long as the source.
            return self.member.module.start(*map(torch.from_numpy, Sentences(sources).padded()))
        starts = [self.start(torch.tensor(list(group))) for _, group in groupby(sources, len)]
        state, constants = (
            [torch.cat(parts) for parts in zip(*lists, strict=True)] for lists in zip(*starts, strict=True)
        )
        return state, constants

    def __call__(self, sources: Sources, beam: int, batch_size: int) -> list[tuple[list[int], float]]:
        """Each source's best target ids, and their score."""
        order, found = sorted(range(len(sources)), key=lambda i: len(sources[i])), {}
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            outputs, scores = self.search(*self._encode([sources[i] for i in rows]), beam, MAX_LEN)
            for i, ids, score in zip(rows, outputs.tolist(), scores.tolist(), strict=True):
                found[i] = ids[: ids.index(EOS)] if EOS in ids else ids, score
        return [found[i] for i in range(len(sources))]


def make_peers(name: str, member: Member, cores: int) -> list[Peer]:
    """`name`, which is pytorch, torchscript, onnx or onnx-int8, in each setting that may be its fastest.

    Small products run faster on fewer threads, and torch's without oneDNN.
    """
    counts = sorted({1, max(1, cores // 2), cores})
    if name.startswith("onnx"):
        from benchmarks.peer_onnx import OnnxSearch

        searches = [OnnxSearch(member.module, threads, int8=name == "onnx-int8") for threads in counts]
        # With more than one, torch's idle threads would spin against ONNX Runtime's.
        return [Peer(member, search.start, search.forward, torch_threads=1) for search in searches]
    modules = [Start(member.module).eval(), Search(Step(member.module)).eval()]
    if name == "torchscript":
        with warnings.catch_warnings(action="ignore"):
            modules = [torch.jit.freeze(torch.jit.script(module)) for module in modules]
    start, search = modules
    return [Peer(member, start, search, threads, onednn) for threads in counts for onednn in (True, False)]
