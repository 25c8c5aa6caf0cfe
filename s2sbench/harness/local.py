"""Runs jobs side by side in worker processes, so that a crash ends only its own job."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path

import torch

from s2sbench import machine
from s2sbench.harness.job import Job
from s2sbench.harness.plan import Plan
from s2sbench.harness.progress import Display

# glibc hands large blocks back to the kernel, and faulting them in again costs up to 30% of a step.
WORKER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


class _Worker:
    def __init__(self, device: str, lock: int) -> None:
        self.device = device
        self.connection, theirs = Pipe()
        # Not multiprocessing's own processes: they would run the user's script again.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "s2sbench.harness.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            stdout=2,
            env=WORKER_ENVIRONMENT | machine.child_environment(),
            pass_fds=[theirs.fileno(), lock],
            start_new_session=True,  # Ctrl-C is for the parent.
        )
        theirs.close()

    def fileno(self) -> int:
        return self.connection.fileno()

    def begin(self, job: Job, folder: Path) -> None:
        self.job = job
        with suppress(ConnectionError):  # `receive` reports it.
            self.connection.send((job, folder / job.path, self.device))

    def receive(self) -> str | tuple[float, list[dict[str, float]]]:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            return (
                f"its process ended with status {self.process.wait()}; if it was killed, memory may be short"
            )

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()


def _devices(plan: Plan, threads: int) -> list[str]:
    """One for each job that can run at a time."""
    if plan.device == "cuda":
        return [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    return [plan.device] * ((plan.run.threads or machine.cores()) // threads if plan.device == "cpu" else 1)


def execute(plan: Plan, jobs: list[Job], display: Display, lock: int) -> Iterator[tuple[Job, str]]:
    """Yields each job as it ends, with its error or ''."""
    waiting = list(jobs)
    busy: list[_Worker] = []
    try:
        busy += [_Worker(device, lock) for device in _devices(plan, jobs[0].threads)[: len(jobs)]]
        for worker in busy:
            worker.begin(waiting.pop(0), plan.folder)
        while busy:
            for worker in wait(busy):  # type: ignore[arg-type, assignment]
                news = worker.receive()
                if not isinstance(news, str):
                    display.update(worker.job, *news)
                    continue
                yield worker.job, news
                if news or not waiting:
                    busy.remove(worker)
                    worker.close()
                if news and waiting:
                    busy.append(worker := _Worker(worker.device, lock))
                if waiting:
                    worker.begin(waiting.pop(0), plan.folder)
    finally:
        for worker in busy:
            worker.close()
