"""A run's folder: it belongs to one experiment, and to one process at a time."""

import fcntl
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

EXPERIMENT = "experiment.json"
_PATIENCE_SECONDS = 2  # Time for the workers of a killed run to notice and leave.


@contextmanager
def locked(folder: Path, patience: float = _PATIENCE_SECONDS) -> Iterator[int]:
    """Holds the folder. The lock ends with the last process that has this descriptor."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise UsageError(
                        f"another process is writing to {folder}. Wait, or choose another --out."
                    ) from None
                time.sleep(0.05)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def claimed(folder: Path, identity: dict[str, Any], patience: float = _PATIENCE_SECONDS) -> Iterator[int]:
    """Holds a folder that is new, or this experiment's already."""
    if any(folder.glob("[!.]*")) and not (folder / EXPERIMENT).exists():
        raise UsageError(f"{folder} holds other files. Choose a new or empty folder for --out.")
    with locked(folder, patience) as descriptor:
        if not (folder / EXPERIMENT).exists():
            files.write_json(folder / EXPERIMENT, identity)
        _check_identity(folder, identity)
        yield descriptor


def _check_identity(folder: Path, identity: dict[str, Any]) -> None:
    stored = files.read_json(folder / EXPERIMENT)
    changed = [
        f"its {name} differs" if name == "data" else f"its {name} is {stored.get(name)}, not {value}"
        for name, value in identity.items()
        if stored.get(name) != value
    ]
    if changed:
        raise UsageError(f"{folder} holds another experiment: {'; '.join(changed)}. Choose another --out.")


def folder_name(data: str, digest: str) -> str:
    return re.sub(r"[^\w-]+", "-", data.partition(".")[0]) + "-" + digest[:8]


def model_path(variant: str, seed: int) -> str:
    return f"{quote(variant, safe='+(),=')}/seed-{seed}"


def run_of(model: Path) -> Path:
    """The run's folder, if the model lies in one."""
    return model.resolve().parent.parent


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    """settings.toml, which `run --config` repeats."""
    lines = []
    for name, value in settings.items():
        if value not in (None, ()) and name != "out":
            value = str(value.resolve()) if isinstance(value, Path) else value
            lines.append(f"{name} = {json.dumps(value, ensure_ascii=False)}")
    files.write_lines(folder / "settings.toml", lines)
