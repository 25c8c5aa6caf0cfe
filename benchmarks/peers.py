"""What users would decode with otherwise: plain PyTorch, frozen TorchScript, ONNX Runtime and CTranslate2.

All run the same weights in length-sorted batches. All but CTranslate2 follow s2sbench's rule of search.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from benchmarks.peer_search import Search, Step, UnpaddedStart, start_of
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import EOS
from s2sbench.decoding.members import Member
from s2sbench.models.transformer import SelfAttention, TransformerDecoder

Sources = list[list[int]]


@dataclass
class Peer:
    """Call it inside `running()`, so that no call pays for changing torch's settings."""

    takes_padding: bool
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
        """Where they can, sources of one length go together, which costs less than masking padding."""
        if len(sources[0]) == len(sources[-1]):
            return self.start(torch.tensor(sources))
        if self.takes_padding:
            return self.start(torch.from_numpy(Sentences(sources).padded()[0]))
        starts = [self.start(torch.tensor(list(group))) for _, group in groupby(sources, len)]
        state, constants = (
            [torch.cat(parts) for parts in zip(*lists, strict=True)] for lists in zip(*starts, strict=True)
        )
        return state, constants

    def __call__(
        self, sources: Sources, beam: int, batch_size: int, max_len: int
    ) -> list[tuple[list[int], float]]:
        """Each source's best target ids, and their score."""
        order, found = sorted(range(len(sources)), key=lambda i: len(sources[i])), {}
        for first in range(0, len(order), batch_size):
            rows = order[first : first + batch_size]
            outputs, scores = self.search(*self._encode([sources[i] for i in rows]), beam, max_len)
            for i, ids, score in zip(rows, outputs.tolist(), scores.tolist(), strict=True):
                found[i] = ids[: ids.index(EOS)] if EOS in ids else ids, score
        return [found[i] for i in range(len(sources))]


def peers_of(member: Member, int8: bool = False) -> list[str]:
    """The names of those that can run this model."""
    parts = type(member.module.encoder), type(member.module.decoder)
    engines = ["onnx"] + ["ctranslate2"] * (parts == (SelfAttention, TransformerDecoder))
    return [f"{name}-int8" for name in engines] if int8 else ["pytorch", "torchscript", *engines]


def make_peers(name: str, member: Member, cores: int) -> list[Any]:
    """One of `peers_of`, in each setting that may be its fastest.

    Small products run faster on fewer threads, and torch's without oneDNN.
    """
    model, int8 = member.module, name.endswith("-int8")
    if name.startswith("ctranslate2"):
        from benchmarks.peer_ctranslate2 import ctranslate2_peers

        return ctranslate2_peers(model, cores, int8)
    counts, start = sorted({1, max(1, cores // 2), cores}), start_of(model)
    takes_padding = not isinstance(start, UnpaddedStart)
    if name.startswith("onnx"):
        from benchmarks.peer_onnx import OnnxSearch

        searches = [OnnxSearch(model, start, threads, int8) for threads in counts]
        # With more than one, torch's idle threads would spin against ONNX Runtime's.
        return [Peer(takes_padding, search.start, search.forward, torch_threads=1) for search in searches]
    modules = [start, Search(Step(model)).eval()]
    if name == "torchscript":
        with warnings.catch_warnings(action="ignore"):
            modules = [torch.jit.freeze(torch.jit.script(module)) for module in modules]
    return [Peer(takes_padding, *modules, threads, onednn) for threads in counts for onednn in (True, False)]
