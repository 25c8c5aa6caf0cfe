"""What an executor is asked to do, and the one that does it in this process."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from s2sbench import machine
from s2sbench.errors import OUT_OF_MEMORY, UsageError, is_out_of_memory

#: Takes the share of a task that is done, and a line on how it stands.
Report = Callable[[float, str], None]


class Task(Protocol):
    @property
    def path(self) -> str:
        """Its directory within the run."""

    @property
    def threads(self) -> int: ...

    def run(self, directory: Path, device: str, report: Report) -> Any: ...


#: A `Report` that is also told the task.
Progress = Callable[[Any, float, str], None]


class Outcome(NamedTuple):
    value: Any = None
    error: str = ""


def ignore(*_: object) -> None:
    """The `Report`, or `Progress`, that nobody reads."""


def attempt(task: Task, directory: Path, device: str, report: Report) -> Outcome:
    try:
        return Outcome(task.run(directory, device, report))
    except (UsageError, ArithmeticError, OSError) as error:
        return Outcome(error=str(error))
    except Exception as error:
        if is_out_of_memory(error):
            return Outcome(error=OUT_OF_MEMORY)
        return Outcome(error="".join(traceback.format_exception(error, limit=-3)).strip())


def use_threads(threads: int, device: str) -> None:
    """What each task does first."""
    torch.set_num_threads(threads)
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)


@contextmanager
def torch_state_kept() -> Iterator[None]:
    """Tasks set torch's threads and seed, which in this process are the user's."""
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class Hardware:
    """What training will run on."""

    device: str
    bf16: bool
    cores: int
    ranks: int = 1
    remote: bool = False

    @property
    def kind(self) -> str:
        """cpu or cuda."""
        return self.device.partition(":")[0]

    @classmethod
    def here(cls, device: str, threads: int | None) -> "Hardware":
        device = machine.resolve_device(device)
        bf16 = machine.cpu_has_bf16() if device == "cpu" else torch.cuda.is_bf16_supported(False)
        return cls(device, bf16, threads or machine.cores())


class Executor:
    """Runs tasks one after another in this process, where a debugger can reach them."""

    def __init__(self, device: str, threads: int | None) -> None:
        self.hardware = Hardware.here(device, threads)

    def run(self, tasks: Sequence[Task], folder: Path, progress: Progress) -> Iterator[tuple[Any, Outcome]]:
        """Yields each task as it ends."""
        for task in tasks:
            with torch_state_kept():
                outcome = attempt(task, folder / task.path, self.hardware.device, partial(progress, task))
            yield task, outcome

    def close(self) -> None:
        pass
