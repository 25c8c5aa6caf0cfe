"""The metrics' statistics for each sentence, as a seed stores them beside its outputs."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from s2sbench.errors import UsageError
from s2sbench.store import files


def hypotheses_beside(statistics: Path) -> Path:
    """The outputs that were measured. An ensemble's record names only its statistics."""
    return statistics.with_name(statistics.stem.replace("statistics", "hypotheses", 1) + ".txt")


def write_statistics(path: Path, statistics: Mapping[str, NDArray[np.float64]]) -> None:
    files.write(path, save({str(metric): np.ascontiguousarray(rows) for metric, rows in statistics.items()}))


def read_statistics(path: Path) -> dict[str, NDArray[np.float64]]:
    try:
        return load(files.read(path))
    except SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}") from error
