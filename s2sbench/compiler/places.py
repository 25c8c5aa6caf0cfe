"""Finds the model's own line, for a refusal to name."""

import sys
import traceback
from pathlib import Path

import torch

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))


def is_library(filename: str) -> bool:
    return filename.startswith(_LIBRARIES)


def place() -> str:
    """FILE:LINE of the innermost caller that is neither torch nor the compiler."""
    frame = sys._getframe()
    while frame.f_back and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def place_of(error: Exception) -> str:
    """The same for where an error was raised, or nothing."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((f"{file}:{line}" for file, line in reversed(lines) if not is_library(file)), "")
