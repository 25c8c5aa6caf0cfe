"""Records work as a CUDA graph, safely beside the process's other graphs."""

import gc
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Two things would spoil a capture. Waiting for the device raises before it can, and the garbage
    collector, which might destroy an old graph, is off."""
    collects, mode = gc.isenabled(), torch.cuda.get_sync_debug_mode()
    gc.disable()
    try:
        torch.cuda.set_sync_debug_mode("error")
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
        if collects:
            gc.enable()


class _Recorder:
    """A stream, and a pool of scratch memory that lasts as long as the process.

    Graphs of one stream share a cuBLAS workspace, which is freed when any of them is destroyed. Since
    the stream runs nothing but captures, that workspace lies in the pool, and stays usable as scratch.
    """

    def __init__(self, device: torch.device) -> None:
        self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.anchor, _ = self.record(lambda: torch.zeros(1, device=device))  # A pool ends with its graphs.

    def record(self, work: Callable[[], object]) -> tuple[torch.cuda.CUDAGraph, Exception | None]:
        """Returns the work's own error, and raises only if the capture could not be ended."""
        graph, error = torch.cuda.CUDAGraph(), None
        with (
            torch.cuda.stream(self.stream),  # A capture that fails to end does not leave its stream.
            torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
            _undisturbed(),
        ):
            try:
                work()
            except Exception as raised:
                error = raised
        return graph, error


_RECORDERS: dict[torch.device, list[_Recorder]] = defaultdict(list)  # Each device's last is in use.
_ONE_AT_A_TIME = threading.Lock()


def capture(work: Callable[[], object], device: torch.device) -> torch.cuda.CUDAGraph:
    """Records `work` without doing it. It must leave its results in tensors that were made beforehand."""
    with _ONE_AT_A_TIME, torch.cuda.device(device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode|The CUDA Graph is empty")
        recorders = _RECORDERS[device]
        if not recorders:
            recorders.append(_Recorder(device))
        try:
            graph, error = recorders[-1].record(work)
        except RuntimeError:
            # The pool and the random generator are still in mid-capture. A new anchor frees the generator.
            recorders.append(_Recorder(device))
            raise
    if error:
        raise error
    return graph
