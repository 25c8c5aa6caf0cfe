"""Work of fixed shapes, replayed as a CUDA graph. On the CPU it is simply called."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


def bucket(size: int, steps_per_doubling: int = 2) -> int:
    """The next of a few sizes, such as 1, 2, 3, 4, 6, 8, 12, 16, so that a few graphs serve all shapes."""
    step = max(1, (1 << (max(size, 1).bit_length() - 1)) // steps_per_doubling)
    return -(-max(size, 1) // step) * step


@contextmanager
def quiet_cuda() -> Iterator[None]:
    """Two things that torch warns of are meant: cuDNN gets one layer's weights, and warm-up is uncaptured."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        yield


class Graphs:
    """Makes replays that share their scratch memory, so each must leave its results in outside tensors."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.failure = ""  # Why capture was given up.
        self._pool = torch.cuda.graph_pool_handle() if device.type == "cuda" else None
        self._anchor: torch.cuda.CUDAGraph | None = None

    def replay(self, work: Callable[[], None]) -> Callable[[], None]:
        """Each call does `work` once: the first few as it is, which warms it up, and the rest as a graph."""
        calls, graph = 0, None

        def call() -> None:
            nonlocal calls, graph
            calls += 1
            if calls == 4 and self._pool is not None and not self.failure:
                graph = self._capture(work)
            return graph.replay() if graph else work()

        return call

    def _capture(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph | None:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self.device)
        mode = torch.cuda.get_sync_debug_mode()
        try:
            with (
                torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"),
                warnings.catch_warnings(),
            ):
                # Waiting for the device would spoil the capture; this raises before it can.
                warnings.filterwarnings("ignore", "Synchronization debug mode")
                torch.cuda.set_sync_debug_mode("error")
                try:
                    work()
                finally:
                    torch.cuda.set_sync_debug_mode(mode)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            torch.cuda.set_stream(stream)
            self.failure = str(error).strip().splitlines()[0]
            return None
        self._anchor = self._anchor or graph  # The pool ends with its last graph.
        return graph
