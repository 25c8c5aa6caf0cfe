"""What a run keeps of its data, so that it can be evaluated without the original files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from s2sbench.data.pairs import Pair
from s2sbench.store import files

HELD_OUT, _TRAINED = "data/held-out.json", "data/trained.safetensors"


def write_held_out(folder: Path, splits: Mapping[str, list[Pair]], trained: Iterable[int]) -> None:
    """`trained` are the fingerprints of the training sources."""
    files.write_json(folder / HELD_OUT, {split: splits[split] for split in ("valid", "test")}, None)
    files.write(folder / _TRAINED, save({"sources": np.array(sorted(trained), np.uint64)}))


def read_held_out(folder: Path, split: str) -> list[Pair]:
    return [(source, target) for source, target in files.read_json(folder / HELD_OUT)[split]]


def read_trained(folder: Path) -> set[int]:
    return set(load(files.read(folder / _TRAINED))["sources"].tolist())
