"""A run's folder: its names, its lock and its small files."""

import errno
import fcntl
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from s2sbench.errors import UsageError
from s2sbench.store import files
from s2sbench.store.records import Training

EXPERIMENT, SETTINGS = "experiment.json", "settings.toml"
RECORD, CHECKPOINT = "training.json", "checkpoint.safetensors"
#: Names that a row's directory cannot have.
RESERVED = {".", "..", ".lock", "code", "data", "earlier", "evaluations", "plots", EXPERIMENT, SETTINGS}
RESERVED |= {"report.html", "results.json", "test.source.txt", "valid.source.txt"}
RESERVED |= {"test.reference.txt", "valid.reference.txt"}
PATIENCE_SECONDS = 2  # Time for a killed run to end.
_LONGEST_NAME = 120
_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:  # Some clusters' file systems have none.
            raise
    return True


@contextmanager
def locked(folder: Path, patience: float = PATIENCE_SECONDS) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + patience
        while not _lock(descriptor):
            if time.monotonic() > deadline:
                raise UsageError(f"another process is writing to {folder}. Wait, or choose another --out.")
            time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)


def is_read_only(error: OSError) -> bool:
    return error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)


def holds_files(path: Path) -> bool:
    return path.is_file() or any(path.glob("[!.]*"))


def folder_name(data: str, digest: str) -> str:
    return re.sub(r"[^\w-]+", "-", data.partition(".")[0])[:50] + "-" + digest[:8]


def directory_name(text: str) -> str:
    name = quote(text, safe="+(),=")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def run_of(model: Path) -> Path:
    """The run's folder, if the model lies in one."""
    return model.resolve().parent.parent


def is_trained(directory: Path) -> bool:
    return all((directory / name).exists() for name in (RECORD, "model.safetensors", "config.json"))


def read_training(directory: Path) -> Training:
    return files.read_json(directory / RECORD)["train"]


def best_point(training: Training) -> dict[str, float]:
    """Of its curve: the one whose weights were kept."""
    return next(point for point in training["curve"] if point["epoch"] == training["best_epoch"])


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    """settings.toml, which `run --config` repeats. What gave way to presets is only among `defaults`."""
    left_out = {"out", *(text.partition("=")[0] for text in settings.get("defaults", ()))}
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False, default=lambda path: str(path.resolve()))}"
        for name, value in settings.items()
        if value not in (None, (), []) and name not in left_out
    ]
    files.write_lines(folder / SETTINGS, lines)
