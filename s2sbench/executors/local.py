"""Runs tasks side by side in worker processes, so that a crash ends only its own task."""

import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

import torch

from s2sbench import machine
from s2sbench.executors.base import Executor, Outcome, Progress, Task

# glibc hands large blocks back to the kernel, and faulting them in again costs up to 30% of a step.
# Its cache of small blocks pins the gaps between freed tensors, so that the heap keeps growing; and
# huge pages speed up large products.
WORKER_ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.hugetlb=1",
}


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        # Not multiprocessing's own processes: they would run the user's script again.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "s2sbench.executors.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            stdout=2,
            env=WORKER_ENVIRONMENT | machine.child_environment(),
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the parent.
        )
        theirs.close()

    def fileno(self) -> int:
        return self.connection.fileno()

    def begin(self, task: Task, folder: Path, device: str) -> None:
        with suppress(ConnectionError):  # `receive` reports it.
            self.connection.send((task, (folder / task.path).absolute(), device))

    def receive(self) -> Outcome | tuple[float, str]:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            return Outcome(
                error=f"its process ended with status {status}; if it was killed, memory may be short"
            )

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()


class LocalExecutor(Executor):
    """Workers last from one phase to the next, since each takes seconds to import torch."""

    def __init__(self, device: str, threads: int | None) -> None:
        super().__init__(device, threads)
        self._workers: dict[int, _Worker] = {}  # By their place in `_devices`.

    def _devices(self, threads: int) -> list[str]:
        """One for each task that can run at a time."""
        device = self.hardware.device
        if device == "cuda":
            return [f"cuda:{i}" for i in range(torch.cuda.device_count())]
        return [device] * (max(1, self.hardware.cores // threads) if device == "cpu" else 1)

    def run(self, tasks: Sequence[Task], folder: Path, progress: Progress) -> Iterator[tuple[Any, Outcome]]:
        waiting = deque(tasks)
        devices = self._devices(max((task.threads for task in tasks), default=1))
        busy: dict[int, Task] = {}
        while waiting or busy:
            free = [place for place in range(len(devices)) if place not in busy][: len(waiting)]
            # All start before any is sent its task, which waits until that worker reads.
            self._workers |= {place: _Worker() for place in free if place not in self._workers}
            for place in free:
                busy[place] = waiting.popleft()
                self._workers[place].begin(busy[place], folder, devices[place])
            places: dict[Any, int] = {self._workers[place]: place for place in busy}
            for place in map(places.__getitem__, wait(list(places))):
                news = self._workers[place].receive()
                if not isinstance(news, Outcome):
                    progress(busy[place], *news)
                    continue
                if news.error:  # It may be dead, or left in any state.
                    self._workers.pop(place).close()
                yield busy.pop(place), news

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
