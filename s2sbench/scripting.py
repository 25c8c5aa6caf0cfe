"""Every use of TorchScript, which warns that it is deprecated, goes through here."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from s2sbench.errors import UsageError


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.\w+.* (deprecated|not supported in Python)")
        yield


def is_scripted(module: Any) -> bool:
    return isinstance(module, torch.jit.ScriptModule)


def script(code: Any, name: str) -> Any:
    try:
        with _quietly():
            return torch.jit.script(code)
    except Exception as error:  # The compiler raises many kinds, and each names the line.
        raise UsageError(
            f"TorchScript cannot compile {name}, which still runs with --backend eager:\n{str(error).strip()}"
        ) from error


def save(module: Any, extra_files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with _quietly():
        torch.jit.save(module, buffer, _extra_files=extra_files)
    return buffer.getvalue()


def load(file: Path | io.BytesIO) -> Any:
    try:
        with _quietly():
            return torch.jit.load(file, map_location="cpu")
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"{file} is damaged, or not a TorchScript file: {error}") from error
