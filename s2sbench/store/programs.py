"""A model's compiled program, kept beside its weights as program.safetensors."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from s2sbench.errors import UsageError
from s2sbench.store import files
from s2sbench.store.models import ModelConfig, Weights

FILE = "program.safetensors"
VERSION = 1  # Of the words, as csrc/engine/program.hpp has it.
_SIZES = "embed", "hidden", "layers", "cell", "dropout"  # The settings that a plugin is given.

Array = str | NDArray[Any]  # A stored weight's name, or numbers that are not among the weights.


@dataclass(frozen=True)
class Program:
    words: NDArray[np.int32]
    arrays: Sequence[Array]
    head: Sequence[Array]  # The output layer's weight and bias, as far as it has them.
    holds_weights: Sequence[str]  # All the stored weights, if it has numbers that were computed from any.


def bound(arrays: Sequence[Array], weights: Weights) -> list[NDArray[np.float32]]:
    if missing := [name for name in arrays if isinstance(name, str) and name not in weights]:
        raise UsageError(f"the stored weights do not fit the model's program: they lack {missing[0]}.")
    return [np.asarray(weights[own] if isinstance(own, str) else own, np.float32) for own in arrays]


def _checksum(arrays: Iterable[NDArray[Any]], total: int = 0) -> int:
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def _own_checksum(tensors: Weights) -> NDArray[np.uint32]:
    return np.array([_checksum(tensors[name] for name in sorted(tensors))], np.uint32)


def _model_checksum(config: ModelConfig, weights: Weights, names: Sequence[str]) -> int | None:
    """Of all that a program may have been computed from: a plugin can cache any function of its weights."""
    if not weights.keys() >= set(names):
        return None
    parts = [config.variant.encoder, config.variant.decoder]
    described: list[Any] = [[(part.name, part.options, part.file_hash, part.code_hash) for part in parts]]
    described += [
        [getattr(config.settings, name) for name in _SIZES],
        [weights[name].shape for name in names],
    ]
    arrays = [np.array(config.copy_ids(), np.int32), *(weights[name] for name in names)]
    return _checksum(arrays, zlib.crc32(json.dumps(described).encode()))


def to_bytes(program: Program, config: ModelConfig, weights: Weights) -> bytes:
    tensors: Weights = {"words": program.words}
    layout: dict[str, Any] = {"holds_weights": program.holds_weights, "weights": sorted(weights)}
    layout["model"] = _model_checksum(config, weights, layout["weights"])
    for group, arrays in (("arrays", program.arrays), ("head", program.head)):
        layout[group] = [own if isinstance(own, str) else None for own in arrays]
        tensors |= {f"{group}.{i}": own for i, own in enumerate(arrays) if not isinstance(own, str)}
    tensors["layout"] = np.frombuffer(json.dumps(layout).encode(), np.uint8)
    return save(tensors | {"checksum": _own_checksum(tensors)})


def from_bytes(content: bytes, config: ModelConfig, weights: Weights, where: Path) -> Program | None:
    """None for a program that was compiled for another model, or for another version of the engine."""
    try:
        tensors = load(content)
        if not np.array_equal(tensors.pop("checksum"), _own_checksum(tensors)):
            raise ValueError("its checksum differs")
        layout, words = json.loads(tensors["layout"].tobytes()), tensors["words"]
        if words[:1].tolist() != [VERSION] or "model" not in layout:
            return None
        if layout["model"] != _model_checksum(config, weights, layout["weights"]):
            return None
        arrays, head = (
            [tensors[f"{group}.{i}"] if name is None else name for i, name in enumerate(layout[group])]
            for group in ("arrays", "head")
        )
        return Program(words, arrays, head, layout["holds_weights"])
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        advice = (
            f"Delete {FILE}, and the model is compiled as it loads"
            if where.name == FILE
            else "Export it again"
        )
        raise UsageError(f"the program in {where} is truncated or damaged ({error}). {advice}.") from error


def read_program(directory: Path, config: ModelConfig, weights: Weights) -> Program | None:
    path = directory / FILE
    return from_bytes(files.read(path), config, weights, path) if path.exists() else None


def write_program(directory: Path, program: Program, config: ModelConfig, weights: Weights) -> None:
    files.write(directory / FILE, to_bytes(program, config, weights))
