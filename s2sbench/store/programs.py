"""A model's compiled program, kept beside its weights as program.safetensors."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from s2sbench.errors import UsageError
from s2sbench.store import files
from s2sbench.store.models import Weights

FILE = "program.safetensors"
VERSION = 1  # Of the words, as csrc/engine/program.hpp has it.

Array = str | NDArray[Any]  # A stored weight's name, or numbers that are not among the weights.


@dataclass(frozen=True)
class Program:
    words: NDArray[np.int32]
    arrays: Sequence[Array]
    head: Sequence[Array]  # The output layer's weight and bias, as far as it has them.
    holds_weights: Sequence[
        str
    ]  # The stored weights, if it has numbers computed from them and so fits no others.


def bound(arrays: Sequence[Array], weights: Weights) -> list[NDArray[np.float32]]:
    if missing := [name for name in arrays if isinstance(name, str) and name not in weights]:
        raise UsageError(f"the stored weights do not fit the model's program: they lack {missing[0]}.")
    return [np.asarray(weights[own] if isinstance(own, str) else own, np.float32) for own in arrays]


def _checksum(program: Program, tensors: Weights, weights: Weights) -> NDArray[np.uint32]:
    """Numbers that were computed from the weights go wrong unseen if those change, so then they count too."""
    used = [weights.get(name, np.zeros(0)) for name in sorted(program.holds_weights)]
    total = 0
    for array in [tensors[name] for name in sorted(tensors)] + used:
        total = zlib.crc32(array.tobytes(), total)
    return np.array([total], np.uint32)


def to_bytes(program: Program, weights: Weights) -> bytes:
    tensors: Weights = {"words": program.words}
    layout: dict[str, Any] = {"holds_weights": program.holds_weights}
    for group, arrays in (("arrays", program.arrays), ("head", program.head)):
        layout[group] = [own if isinstance(own, str) else None for own in arrays]
        tensors |= {f"{group}.{i}": own for i, own in enumerate(arrays) if not isinstance(own, str)}
    tensors["layout"] = np.frombuffer(json.dumps(layout).encode(), np.uint8)
    return save(tensors | {"checksum": _checksum(program, tensors, weights)})


def from_bytes(content: bytes, weights: Weights, where: Path) -> Program | None:
    """None for a program that this version does not run."""
    advice = "Without it, a model is compiled as it loads."
    try:
        tensors = load(content)
        checksum, layout = tensors.pop("checksum"), json.loads(tensors["layout"].tobytes())
        arrays, head = (
            [tensors[f"{group}.{i}"] if name is None else name for i, name in enumerate(layout[group])]
            for group in ("arrays", "head")
        )
        program = Program(tensors["words"], arrays, head, layout["holds_weights"])
        intact = np.array_equal(checksum, _checksum(program, tensors, weights))
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"the program in {where} is truncated or damaged ({error}). {advice}") from error
    if not intact:
        raise UsageError(f"the program in {where} is damaged, or was compiled from other weights. {advice}")
    return program if program.words[:1].tolist() == [VERSION] else None


def read_program(directory: Path, weights: Weights) -> Program | None:
    path = directory / FILE
    return from_bytes(files.read(path), weights, path) if path.exists() else None
