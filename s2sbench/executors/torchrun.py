"""Under torchrun, every rank runs each task in turn. Only rank 0 reads data or touches the run's folder."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import distributed

from s2sbench import machine
from s2sbench.executors.base import Executor, Outcome, Progress, Report, Task, ignore
from s2sbench.store.runs import CHECKPOINT
from s2sbench.training.distributed import from_first_rank
from s2sbench.training.divergence import DivergedError


def _join() -> None:
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")


def _leave() -> None:
    """Together, so that no rank closes a connection that another still reads."""
    distributed.all_reduce(torch.zeros(1))
    distributed.destroy_process_group()


def _run_together(task: Task, directory: Path, kind: str, report: Report) -> Outcome:
    """All ranks diverge at the same step. Any other error ends them all, or the rest would wait forever."""
    try:
        return Outcome(
            task.run(directory, kind if kind == "cpu" else f"cuda:{os.environ['LOCAL_RANK']}", report)
        )
    except DivergedError as error:
        return Outcome(error=str(error))


def follow() -> NoReturn:
    """What every rank but the first does. The results are rank 0's, so this ends the process."""
    _join()
    while order := from_first_rank():
        task, kind, checkpoint = order
        with tempfile.TemporaryDirectory() as scratch:
            if checkpoint:
                Path(scratch, CHECKPOINT).write_bytes(checkpoint)
            _run_together(task, Path(scratch), kind, ignore)
    _leave()
    # gloo's threads outlive the group. One that frees a tensor while Python shuts down aborts the process,
    # and torchrun then kills rank 0 in the midst of scoring. So Python is not shut down.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


class TorchrunExecutor(Executor):
    def __init__(self, device: str, threads: int | None) -> None:
        super().__init__(device, threads or max(1, machine.cores() // int(os.environ["LOCAL_WORLD_SIZE"])))
        self.hardware = replace(self.hardware, ranks=machine.ranks())
        self._others_wait = True  # For an order, and not within a task.
        _join()

    def run(self, tasks: Sequence[Task], folder: Path, progress: Progress) -> Iterator[tuple[Any, Outcome]]:
        for task in tasks:
            checkpoint, kind = folder / task.path / CHECKPOINT, self.hardware.device
            from_first_rank((task, kind, checkpoint.read_bytes() if checkpoint.exists() else b""))
            self._others_wait = False
            outcome = _run_together(task, folder / task.path, kind, partial(progress, task))
            self._others_wait = True
            yield task, outcome

    def close(self) -> None:
        if self._others_wait:
            self._others_wait = False
            from_first_rank(None)
            _leave()
