"""Under torchrun, every rank trains each job in turn. Only rank 0 reads data or touches the run's folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from s2sbench.harness.job import CHECKPOINT, Job, Report
from s2sbench.harness.plan import Plan
from s2sbench.harness.progress import Display
from s2sbench.training.distributed import DistributedGradients


def _from_leader(value: Any = None) -> Any:
    box = [value]
    distributed.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]


def _train(job: Job, directory: Path, kind: str, report: Report) -> None:
    leads = distributed.get_rank() == 0
    device = kind if kind == "cpu" else f"cuda:{os.environ['LOCAL_RANK']}"
    stepper = job.stepper(device, DistributedGradients)
    torch.manual_seed(job.seed + 1000 * distributed.get_rank())  # Dropout masks of its own.
    trainer = job.trainer(stepper, directory, report, writes=leads)
    validate = trainer.validate
    trainer.validate = lambda: _from_leader(validate() if leads else None)
    history = trainer.train()
    if leads:
        job.finish(stepper, history, directory)


def _join() -> None:
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")


def follow() -> None:
    """What every rank but the first does."""
    _join()
    while order := _from_leader():
        job, kind, checkpoint = order
        with tempfile.TemporaryDirectory() as scratch:
            if checkpoint:
                Path(scratch, CHECKPOINT).write_bytes(checkpoint)
            with suppress(ArithmeticError):  # All ranks diverge together, and rank 0 reports it.
                _train(job, Path(scratch), kind, lambda *_: None)
    distributed.destroy_process_group()


def execute(plan: Plan, jobs: list[Job], display: Display) -> Iterator[tuple[Job, str]]:
    _join()
    for job in jobs:
        directory = plan.folder / job.path
        checkpoint = directory / CHECKPOINT
        _from_leader((job, plan.device, checkpoint.read_bytes() if checkpoint.exists() else b""))
        try:
            _train(job, directory, plan.device, partial(display.update, job))
        except ArithmeticError as error:
            yield job, str(error)
        else:
            yield job, ""
    _from_leader(None)
    distributed.destroy_process_group()
