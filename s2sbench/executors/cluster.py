"""Runs tasks on a Ray cluster. Each carries its data and returns its files: no shared disk is needed."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError
from s2sbench.executors.base import Executor, Hardware, Outcome, Progress, Task, attempt, ignore
from s2sbench.executors.local import WORKER_ENVIRONMENT
from s2sbench.store import files
from s2sbench.store.runs import RECORD

_RETRIES = 3  # For lost workers. A job starts over, and its seed gives it the same result.


def _run_remotely(task: Task, device: str) -> tuple[Outcome, dict[str, bytes]]:
    with tempfile.TemporaryDirectory() as scratch:
        outcome = attempt(task, Path(scratch), device, ignore)
        written = [] if outcome.error else Path(scratch).iterdir()
        return outcome, {path.name: path.read_bytes() for path in written}


def _hardware_of_a_node(device: str) -> Hardware:
    return Hardware.here(device, None)


class RayExecutor(Executor):
    def __init__(self, device: str, threads: int | None) -> None:
        try:
            import ray
        except ImportError as error:
            raise UsageError("--executor ray needs Ray: install s2sbench with its [ray] extra.") from error
        self._ray, self._was_connected = ray, ray.is_initialized()
        try:
            if not self._was_connected:
                ray.init(address="auto", log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise UsageError(
                "found no Ray cluster. Start one with `ray start`, or set $RAY_ADDRESS."
            ) from error
        try:
            self.hardware = self._ask_the_workers(device, threads)
        except BaseException:
            self.close()
            raise

    def _ask_the_workers(self, device: str, threads: int | None) -> Hardware:
        """The machine that gives the command may be nothing like them."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        gpus = int(any(node.get("GPU") for node in nodes) if device == "auto" else device != "cpu")
        most = int(max((node.get("CPU", 0) for node in nodes if node.get("GPU", 0) >= gpus), default=0))
        if not most:
            raise UsageError(f"no node of the cluster has a {'GPU' if gpus else 'CPU'}. Change --device.")
        asked = "cpu" if not gpus else "auto" if device == "auto" else "cuda"
        found = self._ray.get(self._remote(_hardware_of_a_node, 1, gpus).remote(asked))
        return replace(found, cores=min(threads or most, most), remote=True)

    def _remote(self, function: Any, cpus: int, gpus: int) -> Any:
        return self._ray.remote(function).options(
            num_cpus=cpus, num_gpus=gpus, max_retries=_RETRIES, runtime_env={"env_vars": WORKER_ENVIRONMENT}
        )

    def run(self, tasks: Sequence[Task], folder: Path, progress: Progress) -> Iterator[tuple[Any, Outcome]]:
        gpus = int(self.hardware.device != "cpu")
        running = {
            self._remote(_run_remotely, task.threads, gpus).remote(task, "cuda:0" if gpus else "cpu"): task
            for task in tasks
        }
        while running:
            (ready,), _ = self._ray.wait(list(running))
            task = running.pop(ready)
            try:
                outcome, contents = self._ray.get(ready)
            except self._ray.exceptions.RayError as error:
                outcome, contents = Outcome(error=str(error)), {}
            for name in sorted(contents, key=lambda name: name == RECORD):
                files.write(folder / task.path / name, contents[name])
            yield task, outcome

    def close(self) -> None:
        if not self._was_connected:
            self._ray.shutdown()
