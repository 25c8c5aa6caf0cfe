"""Runs jobs on a Ray cluster. Each job carries its data and returns its files: no shared disk is needed."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from s2sbench.errors import UsageError
from s2sbench.harness.job import RECORD, Job
from s2sbench.harness.local import WORKER_ENVIRONMENT
from s2sbench.harness.plan import Plan
from s2sbench.harness.worker import attempt
from s2sbench.store import files

_RETRIES = 3  # For lost workers. A job starts over, and its seed gives it the same result.


def _run_remotely(job: Job, key: str, device: str) -> tuple[str, dict[str, bytes]]:
    def work() -> None:
        if job.current_key() != key:
            raise UsageError("a node has another version of s2sbench or of a plugin. Install the same on all")
        replace(job, remote=True).run(Path(scratch), device, lambda *_: None)

    with tempfile.TemporaryDirectory() as scratch:
        error = attempt(work)
        return error, {} if error else {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def execute(plan: Plan, jobs: list[Job]) -> Iterator[tuple[Job, str]]:
    try:
        import ray
    except ImportError as error:
        raise UsageError("--executor ray needs Ray: install s2sbench with its [ray] extra.") from error
    connected = ray.is_initialized()
    try:
        if not connected:
            ray.init(address="auto", log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:
        raise UsageError("found no Ray cluster. Start one with `ray start`, or set $RAY_ADDRESS.") from error
    try:
        wanted = {"CPU": jobs[0].threads, "GPU": int(plan.device != "cpu")}
        if not any(
            all(node["Resources"].get(name, 0) >= n for name, n in wanted.items()) for node in ray.nodes()
        ):
            raise UsageError(f"no node of the cluster has {wanted}. Lower --threads, or change --device.")
        task = ray.remote(_run_remotely).options(
            num_cpus=wanted["CPU"],
            num_gpus=wanted["GPU"],
            max_retries=_RETRIES,
            runtime_env={"env_vars": WORKER_ENVIRONMENT},
        )
        running = {
            task.remote(job, job.key, "cpu" if plan.device == "cpu" else "cuda:0"): job for job in jobs
        }
        while running:
            (ready,), _ = ray.wait(list(running))
            job = running.pop(ready)
            try:
                failure, contents = ray.get(ready)
            except ray.exceptions.RayError as error:
                failure, contents = str(error), {}
            if contents:
                job.clear(plan.folder / job.path)
            for name in sorted(contents, key=lambda name: name == RECORD):
                files.write(plan.folder / job.path / name, contents[name])
            yield job, failure
    finally:
        if not connected:
            ray.shutdown()
